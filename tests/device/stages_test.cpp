// Each stage of the pipeline against the oracle, on every device.

#include <hwy/targets.h>

#include <cmath>

#include "tests/support/scene.hpp"
#include "verglas/expectation/estimates.hpp"
#include "verglas/maximization/reconstruction.hpp"
#include "verglas/maximization/sums.hpp"

namespace verglas::testing {
namespace {

using maximization::SignalPrior;

/// Single precision over some hundreds of terms.
constexpr double kRounding = 2e-5;
/// Rounding can move a sample across the cut at 0.999, and with it this much of the weight.
constexpr double kCut = 1.5e-3;

class Stages : public OnEveryDevice {
 protected:
  void SetUp() override {
    OnEveryDevice::SetUp();
    if (!IsSkipped()) bench_ = std::make_unique<Bench>(GetParam());
  }

  static void expect_same_pose(const model::ParticleFit& found, const oracle::Fit& truth) {
    const oracle::Matrix rotation = oracle::rotation(found.pose.angles);
    for (int i = 0; i < 9; ++i)
      EXPECT_NEAR(rotation[i / 3][i % 3], truth.rotation[i / 3][i % 3], 1e-9);
    EXPECT_NEAR(found.pose.origin_x_angstrom, truth.origin_x_angstrom, 1e-9);
    EXPECT_NEAR(found.pose.origin_y_angstrom, truth.origin_y_angstrom, 1e-9);
    EXPECT_EQ(found.class_index, truth.class_index);
  }

  static void expect_same_posterior(const model::ParticleFit& found, const oracle::Fit& truth) {
    EXPECT_NEAR(found.significant_samples, truth.significant_samples,
                0.01 * truth.significant_samples);
    EXPECT_NEAR(found.max_probability, truth.max_probability, kCut);
    EXPECT_NEAR(found.log_likelihood, truth.log_likelihood, 2 * kCut);
    EXPECT_NEAR(found.weight, truth.weight, kCut);
    EXPECT_NEAR(found.offset_squared_angstrom / truth.offset_squared_angstrom, 1, 4 * kCut);
    EXPECT_NEAR(found.scale_cross / truth.scale_cross, 1, kCut);
    EXPECT_NEAR(found.scale_norm / truth.scale_norm, 1, kCut);
  }

  /// Returns the mean number of significant coarse samples.
  double expect_search_matches(int particles, bool tight = false) {
    scene_.observe(particles);
    const oracle::Expectation truth = oracle::expect(scene_.problem, scene_.observations);
    const Searched found = search(*bench_, scene_, tight);
    Spectrum residuals(scene_.problem.noise.size());
    double samples = 0;
    for (int i = 0; i < particles; ++i) {
      SCOPED_TRACE(i);
      expect_same_pose(found.fit.particles.at(i), truth.fits[i]);
      expect_same_posterior(found.fit.particles.at(i), truth.fits[i]);
      for (std::size_t s = 0; s < residuals.size(); ++s) residuals[s] += truth.fits[i].residuals[s];
      samples += truth.fits[i].significant_samples;
    }
    EXPECT_LT(relative_error(found.fit.residuals.at(0), residuals), kCut);
    EXPECT_LT(relative_error(found.direction_sums, truth.direction_sums), kCut);
    for (int c = 0; c < found.sums.classes; ++c) {
      maximization::symmetrise(bench_->context, found.sums, geometry::PointGroup("c1"), c);
      EXPECT_LT(relative_error(flatten(*bench_, found.sums, c),
                               flatten(truth.sums[c], scene_.problem.grid)),
                kCut);
    }
    return samples / particles;
  }

  /// Sums from a search on the device, and the oracle's.
  std::pair<device::SumVolumes, oracle::Sums> both_sums(int particles,
                                                        const std::string& symmetry) {
    Scene scene = scene_;
    scene.problem.correlate = true;  // One pose for each particle, so no cut blurs the comparison.
    scene.problem.sampling.local_sigma_degrees = 8;
    scene.observe(particles);
    device::SumVolumes sums = search(*bench_, scene).sums;
    maximization::symmetrise(bench_->context, sums, geometry::PointGroup(symmetry));
    const oracle::Sums truth = oracle::expect(scene.problem, scene.observations).sums[0];
    return {std::move(sums),
            symmetry == "c1" ? truth : oracle::symmetrise(truth, scene.problem.grid, symmetry)};
  }

