// A local Wiener filter; LAFTER (Ramlaul et al., 2019) is a published relative. Nothing is fitted
// across the halves, which share only their FSC. The constants lie in the middle of a wide range
// that gave the same maps, on ten simulated sets of three molecules.
#include "verglas/maximization/local_filter.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <span>

#include "verglas/device/band_mixer.hpp"
#include "verglas/fourier/maps.hpp"

namespace verglas::maximization {
namespace {

/// The middle of the lowest band, which takes the usual filter, and the least step to the next.
constexpr double kFirstShell = 4;
constexpr double kBandRatio = 1.5;
/// The width of the Gaussian over which power is averaged.
constexpr double kWindowWavelengths = 0.6;
constexpr double kLeastWindowVoxels = 2;
constexpr int kMostCells = 32;
/// Local power scatters, so a place must stand this far above the noise to count.
constexpr double kNoiseMargin = 1.2;
/// The FSC is that of the whole box, so with the particle's power it overstates the noise by about
/// this much. That does good, and is copied where there is no FSC.
constexpr double kParticleOverBox = 1.25;
// Radii, in boxes. Maps fade from 0.5 on.
constexpr double kParticleRadius = 0.42;
constexpr double kRimRadius = 0.48;

int cells_for(int box) { return std::clamp(box / 2, 2, kMostCells); }

/// Bands overlap with raised-cosine edges, and add up to 1.
struct Band {
  double start, peak, end;
  bool is_last;

  [[nodiscard]] double operator()(double radius) const {
    if (radius < peak) return start < peak ? 1 - fourier::taper(radius, start, peak - start) : 1;
    return is_last ? 1 : fourier::taper(radius, peak, end - peak);
  }
};

std::vector<Band> bands_up_to(int shells) {
  std::vector<Band> bands;
  for (double start = kFirstShell, peak = start;;) {
    const double next = std::max(peak + kFirstShell, kBandRatio * peak);
    const bool is_last = peak + kFirstShell >= shells;
    bands.push_back(
        {.start = start, .peak = peak, .end = is_last ? shells : next, .is_last = is_last});
    if (is_last) return bands;
    start = std::exchange(peak, next);
  }
}

/// Between two radii, given in boxes.
double mean_between(const Volume& cells, double inner, double outer) {
  const double middle = cells.box % 2 == 0 ? 0.5 : 0;
  double sum = 0;
  double count = 0;
  cells.for_each_voxel([&](float value, int x, int y, int z) {
    const double depth = cells.is_planar() ? 0 : z + middle;
    const double radius =
        std::sqrt(std::pow(x + middle, 2) + std::pow(y + middle, 2) + depth * depth) / cells.box;
    if (radius < inner || radius >= outer) return;
    sum += value;
    ++count;
  });
  return count > 0 ? sum / count : 0;
}

/// A band's mean square where there is only noise, from its `power` in each cell.
double noise_of(const Band& band, const Volume& power, const Volume& raw, const SignalPrior& prior,
                const model::ClassSpectra& spectra) {
  double noise = 0;
  double signal = 0;
  for (int s = 1; s < std::min<double>(band.end, static_cast<double>(spectra.noise.size())); ++s) {
    const double voxels = 2 * std::numbers::pi * s * (raw.is_planar() ? 1 : 2 * s);
    const double own = 2 * spectra.noise[s] * voxels * std::pow(band(s) / raw.sections(), 2);
    noise += own;
    signal += own * spectra.ssnr[s];
  }
  if (noise == 0) return 0;
  if (prior.source != SignalPrior::Source::kPower)
    return noise / (noise + signal) * mean_between(power, 0, kParticleRadius);
  // Without halves there are two estimates, and each can only be too high: the particle may reach
  // the rim, and uncertain poses average noise away.
  return kParticleOverBox *
         std::min(mean_between(power, kParticleRadius, kRimRadius), noise / prior.unmasked_share);
}

}  // namespace

int local_filter_box(int shells, int box) {
  return std::min(box, fourier::quick_box(2 * shells + 4));
}

Volume filter_locally(const device::Context& context, const Volume& raw, int shells,
                      const SignalPrior& prior, const model::ClassSpectra& spectra,
                      device::Home home) {
  const int box = 2 * (static_cast<int>(spectra.noise.size()) - 1);
  const int cells = cells_for(raw.box);
  device::BandMixer mixer(context, raw, shells, cells, home);
  const std::vector<Band> bands = bands_up_to(shells);
  const auto lowest = [&](double radius) {
    const auto shell = std::lrint(radius);
    const double ssnr = spectra.ssnr[shell];
    return bands.front()(radius) * (shell < prior.first_regularised_shell ? 1 : ssnr / (1 + ssnr));
  };
  mixer.add_band(lowest, bands.front().end, [](Volume power) {
    std::ranges::fill(power.voxels, 1);
    return power;
  });
  for (const Band& band : std::span(bands).subspan(1)) {
    mixer.add_band(band, band.end, [&](Volume power) {
      const auto noise =
          static_cast<float>(kNoiseMargin * noise_of(band, power, raw, prior, spectra));
      const double window =
          cells * std::max(kWindowWavelengths / band.peak, kLeastWindowVoxels / box);
      // Binning into cells and interpolating between them already blur by half a cell.
      Volume gains =
          fourier::blur(std::move(power), std::sqrt(std::max(0.01, window * window - 0.25)));
      for (float& own : gains.voxels) own = own > noise ? 1 - noise / own : 0;
      return gains;
    });
  }
  return std::move(mixer).finish(box);
}

Index local_filter_bytes(int box, kernels::FourierGrid grid) {
  const int own = local_filter_box(grid.shells, box);
  return device::BandMixer::bytes(own, grid, cells_for(own));
}

}  // namespace verglas::maximization
