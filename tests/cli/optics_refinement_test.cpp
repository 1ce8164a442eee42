// --refine_optics, ctf_refine and --ewald.

#include <fmt/core.h>

#include <filesystem>

#include "tests/support/microscope.hpp"
#include "tests/support/program.hpp"
#include "verglas/base/process.hpp"
#include "verglas/base/random.hpp"
#include "verglas/fourier/maps.hpp"
#include "verglas/io/file.hpp"
#include "verglas/io/mrc.hpp"
#include "verglas/io/star_file.hpp"

namespace verglas::testing {
namespace {

using ::testing::HasSubstr;

constexpr const char* kLocalJob =
    "refine --ref truth.mrc --ini_high 9 --ctf --particle_diameter 84 --maskedge 3 "
    "--flatten_solvent "
    "--zero_mask --norm --scale --auto_refine --split_random_halves --auto_ignore_angles "
    "--healpix_order 4 "
    "--offset_range 2 --offset_step 1 --maximum_angular_sampling 2 --random_seed 1 "
    "--preread_images ";

constexpr Microscope kFlawed{
    .tilt_mrad = {6, -4}, .magnification = {1.015, 0.01, 0.01, 0.985}, .noise = 0.2};
constexpr Microscope kCurved{.noise = 0.05, .voltage_kv = 10, .cs_mm = 0.01, .curvature = 1};

void spoil_defoci(const std::string& path) {
  for (const char* label : {"rlnDefocusU", "rlnDefocusV"}) {
    rewrite_column(path, label, [](Index row, const std::string& old) {
      return std::to_string(std::stod(old) + 400 * Random{row}.normal());
    });
  }
}

double median_defocus_difference(const std::string& first, const std::string& second) {
  std::vector<double> sums(column_in(first, "particles", "rlnDefocusU").size());
  for (const char* label : {"rlnDefocusU", "rlnDefocusV"}) {
    const std::vector<double> a = column_in(first, "particles", label);
    const std::vector<double> b = column_in(second, "particles", label);
    for (std::size_t i = 0; i < sums.size(); ++i) sums[i] += (a[i] - b[i]) / 2;
  }
  std::ranges::sort(sums, {}, [](double own) { return std::abs(own); });
  return std::abs(sums[sums.size() / 2]);
}

double optics_in(const std::string& path, const char* label, int group = 1) {
  return column_in(path, "optics", label)[group - 1];
}

void make_half_maps(const std::string& particles) {
  io::write_volume("mask.mrc", fourier::spherical_mask(32, 3, 12, 3));
  must(verglas("reconstruct --ctf --split_random_halves --o map.mrc --i " + particles));
  must(verglas("postprocess --i map_half1.mrc --mask mask.mrc --o post"));
}

class RefinedOptics : public ::testing::Test {
  Scratch scratch_;
};

TEST_F(RefinedOptics, OneJobFindsDefociTiltAndMagnification) {
  take_images({kFlawed}, 400);
  spoil_defoci("unstated.star");
  must(verglas(kLocalJob + std::string("--i unstated.star --o run --refine_optics"), 3));
  EXPECT_LT(median_defocus_difference("run_data.star", "stated.star"), 100);
  EXPECT_NEAR(optics_in("run_data.star", "rlnBeamTiltX"), 6, 1.5);
  EXPECT_NEAR(optics_in("run_data.star", "rlnBeamTiltY"), -4, 1.5);
  EXPECT_NEAR(optics_in("run_data.star", "rlnMagMat00"), 1.015, 0.004);
  EXPECT_NEAR(optics_in("run_data.star", "rlnMagMat01"), 0.01, 0.004);
  EXPECT_THAT(io::read_file("run_report.html"),
              ::testing::AllOf(HasSubstr("Measured odd phase"), HasSubstr("Change of defocus")));
}

TEST_F(RefinedOptics, OnlyWhatIsListedIsFittedAndNoFlawIsInvented) {
  take_images({kFlawed}, 300);
  must(verglas(kLocalJob + std::string("--i unstated.star --o run --refine_optics tilt")));
  EXPECT_GT(optics_in("run_data.star", "rlnBeamTiltX"), 4);
  EXPECT_EQ(optics_in("run_data.star", "rlnMagMat00"), 1);
  EXPECT_EQ(median_defocus_difference("run_data.star", "stated.star"), 0);

  take_images({{.noise = 0.3}}, 300);
  EXPECT_THAT(
      must(verglas(kLocalJob + std::string("--i stated.star --o clean --refine_optics --ewald")))
          .out,
      ::testing::AllOf(HasSubstr("Optics: no fit"), HasSubstr("do not tell which way")));
  EXPECT_EQ(optics_in("clean_data.star", "rlnBeamTiltX"), 0);
  EXPECT_EQ(optics_in("clean_data.star", "rlnMagMat00"), 1);
  EXPECT_LT(median_defocus_difference("clean_data.star", "stated.star"), 50);
}

TEST_F(RefinedOptics, AContinuedRunGivesTheSameBytes) {
  take_images({kFlawed}, 200);
  spoil_defoci("unstated.star");
  const std::string job =
      kLocalJob + std::string("--i unstated.star --refine_optics --ewald normal --reproducible ");
  must(verglas(job + "--o whole --auto_iter_max 3"));
  EXPECT_THAT(must(verglas(job + "--o parts --auto_iter_max 2 --j 2", 3)).out,
              HasSubstr("Optics: refined"));
  must(verglas("refine --continue parts_it002_optimiser.star --o parts --auto_iter_max 3"));
  expect_same_results("whole_it003", "parts_it003");
  must(verglas(job + "--o paused --auto_iter_max 2"));
  const std::string last =
      "refine --continue paused_it002_optimiser.star --o paused --auto_iter_max 3 --resume";
  const Outcome stopped = interrupt(command_for(last + " --checkpoint_minutes 0"),
                                    "Wrote a checkpoint", "kill -USR1 $job");
  EXPECT_THAT(stopped.status, ::testing::AnyOf(0, 3)) << stopped;
  must(verglas(last));
  expect_same_results("whole_it003", "paused_it003");
}

TEST_F(RefinedOptics, OddMicroscopesGetARightResultOrAMessage) {
  take_images({{.odd = {0, 300, 0, 0, 150, 0}, .phase_shift_degrees = 80, .noise = 0.2, .cs_mm = 0},
               {.premultiplies = true, .noise = 0.2},
               {.tilt_mrad = {3, 0}, .noise = 0.2}},
              600);
  // The first group loses its coma, and the last all but five of its particles.
  write_text("odd.star",
             replaced(io::read_file("stated.star"), "[0,300,0,0,150,0]", "[0,0,0,0,0,0]"));
  must(shell("grep -vE '^([6-9]|[0-9]{2,})@group3' odd.star > thin.star"));
  const Outcome outcome =
      must(verglas(kLocalJob + std::string("--i thin.star --o run --refine_optics")));
  EXPECT_THAT(outcome.err, HasSubstr("optics group 2 are premultiplied"));
  EXPECT_THAT(outcome.out, HasSubstr("group 1: without spherical aberration"));
  const std::string odd = io::read_star("run_data.star").require("optics").text("rlnOddZernike");
  const std::string up_to_coma = odd.substr(0, odd.rfind(','));
  EXPECT_NEAR(std::stod(up_to_coma.substr(up_to_coma.rfind(',') + 1)), 150, 50) << odd;
  EXPECT_EQ(optics_in("run_data.star", "rlnBeamTiltX", 1), 0);
  EXPECT_NEAR(optics_in("run_data.star", "rlnBeamTiltX", 3), 3, 1);

  for (const auto& [flags, message] :
       {std::pair{"--ewald", "optics group 2 are premultiplied"},
        {"--refine_optics --ctf_phase_flipped", "still have their CTF"},
        {"--refine_optics tilt,wobble", "\"wobble\""},
        {"--ewald convex", "no such curvature"},
        {"--split_optics 'hole([0-9])'", "mic001.mrc does not match"},
        {"--split_optics '('", "neither a column nor"}}) {
    const Outcome refusal = verglas(fmt::format("{}--i thin.star --o bad {}", kLocalJob, flags));
    EXPECT_EQ(refusal.status, 1);
    EXPECT_THAT(refusal.err, HasSubstr(message));
  }
}

TEST_F(RefinedOptics, CtfRefineSplitsGroupsAndGivesEachItsTilt) {
  take_images({{.tilt_mrad = {4, 0}, .noise = 0.2}, {.tilt_mrad = {0, -4}, .noise = 0.2}}, 400);
  make_half_maps("stated.star");
  rewrite_column("unstated.star", "rlnOpticsGroup", [](Index, const std::string&) { return "1"; });
  const std::string job =
      "ctf_refine --i unstated.star --f post.star --fit_beamtilt --split_optics ";
  must(verglas(job + "'c0*([0-9])' --o one/two", 3));
  const std::string path = "one/two/particles_ctf_refine.star";
  EXPECT_EQ(io::read_star(path).require("optics").text("rlnOpticsGroupName", 1), "g1_2");
  EXPECT_NEAR(optics_in(path, "rlnBeamTiltX", 1), 4, 1);
  EXPECT_NEAR(optics_in(path, "rlnBeamTiltY", 2), -4, 1);
  must(verglas(job + "rlnMicrographName --o column/"));
  EXPECT_NEAR(optics_in("column/particles_ctf_refine.star", "rlnBeamTiltY", 2),
              optics_in(path, "rlnBeamTiltY", 2), 0.01);
  EXPECT_THAT(verglas("ctf_refine --i unstated.star --f post.star --o x/").err,
              HasSubstr("nothing is to be fitted"));
  EXPECT_THAT(verglas(job + "rlnMicrographName --o x/ --fit_mode fpmmf").err,
              HasSubstr("spherical aberration"));
}

TEST_F(RefinedOptics, CtfRefineAgreesWithRelionsUnderThatName) {
  VERGLAS_NEEDS_RELION();
  VERGLAS_NEEDS_BUILD_FOLDER();
  take_images({kFlawed}, 300);
  spoil_defoci("unstated.star");
  make_half_maps("stated.star");
  const std::string program = shell_word(VERGLAS_BINARY_DIR "/relion/relion_ctf_refine");
  const auto run_both = [&](const std::string& flags) {
    must(shell("relion_ctf_refine --i unstated.star --f post.star --o theirs/ " + flags));
    must(shell(program + " --i unstated.star --f post.star --o ours/ --pipeline_control ours/ " +
               flags));
  };
  const std::string ours = "ours/particles_ctf_refine.star";
  const std::string theirs = "theirs/particles_ctf_refine.star";
  run_both("--fit_defocus --fit_mode fpmff --fit_beamtilt");
  EXPECT_TRUE(std::filesystem::exists("ours/RELION_JOB_EXIT_SUCCESS"));
  EXPECT_LT(median_defocus_difference(ours, theirs), 20);
  EXPECT_GT(median_defocus_difference(ours, "unstated.star"), 100);
  EXPECT_NEAR(optics_in(ours, "rlnBeamTiltX") / optics_in(theirs, "rlnBeamTiltX"), 1, 0.05);
  run_both("--fit_aniso");
  EXPECT_NEAR(optics_in(ours, "rlnMagMat01") / optics_in(theirs, "rlnMagMat01"), 1, 0.2);
}

TEST_F(RefinedOptics, EitherCurvatureIsFoundAndGivesTrueAmplitudes) {
  for (const auto& [curvature, name] :
       {std::pair{1, "the normal curvature, as"}, {-1, "the reversed curvature, as"}}) {
    Microscope scope = kCurved;
    scope.curvature = 0;
    take_images({scope}, 800);
    must(verglas("reconstruct --i stated.star --o ideal.mrc --ctf"));
    scope.curvature = curvature;
    take_images({scope}, 800);
    EXPECT_THAT(
        must(verglas("reconstruct --i stated.star --o curved.mrc --ewald --mask_diameter 66")).out,
        HasSubstr(name));
    must(verglas("reconstruct --i stated.star --o flat.mrc --ctf"));
    const auto amplitude_of = [](const char* path) {
      return std::sqrt(fourier::mean_power(io::read_volume(path))[14] /
                       fourier::mean_power(io::read_volume("ideal.mrc"))[14]);
    };
    EXPECT_NEAR(amplitude_of("curved.mrc"), 1, std::abs(amplitude_of("flat.mrc") - 1) / 2);
    EXPECT_THAT(must(verglas(kLocalJob + std::string("--i stated.star --o run --ewald"))).out,
                HasSubstr(name));
  }
  EXPECT_THAT(verglas("reconstruct --i stated.star --o x.mrc --ewald").err,
              HasSubstr("--mask_diameter"));
}

class RefinedOpticsOnDevice : public OnEveryDevice {
  Scratch scratch_;
};

TEST_P(RefinedOpticsOnDevice, TheFitsAreThoseOfTheCpu) {
  take_images({kFlawed}, 100);
  spoil_defoci("unstated.star");
  make_half_maps("stated.star");
  const std::string job =
      "ctf_refine --i unstated.star --f post.star --fit_defocus --max_defocus_iters 2 "
      "--fit_beamtilt --fit_aniso --o ";
  must(verglas(job + "cpu/"));
  must(verglas(fmt::format("{}own/ --device {}", job, device::name_of(GetParam()))));
  const std::string own = "own/particles_ctf_refine.star";
  const std::string cpu = "cpu/particles_ctf_refine.star";
  EXPECT_LT(median_defocus_difference(own, cpu), 1);
  EXPECT_LT(median_defocus_difference(own, "stated.star"), 150);
  EXPECT_NEAR(optics_in(own, "rlnBeamTiltX"), optics_in(cpu, "rlnBeamTiltX"), 0.01);
  EXPECT_NEAR(optics_in(own, "rlnMagMat00"), optics_in(cpu, "rlnMagMat00"), 1e-4);
}

TEST_P(RefinedOpticsOnDevice, BothCapsAreScoredAndInsertedAsOnTheCpu) {
  take_images({kCurved}, 24);
  const std::string job =
      "refine --i stated.star --ref truth.mrc --ctf --particle_diameter 90 --zero_mask --iter 1 "
      "--use_all_data --sigma_ang 1 "
      "--healpix_order 4 --offset_range 1 --offset_step 1 --random_seed 1 --search exhaustive --o ";
  must(verglas(job + "cpu --ewald normal"));
  must(verglas(job + "wrong --ewald reversed"));
  must(verglas(fmt::format("{}own --ewald normal --device {}", job, device::name_of(GetParam()))));
  const auto likelihoods = [](const std::string& root) {
    return column_in(root + "_it001_data.star", "particles", "rlnLogLikeliContribution");
  };
  EXPECT_LT(relative_error(likelihoods("own"), likelihoods("cpu")),
            0.05 * relative_error(likelihoods("wrong"), likelihoods("cpu")));
  EXPECT_GT(least_fsc("own_it001_class001.mrc", "cpu_it001_class001.mrc", 14), 0.999);
}

VERGLAS_ON_EVERY_DEVICE(RefinedOpticsOnDevice);

}  // namespace
}  // namespace verglas::testing
