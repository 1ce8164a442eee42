#include "pictures.hpp"

#include <png.h>

#include <algorithm>
#include <cereal/external/base64.hpp>
#include <cmath>

#include "verglas/base/error.hpp"

namespace verglas::report {
namespace {

/// Where a voxel falls in the picture along an axis.
Index place_in_view(int box, int axis, int x, int y, int z) {
  return Index{(axis == 2 ? y : z) + box / 2} * box + (axis == 0 ? y : x) + box / 2;
}

}  // namespace

Picture central_slice(const Volume& map, int axis) {
  Picture picture{map.box, map.box, {}};
  for (int v = -map.box / 2; v < map.box / 2; ++v) {
    for (int u = -map.box / 2; u < map.box / 2; ++u) {
      picture.values.push_back(
          map.voxels[map.index(axis == 0 ? 0 : u, std::array{u, 0, v}[axis], axis == 2 ? 0 : v)]);
    }
  }
  return picture;
}

Picture projection(const Volume& map, int axis) {
  Picture picture{map.box, map.box, std::vector<float>(Index{map.box} * map.box)};
  map.for_each_voxel([&](float voxel, int x, int y, int z) {
    picture.values[place_in_view(map.box, axis, x, y, z)] += voxel;
  });
  return picture;
}

Colour ColourScale::at(double value) const {
  // Each palette has five even stops. That of amounts grows lighter throughout, and so also works
  // in print. That of resolutions is the one of the ChimeraX script.
  constexpr std::array<std::array<Colour, 5>, 4> kStops{{
      {{{0, 0, 0},
        {63.75, 63.75, 63.75},
        {127.5, 127.5, 127.5},
        {191.25, 191.25, 191.25},
        {255, 255, 255}}},
      {{{40, 20, 80}, {50, 85, 145}, {35, 145, 140}, {110, 200, 95}, {250, 230, 60}}},
      {{{30, 80, 170}, {135, 175, 220}, {250, 250, 250}, {235, 150, 125}, {180, 30, 40}}},
      {{{30, 60, 255}, {0, 230, 240}, {40, 200, 60}, {255, 235, 0}, {250, 30, 20}}},
  }};
  const auto& stops = kStops[static_cast<int>(palette)];
  const double place =
      value > low && high > low ? 4 * std::min(1.0, (value - low) / (high - low)) : 0;
  const int below = std::min(3, static_cast<int>(place));
  Colour colour;
  for (int i = 0; i < 3; ++i)
    colour[i] = std::lerp(stops[below][i], stops[below + 1][i], static_cast<float>(place - below));
  return colour;
}

ColourScale scale_of(const Picture& picture, Palette palette, std::string label) {
  const auto [least, most] = std::ranges::minmax(picture.values);
  return {palette, least, most, std::move(label)};
}

std::string data_url(const Bitmap& bitmap) {
  const int channels = static_cast<int>(std::ssize(bitmap.bytes) / bitmap.width / bitmap.height);
  png_image image{};
  image.version = PNG_IMAGE_VERSION;
  image.width = bitmap.width;
  image.height = bitmap.height;
  image.format = channels == 1 ? PNG_FORMAT_GRAY : PNG_FORMAT_RGB;
  image.flags = PNG_IMAGE_FLAG_FAST;
  png_alloc_size_t size = 2 * bitmap.bytes.size() + 1024;
  std::vector<png_byte> file(size);
  // A negative stride has the first row at the bottom.
  const int has_written = png_image_write_to_memory(
      &image, file.data(), &size, 0, bitmap.bytes.data(), -bitmap.width * channels, nullptr);
  VERGLAS_ASSERT(has_written != 0);
  return "data:image/png;base64," + cereal::base64::encode(file.data(), size);
}

std::string data_url(const Picture& picture, const ColourScale& scale) {
  const int channels = scale.palette == Palette::kGrey ? 1 : 3;
  Bitmap bitmap{picture.width, picture.height, {}};
  bitmap.bytes.reserve(picture.values.size() * channels);
  for (const float value : picture.values) {
    const Colour colour = scale.at(value);
    for (int i = 0; i < channels; ++i) bitmap.bytes.push_back(static_cast<std::uint8_t>(colour[i]));
  }
  return data_url(bitmap);
}

}  // namespace verglas::report
