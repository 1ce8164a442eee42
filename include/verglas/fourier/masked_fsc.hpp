#pragma once

#include <utility>

#include "verglas/base/volume.hpp"

namespace verglas::fourier {

/// The FSC of two half maps under a mask, corrected for what the mask itself correlates (Chen et
/// al., 2013).
struct MaskedFsc {
  Spectrum unmasked;
  Spectrum masked;
  Spectrum randomised;  ///< Of the masked maps, whose phases were first made random.
  Spectrum corrected;
  /// 0 if the unmasked curve never falls below the threshold; it then stands for the corrected one.
  int first_random_shell = 0;

  /// A masked curve, less what the mask itself correlates.
  [[nodiscard]] Spectrum correct(Spectrum curve) const;
};

/// The two maps, with independent random phases from a shell on.
std::pair<Volume, Volume> with_random_phases(const Volume& first, const Volume& second,
                                             int first_shell);

/// Phases are made random from where the unmasked FSC falls below `threshold`.
MaskedFsc masked_fsc(const Volume& first, const Volume& second, const Volume& mask,
                     double threshold = 0.8);

/// The shell before the first that is below `threshold`, not counting the origin.
int last_shell_above(const Spectrum& fsc, double threshold);

}  // namespace verglas::fourier
