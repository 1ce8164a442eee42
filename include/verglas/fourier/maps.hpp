#pragma once

#include <algorithm>
#include <array>
#include <cmath>

// Operations on whole maps in host memory, for setting up a run and for the tools.

#include "verglas/base/volume.hpp"

namespace verglas::fourier {

/// 1 below `start`, falling as a raised cosine to 0 at `start + width`.
double taper(double x, double start, double width);

/// The weight of a low-pass filter whose two-shell edge is centred on `shell`.
inline double low_pass_weight(double radius, double shell) { return taper(radius, shell - 1, 2); }

Volume low_pass(const Volume& map, double resolution_angstrom);

/// The same field of view in another box, by Fourier cropping or padding. Voxel values are kept.
Volume resample(const Volume& map, int box);

/// The means of cubes of `side` voxels, which must be odd so that the centre stays. It is far
/// quicker than resampling a large map.
Volume bin(const Volume& map, int side);

/// By a Gaussian of so many voxels, in real space, which suits small maps. The faces reflect.
Volume blur(Volume map, double sigma);

/// The least even box from this one on that has no prime factor over 7.
int quick_box(int least);

/// Cropped or zero-padded about the centre.
Volume rebox(const Volume& map, int box);

/// The shell means of |V|^2, where V carries a factor of 1/box^2.
Spectrum mean_power(const Volume& map);

/// The maps must have one box size. A shell without power correlates at 0.
Spectrum fourier_shell_correlation(const Volume& a, const Volume& b);

/// Where the curve first falls below `threshold`, interpolated between shells; Nyquist if it never
/// does.
double resolution_angstrom(const Spectrum& fsc, double threshold, double box_angstrom);

/// A soft sphere about the centre, whose edge lies outside the radius.
Volume spherical_mask(int box, double pixel_angstrom, double radius_pixels, double edge_pixels,
                      bool planar = false);

Volume masked(Volume map, const Volume& mask);

/// On any other grid. Fourier resizing gives only ratios of even boxes, so the map is first padded,
/// by up to 64 voxels, to the box that comes closest to the ratio of the pixel sizes.
Volume regrid(const Volume& map, int box, double pixel_angstrom);

using Offset = std::array<double, 3>;

/// In a 3D map, from its centre: trilinear, and 0 outside the box.
inline float value_at(const Volume& map, const Offset& at) {
  // A point just inside the last voxel would be rounded onto it below, and has no neighbour there.
  constexpr double kMargin = 1e-9;
  if (2 * std::max({std::abs(at[0] + 0.5), std::abs(at[1] + 0.5), std::abs(at[2] + 0.5)}) >=
      map.box - 1 - kMargin)
    return 0;
  const auto below = [&](int axis) { return static_cast<int>(at[axis] + map.box) - map.box; };
  const auto blend = [&](float a, float b, int axis) {
    return a + (b - a) * static_cast<float>(at[axis] - below(axis));
  };
  const auto along_x = [&](int y, int z) {
    const float* pair = &map.voxels[map.index(below(0), below(1) + y, below(2) + z)];
    return blend(pair[0], pair[1], 0);
  };
  return blend(blend(along_x(0, 0), along_x(1, 0), 1), blend(along_x(0, 1), along_x(1, 1), 1), 2);
}

/// Of the positive voxels, from the centre.
Offset centre_of_mass(const Volume& map);

/// By whole voxels. What leaves the box is lost.
Volume shifted(const Volume& map, const Offset& voxels);

/// Each shell times its weight; those beyond the last are dropped.
Volume weigh_shells(const Volume& map, const Spectrum& weights);

/// What leaves the box on one side comes back on the other.
Volume translate(const Volume& map, const Offset& pixels);

}  // namespace verglas::fourier
