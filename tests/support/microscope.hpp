#pragma once

#include <array>
#include <string>
#include <utility>
#include <vector>

#include "verglas/base/volume.hpp"

namespace verglas::testing {

// Images of a small molecule through any optics, summed from its atoms in double precision. They
// share no formula with the product.

struct Microscope {
  int box = 32;
  double pixel_angstrom = 3;
  std::array<double, 2> tilt_mrad{};
  std::array<double, 6> odd{};
  std::array<double, 9> even{};
  std::array<double, 4> magnification{1, 0, 0, 1};
  double phase_shift_degrees = 0;
  double mtf_at_nyquist = 1;  ///< It falls linearly to this.
  bool flips_phases = false;
  bool premultiplies = false;
  double noise = 1;         ///< In one pixel.
  double voltage_kv = 300;  ///< Defoci are scaled to give the same phases at any.
  double cs_mm = 2.7;
  int curvature = 0;  ///< An atom is imaged with the defocus less this times its height.
};

/// The molecule on the default grid.
Volume molecule_map();

/// Writes a stack for each group, and two files with the true poses: stated.star, which has all of
/// the optics, and unstated.star, which has only the grids and the defocus. The particles are dealt
/// to the groups in turn. With `junk_share`, the last rows show the molecule with its atoms shaken.
void take_images(const std::vector<Microscope>& groups, int particles, double junk_share = 0);

}  // namespace verglas::testing
