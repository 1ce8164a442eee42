#include "verglas/maximization/reconstruction.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "verglas/maximization/local_filter.hpp"

namespace verglas::maximization {
namespace {

using kernels::MeasureWeights;
using kernels::Sum;
using Source = SignalPrior::Source;

constexpr double kFloorShare = 0.001;

double ratio(double top, double bottom) { return bottom > 0 ? top / bottom : 0; }

/// The Wiener term of each shell, and the weight at which a voxel's SSNR reaches 1.
struct Filter {
  std::vector<float> terms;
  std::vector<float> thresholds;
};

device::ShellSpectra measure(const device::Context& context, const device::SumVolumes& sums,
                             int class_index, const Filter& filter, int box) {
  const device::Arrays arrays(context, "a filter", [&](memory::Frame& frame) {
    return std::pair{frame.copy_of(filter.terms), frame.copy_of(filter.thresholds)};
  });
  return device::shell_totals(
      context, sums, class_index, box, [&](kernels::FourierGrid slab, View<Sum> view) {
        return MeasureWeights{{slab, {}}, view, arrays->first, arrays->second};
      });
}

void set_filter(const Spectrum& signal, double factor, std::size_t first_shell, Filter& filter) {
  constexpr double kLargest = std::numeric_limits<float>::max();
  for (std::size_t s = 0; s < signal.size(); ++s) {
    const bool has_signal = factor * signal[s] > 1 / kLargest;
    filter.thresholds[s] = static_cast<float>(has_signal ? 1 / (factor * signal[s]) : kLargest);
    if (s < first_shell) continue;
    filter.terms[s] = has_signal ? filter.thresholds[s] : kernels::Regulariser::kNoSignal;
  }
}

device::ReferenceVolumes divide(const device::Context& context, const device::SumVolumes& sums,
                                int class_index, const std::vector<float>& terms,
                                const std::vector<float>& floors) {
  device::ReferenceVolumes quotients(context, sums.grid, 1, "a reconstruction", sums.home());
  const device::Arrays arrays(context, "a filter", [&](memory::Frame& frame) {
    return std::pair{frame.copy_of(terms), frame.copy_of(floors)};
  });
  for (const kernels::FourierGrid& slab :
       sums.slabs(context, sizeof(Sum) + sizeof(kernels::Complex))) {
    sums.use_slab(context, class_index, slab, device::Use::kRead, [&](View<Sum> in) {
      quotients.use_slab(context, 0, slab, device::Use::kWrite, [&](View<kernels::Complex> out) {
        context.launch(kernels::DivideSums{slab, in, arrays->first, arrays->second, out});
      });
    });
  }
  return quotients;
}

/// For the local filter: on a coarser grid, with just enough of a prior to tame thin directions.
Volume raw_map(const device::Context& context, const device::SumVolumes& sums, int class_index,
               const device::ShellSpectra& totals, int box, double pixel_angstrom) {
  constexpr double kShareOfMeanWeight = 0.1;
  std::vector<float> terms(box / 2 + 1);
  for (std::size_t s = 0; s < terms.size(); ++s) {
    terms[s] =
        static_cast<float>(kShareOfMeanWeight * ratio(totals.nearest[MeasureWeights::kWeight][s],
                                                      totals.nearest[MeasureWeights::kVoxels][s]));
  }
  const int own_box = local_filter_box(sums.grid.shells, box);
  return device::transform_to_map(context, divide(context, sums, class_index, terms, terms),
                                  own_box, pixel_angstrom * box / own_box);
}

}  // namespace

void estimate_signal(const SignalPrior& prior, model::ClassSpectra& spectra) {
  for (std::size_t s = 0; s < spectra.ssnr.size(); ++s) {
    if (prior.source == Source::kPower) {
      spectra.signal[s] = prior.spectrum[s];
      spectra.ssnr[s] = ratio(prior.tau2_fudge * spectra.signal[s], spectra.noise[s]);
      continue;
    }
    spectra.fsc[s] = prior.spectrum[s];
    double fsc = std::clamp(prior.spectrum[s], 0.001, 0.999);
    if (prior.source == Source::kJoinedFsc) fsc = std::sqrt(2 * fsc / (1 + fsc));
    spectra.ssnr[s] = prior.tau2_fudge * fsc / (1 - fsc);
    spectra.signal[s] = spectra.ssnr[s] * spectra.noise[s];
  }
}

Reconstruction reconstruct(const device::Context& context, const device::SumVolumes& sums,
                           int class_index, const SignalPrior& prior, int box,
                           double pixel_angstrom) {
  const double oversampling = std::pow(sums.grid.padding, sums.grid.planar ? 2 : 3);
  const std::size_t shells = box / 2 + 1;
  model::ClassSpectra spectra = model::ClassSpectra::zeros(box);
  Filter filter{std::vector<float>(shells), std::vector<float>(shells)};
  device::ShellSpectra totals = measure(context, sums, class_index, filter, box);
  for (std::size_t s = 0; s < shells; ++s) {
    spectra.noise[s] = ratio(totals.nearest[MeasureWeights::kVoxels][s],
                             oversampling * totals.nearest[MeasureWeights::kWeight][s]);
  }
  if (prior.source != Source::kNone) {
    estimate_signal(prior, spectra);
    set_filter(spectra.signal, oversampling * prior.tau2_fudge, prior.first_regularised_shell,
               filter);
    totals = measure(context, sums, class_index, filter, box);
  }
  std::vector<float> floors(shells);
  for (std::size_t s = 0; s < shells; ++s) {
    spectra.completeness[s] = ratio(totals.nearest[MeasureWeights::kCovered][s],
                                    totals.nearest[MeasureWeights::kVoxels][s]);
    floors[s] =
        static_cast<float>(kFloorShare * ratio(totals.below[MeasureWeights::kDenominator][s],
                                               totals.below[MeasureWeights::kVoxels][s]));
  }
  if (prior.is_local) {
    const Volume raw = raw_map(context, sums, class_index, totals, box, pixel_angstrom);
    Volume map = filter_locally(context, raw, sums.grid.shells, prior, spectra, sums.home());
    map.pixel_angstrom = pixel_angstrom;
    return {std::move(map), std::move(spectra)};
  }
  return {
      device::transform_to_map(context, divide(context, sums, class_index, filter.terms, floors),
                               box, pixel_angstrom),
      std::move(spectra)};
}

std::vector<Spectrum> reference_signal(const device::Context& context,
                                       const device::ReferenceVolumes& references, int box) {
  using Measure = kernels::MeasureReferencePower;

  std::vector<Spectrum> signals;
  for (int c = 0; c < references.classes; ++c) {
    const std::vector<Spectrum> totals =
        device::shell_totals(context, references, c, box,
                             [](kernels::FourierGrid slab, View<kernels::Complex> view) {
                               return Measure{{slab, {}}, view};
                             })
            .nearest;
    Spectrum& signal = signals.emplace_back(box / 2 + 1);
    for (std::size_t s = 0; s < signal.size(); ++s) {
      signal[s] = ratio(totals[Measure::kPower][s], 2 * totals[Measure::kVoxels][s]);
    }
  }
  return signals;
}

}  // namespace verglas::maximization
