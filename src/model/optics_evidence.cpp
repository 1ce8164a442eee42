#include "verglas/model/optics_evidence.hpp"

#include <algorithm>
#include <numbers>

namespace verglas::model {

Patches::Patches(const std::vector<float>& shell_weights) : weights_(shell_weights) {
  for (int shell = 0; shell < std::ssize(weights_); ++shell)
    radius_ = weights_[shell] > 0 ? shell : radius_;
  std::vector<std::array<double, 3>> sums(kCount);
  for (int kx = 0; kx <= radius_; ++kx) {
    for (int ky = kx == 0 ? 0 : -radius_; ky <= radius_; ++ky) {
      if (const int patch = of(kx, ky); patch >= 0) {
        auto& [count, square, angle] = sums[patch];
        ++count;
        square += kx * kx + ky * ky;
        angle += std::atan2(ky, kx);
      }
    }
  }
  for (const auto& [count, square, angle] : sums) {
    const std::complex<double> centre =
        count > 0 ? std::polar(std::sqrt(square / count), angle / count) : 0;
    centres_.push_back({static_cast<float>(centre.real()), static_cast<float>(centre.imag())});
  }
}

int Patches::index_of(double kx, double ky, double radius) {
  const auto ring = static_cast<int>(kRings * (kx * kx + ky * ky) / (radius * radius));
  const auto sector = static_cast<int>(kSectors * (std::atan2(ky, kx) / std::numbers::pi + 0.5));
  return std::min(ring, kRings - 1) * kSectors + std::clamp(sector, 0, kSectors - 1);
}

int Patches::of(int kx, int ky) const {
  const int square = kx * kx + ky * ky;
  if (square == 0 || square > radius_ * radius_ || weights_[std::lrint(std::sqrt(square))] == 0)
    return -1;
  return index_of(kx, ky, radius_);
}

std::array<double, 2> Patches::frequency(int patch, const kernels::Stretch& stretch,
                                         double box_angstrom) const {
  const kernels::Complex k = stretch.of(centres_[patch].re, centres_[patch].im);
  return {k.re / box_angstrom, k.im / box_angstrom};
}

Moments with_more_phase(Moments moments, std::complex<double> turn) {
  const Moments old = moments;
  const double c = turn.real();
  const double s = turn.imag();
  moments.cross_sine = c * old.cross_sine + s * old.cross_cosine;
  moments.cross_cosine = c * old.cross_cosine - s * old.cross_sine;
  moments.sine_sine =
      c * c * old.sine_sine + 2 * c * s * old.sine_cosine + s * s * old.cosine_cosine;
  moments.cosine_cosine = old.sine_sine + old.cosine_cosine - moments.sine_sine;
  moments.sine_cosine =
      (c * c - s * s) * old.sine_cosine + c * s * (old.cosine_cosine - old.sine_sine);
  return moments;
}

}  // namespace verglas::model
