#pragma once

#include <vector>

#include "verglas/model/particle.hpp"

namespace verglas::model {

/// As an optics table lists them: Zernike coefficients in radians, over frequencies in 1/Angstrom.
struct Aberrations {
  std::vector<double> odd;
  std::vector<double> even;
  double tilt_x_mrad = 0;
  double tilt_y_mrad = 0;
};

/// The terms of one list, by rising n from `first_n` in steps of two up to `last_n`, and then by
/// rising m.
std::vector<double> zernike_terms(int first_n, int last_n, double x, double y);

/// The odd phase of a tilt of 1 mrad along x is this times |f|^2 fx.
double coma_per_mrad(const OpticsGroup& optics);

/// The polynomial of kernels/formulas/aberration.hpp, in whole degrees. Empty if all are 0.
std::vector<float> aberration_polynomial(const Aberrations& aberrations, const OpticsGroup& optics,
                                         double pixel_angstrom);

}  // namespace verglas::model
