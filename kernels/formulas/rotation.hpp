#pragma once

#include <cmath>

#include "verglas/base/view.hpp"

namespace verglas::kernels {

inline constexpr double kPi = 3.14159265358979323846;

template <typename Real>
struct Vector3 {
  Real x, y, z;
};

template <typename Real>
VERGLAS_HOST_DEVICE Vector3<Real> operator+(const Vector3<Real>& a, const Vector3<Real>& b) {
  return {a.x + b.x, a.y + b.y, a.z + b.z};
}

template <typename Real>
VERGLAS_HOST_DEVICE Vector3<Real> operator-(const Vector3<Real>& a, const Vector3<Real>& b) {
  return {a.x - b.x, a.y - b.y, a.z - b.z};
}

template <typename Real>
VERGLAS_HOST_DEVICE Vector3<Real> scaled(const Vector3<Real>& a, Real factor) {
  return {a.x * factor, a.y * factor, a.z * factor};
}

/// Takes map coordinates to image coordinates. Its rows are the image's axes and the viewing
/// direction, all in the map's frame.
template <typename Real>
struct Matrix3 {
  Vector3<Real> x{1, 0, 0};
  Vector3<Real> y{0, 1, 0};
  Vector3<Real> z{0, 0, 1};
};

/// The row vector `v` times `m`.
template <typename Real>
VERGLAS_HOST_DEVICE Vector3<Real> operator*(const Vector3<Real>& v, const Matrix3<Real>& m) {
  return {v.x * m.x.x + v.y * m.y.x + v.z * m.z.x, v.x * m.x.y + v.y * m.y.y + v.z * m.z.y,
          v.x * m.x.z + v.y * m.y.z + v.z * m.z.z};
}

template <typename Real>
VERGLAS_HOST_DEVICE Matrix3<Real> operator*(const Matrix3<Real>& a, const Matrix3<Real>& b) {
  return {a.x * b, a.y * b, a.z * b};
}

/// In radians.
template <typename Real>
struct Angles {
  Real rot, tilt, psi;
};

/// Rz(psi) Ry(tilt) Rz(rot) in RELION's convention, with angles in radians.
template <typename Real>
VERGLAS_HOST_DEVICE Matrix3<Real> euler_matrix(Real rot, Real tilt, Real psi) {
  const Real cr = std::cos(rot), sr = std::sin(rot);
  const Real ct = std::cos(tilt), st = std::sin(tilt);
  const Real cp = std::cos(psi), sp = std::sin(psi);
  return {{cp * ct * cr - sp * sr, cp * ct * sr + sp * cr, -cp * st},
          {-sp * ct * cr - cp * sr, -sp * ct * sr + cp * cr, sp * st},
          {st * cr, st * sr, ct}};
}

}  // namespace verglas::kernels
