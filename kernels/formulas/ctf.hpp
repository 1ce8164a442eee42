#pragma once

#include <cmath>

#include "kernels/formulas/complex.hpp"

namespace verglas::kernels {

/// A contrast transfer function over integer Fourier indices. Its phase is a polynomial in them,
/// measured in turns. The default is 1 everywhere.
struct Ctf {
  float xx = 0, xy = 0, yy = 0;  ///< Defocus and astigmatism.
  float quartic = 0;             ///< Spherical aberration.
  float constant = 0.25F;        ///< Amplitude contrast and phase plate.
  float decay = 0;               ///< The envelope is exp(decay |k|^2).
  float scale = 1;
  bool intact_first_peak = false;
  bool phase_flipped = false;
  bool sign_only = false;

  [[nodiscard]] VERGLAS_HOST_DEVICE float phase_turns(float x, float y) const {
    const float k2 = x * x + y * y;
    return xx * x * x + xy * x * y + yy * y * y + quartic * k2 * k2 + constant;
  }

  /// `extra_turns` is added to the phase.
  [[nodiscard]] VERGLAS_HOST_DEVICE float without_envelope(float x, float y,
                                                           float extra_turns = 0) const {
    const float turns = phase_turns(x, y) + extra_turns;
    // Arithmetic in place of branches, so that host loops vectorise.
    const float sine = phasor(turns).im;
    const auto intact =
        static_cast<float>(std::fabs(turns) < 0.25F * static_cast<float>(intact_first_peak));
    float value = sine + intact * (1 - sine);
    value += static_cast<float>(sign_only) * (std::copysign(1.F, value) - value);
    return scale * (value + static_cast<float>(phase_flipped) * (std::fabs(value) - value));
  }

  [[nodiscard]] VERGLAS_HOST_DEVICE float envelope(float k_squared) const {
    return decay != 0 ? std::exp(decay * k_squared) : 1;
  }
  [[nodiscard]] VERGLAS_HOST_DEVICE float at(int kx, int ky) const {
    return without_envelope(static_cast<float>(kx), static_cast<float>(ky)) *
           envelope(static_cast<float>(kx * kx + ky * ky));
  }
};

}  // namespace verglas::kernels
