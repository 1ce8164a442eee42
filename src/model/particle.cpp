#include "verglas/model/particle.hpp"

#include <cmath>

#include "verglas/geometry/rotation.hpp"

namespace verglas::model {

double OpticsGroup::wavelength_angstrom() const {
  const double volts = voltage_kv * 1e3;
  return 12.2643247 / std::sqrt(volts * (1 + 0.978466e-6 * volts));
}

std::array<double, 2> Defocus::astigmatism_angstrom() const {
  const double spread = (u_angstrom - v_angstrom) / 2;
  const double twice_angle = 2 * geometry::radians(angle_degrees);
  return {spread * std::cos(twice_angle), spread * std::sin(twice_angle)};
}

void Defocus::set(double mean, std::array<double, 2> astigmatism) {
  const double sign = u_angstrom < v_angstrom ? -1 : 1;
  const double spread = sign * std::hypot(astigmatism[0], astigmatism[1]);
  if (spread != 0) {
    const double angle =
        geometry::degrees(std::atan2(sign * astigmatism[1], sign * astigmatism[0])) / 2;
    angle_degrees += std::remainder(angle - angle_degrees, 180);
  }
  u_angstrom = mean + spread;
  v_angstrom = mean - spread;
}

kernels::Ctf make_ctf(const OpticsGroup& optics, const Defocus& defocus, double box_angstrom) {
  const double wavelength = optics.wavelength_angstrom();
  const double f2_per_k2 = 1 / (box_angstrom * box_angstrom);
  const double mean = (defocus.u_angstrom + defocus.v_angstrom) / 2;
  const double spread = (defocus.u_angstrom - defocus.v_angstrom) / 2;
  const double twice_angle = 2 * geometry::radians(defocus.angle_degrees);
  const double turns_per_angstrom = wavelength * f2_per_k2 / 2;
  kernels::Ctf ctf;
  ctf.xx = static_cast<float>(turns_per_angstrom * (mean + spread * std::cos(twice_angle)));
  ctf.yy = static_cast<float>(turns_per_angstrom * (mean - spread * std::cos(twice_angle)));
  ctf.xy = static_cast<float>(turns_per_angstrom * 2 * spread * std::sin(twice_angle));
  ctf.quartic = static_cast<float>(-optics.spherical_aberration_mm * 1e7 * wavelength *
                                   turns_per_angstrom * turns_per_angstrom);
  ctf.constant = static_cast<float>(
      (defocus.phase_shift_degrees + geometry::degrees(std::asin(optics.amplitude_contrast))) /
      360);
  ctf.decay = static_cast<float>(-defocus.b_factor * f2_per_k2 / 4);
  ctf.scale = static_cast<float>(defocus.scale);
  return ctf;
}

}  // namespace verglas::model
