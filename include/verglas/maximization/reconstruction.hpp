#pragma once

#include <cstdint>

#include "verglas/device/volume_fft.hpp"
#include "verglas/model/model.hpp"

namespace verglas::maximization {

/// Where the prior on the signal, tau^2, comes from.
struct SignalPrior {
  enum class Source : std::uint8_t {
    kNone,        ///< An unfiltered map.
    kPower,       ///< `spectrum` is tau^2 itself.
    kHalfSetFsc,  ///< `spectrum` is the FSC, and the sums are one half's.
    kJoinedFsc,   ///< The same, with the sums of both halves.
  };

  Source source = Source::kNone;
  Spectrum spectrum{};
  double tau2_fudge = 1;
  int first_regularised_shell = 5;
  /// The map is filtered place by place; the spectra are still those of the whole.
  bool is_local = false;
  /// Of an image's area, where its noise was measured. The sums have the noise of all of it.
  double unmasked_share = 1;
};

/// Fills in all of `spectra` that follows from the prior and their `noise`.
void estimate_signal(const SignalPrior& prior, model::ClassSpectra& spectra);

struct Reconstruction {
  Volume map;
  model::ClassSpectra spectra;
};

/// The Wiener-filtered map of one class's symmetrised sums, which stay as they are.
Reconstruction reconstruct(const device::Context& context, const device::SumVolumes& sums,
                           int class_index, const SignalPrior& prior, int box,
                           double pixel_angstrom);

/// tau^2 for a run without half sets: half of each class's mean power.
std::vector<Spectrum> reference_signal(const device::Context& context,
                                       const device::ReferenceVolumes& references, int box);

}  // namespace verglas::maximization
