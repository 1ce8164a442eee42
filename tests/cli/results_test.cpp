// What is done with a finished run: postprocess, reconstruct and regress.

#include <fmt/core.h>

#include <filesystem>
#include <nlohmann/json.hpp>

#include "tests/support/small_job.hpp"
#include "verglas/base/process.hpp"
#include "verglas/base/random.hpp"
#include "verglas/fourier/maps.hpp"
#include "verglas/io/mrc.hpp"
#include "verglas/io/star_file.hpp"

namespace verglas::testing {
namespace {

using ::testing::HasSubstr;

void expect_one_message(const Outcome& outcome, const std::string& text) {
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.err, ::testing::MatchesRegex("error: [^\n]*\nhint:  [^\n]*\n"));
  EXPECT_THAT(outcome.err, HasSubstr(text));
}

class Results : public ::testing::Test, protected SmallJob {};

TEST_F(Results, PostprocessAgreesWithRelionsAndFeedsItsCtfRefinement) {
  VERGLAS_NEEDS_RELION();
  must(verglas("simulate --o . --particles 500 --box 64 --angpix 2 --snr 0.03"));
  must(verglas("reconstruct --i truth.star --o map.mrc --ctf --split_random_halves", 3));
  std::string mtf = "data_mtf\nloop_\n_rlnResolutionInversePixel\n_rlnMtfValue\n";
  for (int i = 0; i <= 250; ++i) mtf += fmt::format("{} {}\n", i / 500.0, std::exp(-i * i / 7e4));
  write_text("mtf.star", mtf);
  must(verglas("postprocess --i map_half1.mrc --auto_mask --o auto"));
  const std::string flags =
      " --i map_half1.mrc --mask auto_automask.mrc --auto_bfac --autob_lowres 14 --mtf mtf.star "
      "--mtf_angpix 1.5 --o ./";
  must(verglas("postprocess" + flags + "ours"));
  must(shell("relion_postprocess" + flags + "theirs"));
  const auto value = [](const char* path, const char* label) {
    return column_in(path, "general", label)[0];
  };
  EXPECT_NEAR(128 / value("ours.star", "rlnFinalResolution"),
              128 / value("theirs.star", "rlnFinalResolution"), 1.01);
  EXPECT_NEAR(value("ours.star", "rlnBfactorUsedForSharpening") /
                  value("theirs.star", "rlnBfactorUsedForSharpening"),
              1, 0.05);
  EXPECT_LT(
      relative_error(io::read_volume("ours_masked.mrc"), io::read_volume("theirs_masked.mrc")),
      0.1);
  EXPECT_THAT(io::read_file("ours_fsc.xml"), HasSubstr("<x>0.250000</x>"));

  // The automatic mask holds the molecule and leaves out most of the box.
  const Volume truth = io::read_volume("truth.mrc");
  const Volume mask = io::read_volume("auto_automask.mrc");
  EXPECT_LT(relative_error(fourier::masked(truth, mask), truth), 0.02);
  EXPECT_GT(std::count(mask.voxels.begin(), mask.voxels.end(), 0), 0.5 * 64 * 64 * 64);

  must(
      shell("mkdir ctf && relion_ctf_refine --i truth.star --f ours.star --o ctf/ --fit_beamtilt "
            "--kmin_tilt 30"));
  EXPECT_NEAR(column_in("ctf/particles_ctf_refine.star", "optics", "rlnBeamTiltX")[0], 0, 1);
}

class ResultsOnDevice : public OnEveryDevice, protected SmallJob {};

TEST_P(ResultsOnDevice, ReconstructGivesRelionsMap) {
  VERGLAS_NEEDS_RELION();
  must(shell("relion_reconstruct --skip_gridding --i truth.star --o theirs.mrc --ctf --sym C2"));
  must(verglas(fmt::format("reconstruct --i truth.star --o ours.mrc --ctf --sym C2 --device {}",
                           device::name_of(GetParam()))));
  EXPECT_GT(least_fsc("ours.mrc", "theirs.mrc", 13), 0.99);
}

VERGLAS_ON_EVERY_DEVICE(ResultsOnDevice);

TEST_F(Results, BadRequestsGetOneMessage) {
  io::write_volume("small_half1.mrc", Volume::zeros(16, 2));
  io::write_volume("flat.mrc", Volume::zeros(32, 2, true));
  expect_one_message(verglas("postprocess --i small_half1.mrc"), "cannot open small_half2.mrc");
  expect_one_message(verglas("postprocess --i small_half1.mrc --i2 truth.mrc"),
                     "truth.mrc has a box of 32");
  expect_one_message(verglas("postprocess --i truth.mrc --i2 reference.mrc --mask reference.mrc"),
                     "a mask runs from 0 to 1");
  expect_one_message(verglas("compare flat.mrc truth.mrc"), "cannot be brought onto");
  expect_one_message(verglas("compare truth.star truth.mrc"), "cannot be compared");
  expect_one_message(verglas("reconstruct --i particles.star --o map.mrc"), "has no rlnAngleRot");
  expect_one_message(verglas("reconstruct --i truth.star --o map.mrc --fom_weighting"),
                     "--fom_weighting is not a flag");
  expect_one_message(verglas("report nowhere/run"), "there is no nowhere/run_model.star");
  expect_one_message(verglas("regress absent.star"), "cannot open absent.star");
  write_text("suite.star", "data_a\n_vglCommand 'refine --i x'\n_vglLeastFcs 0.9\n");
  expect_one_message(verglas("regress suite.star"), "unknown label vglLeastFcs");
}

class Regress : public ::testing::Test {
 protected:
  void SetUp() override {
    if (!std::filesystem::exists(source_file("data/regression.star")))
      GTEST_SKIP() << "the sources are not here";
  }

