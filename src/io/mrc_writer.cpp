#include <fmt/format.h>

#include <Eigen/Core>

#include "mrc_header.hpp"
#include "verglas/base/version.hpp"
#include "verglas/io/mrc.hpp"

namespace verglas::io {
namespace {

template <typename T>
std::string_view as_text(std::span<const T> values) {
  return {reinterpret_cast<const char*>(values.data()), values.size_bytes()};
}

MrcHeader header_for(std::array<int, 3> size, double pixel_angstrom, bool is_stack) {
  MrcHeader header{};
  header.size = size;
  header.mode = MrcHeader::kFloat32Mode;
  header.grid = {size[0], size[1], is_stack ? 1 : size[2]};
  for (int axis = 0; axis < 3; ++axis)
    header.cell_angstrom[axis] = static_cast<float>(header.grid[axis] * pixel_angstrom);
  header.cell_angles = {90, 90, 90};
  header.axes = {1, 2, 3};
  // The standard's way to say that the statistics are not known.
  header.maximum = header.deviation = -1;
  header.mean = -2;
  header.space_group = is_stack ? 0 : 1;
  header.version = 20140;
  header.stamp_text = {'M', 'A', 'P', ' ', 0x44, 0x44, 0, 0};
  header.label_count = 1;
  header.labels.fill(' ');
  fmt::format_to(header.labels.begin(), "Verglas {}", kVersion);
  return header;
}

MrcHeader describe(std::span<const float> values, int box, double pixel_angstrom, bool is_stack) {
  MrcHeader header = header_for({box, box, static_cast<int>(std::ssize(values) / box / box)},
                                pixel_angstrom, is_stack);
  const Eigen::Map<const Eigen::ArrayXf> array(values.data(), std::ssize(values));
  // Rows are summed in single precision, which vectorises, and their sums in double.
  const Eigen::Map<const Eigen::ArrayXXf> rows(values.data(), box, array.size() / box);
  const auto count = static_cast<double>(array.size());
  header.minimum = array.minCoeff();
  header.maximum = array.maxCoeff();
  header.mean = static_cast<float>(rows.colwise().sum().cast<double>().sum() / count);
  header.deviation = static_cast<float>(
      std::sqrt((rows - header.mean).square().colwise().sum().cast<double>().sum() / count));
  return header;
}

}  // namespace

void write_volume(const std::string& path, const Volume& volume) {
  FileSet files;
  write_volume(files, path, volume);
  files.publish();
}

void write_volume(FileSet& files, const std::string& path, const Volume& volume) {
  const std::span<const float> voxels = volume.voxels;
  const MrcHeader header = describe(voxels, volume.box, volume.pixel_angstrom, volume.is_planar());
  files.add(path, {as_text(std::span(&header, 1)), as_text(voxels)});
}

void write_stack(FileSet& files, const std::string& path, std::span<const float> images, int box,
                 double pixel_angstrom) {
  const MrcHeader header = describe(images, box, pixel_angstrom, true);
  files.add(path, {as_text(std::span(&header, 1)), as_text(images)});
}

void write_stack(const std::string& path, std::span<const float> images, int box,
                 double pixel_angstrom, MrcPrecision precision) {
  MrcHeader header = describe(images, box, pixel_angstrom, true);
  std::vector<Eigen::half> halves;
  if (precision == MrcPrecision::kFloat16) {
    header.mode = MrcHeader::kFloat16Mode;
    header.version = 20141;
    header.minimum = static_cast<float>(Eigen::half(header.minimum));
    header.maximum = static_cast<float>(Eigen::half(header.maximum));
    halves = std::vector<Eigen::half>(images.begin(), images.end());
  }
  replace_file(path, {as_text<MrcHeader>({&header, 1}),
                      halves.empty() ? as_text(images) : as_text<Eigen::half>(halves)});
}

StackWriter::StackWriter(PendingFile& file, std::array<int, 3> size, double pixel_angstrom,
                         MrcPrecision precision)
    : file_(&file), precision_(precision) {
  MrcHeader header = header_for(size, pixel_angstrom, true);
  if (precision == MrcPrecision::kFloat16) {
    header.mode = MrcHeader::kFloat16Mode;
    header.version = 20141;
  }
  file.append(as_text<MrcHeader>({&header, 1}));
}

void StackWriter::write(Index image, std::span<const float> pixels) const {
  std::vector<Eigen::half> halves;
  if (precision_ == MrcPrecision::kFloat16)
    halves = std::vector<Eigen::half>(pixels.begin(), pixels.end());
  const std::string_view bytes = halves.empty() ? as_text(pixels) : as_text<Eigen::half>(halves);
  file_->write_at(Index{sizeof(MrcHeader)} + image * std::ssize(bytes), bytes);
}

void write_sections(const std::string& path, std::array<int, 3> size,
                    const std::function<void(int, std::span<float>)>& fill) {
  const MrcHeader header = header_for(size, 1, false);
  PendingFile file(path);
  file.append(as_text(std::span(&header, 1)));
  for (int section = 0; section < size[2]; ++section) {
    std::vector<float> values(Index{size[0]} * size[1]);
    fill(section, values);
    file.append(as_text<float>(values));
  }
  file.close();
  file.publish();
}

}  // namespace verglas::io
