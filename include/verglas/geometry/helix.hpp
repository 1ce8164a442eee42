#pragma once

#include <array>
#include <cmath>

#include "verglas/geometry/rotation.hpp"

namespace verglas::geometry {

/// The step from one subunit of a helix to the next. The axis is z, and a positive twist is
/// right-handed.
struct Screw {
  double twist_degrees = 0;
  double rise_angstrom = 0;

  /// The turn of so many steps, for `applied`.
  [[nodiscard]] Rotation turn(double steps) const {
    return to_rotation({-steps * twist_degrees, 0, 0});
  }
};

/// The unit vectors along and across a filament in its image. The map's z points against the first.
struct FilamentFrame {
  explicit FilamentFrame(double psi_degrees)
      : cosine(std::cos(radians(psi_degrees))), sine(std::sin(radians(psi_degrees))) {}

  [[nodiscard]] double along(double x, double y) const { return x * cosine - y * sine; }
  [[nodiscard]] double across(double x, double y) const { return x * sine + y * cosine; }
  [[nodiscard]] std::array<double, 2> point(double along, double across) const {
    return {along * cosine + across * sine, across * cosine - along * sine};
  }

  double cosine;
  double sine;
};

/// The same view, from the next subunit but so many.
inline Pose stepped(const Pose& pose, const Screw& screw, double steps) {
  const auto [rot, tilt, psi] = pose.angles;
  const auto [x, y] =
      FilamentFrame(psi).point(steps * screw.rise_angstrom * std::sin(radians(tilt)), 0);
  return {{rot - steps * screw.twist_degrees, tilt, psi},
          pose.origin_x_angstrom + x,
          pose.origin_y_angstrom + y};
}

}  // namespace verglas::geometry
