#include <fmt/core.h>
#include <zlib.h>

#include <Eigen/Core>
#include <algorithm>
#include <bit>
#include <cstring>
#include <functional>
#include <memory>

#include "mrc_header.hpp"
#include "spider_header.hpp"
#include "verglas/base/log.hpp"
#include "verglas/base/text.hpp"
#include "verglas/io/atomic_model.hpp"
#include "verglas/io/foreign_formats.hpp"
#include "verglas/io/mrc.hpp"

namespace verglas::io {
namespace {

constexpr int kLargestSide = 1 << 16;

/// 0 for a mode that is not read.
int bits_per_value(int mode) {
  if (mode == MrcHeader::kNibbleMode) return 4;
  if (mode == 0) return 8;
  if (mode == 1 || mode == 6 || mode == MrcHeader::kFloat16Mode) return 16;
  return mode == MrcHeader::kFloat32Mode ? 32 : 0;
}

void swap_bytes(std::span<std::byte> bytes, int value_size) {
  for (auto value = bytes.begin(); value != bytes.end(); value += value_size)
    std::reverse(value, value + value_size);
}

void read_geometry(const MrcHeader& header, MrcLayout& layout) {
  constexpr std::array kInOrder{1, 2, 3};
  const bool has_axes = std::is_permutation(kInOrder.begin(), kInOrder.end(), header.axes.begin());
  const auto pixel = [&](int axis) {
    const double cell = header.cell_angstrom[axis];
    return header.grid[axis] > 0 && cell > 0 && std::isfinite(cell) ? cell / header.grid[axis] : 0;
  };
  layout.pixel_angstrom = pixel(0);
  for (int axis = 0; axis < 3; ++axis) {
    layout.axes[axis] = has_axes ? header.axes[axis] - 1 : axis;
    const bool is_skewed =
        header.cell_angles[axis] > 0 && std::abs(header.cell_angles[axis] - 90) > 0.1;
    if (is_skewed || std::abs(pixel(axis) - pixel(0)) > 0.01 * pixel(0))
      layout.has_cubic_voxels = false;
  }
}

std::optional<MrcLayout> as_spider(SpiderHeader header, const std::string& path) {
  if (std::optional<MrcLayout> layout = spider_layout(header, path)) return layout;
  swap_bytes(std::as_writable_bytes(std::span(header)), 4);
  std::optional<MrcLayout> layout = spider_layout(header, path);
  if (layout) layout->swapped = true;
  return layout;
}

MrcLayout layout_of(MrcHeader header, const std::string& path, Wanted wanted) {
  if (const auto spider = as_spider(std::bit_cast<SpiderHeader>(header), path)) return *spider;
  MrcLayout layout;
  // Old files have no machine stamp, so the byte order is told from the numbers themselves.
  layout.swapped = static_cast<unsigned>(header.mode) > kLargestSide ||
                   static_cast<unsigned>(header.size[0]) >= kLargestSide;
  if (layout.swapped)
    swap_bytes(std::as_writable_bytes(std::span(&header, 1)).first(offsetof(MrcHeader, stamp_text)),
               4);
  const auto [width, height, sections] = layout.size = header.size;
  if (std::min({width, height, sections}) <= 0 || std::max(width, height) >= kLargestSide ||
      header.extended_bytes < 0) {
    refuse_if_recognised(path, wanted);
    throw Error(
        fmt::format("{} has no valid MRC header.", path),
        "check that it is an MRC file, and that it was copied whole; stacks must be uncompressed.");
  }
  layout.mode = header.mode;
  if (bits_per_value(layout.mode) == 0) {
    refuse_if_recognised(path, wanted);
    throw Error(fmt::format("{} has MRC mode {}; modes 0, 1, 2, 6, 12 and 101 are read.", path,
                            layout.mode),
                "convert it with relion_image_handler.");
  }
  layout.data_offset = Index{sizeof(header)} + header.extended_bytes;
  read_geometry(header, layout);
  return layout;
}

void require_sections(const MrcLayout& layout, Index file_bytes, const std::string& path) {
  const Index held = std::max<Index>(0, file_bytes - layout.data_offset + layout.gap_bytes) /
                     (layout.section_bytes() + layout.gap_bytes);
  if (held >= layout.size[2]) return;
  refuse_if_recognised(path, Wanted::kMap);
  throw Error(
      fmt::format(
          "{} is truncated: its header lists {} sections of {} x {}, but the file holds {}.", path,
          layout.size[2], layout.size[0], layout.size[1], held),
      "copy or extract the file again.");
}

template <typename Stored, typename Meaning = std::identity>
void convert(std::span<const std::byte> bytes, std::span<float> values, Meaning meaning = {}) {
  for (std::size_t i = 0; i < values.size(); ++i) {
    Stored value{};
    std::memcpy(&value, &bytes[i * sizeof(Stored)], sizeof(Stored));
    values[i] = static_cast<float>(meaning(value));
  }
}

/// A table is three times as fast as converting each value.
void convert_float16(std::span<const std::byte> bytes, std::span<float> values) {
  static const std::vector<float> table = [] {
    std::vector<float> meanings(1U << 16U);
    for (std::size_t bits = 0; bits < meanings.size(); ++bits)
      meanings[bits] = Eigen::numext::bit_cast<Eigen::half>(static_cast<std::uint16_t>(bits));
    return meanings;
  }();
  convert<std::uint16_t>(bytes, values, [&](std::uint16_t bits) { return table[bits]; });
}

/// Fills whole sections, from the bytes that `fetch` puts in the span that it is given.
template <typename Fetch>
void decode(const MrcLayout& layout, std::span<float> values, Fetch&& fetch) {
  const Index width = layout.size[0];
  const Index sections = std::ssize(values) / width / layout.size[1];
  std::vector<std::byte> narrow(
      layout.mode == MrcHeader::kFloat32Mode ? 0 : sections * layout.section_bytes());
  const auto bytes = narrow.empty() ? std::as_writable_bytes(values) : std::span(narrow);
  fetch(bytes);
  if (const int size = bits_per_value(layout.mode) / 8; layout.swapped && size > 1)
    swap_bytes(bytes, size);
  if (layout.mode == 0) convert<std::int8_t>(bytes, values);
  if (layout.mode == 1) convert<std::int16_t>(bytes, values);
  if (layout.mode == 6) convert<std::uint16_t>(bytes, values);
  if (layout.mode == MrcHeader::kFloat16Mode) convert_float16(bytes, values);
  for (Index i = 0; layout.mode == MrcHeader::kNibbleMode && i < std::ssize(values); ++i) {
    const auto pair = std::to_integer<int>(bytes[i / width * ceil_div(width, 2) + i % width / 2]);
    values[i] = static_cast<float>(i % width % 2 == 0 ? pair % 16 : pair / 16);
  }
}

void require_map_size(const MrcLayout& layout, const std::string& name) {
  const auto [least, most] = std::minmax(
      {layout.size[0], layout.size[1], layout.size[2] > 1 ? layout.size[2] : layout.size[0]});
  // Padding a thin slab to a cube would take far more memory than its file.
  if (most <= kLargestMapSide && most <= 8 * least) return;
  throw Error(
      fmt::format("{} is {} x {} x {}, but a map must be near a cube, of at most {} voxels a side.",
                  name, layout.size[0], layout.size[1], layout.size[2], kLargestMapSide),
      "rebox it with relion_image_handler --new_box.");
}

Volume arrange(const MrcLayout& layout, std::vector<float> values, const std::string& name) {
  if (!std::all_of(values.begin(), values.end(),
                   [](float value) { return std::isfinite(value); })) {
    throw Error(fmt::format("{} holds a value that is not a finite number.", name),
                "make the file again.");
  }
  const auto [width, height, sections] = layout.size;
  const bool planar = sections == 1;
  const auto box = static_cast<int>(round_up(std::max({width, height, sections}), 2));
  const std::array<int, 3> axes = planar ? std::array{0, 1, 2} : layout.axes;
  if (!planar && !layout.has_cubic_voxels) {
    warn("{}: its voxels are not cubes, but are taken as cubes of {:g} A.", name,
         layout.pixel_angstrom);
  }
  const bool fills_box = std::ssize(values) == Index{box} * box * (planar ? 1 : box);
  if (fills_box && axes == std::array{0, 1, 2})
    return {box, layout.pixel_angstrom, std::move(values)};
  if (!fills_box)
    log_line(" {} is {} x {} x {}: padding it to a box of {}.", name, width, height, sections, box);

  Volume map = Volume::zeros(box, layout.pixel_angstrom, planar);
  auto value = values.begin();
  std::array<int, 3> at{};
  for (at[axes[2]] = -sections / 2; at[axes[2]] < sections - sections / 2; ++at[axes[2]]) {
    for (at[axes[1]] = -height / 2; at[axes[1]] < height - height / 2; ++at[axes[1]]) {
      for (at[axes[0]] = -width / 2; at[axes[0]] < width - width / 2; ++at[axes[0]]) {
        map.voxels[map.index(at[0], at[1], at[2])] = *value++;
      }
    }
  }
  return map;
}

void require_sound(gzFile file) {
  int status = Z_OK;
  const char* path_and_reason = gzerror(file, &status);
  if (status != Z_OK)
    throw Error(fmt::format("cannot read {}.", path_and_reason),
                "copy or download the file again.");
}

/// The number before an @, if the name starts with one.
std::optional<Index> image_number(const std::string& name) {
  const std::size_t at = name.find('@');
  return at == std::string::npos ? std::nullopt
                                 : parse_integer(std::string_view(name).substr(0, at));
}

}  // namespace

Index MrcLayout::section_bytes() const {
  return ceil_div(Index{size[0]} * bits_per_value(mode), 8) * size[1];
}

MrcReader::MrcReader(const std::string& path) : file_(without_format_suffix(path)) {
  const Index file_bytes = file_.size();
  MrcHeader header{};
  if (file_bytes >= Index{sizeof(header)})
    file_.read(0, std::as_writable_bytes(std::span(&header, 1)));
  layout_ = layout_of(header, file_.path(), Wanted::kStack);
  require_sections(layout_, file_bytes, file_.path());
}

void MrcReader::read(Index first, std::span<float> values) const {
  const Index section = Index{width()} * height();
  VERGLAS_ASSERT(first >= 0 && first * section + std::ssize(values) <= sections() * section);
  decode(layout_, values, [&](std::span<std::byte> bytes) {
    const Index piece = layout_.gap_bytes > 0 ? layout_.section_bytes() : std::ssize(bytes);
    for (Index i = 0; i * piece < std::ssize(bytes); ++i)
      file_.read(layout_.section_offset(first + i), bytes.subspan(i * piece, piece));
  });
}

std::string without_format_suffix(const std::string& path) {
  for (const std::string_view suffix : {":mrc", ":mrcs", ":spi", ":stk", ":vol"}) {
    if (path.ends_with(suffix)) return path.substr(0, path.size() - suffix.size());
  }
  return path;
}

bool names_stack(const std::string& name) {
  return !image_number(name) && (name.ends_with("mrcs") || name.ends_with("stk") ||
                                 (name.ends_with(".spi") && MrcReader(name).is_spider_stack()));
}

std::string file_of_volume(const std::string& name) {
  return without_format_suffix(image_number(name) ? name.substr(name.find('@') + 1) : name);
}

std::array<double, 3> read_centre_angstrom(const std::string& map_name) {
  const std::string path = file_of_volume(map_name);
  const std::unique_ptr<gzFile_s, int (*)(gzFile)> file(gzopen(path.c_str(), "rbe"), gzclose);
  MrcHeader header{};
  if (gzread(file.get(), &header, sizeof(header)) != sizeof(header)) header = {};
  const MrcLayout layout = layout_of(header, path, Wanted::kMap);
  if (as_spider(std::bit_cast<SpiderHeader>(header), path)) header = {};
  if (layout.swapped) swap_bytes(std::as_writable_bytes(std::span(&header, 1)), 4);
  std::array<float, 3> origin{};
  std::memcpy(origin.data(), std::span(header.extra_and_origin).last<3>().data(), sizeof(origin));
  const bool has_origin =
      origin != std::array<float, 3>{} && std::isfinite(origin[0] + origin[1] + origin[2]);
  std::array<double, 3> centre{};
  for (int i = 0; i < 3; ++i) {
    const int axis = layout.axes[i];
    const int middle = layout.size[i] / 2;
    centre[axis] = middle * layout.pixel_angstrom +
                   (has_origin ? origin[axis] : header.start[i] * layout.pixel_angstrom);
  }
  return centre;
}

Volume read_volume(const std::string& name) {
  const std::string path = file_of_volume(name);
  const Index file_bytes = InputFile(path).size();
  const std::unique_ptr<gzFile_s, int (*)(gzFile)> file(gzopen(path.c_str(), "rbe"), gzclose);
  MrcHeader header{};
  if (gzread(file.get(), &header, sizeof(header)) != sizeof(header)) header = {};
  MrcLayout layout = layout_of(header, path, Wanted::kMap);
  if (gzdirect(file.get()) != 0) require_sections(layout, file_bytes, path);

  const std::optional<Index> image = image_number(name);
  if (image && (*image < 1 || *image > layout.size[2])) {
    throw Error(fmt::format("{} names no image: the stack holds {}.", name, layout.size[2]),
                "count images from 1.");
  }
  if (image) {
    layout.data_offset = layout.section_offset(*image - 1);
    layout.size[2] = 1;
  }
  require_map_size(layout, name);

  // A compressed file's size is not known, so the values grow only as they come.
  std::vector<float> values;
  const Index area = Index{layout.size[0]} * layout.size[1];
  if (gzdirect(file.get()) != 0) values.reserve(area * layout.size[2]);
  for (Index section = 0; section < layout.size[2]; ++section) {
    values.resize(values.size() + area);
    if (section == 0 || layout.gap_bytes > 0)
      gzseek(file.get(), layout.section_offset(section), SEEK_SET);
    decode(layout, std::span(values).last(area), [&](std::span<std::byte> bytes) {
      if (gzfread(bytes.data(), 1, bytes.size(), file.get()) == bytes.size()) return;
      require_sound(file.get());
      require_sections(layout, layout.section_offset(section), path);
    });
  }
  // gzip's checksum is at its end, and damage need not show before that.
  for (std::array<char, 4096> rest{};
       gzdirect(file.get()) == 0 && gzread(file.get(), rest.data(), rest.size()) > 0;) {
  }
  require_sound(file.get());
  return arrange(layout, std::move(values), name);
}

}  // namespace verglas::io
