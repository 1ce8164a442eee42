#include "verglas/model/aberrations.hpp"

#include <cmath>
#include <numbers>

#include "kernels/formulas/aberration.hpp"

namespace verglas::model {
namespace {

double binomial(int n, int k) {
  double value = 1;
  for (int i = 1; i <= k; ++i) value = value * (n - k + i) / i;
  return value;
}

/// Of r^(n - 2k) in the Zernike polynomial with |m| = n - 2 steps.
double radial_factor(int n, int steps, int k) {
  return (k % 2 == 0 ? 1 : -1) * binomial(n - k, k) * binomial(n - 2 * k, steps - k);
}

/// A phase in radians, over frequencies in 1/Angstrom.
class Phase {
 public:
  /// Adds a factor times r^(2 squares + |m|) times cos(m a) or, for m < 0, sin(|m| a).
  void add_harmonic(double factor, int squares, int m) {
    if (factor == 0) return;
    const int order = std::abs(m);
    const int degree = 2 * squares + order;
    terms_.resize(std::max<std::size_t>(terms_.size(), kernels::monomials_below(degree + 1)));
    for (int j = m < 0 ? 1 : 0; j <= order; j += 2) {
      for (int a = 0; a <= squares; ++a) {
        terms_[kernels::monomials_below(degree) + Index{2} * a + j] +=
            factor * binomial(squares, a) * binomial(order, j) * (j / 2 % 2 == 0 ? 1 : -1);
      }
    }
  }

  /// By rising n from `first_n`, in steps of two, and then by rising m.
  void add_zernikes(const std::vector<double>& coefficients, int first_n) {
    int n = first_n;
    int m = -n;
    for (const double coefficient : coefficients) {
      const int steps = (n - std::abs(m)) / 2;
      for (int k = 0; k <= steps; ++k) {
        add_harmonic(coefficient * radial_factor(n, steps, k), steps - k, m);
      }
      m += 2;
      if (m > n) m = -(n += 2);
    }
  }

  /// Both parts are taken away: the even from the CTF's phase, and the odd from the image's.
  [[nodiscard]] std::vector<float> correction(double pixel_angstrom) const {
    std::vector<float> turns;
    for (int degree = 0; turns.size() < terms_.size(); ++degree) {
      for (int j = 0; j <= degree; ++j) {
        turns.push_back(static_cast<float>(
            -terms_[turns.size()] / (2 * std::numbers::pi * std::pow(pixel_angstrom, degree))));
      }
    }
    return turns;
  }

 private:
  std::vector<double> terms_;
};

}  // namespace

std::vector<double> zernike_terms(int first_n, int last_n, double x, double y) {
  std::vector<double> terms;
  for (int n = first_n; n <= last_n; n += 2) {
    for (int m = -n; m <= n; m += 2) {
      const int steps = (n - std::abs(m)) / 2;
      double radial = 0;
      for (int k = 0; k <= steps; ++k)
        radial += radial_factor(n, steps, k) * std::pow(std::hypot(x, y), n - 2 * k);
      const double angle = std::abs(m) * std::atan2(y, x);
      terms.push_back(radial * (m < 0 ? std::sin(angle) : std::cos(angle)));
    }
  }
  return terms;
}

double coma_per_mrad(const OpticsGroup& optics) {
  return -2 * std::numbers::pi * optics.spherical_aberration_mm * 1e4 *
         std::pow(optics.wavelength_angstrom(), 2);
}

std::vector<float> aberration_polynomial(const Aberrations& aberrations, const OpticsGroup& optics,
                                         double pixel_angstrom) {
  Phase phase;
  phase.add_zernikes(aberrations.odd, 1);
  phase.add_zernikes(aberrations.even, 0);
  const double per_mrad = coma_per_mrad(optics);
  phase.add_harmonic(per_mrad * aberrations.tilt_x_mrad, 1, 1);
  phase.add_harmonic(per_mrad * aberrations.tilt_y_mrad, 1, -1);
  return phase.correction(pixel_angstrom);
}

}  // namespace verglas::model
