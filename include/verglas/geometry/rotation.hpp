#pragma once

#include <numbers>

#include "kernels/formulas/rotation.hpp"
#include "verglas/geometry/pose.hpp"

namespace verglas::geometry {

using Rotation = kernels::Matrix3<double>;
using Direction = kernels::Vector3<double>;

constexpr double radians(double degrees) { return degrees * (std::numbers::pi / 180); }
constexpr double degrees(double radians) { return radians * (180 / std::numbers::pi); }

inline double dot(const Direction& a, const Direction& b) {
  return a.x * b.x + a.y * b.y + a.z * b.z;
}

inline Rotation transposed(const Rotation& r) {
  return {{r.x.x, r.y.x, r.z.x}, {r.x.y, r.y.y, r.z.y}, {r.x.z, r.y.z, r.z.z}};
}

/// The matrix times a column: a point of the map, in the image's frame.
inline Direction applied(const Rotation& r, const Direction& point) {
  return {dot(r.x, point), dot(r.y, point), dot(r.z, point)};
}

/// The axis of a right-handed turn, times its angle in radians.
Direction turn_of(const Rotation& rotation);

/// Between unit vectors, in degrees.
double angle_between(const Direction& a, const Direction& b);

Rotation to_rotation(const EulerAngles& angles);

/// At a tilt of 0 or 180 degrees, rot is 0.
EulerAngles to_angles(const Rotation& rotation);

kernels::Matrix3<float> to_float(const Rotation& rotation);

}  // namespace verglas::geometry
