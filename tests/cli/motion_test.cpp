// Bodies, focus, subtraction, expansion, local symmetry and variability.

#include <fmt/core.h>

#include <filesystem>
#include <numeric>

#include "tests/support/program.hpp"
#include "verglas/fourier/maps.hpp"
#include "verglas/io/file.hpp"
#include "verglas/io/mrc.hpp"
#include "verglas/tools/simulate.hpp"

namespace verglas::testing {
namespace {

namespace fs = std::filesystem;
using ::testing::HasSubstr;

/// A core, and an arm that lies 1.5 voxels further in for the first 100 particles, and further out
/// for the rest.
class HingedJob {
 protected:
  static constexpr int kBox = 40;
  static constexpr const char* kBodies =
      "data_\nloop_\n_rlnBodyMaskName\n_rlnBodyRotateRelativeTo\n_rlnBodySigmaAngles\n"
      "_rlnBodySigmaOffsetAngst\ncore.mrc 2 10 5\narm.mrc 1 10 5\n";
  static constexpr const char* kMultiBody =
      "refine --continue run_optimiser.star --multibody_masks bodies.star --solvent_correct_fsc "
      "--reconstruct_subtracted_bodies --healpix_order 3 --offset_range 3 --offset_step 1 ";

  HingedJob() {
    const Volume part =
        fourier::rebox(tools::make_phantom(24, 5, geometry::PointGroup("c1")), kBox);
    for (const int side : {-1, 1}) {
      Volume map = fourier::shifted(part, {-7, 0, 0});
      // The consensus then follows the core.
      for (float& voxel : map.voxels) voxel *= 1.5F;
      std::ranges::transform(map.voxels, fourier::translate(part, {8 + 1.5 * side, 0, 2}).voxels,
                             map.voxels.begin(), std::plus());
      io::write_volume("state.mrc", map);
      must(
          verglas(fmt::format("simulate --o {} --map state.mrc --particles 200 --snr 1 --shift 0.5",
                              side < 0 ? "." : "other")));
    }
    fs::rename("other/stacks/mic00001.mrcs", "stacks/mic00001.mrcs");
    const Volume ball = fourier::spherical_mask(kBox, 5, 7, 2);
    io::write_volume("core.mrc", fourier::shifted(ball, {-7, 0, 0}));
    io::write_volume("arm.mrc", fourier::shifted(ball, {8, 0, 2}));
    io::write_volume("all.mrc", fourier::spherical_mask(kBox, 5, 16, 2));
    write_text("bodies.star", kBodies);
    must(
        verglas("refine --i truth.star --ref reference.mrc --ini_high 25 --ctf --particle_diameter "
                "180 --flatten_solvent --zero_mask "
                "--auto_refine --split_random_halves --healpix_order 3 --auto_local_healpix_order "
                "3 --offset_range 2 --offset_step 1 "
                "--norm --scale --random_seed 1 --reproducible --o run"));
  }

  /// In size, of some values with the side that each particle's arm is on.
  static double correlation_with_side(const std::vector<double>& values) {
    const double mean = std::reduce(values.begin(), values.end()) / 200;
    double cross = 0;
    double squares = 0;
    for (int row = 0; row < 200; ++row) {
      cross += (row < 100 ? -1 : 1) * (values.at(row) - mean);
      squares += std::pow(values[row] - mean, 2);
    }
    return std::abs(cross) / std::sqrt(200 * squares);
  }

  /// The mean FSC of the arm in a map with the true one, wherever along its way that fits best.
  static double arm_quality(const std::string& path) {
    const Volume mask = io::read_volume("arm.mrc");
    const Volume found = fourier::masked(io::read_volume(path), mask);
    const Volume arm = fourier::shifted(
        fourier::rebox(tools::make_phantom(24, 5, geometry::PointGroup("c1")), kBox), {8, 0, 2});
    double best = 0;
    for (int quarters = -12; quarters <= 12; ++quarters) {
      const Spectrum fsc = fourier::fourier_shell_correlation(
          fourier::masked(fourier::translate(arm, {quarters / 4.0, 0, 0}), mask), found);
      best = std::max(best, std::reduce(fsc.begin() + 1, fsc.end()) / (kBox / 2.0));
    }
    return best;
  }

  static std::vector<double> stack_in(const std::string& folder) {
    std::vector<double> all;
    for (const char* name : {"opticsgroup1", "rank1_opticsgroup1", "rank2_opticsgroup1"}) {
      const std::string path = fmt::format("{}/Particles/subtracted_{}.mrcs", folder, name);
      if (!fs::exists(path)) continue;
      const io::MrcReader stack(path);
      std::vector<float> pixels(Index{stack.sections()} * stack.width() * stack.height());
      stack.read(0, pixels);
      all.insert(all.end(), pixels.begin(), pixels.end());
    }
    return all;
  }