  std::unique_ptr<Bench> bench_;
  Scene scene_;
};

TEST_P(Stages, ReferenceTransformMatchesDirectSum) {
  for (const oracle::Grid grid : {oracle::Grid{24, 4, 7, 2}, {24, 4, 12, 2}, {24, 4, 12, 1}}) {
    const oracle::Cube truth = oracle::transform(scene_.maps[0], grid);
    const auto references =
        device::transform_references(bench_->context, scene_.maps, {grid.shells, grid.padding});
    const auto voxels = references.read(bench_->context, 0, references.size());
    std::vector<double> found;
    std::vector<double> expected;
    const int reach = grid.radius() + 1;
    for (int i = 0; i < references.grid.voxels(); ++i) {
      const auto [rows, x] = std::div(i, reach + 1);
      const oracle::Number value =
          truth.at(x, rows % (2 * reach + 1) - reach, rows / (2 * reach + 1) - reach);
      found.insert(found.end(), {voxels[i].re, voxels[i].im});
      expected.insert(expected.end(), {value.real(), value.imag()});
    }
    EXPECT_LT(relative_error(found, expected), kRounding);
  }
}

TEST_P(Stages, GlobalSearchMatchesOracle) { EXPECT_GT(expect_search_matches(5), 10); }

TEST_P(Stages, GlobalSearchWithManyShiftsMatchesOracle) {
  scene_.problem.sampling = {0, 60,   12, 3,
                             1, -0.4, 0};  // 49 shifts: more than one sweep of any kernel.
  EXPECT_GT(expect_search_matches(3), 10);
}

TEST_P(Stages, SearchWithThousandsOfShiftsMatchesOracle) {
  scene_.problem.sampling = {1, 30, 13, 0.5, 0, 0.3, 5};  // 2,121 shifts.
  scene_.problem.grid.shells = scene_.problem.coarse_shells = 4;
  expect_search_matches(1);
}

TEST_P(Stages, AParticleWithNoPossiblePoseIsNamed) {
  scene_.observe(2);
  scene_.observations[1].scale = std::numeric_limits<double>::infinity();
  try {
    search(*bench_, scene_);
    ADD_FAILURE();
  } catch (const expectation::UnscorableParticle& failure) {
    EXPECT_EQ(failure.particle, 1);
  }
}

TEST_P(Stages, SearchWithOneShiftMatchesOracle) {
  scene_.problem.sampling.offset_range_angstrom = 0;
  expect_search_matches(3);
}

TEST_P(Stages, LocalSearchWithSymmetryMatchesOracle) {
  scene_.problem.symmetry = "d2";
  scene_.problem.sampling = {2, 15, 7.2, 2, 1, 0.2, 9};
  scene_.problem.coarse_shells = scene_.problem.grid.shells;
  EXPECT_GT(expect_search_matches(3), 10);
}

TEST_P(Stages, TwoClassesMatchOracle) {
  scene_.add_class();
  expect_search_matches(4);
}

TEST_P(Stages, TwoClassesInALocalSearchMatchOracle) {
  scene_.add_class();
  scene_.problem.sampling.local_sigma_degrees = 15;
  expect_search_matches(4);
}

TEST_P(Stages, ResidualsMatchOracle) {
  scene_.add_class();
  scene_.problem.residuals = true;
  expect_search_matches(4);
}

TEST_P(Stages, TwoDimensionalClassesMatchOracle) {
  for (const bool residuals : {false, true}) {
    scene_ = Scene();
    scene_.add_class();
    scene_.make_planar();
    scene_.problem.residuals = residuals;
    expect_search_matches(6);
  }
}

TEST_P(Stages, MagnifiedImagesMatchOracle) {
  for (const double local_sigma : {0, 15}) {
    scene_ = Scene();
    scene_.stretch = {1.043F, 0.021F, -0.012F, 0.955F};
    scene_.problem.sampling.local_sigma_degrees = local_sigma;
    expect_search_matches(3);
  }
}

TEST_P(Stages, ScoresAndSumsAddUpOverAParticlesImages) {
  for (const double local_sigma : {0, 15}) {
    scene_ = Scene();
    for (float& voxel : scene_.maps[0].voxels) voxel *= 0.6F;
    scene_.tilts_degrees = {0, -25, 40};
    scene_.problem.sampling.local_sigma_degrees = local_sigma;
    EXPECT_GT(expect_search_matches(3), 3);
  }
}

TEST_P(Stages, CorrelationMatchesOracle) {
  scene_.problem.correlate = true;
  EXPECT_EQ(expect_search_matches(5), 1);
}

TEST_P(Stages, CapOnSignificantSamplesMatchesOracle) {
  scene_.problem.max_significant = 2;
  EXPECT_GT(expect_search_matches(4), 1.5);
}

TEST_P(Stages, SearchWithoutOversamplingMatchesOracle) {
  scene_.problem.sampling.oversampling = 0;
  expect_search_matches(3);
}

TEST_P(Stages, SecondOrderOversamplingMatchesOracle) {
  scene_.problem.sampling.oversampling = 2;
  scene_.problem.max_significant = 3;
  expect_search_matches(2);
}

TEST_P(Stages, SearchAtNyquistWithoutPaddingMatchesOracle) {
  scene_.problem.grid = {24, 4, 12, 1};
  expect_search_matches(3);
}

TEST_P(Stages, SearchOnAProcessorWithoutAvx2MatchesOracle) {
  hwy::DisableTargets(HWY_AVX2 | HWY_AVX3);
  expect_search_matches(3);
  hwy::DisableTargets(0);
}

// CUDA always has room for so few grids. Its refusals are planted in tests/ptx/jobs_test.cpp.
TEST_P(Stages, ChildGridsMatchOracleWhetherOrNotTheyAreRefused) {
  for (const Index allowed : {1, 64}) {
    scene_ = Scene();
    scene_.dispatch = device::Dispatch::kChild;
    bench_->device->allow_child_launches(allowed);
    expect_search_matches(5);
  }
}

TEST_P(Stages, AFlatPosteriorGoesThroughAFixedTileAndMatchesOracle) {
  // Second-order oversampling makes a sample's scores so large that 512 fill the tile.
  scene_.problem.sampling = {0, 60, 12, 6, 2, 0.3, 0};
  scene_.problem.grid.shells = scene_.problem.coarse_shells = 3;
  scene_.problem.offset_sigma_angstrom = 300;
  for (float& voxel : scene_.maps[0].voxels) voxel *= 0.1F;
  EXPECT_GT(expect_search_matches(1, true), 800);
  EXPECT_LT(bench_->pool.statistics().peak_bytes, 3 << 20);
}

TEST_P(Stages, SearchesInSlabsMatchOracle) {
  // The references and sums of a class take 1 MB, and a slab gets under half of the pool.
  for (const auto& [local_sigma, coarse_shells, correlate] :
       {std::tuple{0, 3, false}, {0, 10, false}, {15, 3, false}, {0, 10, true}}) {
    SCOPED_TRACE(::testing::Message() << local_sigma << " " << coarse_shells << " " << correlate);
    bench_ = std::make_unique<Bench>(GetParam(), 700 << 10);
    scene_ = Scene();
    if (coarse_shells < 10) scene_.add_class();
    scene_.home = device::Home::kHost;
    scene_.problem.sampling.local_sigma_degrees = local_sigma;
    scene_.problem.coarse_shells = coarse_shells;
    scene_.problem.correlate = correlate;
    scene_.problem.max_significant = 40;
    expect_search_matches(1, true);
  }
}

TEST_P(Stages, EveryStepOnVolumesGivesTheSameInSlabs) {
  scene_.problem.sampling.local_sigma_degrees = 10;
  scene_.problem.correlate = true;
  scene_.observe(2);
  const auto results = [&](const Bench& bench, device::Home home, const std::string& symmetry) {
    scene_.home = home;
    const device::SumVolumes sums = search(bench, scene_, true).sums;
    maximization::symmetrise(bench.context, sums, geometry::PointGroup(symmetry));
    std::vector<kernels::Sum> core = maximization::read_core(bench.context, sums, 8);
    for (kernels::Sum& voxel : core) voxel = voxel * 2;
    maximization::write_core(bench.context, sums, 8, core);
    std::vector<double> averages;
    for (const kernels::Complex value : maximization::unpadded_average(bench.context, sums).voxels)
      averages.insert(averages.end(), {value.re, value.im});
    const auto references =
        device::transform_references(bench.context, scene_.maps, scene_.grid(), home);
    const Spectrum signal = maximization::reference_signal(bench.context, references, 24)[0];
    const auto [angle, shift] = expectation::estimate_accuracy(
        bench.context, scene_.format(), references, scene_.tasks(), {scene_.problem.noise}, 1)[0];
    const Volume map = maximization::reconstruct(bench.context, sums, 0,
                                                 {SignalPrior::Source::kPower, signal, 1}, 24, 4)
                           .map;
    return std::array{flatten(bench, sums, 0), averages, signal, std::vector{angle, shift},
                      std::vector<double>(map.voxels.begin(), map.voxels.end())};
  };
  for (const std::string symmetry : {"c3", "o", "i"}) {
    const auto whole = results(*bench_, device::Home::kPool, symmetry);
    const auto in_slabs = results(Bench(GetParam(), 300 << 10), device::Home::kHost, symmetry);
    for (std::size_t i = 0; i < whole.size(); ++i)
      EXPECT_LT(relative_error(in_slabs[i], whole[i]), 10 * kRounding) << symmetry << " " << i;
  }
}

TEST_P(Stages, SmallestBlockGivesTheSameResult) { expect_search_matches(5, true); }

TEST_P(Stages, SymmetrisedSumsMatchDirectSumOverTheGroup) {
  for (const std::string symmetry : {"d2", "c7", "d6", "t", "o", "i"}) {
    const auto [sums, truth] = both_sums(2, symmetry);
    EXPECT_LT(relative_error(flatten(*bench_, sums, 0), flatten(truth, scene_.problem.grid)),
              kRounding)
        << symmetry;
  }
}

TEST_P(Stages, RingsAreSymmetrisedWithoutAvx2) {
  hwy::DisableTargets(HWY_AVX2 | HWY_AVX3);
  const auto [sums, truth] = both_sums(2, "c5");
  hwy::DisableTargets(0);
  EXPECT_LT(relative_error(flatten(*bench_, sums, 0), flatten(truth, scene_.problem.grid)),
            kRounding);
}

TEST_P(Stages, HalfSetFscAndMapsMatchOracle) {
  const oracle::Grid& grid = scene_.problem.grid;
  const auto [first, first_truth] = both_sums(30, "c1");
  const auto [second, second_truth] = both_sums(31, "c1");
  const Spectrum fsc = maximization::gold_standard_fsc(
      maximization::unpadded_average(bench_->context, first).voxels,
      maximization::unpadded_average(bench_->context, second).voxels, grid.shells, grid.box);
  EXPECT_LT(relative_error(fsc, oracle::gold_standard_fsc(first_truth, second_truth, grid)),
            10 * kRounding);

  const Spectrum noise = oracle::reconstruction_noise(first_truth, grid);
  constexpr double kFudge = 2;
  Spectrum signal = noise;
  for (std::size_t s = 0; s < signal.size(); ++s) {
    const double limited = std::clamp(fsc[s], 0.001, 0.999);
    signal[s] *= kFudge * kFudge * limited / (1 - limited);
  }
  const auto filtered = maximization::reconstruct(
      bench_->context, first, 0, {SignalPrior::Source::kHalfSetFsc, fsc, kFudge}, grid.box, 4);
  EXPECT_LT(relative_error(filtered.spectra.noise, noise), kRounding);
  // Dividing by small weights magnifies the rounding.
  EXPECT_LT(relative_error(filtered.map, oracle::reconstruct(first_truth, grid, signal)),
            10 * kRounding);
  EXPECT_LT(
      relative_error(maximization::reconstruct(bench_->context, first, 0, {}, grid.box, 4).map,
                     oracle::reconstruct(first_truth, grid, {})),
      10 * kRounding);
}

TEST_P(Stages, CoreIsReplacedOnlyWithinItsRadius) {
  const auto [sums, truth] = both_sums(3, "c1");
  std::vector<kernels::Sum> core = maximization::read_core(bench_->context, sums, 3);
  for (kernels::Sum& voxel : core) voxel = voxel * 2;
  maximization::write_core(bench_->context, sums, 3, core);
  oracle::Sums expected = truth;
  for (int i = 0; i < 13 * 13 * 13; ++i) {
    const std::array q{i % 13 - 6, i / 13 % 13 - 6, i / 169 - 6};
    if (q[0] * q[0] + q[1] * q[1] + q[2] * q[2] > 36) continue;
    expected.data.at(q[0], q[1], q[2]) *= 2;
    expected.weights.at(q[0], q[1], q[2]) *= 2;
  }
  EXPECT_LT(relative_error(flatten(*bench_, sums, 0), flatten(expected, scene_.problem.grid)),
            kRounding);
}

TEST_P(Stages, InitialNoiseMatchesOracle) {
  constexpr int kImages = 20;
  constexpr int kSide = 24;
  scene_.observe(kImages);
  Spectrum expected(kSide / 2 + 1);
  Spectrum counts = expected;
  for (int i = 0; i < kSide * (kSide / 2 + 1); ++i) {
    const int kx = i / kSide;
    const int ky = i % kSide + 1 - kSide / 2;
    const auto shell = std::lround(std::hypot(kx, ky));
    if (shell > kSide / 2) continue;
    oracle::Number mean = 0;
    for (const oracle::Observation& o : scene_.observations) {
      const std::vector<float>& pixels = o.images[0].pixels;
      const auto image =
          oracle::masked({pixels.begin(), pixels.end()}, kSide, scene_.problem.mask_radius_pixels);
      const oracle::Number value = oracle::image_transform(image, kSide, kx, ky);
      expected[shell] += std::norm(value) / kImages;
      mean += value / double{kImages};
    }
    expected[shell] -= std::norm(mean);
    ++counts[shell];
  }
  const Spectrum found = expectation::estimate_noise(bench_->context, scene_.format(),
                                                     scene_.tasks(), 1, scene_.reader())[0];
  for (std::size_t s = 0; s < found.size(); ++s)
    EXPECT_NEAR(found[s] * 2 * counts[s] / expected[s], 1, 1e-4) << s;
}

TEST_P(Stages, AccuracyIsTheFirstErrorThatTheOracleCanDetect) {
  scene_.observe(1);
  const auto references = device::transform_references(bench_->context, scene_.maps, scene_.grid());
  const auto [angle, shift] = expectation::estimate_accuracy(
      bench_->context, scene_.format(), references, scene_.tasks(), {scene_.problem.noise}, 1)[0];
  const model::Particle& particle = scene_.observations[0].particle;
  const geometry::EulerAngles a = particle.pose.angles;
  // Which parameter was disturbed is a matter of chance. Trial errors are at most a quarter apart.
  const auto is_first = [&](auto distance) {
    return distance(1.0) > std::log(100) && distance(0.75) < std::log(100);
  };
  const auto turned = [&, e = angle](double rot, double tilt, double psi) {
    return is_first([&](double f) {
      return oracle::pose_distance(
          scene_.problem, particle,
          {a.rot + f * e * rot, a.tilt + f * e * tilt, a.psi + f * e * psi}, 0, 0);
    });
  };
  const auto moved = [&, e = shift / 4](double x, double y) {
    return is_first([&](double f) {
      return oracle::pose_distance(scene_.problem, particle, a, f * e * x, f * e * y);
    });
  };
  EXPECT_TRUE(turned(1, 0, 0) || turned(0, 1, 0) || turned(0, 0, 1)) << angle;
  EXPECT_TRUE(moved(1, 0) || moved(0, 1)) << shift;
}

VERGLAS_ON_EVERY_DEVICE(Stages);

}  // namespace
}  // namespace verglas::testing
