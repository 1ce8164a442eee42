#include <fmt/core.h>

#include <filesystem>
#include <numeric>
#include <random>

#include "tests/support/program.hpp"
#include "verglas/fourier/maps.hpp"
#include "verglas/io/file.hpp"
#include "verglas/io/mrc.hpp"
#include "verglas/io/star_file.hpp"

namespace verglas::testing {
namespace {

using ::testing::HasSubstr;

/// Sixty particles of eleven tilts, at box 32.
class Subtomograms {
 protected:
  static constexpr const char* kJob =
      "refine --ios optimisation_set.star --ctf --particle_diameter 170 --flatten_solvent "
      "--zero_mask --scale "
      "--offset_range 3 --offset_step 2 --random_seed 1 ";
  static constexpr const char* kStart =
      "--ref reference.mrc --firstiter_cc --ini_high 35 --healpix_order 2 ";
  static constexpr const char* kReconstruct =
      "reconstruct --i truth.star --tomograms tomograms.star --ctf --o ";

  Subtomograms() {
    must(verglas("simulate --o . --particles 60 --box 32 --tilts 11 --snr 0.3 --shift 1"));
  }

  static std::string refinement(const std::string& flags) {
    return fmt::format("{}{}--auto_refine --split_random_halves --auto_local_healpix_order 3 {}",
                       kJob, kStart, flags);
  }

  static void edit_block(const std::string& path, const std::string& block,
                         const std::function<void(io::StarTable&)>& edit) {
    io::StarFile file = io::read_star(path);
    edit(*std::ranges::find(file.tables, block, &io::StarTable::name));
    io::write_star(path, file.tables);
  }