 private:
  Scratch scratch_;
};

class Motion : public HingedJob, public ::testing::Test {};
class MotionOnDevice : public OnEveryDevice, public HingedJob {};

TEST_F(Motion, BodiesSharpenTheArmAndTheirPosesTellItsSide) {
  must(verglas(std::string(kMultiBody) + "--o mb", 3));
  EXPECT_GT(arm_quality("mb_body002.mrc"), arm_quality("run_class001.mrc") + 0.1);
  for (const char* path : {"mb_half2_body002_unfil.mrc", "mb_body001_mask.mrc", "mb_bodies.bild",
                           "mb_it001_half1_body001.mrc"})
    EXPECT_TRUE(fs::exists(path)) << path;
  EXPECT_EQ(column_in("mb_data.star", "particles", "rlnAngleRot"),
            column_in("run_data.star", "particles", "rlnAngleRot"));
  EXPECT_THAT(io::read_file("mb_report.html"), HasSubstr("Body 2"));

  // The GUI's line, under RELION's name.
  fs::create_symlink(fs::read_symlink("/proc/self/exe").parent_path() / "verglas",
                     "relion_flex_analyse");
  must(
      shell("./relion_flex_analyse --PCA_orient --model mb_model.star --data mb_data.star --bodies "
            "bodies.star --o analyse "
            "--do_maps --k 2 --select_eigenvalue 1 --select_eigenvalue_min 0 "
            "--select_eigenvalue_max 99999 --pipeline_control ./"));
  EXPECT_GT(correlation_with_side(column_in("analyse_data.star", "particles", "vglComponent1")),
            0.5);
  EXPECT_NEAR(std::ssize(column_in("analyse_eval001_select_min0.star", "particles", "rlnAngleRot")),
              100, 15);
  for (const char* path :
       {"analyse_component002_bin010.mrc", "analyse_eigenvectors.dat", "RELION_JOB_EXIT_SUCCESS"})
    EXPECT_TRUE(fs::exists(path)) << path;
}

TEST_F(Motion, BodiesAndFocusGiveTheSameBytesWhenResumedOnOtherRanks) {
  for (const std::string& job :
       {std::string(kMultiBody),
        std::string("refine --continue run_optimiser.star --focus arm.mrc ")}) {
    must(shell("rm -f whole_* cut_*"));
    must(verglas(job + "--o whole --auto_iter_max 3"));
    must(verglas(job + "--o cut --auto_iter_max 1"));
    must(verglas(job + "--o cut --auto_iter_max 3 --resume", 3));
    expect_same_results("whole_it003", "cut_it003");
  }
}

TEST_F(Motion, FocusRefinesAndClassifiesOnePartWithoutStacks) {
  must(verglas("refine --continue run_optimiser.star --focus arm.mrc --healpix_order 3 --o arm"));
  EXPECT_GT(arm_quality("arm_class001.mrc"), arm_quality("run_class001.mrc") + 0.1);
  must(
      verglas("refine --continue run_optimiser.star --focus arm.mrc --K 2 --skip_align --iter 12 "
              "--o classes"));
  EXPECT_GT(
      correlation_with_side(column_in("classes_it012_data.star", "particles", "rlnClassNumber")),
      0.7);
  EXPECT_THAT(verglas("refine --continue arm_it001_optimiser.star --focus core.mrc --o again").err,
              HasSubstr("another focus"));
}

TEST_F(Motion, AMaskWithoutTheRunsSymmetryIsRefinedInC1) {
  const Outcome outcome = must(verglas(
      "refine --continue run_optimiser.star --focus arm.mrc --sym C2 --auto_iter_max 0 --o arm"));
  EXPECT_THAT(outcome.err, HasSubstr("so this job is in C1"));
  EXPECT_THAT(outcome.out, HasSubstr("symmetry c1"));
}

TEST_F(Motion, ABadFileOfBodiesGetsOneMessage) {
  io::write_volume("empty.mrc", Volume::zeros(kBox, 5));
  for (const auto& [old_part, new_part, words] :
       {std::tuple{"arm.mrc 1", "arm.mrc 2", "the body itself"},
        {"arm.mrc 1", "arm.mrc 3", "which is no body"},
        {"arm.mrc 1 10 5\n", "", "lists 1 body"},
        {"arm.mrc", "empty.mrc", "is 0 everywhere"},
        {"arm.mrc 1 10", "arm.mrc 1 wide", "rlnBodySigmaAngles"},
        {"_rlnBodyMaskName", "_rlnMaskName", "rlnBodyMaskName"},
        {"10 5\narm.mrc 1 10 5", "0 0\narm.mrc 1 0 0", "every body is fixed"}}) {
    write_text("bodies.star", replaced(kBodies, old_part, new_part));
    const Outcome outcome = verglas(std::string(kMultiBody) + "--o mb");
    EXPECT_EQ(outcome.status, 1) << words;
    EXPECT_THAT(outcome.err, HasSubstr(words));
  }
  EXPECT_THAT(verglas("refine --i particles.star --ref reference.mrc --focus arm.mrc --o new").err,
              HasSubstr("need a consensus run"));
}

TEST_F(Motion, MasksMayOverlapAndLieOnAnotherGridAndABodyMayBeFixed) {
  io::write_volume(
      "arm.mrc",
      fourier::resample(fourier::shifted(fourier::spherical_mask(kBox, 5, 10, 3), {8, 0, 2}), 60));
  write_text("bodies.star", replaced(kBodies, "2 10 5", "2 0 0"));
  must(verglas(std::string(kMultiBody) + "--o mb"));
  io::write_volume("arm.mrc", fourier::shifted(fourier::spherical_mask(kBox, 5, 7, 2), {8, 0, 2}));
  EXPECT_GT(arm_quality("mb_body002.mrc"), arm_quality("run_class001.mrc") + 0.05);
  EXPECT_THAT(column_in("mb_data.star", "images_body_1", "rlnAngleTilt"), ::testing::Each(90));
}

TEST_F(Motion, SubtractionIsRelions) {
  VERGLAS_NEEDS_RELION();
  must(
      verglas("refine --i run_data.star --ref run_class001.mrc --ctf --norm --scale --K 2 --iter 2 "
              "--skip_align --zero_mask --o c"));
  const std::string flags =
      " --i c_it002_optimiser.star --mask arm.mrc --recenter_on_mask --new_box 24 --o ";
  must(shell("mkdir theirs && relion_particle_subtract" + flags + "theirs/"));
  must(verglas("subtract" + flags + "ours/"));
  must(verglas("subtract" + flags + "ours/", 3));
  for (const char* label : {"rlnOriginXAngst", "rlnAngleRot"}) {
    EXPECT_LT(relative_error(column_in("ours/particles_subtracted.star", "particles", label),
                             column_in("theirs/particles_subtracted.star", "particles", label)),
              1e-4);
  }
  EXPECT_LT(relative_error(stack_in("ours"), stack_in("theirs")), 0.02);
  must(verglas("subtract --revert ours/particles_subtracted.star --o back"));
  EXPECT_THAT(column_in("back/original.star", "optics", "rlnImageSize"),
              ::testing::ElementsAre(kBox));
}

TEST_F(Motion, ExpansionGivesRelionsRows) {
  VERGLAS_NEEDS_RELION();
  for (const std::string how : {"--sym D3", "--helix --twist -22 --rise 4.5 --asu 4",
                                "--helix --twist 22 --rise 9 --frac_sampling 4"}) {
    must(shell("relion_particle_symmetry_expand --i run_data.star --o theirs.star " + how));
    must(verglas("expand --i run_data.star --o ours.star " + how));
    for (const char* label :
         {"rlnAngleRot", "rlnAngleTilt", "rlnAnglePsi", "rlnOriginYAngst", "rlnRandomSubset"}) {
      const std::vector ours = column_in("ours.star", "particles", label);
      const std::vector theirs = column_in("theirs.star", "particles", label);
      ASSERT_EQ(ours.size(), theirs.size());
      for (std::size_t row = 0; row < ours.size(); ++row)
        ASSERT_NEAR(std::remainder(ours[row] - theirs[row], 360), 0, 0.01) << how << label;
    }
  }
}

TEST_F(Motion, VariabilityFindsTheArmsSideAndNothingInARigidMolecule) {
  const Outcome moving = must(
      verglas("variability --i run_data.star --mask all.mrc --components 2 --reproducible --o v"));
  EXPECT_THAT(moving.out, HasSubstr("Component 1 stands above"));
  EXPECT_GT(correlation_with_side(column_in("v_data.star", "particles", "vglComponent1")), 0.5);
  EXPECT_THAT(io::read_file("v_component002.cxc"), HasSubstr("\"./v_component002_bin010.mrc\""));
  must(verglas("variability --i run_data.star --mask all.mrc --components 2 --reproducible --o w",
               3));
  EXPECT_EQ(io::read_file("v_component001.mrc"), io::read_file("w_component001.mrc"));

  must(verglas("simulate --o . --map state.mrc --particles 200 --snr 1"));
  EXPECT_THAT(must(verglas("variability --i truth.star --mask all.mrc --o r")).out,
              HasSubstr("Nothing stands above the noise"));
}

TEST_P(MotionOnDevice, SubtractionLeavesOnlyNoise) {
  const std::string job = "subtract --i run_optimiser.star --o ";
  must(verglas(job + "cpu"));
  must(verglas(fmt::format("{}own --device {}", job, device::name_of(GetParam()))));
  const std::vector rest = stack_in("own");
  EXPECT_LT(relative_error(rest, stack_in("cpu")), 1e-4);
  // The images have a variance of 2, half of it noise.
  EXPECT_NEAR(std::inner_product(rest.begin(), rest.end(), rest.begin(), 0.0) /
                  static_cast<double>(rest.size()),
              1, 0.2);
}

TEST_P(MotionOnDevice, ComponentsAreThoseOfTheCpu) {
  const std::string job =
      "variability --i run_data.star --mask all.mrc --components 1 --iter 1 --resolution 50 --o ";
  must(verglas(job + "cpu"));
  must(verglas(fmt::format("{}own --device {}", job, device::name_of(GetParam()))));
  EXPECT_LT(relative_error(io::read_volume("own_component001.mrc"),
                           io::read_volume("cpu_component001.mrc")),
            1e-2);
}

TEST_P(MotionOnDevice, AFocusedIterationIsThatOfTheCpu) {
  const std::string job =
      "refine --continue run_optimiser.star --focus arm.mrc --skip_align --K 2 --iter 1 --o ";
  must(verglas(job + "cpu"));
  must(verglas(fmt::format("{}own --device {}", job, device::name_of(GetParam()))));
  EXPECT_LT(relative_error(io::read_volume("own_it001_class002.mrc"),
                           io::read_volume("cpu_it001_class002.mrc")),
            1e-3);
}

VERGLAS_ON_EVERY_DEVICE(MotionOnDevice);

TEST(MapValues, APointJustInsideTheLastVoxelReadsNothingBeyondIt) {
  Volume map = Volume::zeros(32, 1);
  map.voxels[map.index(-16, 1, 0)] = NAN;
  EXPECT_EQ(fourier::value_at(map, {std::nextafter(15.0, 0.0), 0, 0}), 0);
}

TEST(LocalSymmetry, TheOperatorsOfARingImproveAMapInC1) {
  const Scratch scratch;
  must(verglas("simulate --o . --particles 150 --box 32 --sym C4 --snr 0.1 --shift 0"));
  Volume quarter = fourier::spherical_mask(32, 6.25, 12, 2);
  quarter.for_each_voxel(
      [](float& voxel, int x, int y, int /*z*/) { voxel *= x > 0 && y >= 0 ? 1 : 0; });
  io::write_volume("quarter.mrc", quarter);
  const std::string operators =
      "data_\nloop_\n_rlnMaskName\n_rlnAngleRot\n_rlnAngleTilt\n_rlnAnglePsi\n_rlnOriginXAngst\n_"
      "rlnOriginYAngst\n_rlnOriginZAngst\n"
      "quarter.mrc 0 0 0 0 0 0\nquarter.mrc 90 0 0 0 0 0\nquarter.mrc 180 0 0 0 0 0\nquarter.mrc "
      "270 0 0 0 0 0\n";
  write_text("ring.star", operators);
  const std::string job =
      "refine --i truth.star --ref reference.mrc --ctf --particle_diameter 150 --flatten_solvent "
      "--zero_mask --iter 3 "
      "--tau2_fudge 4 --sigma_ang 5 --healpix_order 3 --offset_range 1 --offset_step 1 "
      "--random_seed 1 --o ";
  must(verglas(job + "plain"));
  must(verglas(job + "ring --local_symmetry ring.star"));
  const Volume truth = io::read_volume("truth.mrc");
  EXPECT_LT(relative_error(io::read_volume("ring_it003_class001.mrc"), truth),
            0.97 * relative_error(io::read_volume("plain_it003_class001.mrc"), truth));
  EXPECT_THAT(must(verglas("refine --continue ring_it003_optimiser.star --iter 4 --o on")).out,
              HasSubstr("--local_symmetry ring.star"));

  write_text("ring.star", replaced(operators, "270", "-270"));
  EXPECT_THAT(verglas(job + "bad --local_symmetry ring.star").err, HasSubstr("listed twice"));
}

}  // namespace
}  // namespace verglas::testing
