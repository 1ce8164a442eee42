#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "verglas/model/particle.hpp"

namespace verglas::model {

enum class ImageState : std::uint8_t { kSound, kMended, kUnnormalised, kNotFinite, kBlank, kHuge };

/// Checks a square image as it comes from its stack, and replaces any hot pixel by the mean: one
/// that is 25 deviations out, and ten times as far as its neighbours.
ImageState check_and_mend(std::span<float> pixels, int box);

/// The same for all the images of a subtomogram, of which some may be blank.
ImageState check_tilts(std::span<float> pixels, int box);

/// Tells images apart, as they come from their stacks. Checkpoints store a checksum of these, so it
/// must never change. Its lowest bit is set.
std::uint64_t fingerprint_of(std::span<const float> pixels);

/// The root of the mean square.
float strength_of(std::span<const float> pixels);

/// What the first reading of an image found.
struct ScreenedImage {
  ImageLocation location;
  ImageState state;
  float strength;  ///< Once it was mended.
  std::uint64_t fingerprint;
};

/// Why an image cannot be used; empty if it can.
std::string_view fault_of(ImageState state);

}  // namespace verglas::model
