#pragma once

namespace verglas::geometry {

/// RELION's Euler angles, in degrees.
struct EulerAngles {
  double rot = 0;
  double tilt = 0;
  double psi = 0;
};

struct Pose {
  EulerAngles angles;
  /// The translation that centres the particle in its image.
  double origin_x_angstrom = 0;
  double origin_y_angstrom = 0;
  double origin_z_angstrom = 0;  ///< Only a subtomogram has one.
};

}  // namespace verglas::geometry
