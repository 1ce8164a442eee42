#include <fmt/core.h>

#include <filesystem>
#include <numeric>

#include "tests/support/program.hpp"
#include "verglas/fourier/maps.hpp"
#include "verglas/io/file.hpp"
#include "verglas/io/mrc.hpp"
#include "verglas/model/helical_maps.hpp"

namespace verglas::testing {
namespace {

using ::testing::ContainsRegex;
using ::testing::HasSubstr;

/// Eight filaments of twenty segments, at box 40.
class Filaments {
 protected:
  static constexpr const char* kCommon =
      "refine --i particles.star --ctf --particle_diameter 180 --maskedge 3 --flatten_solvent "
      "--zero_mask --norm --scale "
      "--offset_range 4 --offset_step 1 --random_seed 1 --helical_outer_diameter 120 ";
  static constexpr const char* kHelix =
      "--ref reference.mrc --ini_high 25 --healpix_order 2 --helix --helical_nr_asu 2 "
      "--helical_twist_initial 38.5 "
      "--helical_rise_initial 13.6 --helical_z_percentage 0.4 --helical_symmetry_search "
      "--helical_twist_min 35 "
      "--helical_twist_max 41 --helical_rise_min 12.5 --helical_rise_max 15.5 --sigma_tilt 5 "
      "--sigma_psi 3.3 --sigma_rot 0 "
      "--helical_keep_tilt_prior_fixed ";

  Filaments() {
    must(
        verglas("simulate --o . --particles 160 --box 40 --snr 0.5 --shift 1 --helical_twist 37.7 "
                "--helical_rise 14 --helical_nr_asu 2"));
  }

  static std::string refinement(const std::string& flags) {
    return fmt::format(
        "{}{}--auto_refine --split_random_halves --low_resol_join_halves 40 "
        "--auto_local_healpix_order 3 {}",
        kCommon, kHelix, flags);
  }

  /// The share of the segments whose psi is within 10 degrees of the truth.
  static double share_of_right_polarity(const std::string& path) {
    const std::vector found = column_in(path, "particles", "rlnAnglePsi");
    const std::vector truth = column_in("truth.star", "particles", "rlnAnglePsi");
    double right = 0;
    for (std::size_t row = 0; row < truth.size(); ++row)
      right += std::abs(std::remainder(found.at(row) - truth[row], 360)) < 10 ? 1 : 0;
    return right / static_cast<double>(truth.size());
  }

  static double central_fsc(const std::string& path, int last_shell) {
    const Volume mask = model::tube_mask(40, 5, {.outer_angstrom = 110, .edge_pixels = 3}, true);
    const Spectrum fsc =
        fourier::fourier_shell_correlation(fourier::masked(io::read_volume(path), mask),
                                           fourier::masked(io::read_volume("truth.mrc"), mask));
    return std::reduce(fsc.begin() + 1, fsc.begin() + last_shell + 1) / last_shell;
  }

