#pragma once

// What a pass learns of the optics.

#include <array>
#include <complex>
#include <vector>

#include "kernels/formulas/optics_moments.hpp"
#include "verglas/model/particle.hpp"

namespace verglas::model {

/// The half disc of an image's transform, cut into rings of equal area and into sectors. A change
/// of defocus is about constant on each ring, and an aberration on each patch.
class Patches {
 public:
  static constexpr int kRings = 32;
  static constexpr int kSectors = 16;
  static constexpr int kCount = kRings * kSectors;

  /// The pixels of the shells that have a weight.
  explicit Patches(const std::vector<float>& shell_weights);

  /// For kx >= 0, within a radius.
  static int index_of(double kx, double ky, double radius);

  [[nodiscard]] int radius() const { return radius_; }
  /// -1 for a pixel that is in none.
  [[nodiscard]] int of(int kx, int ky) const;
  /// In 1/Angstrom, after the group's magnification. It is 0 for an empty patch.
  [[nodiscard]] std::array<double, 2> frequency(int patch, const kernels::Stretch& stretch,
                                                double box_angstrom) const;

 private:
  std::vector<float> weights_;
  int radius_ = 0;
  std::vector<kernels::Complex> centres_;
};

using Moments = kernels::OpticsMoments<double>;

/// The moments that would have been found if the CTF's phase had been more by the angle of `turn`.
/// Only those of the CTF's own phase change.
Moments with_more_phase(Moments moments, std::complex<double> turn);

/// The log-likelihood, apart from a constant.
inline double score_of(const Moments& own) { return own.cross_sine - own.sine_sine / 2; }

/// Minus its second derivative with the CTF's phase. A regularised map predicts less signal than
/// the images hold, so this can be several times `cosine_cosine`, and steps by that would
/// overshoot.
inline double bend_of(const Moments& own) {
  return own.cross_sine + own.cosine_cosine - own.sine_sine;
}

/// A particle's log-likelihood around its best defocus, as a quadratic in the terms of its CTF.
struct CtfEvidence {
  /// In radians; Angstrom; Angstrom along the axes and along the diagonals; square Angstrom; and as
  /// a logarithm.
  enum Term : std::uint8_t {
    kPhase,
    kDefocus,
    kAstigmatismX,
    kAstigmatismXY,
    kBFactor,
    kScale,
    kTerms
  };

  Index particle = 0;
  float offset_angstrom = 0;  ///< From its present defocus to that best one.
  std::array<float, kTerms> gradient{};
  std::array<float, kTerms*(kTerms + 1) / 2> curvatures{};
  /// The defocus's own, from the even sectors and from the odd ones, whose noise is independent.
  std::array<float, 2> split_gradient{};
  std::array<float, 2> split_curvature{};
  float curving = 0;  ///< See OpticsMoments.

  static constexpr int place(int a, int b) {
    return a < b ? b * (b + 1) / 2 + a : a * (a + 1) / 2 + b;
  }
  [[nodiscard]] double curvature(int a, int b) const { return curvatures[place(a, b)]; }
};

}  // namespace verglas::model
