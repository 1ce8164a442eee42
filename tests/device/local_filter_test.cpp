#include "verglas/maximization/local_filter.hpp"

#include <numeric>

#include "tests/support/scene.hpp"
#include "verglas/base/random.hpp"
#include "verglas/device/band_mixer.hpp"
#include "verglas/fourier/half_transform.hpp"
#include "verglas/fourier/maps.hpp"

namespace verglas::testing {
namespace {

constexpr int kFilteredBox = 28;
constexpr int kShells = 12;

/// Random values in a ball, with nothing beyond the shells.
Volume texture(int seed, double radius, bool planar) {
  Random random{seed};
  Volume map = Volume::zeros(kFilteredBox, 1, planar);
  for (float& voxel : map.voxels) voxel = static_cast<float>(random.normal());
  return fourier::low_pass(
      fourier::masked(map, fourier::spherical_mask(kFilteredBox, 1, radius, 1, planar)),
      kFilteredBox / (kShells - 2.0));
}

Volume central(const Volume& map) {
  return fourier::masked(map,
                         fourier::spherical_mask(map.box, 1, 0.35 * map.box, 1, map.is_planar()));
}

class LocalFilter : public OnEveryDevice {};

TEST_P(LocalFilter, BandsAddUpToTheMapInAnyBox) {
  const Bench bench(GetParam());
  for (const bool planar : {false, true}) {
    const Volume map = texture(1, 6, planar);
    device::BandMixer mixer(bench.context, map, kShells, 9, device::Home::kPool);
    const auto ones = [](Volume power) {
      std::ranges::fill(power.voxels, 1);
      return power;
    };
    mixer.add_band([](double radius) { return fourier::taper(radius, 3, 4); }, 7, ones);
    mixer.add_band([](double radius) { return 1 - fourier::taper(radius, 3, 4); }, kShells, ones);
    // A reconstruction's grey scale goes with its box, as the images' does.
    Volume expected = fourier::resample(map, 40);
    for (float& voxel : expected.voxels) voxel *= planar ? 1 : kFilteredBox / 40.F;
    EXPECT_LT(relative_error(central(std::move(mixer).finish(40)), central(expected)), 0.01);
  }
}

TEST_P(LocalFilter, PowersAndGainsBelongToTheirPlaces) {
  const Bench bench(GetParam());
  const Volume left = fourier::translate(texture(1, 2, false), {-6, 0, 3});
  Volume both = fourier::translate(texture(2, 2, false), {6, 0, -3});
  double square = 0;
  for (std::size_t i = 0; i < both.voxels.size(); ++i)
    square +=
        std::pow(both.voxels[i] += left.voxels[i], 2) / kFilteredBox / kFilteredBox / kFilteredBox;
  device::BandMixer mixer(bench.context, both, kShells, 14, device::Home::kPool);
  mixer.add_band(
      [](double /*radius*/) { return 1.0; }, kShells,
      [&](Volume power) {
        EXPECT_NEAR(std::accumulate(power.voxels.begin(), power.voxels.end(), 0.0) / 14 / 14 / 14,
                    square, 0.1 * square);
        EXPECT_GT(power.voxels[power.index(-3, 0, 1)], 30 * power.voxels[power.index(-3, 3, -3)]);
        power.for_each_voxel(
            [](float& gain, int x, int /*y*/, int /*z*/) { gain = x < 0 ? 1 : 0; });
        return power;
      });
  EXPECT_LT(relative_error(std::move(mixer).finish(kFilteredBox), left), 0.1);
}

TEST_P(LocalFilter, ItBeatsTheBestGlobalFilterInThePoolAndInSlabs) {
  const Volume signal = texture(1, 4, false);
  const Volume noise = texture(2, kFilteredBox, false);
  Volume raw = signal;
  for (std::size_t i = 0; i < raw.voxels.size(); ++i) raw.voxels[i] += 0.3F * noise.voxels[i];
  model::ClassSpectra spectra = model::ClassSpectra::zeros(kFilteredBox);
  const Spectrum signal_power = fourier::mean_power(signal);
  const Spectrum noise_power = fourier::mean_power(noise);
  for (int s = 0; s < kShells; ++s) {
    spectra.noise[s] = 0.09 * noise_power[s] / 2;
    spectra.ssnr[s] = signal_power[s] / (2 * spectra.noise[s]);
  }
  fourier::HalfTransform wiener(raw);
  wiener.for_each_frequency([&](int x, int y, int z, double radius) {
    const double ssnr = radius < kShells ? spectra.ssnr[std::lrint(radius)] : 0;
    wiener.at(x, y, z) *= static_cast<float>(ssnr / (1 + ssnr));
  });
  const double global_error = relative_error(std::move(wiener).to_map(1), signal);
  using Source = maximization::SignalPrior::Source;
  for (const Source source : {Source::kHalfSetFsc, Source::kPower}) {
    const auto filtered = [&](Index pool_bytes, device::Home home) {
      return maximization::filter_locally(Bench(GetParam(), pool_bytes).context, raw, kShells,
                                          {.source = source, .first_regularised_shell = 0}, spectra,
                                          home);
    };
    const Volume whole = filtered(
        round_up(maximization::local_filter_bytes(kFilteredBox, {kShells, 2}), memory::kAlignment),
        device::Home::kPool);
    EXPECT_LT(relative_error(whole, signal), 0.8 * global_error);
    // cuFFT needs more room than this for itself.
    if (GetParam() == device::Kind::kCuda) continue;
    EXPECT_LT(relative_error(filtered(Index{128} << 10, device::Home::kHost), whole), 1e-4);
  }
}

VERGLAS_ON_EVERY_DEVICE(LocalFilter);

}  // namespace
}  // namespace verglas::testing