 private:
  Scratch scratch_;
};

class Tilts : public Subtomograms, public ::testing::Test {};
class TiltsOnDevice : public OnEveryDevice, public Subtomograms {};

TEST_F(Tilts, ARefinementFindsThePosesInThreeDimensions) {
  const Outcome outcome = must(verglas(refinement("--o run"), 3));
  EXPECT_EQ(outcome.err, "");
  EXPECT_LT(median_angle_error("run_data.star", "truth.star", "C1"), 3);
  EXPECT_LT(relative_error(column_in("run_data.star", "particles", "rlnOriginZAngst"),
                           column_in("truth.star", "particles", "rlnOriginZAngst")),
            0.3);
  EXPECT_GT(least_fsc("run_class001.mrc", "truth.mrc", 8), 0.9);
  EXPECT_THAT(io::read_file("run_optimisation_set.star"), HasSubstr("run_data.star"));
  EXPECT_THAT(io::read_file("run_report.html"), HasSubstr("Tilts of each"));
}

TEST_F(Tilts, AResumedJobWithTheLocalFilterEndsWithTheSameBytes) {
  const std::string job =
      refinement("--healpix_order 1 --reproducible --local_filter --true_likelihood --o ");
  must(verglas(job + "whole"));
  must(verglas(job + "cut --auto_iter_max 2"));
  must(verglas(job + "cut --resume --host_memory 1G", 3));
  expect_same_results("whole", "cut");
  EXPECT_LT(median_angle_error("whole_data.star", "truth.star", "C1"), 3);
}

TEST_F(Tilts, TheWrongHandOfTheDefocusIsFound) {
  must(
      verglas("simulate --o . --particles 100 --box 48 --angpix 2 --tilts 11 --snr 0.3 "
              "--shift 1"));
  const std::string job =
      refinement("--healpix_order 1 --particle_diameter 85 --ini_high 15 --o run");
  EXPECT_THAT(must(verglas(job)).out, HasSubstr("rlnTomoHand, is right: it fits better"));
  edit_block("tomograms.star", "global", [](io::StarTable& table) {
    table.put_column("rlnTomoHand", table.rows(), [](Index) { return 1; });
  });
  EXPECT_THAT(must(verglas(job + "2")).err, HasSubstr("the hand of the defocus is wrong"));
}

TEST_F(Tilts, ClassificationPartsTwoStates) {
  must(verglas("simulate --o . --particles 60 --box 32 --sym C4 --tilts 11 --snr 0.3 --shift 1"));
  Volume lesser = io::read_volume("truth.mrc");
  lesser.for_each_voxel(
      [](float& voxel, int /*x*/, int /*y*/, int z) { voxel *= z > 2 ? 0.0F : 1.0F; });
  io::write_volume("lesser.mrc", lesser);
  must(
      verglas("simulate --o other --map lesser.mrc --particles 60 --tilts 11 --snr 0.3 --shift 1"));
  const io::StarTable table = io::read_star("particles.star").require("particles");
  for (Index row = 1; row < table.rows(); row += 2) {
    const std::string stack = table.text("rlnImageName", row);
    std::filesystem::copy_file("other/" + stack, stack,
                               std::filesystem::copy_options::overwrite_existing);
  }
  must(verglas(fmt::format("{}{}--sym C4 --K 2 --tau2_fudge 4 --iter 10 --o run", kJob, kStart)));
  const std::vector classes = column_in("run_it010_data.star", "particles", "rlnClassNumber");
  int agreed = 0;
  for (std::size_t row = 0; row < classes.size(); ++row)
    agreed += classes[row] == static_cast<double>(row % 2 + 1) ? 1 : 0;
  EXPECT_GE(std::max(agreed, 60 - agreed), 54);
}

TEST_F(Tilts, AStartingMapIsMadeFromNothing) {
  must(
      verglas(fmt::format("{}--grad --denovo_3dref --iter 30 --healpix_order 1 "
                          "--tau2_fudge 4 --pad 1 --o run",
                          kJob)));
  must(verglas("compare run_it030_class001.mrc truth.mrc --align --o aligned.mrc"));
  EXPECT_GT(least_fsc("aligned.mrc", "truth.mrc", 5), 0.7);
}

TEST_F(Tilts, TheOrderOfTheRowsDoesNotMatter) {
  must(verglas(std::string(kReconstruct) + "sorted.mrc"));
  std::vector<Index> rows(60);
  std::iota(rows.begin(), rows.end(), 0);
  std::ranges::shuffle(rows, std::mt19937(1));  // NOLINT(cert-msc32-c,cert-msc51-cpp)
  edit_block("truth.star", "particles", [&](io::StarTable& table) {
    table.put_column("rlnMicrographName", 60,
                     [](Index row) { return fmt::format("m{}", row % 7); });
    table.reorder(rows);
  });
  must(verglas(std::string(kReconstruct) + "shuffled.mrc"));
  EXPECT_LT(relative_error(io::read_volume("shuffled.mrc"), io::read_volume("sorted.mrc")), 1e-3);
}

TEST_F(Tilts, AStackMayLeaveOutAHiddenTiltOrHoldItsPlace) {
  rewrite_column("truth.star", "rlnTomoVisibleFrames",
                 [](Index, const std::string&) { return "[0,1,1,1,1,0,1,1,1,1,1]"; });
  must(verglas(std::string(kReconstruct) + "held.mrc"));
  const io::StarTable table = io::read_star("truth.star").require("particles");
  for (Index row = 0; row < table.rows(); ++row) {
    constexpr Index kArea = Index{32} * 32;
    std::vector<float> images(11 * kArea);
    io::MrcReader(table.text("rlnImageName", row)).read(0, images);
    for (const Index hidden : {5, 0})
      images.erase(images.begin() + hidden * kArea, images.begin() + (hidden + 1) * kArea);
    io::write_stack(table.text("rlnImageName", row), images, 32, 6.25, io::MrcPrecision::kFloat32);
  }
  must(verglas(std::string(kReconstruct) + "packed.mrc"));
  EXPECT_LT(relative_error(io::read_volume("held.mrc"), io::read_volume("packed.mrc")), 1e-4);
}

TEST_F(Tilts, FilesThatDisagreeGetOneMessage) {
  const auto expect_refusal = [](const char* path, const char* from, const char* to,
                                 const char* words) {
    const std::string text = io::read_file(path);
    write_text(path, replaced(text, from, to));
    const Outcome outcome = verglas(refinement("--o run"));
    EXPECT_EQ(outcome.status, 1) << words;
    EXPECT_THAT(outcome.err, HasSubstr(words));
    write_text(path, text);
  };
  expect_refusal("particles.star", "[1,1,", "[1,", "rlnTomoVisibleFrames has 10 entries");
  expect_refusal("tomograms.star", "TS_001", "TS_900",
                 "the tomogram TS_001 is not in tomograms.star");
  expect_refusal("tomograms.star", "rlnMicrographPreExposure", "vglOther",
                 "their dose weights are not known");
  io::write_stack("stacks/TS_001_002_stack2d.mrcs", std::vector<float>(Index{32} * 32 * 9, 1), 32,
                  6.25, io::MrcPrecision::kFloat32);
  EXPECT_THAT(verglas(refinement("--o run")).err,
              HasSubstr("holds 9 images, but rlnTomoVisibleFrames has 11 visible"));
}

TEST(WarpTilts, RealParticlesGiveTheMapThatCameWithThemAndKeepTheirPoses) {
  VERGLAS_NEEDS_TEST_DATA();
  const Scratch scratch;
  must(shell("ln -s " + test_data("warp_tilts") + "/* ."));
  const std::string name = "warptools_test_4-tomos_10-ptcls_box-32_angpix-12";
  const std::string given = "warptools_test_box-32_angpix-12_reconstruct.mrc";
  must(verglas(fmt::format("reconstruct --ios {}_optimisation_set.star --ctf --o ours.mrc", name)));
  // That map is in the other hand than RELION's of the same poses.
  must(verglas("compare --align --o aligned.mrc ours.mrc " + given));
  EXPECT_GT(least_fsc("aligned.mrc", given, 9), 0.45);
  must(
      verglas(fmt::format("refine --ios {}_optimisation_set.star --ref ours.mrc --ini_high 30 "
                          "--ctf --particle_diameter 330 "
                          "--flatten_solvent --zero_mask --iter 2 --healpix_order 3 --sigma_ang 5 "
                          "--offset_range 2 --offset_step 1 --o run",
                          name)));
  EXPECT_LT(median_angle_error("run_it002_data.star", name + ".star", "C1"), 4);
}

TEST_P(TiltsOnDevice, AnIterationIsThatOfTheCpu) {
  edit_block("particles.star", "particles",
             [](io::StarTable& table) { table.reorder(std::vector<Index>{0, 1, 2, 3, 4, 5}); });
  const std::string job = fmt::format(
      "{}--ref truth.mrc --firstiter_cc --ini_high 30 --healpix_order 1 --sym C3 --iter 2 --o ",
      kJob);
  must(verglas(job + "cpu"));
  must(verglas(fmt::format("{}own --device {}", job, device::name_of(GetParam()))));
  EXPECT_LT(relative_error(io::read_volume("own_it002_class001.mrc"),
                           io::read_volume("cpu_it002_class001.mrc")),
            2e-2);
}

VERGLAS_ON_EVERY_DEVICE(TiltsOnDevice);

}  // namespace
}  // namespace verglas::testing