 private:
  Scratch scratch_;
};

class Helix : public Filaments, public ::testing::Test {};
class HelixOnDevice : public OnEveryDevice, public Filaments {};

TEST_F(Helix, ARefinementFindsThePolarityAndTheSymmetry) {
  const Outcome outcome = must(verglas(refinement("--o run"), 3));
  EXPECT_THAT(
      outcome.out,
      ContainsRegex(
          R"(\(Half 2\) Refined helical twist = 37\.[0-9]+ degrees, rise = 1[34]\.?[0-9]* Angstroms\.)"));
  EXPECT_EQ(outcome.err, "");
  EXPECT_NEAR(column_in("run_model.star", "model_classes", "rlnHelicalTwist").front(), 37.7, 0.15);
  EXPECT_NEAR(column_in("run_model.star", "model_classes", "rlnHelicalRise").front(), 14, 0.06);
  EXPECT_GT(share_of_right_polarity("run_data.star"), 0.95);
  EXPECT_GT(central_fsc("run_class001_symmetrised.mrc", 14), 0.9);
  EXPECT_THAT(column_in("run_data.star", "particles", "rlnAngleTiltPrior"), ::testing::Each(90));
  const std::string report = io::read_file("run_report.html");
  for (const char* words : {"Cross-section", "agree in polarity", "How well each symmetry fits"})
    EXPECT_THAT(report, HasSubstr(words));

  must(
      verglas("postprocess --i run_half1_class001_unfil.mrc --o post --helical_outer_diameter 110 "
              "--helical_twist 37.7 --helical_rise 14"));
  EXPECT_GT(central_fsc("post_symmetrised.mrc", 14), 0.9);
  EXPECT_THAT(io::read_file("post.star"), HasSubstr("post_central_mask.mrc"));
}

TEST_F(Helix, SmoothedPriorsFollowTheFilamentAndSurviveResuming) {
  const std::string job =
      refinement("--helical_sigma_distance 2 --reproducible --local_filter --refine_optics --o ");
  must(verglas(job + "whole"));
  must(verglas(job + "cut --auto_iter_max 2"));
  must(verglas(job + "cut --resume", 3));
  expect_same_results("whole", "cut");
  EXPECT_GT(share_of_right_polarity("whole_data.star"), 0.99);
  const std::vector priors = column_in("whole_data.star", "particles", "rlnAngleRotPrior");
  const std::vector angles = column_in("whole_data.star", "particles", "rlnAngleRot");
  for (std::size_t row = 0; row < priors.size(); ++row)
    EXPECT_NEAR(std::remainder(priors[row] - angles[row], 360), 0, 10) << row;
}

TEST_F(Helix, HalfSetsNeverPartAFilament) {
  rewrite_column("particles.star", "rlnRandomSubset",
                 [](Index row, const std::string&) { return std::to_string(row % 2 + 1); });
  EXPECT_THAT(must(verglas(refinement("--o run --auto_iter_max 0"))).err,
              HasSubstr("parts 8 of the 8 filaments"));
  const std::vector halves = column_in("run_it000_data.star", "particles", "rlnRandomSubset");
  for (std::size_t row = 0; row < halves.size(); ++row)
    EXPECT_EQ(halves[row], halves[row / 20 * 20]);
  EXPECT_EQ(std::ranges::count(halves, 1), 80);
}

TEST_F(Helix, ClassAveragesLieAlongX) {
  must(verglas(std::string(kCommon) + "--K 2 --iter 4 --psi_step 6 --sigma_psi 2 --bimodal_psi "
                                      "--helix --helical_rise_initial 14 --o run"));
  double along = 0;
  double across = 0;
  io::read_volume("1@run_it004_classes.mrcs")
      .for_each_voxel([&](float voxel, int x, int y, int /*z*/) {
        along += std::abs(x) > 13 ? voxel * voxel : 0;
        across += std::abs(y) > 13 ? voxel * voxel : 0;
      });
  EXPECT_GT(along, 3 * across);
  EXPECT_EQ(column_in("run_it004_data.star", "particles", "rlnAnglePsiPrior"),
            column_in("particles.star", "particles", "rlnAnglePsiPrior"));
}

TEST_F(Helix, EachClassKeepsItsOwnSymmetry) {
  EXPECT_THAT(must(verglas(fmt::format(
                       "{}{}--K 2 --iter 3 --tau2_fudge 4 --helical_exclude_resols 12,10 --o run",
                       kCommon, kHelix)))
                  .out,
              HasSubstr("(Class 2) Refined helical twist"));
  const std::vector twists = column_in("run_it003_model.star", "model_classes", "rlnHelicalTwist");
  EXPECT_NE(twists.at(0), twists.at(1));
  EXPECT_THAT(twists, ::testing::Each(::testing::DoubleNear(37.7, 0.7)));
}

TEST_F(Helix, TheSearchNeedsNoStartAndNamesItsDoubts) {
  must(verglas("reconstruct --i truth.star --ctf --o plain.mrc"));
  EXPECT_EQ(must(verglas("helix_search --i plain.mrc --z_percentage 0.5 --o found")).err, "");
  EXPECT_NEAR(column_in("found.star", "candidates", "rlnHelicalTwist").front(), 37.7, 0.2);
  EXPECT_NEAR(column_in("found.star", "candidates", "rlnHelicalRise").front(), 14, 0.1);
  EXPECT_THAT(must(verglas("helix_search --i plain.mrc --twist_min 30 --twist_max 37 --rise_min 13 "
                           "--rise_max 15"))
                  .err,
              HasSubstr("at a limit"));
  must(verglas(
      "simulate --o ring --particles 1 --box 64 --sym C3 --helical_twist -20 --helical_rise 11"));
  EXPECT_THAT(must(verglas("helix_search --i ring/truth.mrc --o ring")).out,
              HasSubstr("symmetry C3"));
  EXPECT_NEAR(column_in("ring.star", "candidates", "rlnHelicalTwist").front(), -20, 0.1);
  // A rise under one voxel is out of range, so two steps are the best answer, and not 4/3 of one.
  must(
      verglas("simulate --o fine --particles 12 --box 96 --angpix 1.5 --helical_twist 22.03 "
              "--helical_rise 1.41"));
  must(verglas("helix_search --i fine/truth.mrc --helical_outer_diameter 93.6 --o fine"));
  EXPECT_NEAR(column_in("fine.star", "candidates", "rlnHelicalTwist").front(), 44.06, 0.1);
  // Nor is half a step along the strands taken for a whole one.
  must(verglas("simulate --o coarse --particles 20 --box 32 --helical_twist 37 --helical_rise 14"));
  must(verglas("helix_search --i coarse/truth.mrc --z_percentage 0.5 --o coarse"));
  EXPECT_NEAR(column_in("coarse.star", "candidates", "rlnHelicalTwist").front(), 37, 0.5);
}

TEST_F(Helix, WhatCannotBeAHelixGetsOneMessage) {
  const auto expect_refusal = [](const std::string& flags, const char* words) {
    const Outcome outcome = verglas(refinement("--o run " + flags));
    EXPECT_EQ(outcome.status, 1) << words;
    EXPECT_THAT(outcome.err, HasSubstr(words));
  };
  expect_refusal("--helical_rise_initial 0", "a helix needs a rise");
  expect_refusal("--helical_outer_diameter 300", "wider than the box");
  expect_refusal("--helical_z_percentage 0.9", "--helical_z_percentage 0.9 must");
  EXPECT_THAT(must(verglas(refinement("--o run --helical_nr_asu 5 --dry_run"))).err,
              HasSubstr("counts subunits more than once"));
  const std::string text = io::read_file("particles.star");
  write_text("particles.star", replaced(text, "rlnAnglePsiPrior", "vglOther"));
  expect_refusal("", "direction of its filament is not known");
  write_text("particles.star", replaced(replaced(text, "rlnMicrographName", "vglOther"),
                                        "rlnHelicalTubeID", "vglAnother"));
  expect_refusal("", "all segments are of one filament");
}

TEST_F(Helix, RelionAndVerglasContinueEachOthersRuns) {
  VERGLAS_NEEDS_RELION();
  must(verglas(fmt::format("{}{}--iter 2 --tau2_fudge 4 --o ours", kCommon, kHelix)));
  EXPECT_THAT(must(shell("relion_refine --continue ours_it002_optimiser.star --iter 3 "
                         "--healpix_order 1 --offset_step 3 --o ./theirs"))
                  .out,
              HasSubstr("Refined helical twist"));
  must(
      verglas("refine --continue theirs_it003_optimiser.star --iter 5 --healpix_order 2 "
              "--offset_step 1 --o again"));
  EXPECT_NEAR(column_in("again_it005_model.star", "model_classes", "rlnHelicalTwist").front(), 37.7,
              0.4);
  EXPECT_GT(share_of_right_polarity("again_it005_data.star"), 0.8);
}

TEST_P(HelixOnDevice, ReconstructionIsRelions) {
  const std::string flags =
      " --i truth.star --ctf --nr_helical_asu 4 --helical_twist 37.7 --helical_rise 14 --o ";
  const std::string own =
      fmt::format("reconstruct --device {}{}", device::name_of(GetParam()), flags);
  must(verglas(own + "ours.mrc"));
  must(verglas("reconstruct --i truth.star --ctf --o plain.mrc"));
  EXPECT_GT(central_fsc("ours.mrc", 14), central_fsc("plain.mrc", 14) + 0.01);
  VERGLAS_NEEDS_RELION();
  must(shell("relion_reconstruct --skip_gridding" + flags + "theirs.mrc"));
  EXPECT_GT(least_fsc("ours.mrc", "theirs.mrc", 16), 0.99);
}

TEST_P(HelixOnDevice, AnIterationIsThatOfTheCpu) {
  const std::string job = fmt::format(
      "{}{}--iter 1 --healpix_order 1 --offset_step 2 --oversampling 0 --search exhaustive --o ",
      kCommon, kHelix);
  must(verglas(job + "cpu"));
  must(verglas(fmt::format("{}own --device {}", job, device::name_of(GetParam()))));
  EXPECT_LT(relative_error(io::read_volume("own_it001_class001.mrc"),
                           io::read_volume("cpu_it001_class001.mrc")),
            1e-2);
}

VERGLAS_ON_EVERY_DEVICE(HelixOnDevice);

}  // namespace
}  // namespace verglas::testing
