#include "verglas/geometry/rotation.hpp"

#include <algorithm>
#include <cmath>

namespace verglas::geometry {

double angle_between(const Direction& a, const Direction& b) {
  return degrees(std::acos(std::clamp(dot(a, b), -1.0, 1.0)));
}

Direction turn_of(const Rotation& r) {
  const Direction sine{(r.z.y - r.y.z) / 2, (r.x.z - r.z.x) / 2, (r.y.x - r.x.y) / 2};
  const double length = std::sqrt(dot(sine, sine));
  const double angle = std::atan2(length, (r.x.x + r.y.y + r.z.z - 1) / 2);
  return length > 0 ? scaled(sine, angle / length) : Direction{angle, 0, 0};
}

Rotation to_rotation(const EulerAngles& angles) {
  return kernels::euler_matrix(radians(angles.rot), radians(angles.tilt), radians(angles.psi));
}

EulerAngles to_angles(const Rotation& rotation) {
  const double sin_tilt = std::hypot(rotation.z.x, rotation.z.y);
  const double tilt = degrees(std::atan2(sin_tilt, rotation.z.z));
  if (sin_tilt < 1e-9) {
    return {0, tilt, degrees(std::atan2(rotation.x.y, rotation.y.y))};
  }
  return {degrees(std::atan2(rotation.z.y, rotation.z.x)), tilt,
          degrees(std::atan2(rotation.y.z, -rotation.x.z))};
}

kernels::Matrix3<float> to_float(const Rotation& rotation) {
  const auto row = [](const Direction& v) {
    return kernels::Vector3<float>{static_cast<float>(v.x), static_cast<float>(v.y),
                                   static_cast<float>(v.z)};
  };
  return {row(rotation.x), row(rotation.y), row(rotation.z)};
}

}  // namespace verglas::geometry
