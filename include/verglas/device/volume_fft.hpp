#pragma once

// Transforms between a map and its padded, cropped half transform. They go one axis at a time and
// skip the lines that are all padding or not wanted, so the padded cube never exists. The stages
// between the axes live where the transform does.

#include <span>

#include "verglas/device/class_volumes.hpp"

namespace verglas::device {

/// Whether a transform is one that slices are taken from, or put into.
enum class Interpolated : std::uint8_t { kYes, kNo };

/// The transforms that slices are taken from, corrected for trilinear interpolation.
ReferenceVolumes transform_references(const Context& context, const std::vector<Volume>& maps,
                                      kernels::FourierGrid grid, Home home = Home::kPool);
/// The same, for maps that lie one after another.
/// If this throws, the stream may read them until it is next waited for.
ReferenceVolumes transform_references(const Context& context, std::span<const float> maps, int box,
                                      kernels::FourierGrid grid, Home home,
                                      Interpolated interpolated = Interpolated::kYes);

/// The inverse: a map from the output of kernels::DivideSums, which is released on the way. The map
/// fades to its background outside the inscribed sphere.
Volume transform_to_map(const Context& context, ReferenceVolumes quotients, int box,
                        double pixel_angstrom, Interpolated interpolated = Interpolated::kYes);
/// Its first step alone: the unnormalised inverse, whose real part is the map.
Store<kernels::Complex> transform_to_cube(const Context& context, ReferenceVolumes quotients,
                                          int box);

/// The most memory that either transform needs beside the cropped transform itself.
Index volume_fft_bytes(int box, kernels::FourierGrid grid);

}  // namespace verglas::device