  static Outcome regress(const std::string& flags) {
    return verglas("regress " + shell_word(source_file("data/regression.star")) + " " + flags);
  }

  /// The launcher runs `fault` in the case's folder, and then the job.
  static std::string failures_with(const std::string& fault) {
    write_text("plant", fault + "\nexec \"$@\"\n");
    EXPECT_EQ(regress("--case refine_c1 --launcher \"sh $PWD/plant\"").status, 1);
    EXPECT_EQ(json_in("regress/results.json")["cases"][0]["error"], "");
    return io::read_file("regress/junit.xml");
  }

 private:
  Scratch scratch_;
};

TEST_F(Regress, TheShippedSuitePasses) {
  const Outcome outcome =
      regress("--launcher 'mpirun --allow-run-as-root --oversubscribe --bind-to none -np 3'");
  EXPECT_EQ(outcome.status, 0) << outcome;
  EXPECT_THAT(io::read_file("regress/junit.xml"), HasSubstr("tests=\"4\" failures=\"0\""));
}

TEST_F(Regress, CatchesAFlippedCtfSign) {
  EXPECT_THAT(
      failures_with(
          "sed -i '/^_rlnRandomSubset/a _rlnPhaseShift\n/@stacks/s/$/ 180/' particles.star"),
      HasSubstr("least_fsc is"));
}

TEST_F(Regress, CatchesHalfAPixelOfShift) {
  must(verglas("simulate --o . --particles 1 --box 48"));
  io::write_volume("moved.mrc", fourier::translate(io::read_volume("reference.mrc"), {0.5, 0, 0}));
  EXPECT_THAT(failures_with("cp ../../moved.mrc reference.mrc"),
              HasSubstr("shift_error_angstrom is"));
}

TEST_F(Regress, CatchesHalfSetsThatLeak) {
  // A third of the particles are in both halves.
  EXPECT_THAT(failures_with("awk '/@stacks/ && NR % 3 == 0 { $NF = 3 - $NF; print }' "
                            "particles.star > more; cat more >> particles.star"),
              HasSubstr("resolution_angstrom is"));
}

TEST_F(Regress, AcceptRecordsReferencesForOwnData) {
  must(verglas("simulate --o 'my $data' --particles 100 --box 32 --snr 2"));
  write_text("suite.star",
             "data_own\n_vglFolder 'my $data'\n_vglLeastFsc 0.999\n_vglFscResolution "
             "40\n_vglMostAngleError 0.1\n"
             "_vglCommand 'refine --i particles.star --ref reference.mrc --ctf --iter 1 "
             "--healpix_order 1 --random_seed 1'\n");
  EXPECT_THAT(verglas("regress suite.star").out, HasSubstr("record one with --accept"));
  must(verglas("regress suite.star --accept"));
  must(verglas("regress suite.star"));
  EXPECT_EQ(verglas("regress suite.star --flags '--random_seed 2'").status, 1);
}

}  // namespace
}  // namespace verglas::testing
