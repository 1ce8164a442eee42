#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "verglas/base/volume.hpp"

namespace verglas::report {

/// Rows run upwards, here and in a Bitmap.
struct Picture {
  int width;
  int height;
  std::vector<float> values;
};

/// Along one axis of a map: 0 is x. A 2D class has only the slice along z.
Picture central_slice(const Volume& map, int axis);
Picture projection(const Volume& map, int axis);

/// Red, green and blue, from 0 to 255.
using Colour = std::array<float, 3>;

enum class Palette : std::uint8_t { kGrey, kAmount, kSigned, kResolution };

struct ColourScale {
  Palette palette;
  double low;
  double high;
  std::string label{};

  /// Values beyond the range get the colours of its ends.
  [[nodiscard]] Colour at(double value) const;
};

/// From the least value to the greatest.
ColourScale scale_of(const Picture& picture, Palette palette, std::string label = "");

struct Bitmap {
  int width;
  int height;
  std::vector<std::uint8_t> bytes;  ///< One for each pixel if it is grey, or else three.
};

/// As a PNG.
std::string data_url(const Bitmap& bitmap);
std::string data_url(const Picture& picture, const ColourScale& scale);

}  // namespace verglas::report
