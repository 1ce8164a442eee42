// Particles and files as they really are.

#include <fmt/core.h>

#include <filesystem>
#include <limits>
#include <nlohmann/json.hpp>

#include "tests/support/small_job.hpp"
#include "verglas/base/random.hpp"
#include "verglas/fourier/maps.hpp"
#include "verglas/io/mrc.hpp"
#include "verglas/io/star_file.hpp"
#include "verglas/model/particle_set.hpp"

namespace verglas::testing {
namespace {

using ::testing::HasSubstr;

class DirtyData : public ::testing::Test, protected SmallJob {
 protected:
  static void edit_image(int stack, int image,
                         const std::function<void(std::span<float>)>& change) {
    edit_stack(stack, [&](std::span<float> images) {
      change(images.subspan(Index{image} * 32 * 32, Index{32} * 32));
    });
  }

  /// Of one exact iteration.
  static void expect_clean_result(const std::string& flags) {
    if (!std::filesystem::exists("clean_it001_optimiser.star"))
      must(refine("--o clean --reproducible --auto_iter_max 1"));
    must(refine("--o run --reproducible --auto_iter_max 1 " + flags));
    EXPECT_TRUE(io::read_file("run_it001_half1_class001.mrc") ==
                io::read_file("clean_it001_half1_class001.mrc"))
        << flags;
  }
};

TEST_F(DirtyData, UnusableParticlesAreSetAsideWithTheirReasons) {
  edit_image(0, 3,
             [](std::span<float> image) { image[70] = std::numeric_limits<float>::quiet_NaN(); });
  edit_image(0, 9,
             [](std::span<float> image) { image[0] = -std::numeric_limits<float>::infinity(); });
  edit_image(1, 0, [](std::span<float> image) { std::fill(image.begin(), image.end(), 0); });
  edit_image(2, 39, [](std::span<float> image) { image[500] = 1e30F; });
  rewrite_column("particles.star", "rlnDefocusU",
                 [](Index row, const std::string& old) { return row == 50 ? "nan" : old; });

  const Outcome outcome = must(refine("--o run --auto_ignore_angles", 3));
  EXPECT_THAT(outcome.err, HasSubstr("5 unusable particles are set aside"));
  const std::string rejected = io::read_file("run_rejected.star");
  for (const char* row :
       {"000004@stacks/mic00000.*not a finite", "000010@stacks/mic00000.*not a finite",
        "000001@stacks/mic00001.*blank", "000040@stacks/mic00002.*beyond 1e12",
        "000051@stacks/mic00000.*rlnDefocusU is nan"}) {
    EXPECT_THAT(rejected, ::testing::ContainsRegex(replaced(row, ".*", "[^\n]*")));
  }
  EXPECT_EQ(column_in("run_data.star", "particles", "rlnAnglePsi").size(), 235);
  EXPECT_GT(least_fsc("run_class001.mrc", "truth.mrc", 10), 0.9);
  EXPECT_THAT(io::read_file("run_report.html"), HasSubstr("5 unusable particles are set aside"));
}

TEST_F(DirtyData, OverATenthOfThemIsRefused) {
  io::write_stack("stacks/mic00002.mrcs", std::vector<float>(Index{40} * 32 * 32), 32, 6.25);
  const Outcome outcome = refine("--o run", 3);
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.err, HasSubstr("its image is blank. 40 of the 240 particles are unusable"));
}

TEST_F(DirtyData, HotPixelsHarmNeitherTheNoiseNorTheMap) {
  must(refine("--o clean --auto_iter_max 3"));
  for (const int stack : {0, 1, 2})
    edit_image(stack, 7, [](std::span<float> image) { image[528] = image[400] = 1000; });
  const Outcome outcome = must(refine("--o run --auto_iter_max 3"));
  EXPECT_EQ(outcome.err,
            "warning: 3 of the 240 images have hot pixels, which are replaced by their mean.\n");
  const auto noise = [](const char* path) {
    return column_in(path, "model_optics_group_1", "rlnSigma2Noise");
  };
  EXPECT_LT(
      relative_error(noise("run_it000_half1_model.star"), noise("clean_it000_half1_model.star")),
      0.002);
  // The mended pixels tip a few poses, so the maps are judged against the truth.
  EXPECT_GT(least_fsc("run_it003_half2_class001.mrc", "truth.mrc", 8),
            least_fsc("clean_it003_half2_class001.mrc", "truth.mrc", 8) - 0.02);
  EXPECT_EQ(json_in("run_run.json")["resolution_angstrom"],
            json_in("clean_run.json")["resolution_angstrom"]);
}

TEST_F(DirtyData, ScalesOfSingleParticlesShrinkTowardsOne) {
  rewrite_column("particles.star", "rlnMicrographName",
                 [](Index row, const std::string&) { return fmt::format("m{:03}", row); });
  edit_image(0, 0,
             [](std::span<float> image) { std::reverse(image.begin(), image.begin() + 700); });
  EXPECT_EQ(must(refine("--o run --auto_iter_max 3")).err, "");
  EXPECT_THAT(column_in("run_it003_half1_model.star", "model_groups", "rlnGroupScaleCorrection"),
              ::testing::Each(::testing::DoubleNear(1, 0.25)));
}

TEST_F(DirtyData, AnInvalidSplitIsMadeAnewAndAValidOneKept) {
  must(refine("--o run --auto_iter_max 0"));
  EXPECT_EQ(column_in("run_it000_data.star", "particles", "rlnRandomSubset"),
            column_in("particles.star", "particles", "rlnRandomSubset"));
  for (const std::string pattern : {"111", "000", "120"}) {
    rewrite_column("particles.star", "rlnRandomSubset",
                   [&](Index row, const std::string&) { return pattern.substr(row % 3, 1); });
    EXPECT_THAT(must(refine("--o run --auto_iter_max 0")).err, HasSubstr("split anew"));
    const std::vector<double> halves =
        column_in("run_it000_data.star", "particles", "rlnRandomSubset");
    EXPECT_NEAR(std::count(halves.begin(), halves.end(), 2), 120, 25);
  }
}

TEST_F(DirtyData, RowsOfOneMoleculeShareAHalfAndACopy) {
  rewrite_column("particles.star", "rlnImageName", [](Index row, const std::string&) {
    return fmt::format("{}@stacks/mic00000.mrcs", row / 3 + 1);
  });
  rewrite_column("particles.star", "rlnImageOriginalName",
                 [](Index row, const std::string&) { return fmt::format("{}@o.mrcs", row / 2); });
  EXPECT_THAT(must(refine("--o run --auto_iter_max 0")).err,
              HasSubstr("rlnRandomSubset parts them"));

  rewrite_column("particles.star", "rlnRandomSubset",
                 [](Index, const std::string&) { return "0"; });
  must(refine("--o run --auto_iter_max 1 --preread_images"));
  const std::vector<double> halves =
      column_in("run_it001_data.star", "particles", "rlnRandomSubset");
  for (std::size_t row = 0; row < halves.size(); ++row)
    ASSERT_EQ(halves[row], halves[row / 6 * 6]) << row;
  EXPECT_EQ(json_in("run_run.json")["workers"][0]["images_read"], 80);
}

TEST_F(DirtyData, CellsThatPandasLeftEmptyAreNeitherNamesNorNumbers) {
  rewrite_column("particles.star", "rlnImageOriginalName",
                 [](Index, const std::string&) { return "<NA>"; });
  rewrite_column("particles.star", "rlnRandomSubset",
                 [](Index, const std::string&) { return "0"; });
  rewrite_column("particles.star", "rlnDefocusV",
                 [](Index row, const std::string& old) { return row == 7 ? "<NA>" : old; });
  EXPECT_THAT(must(refine("--o run --auto_iter_max 0")).err,
              HasSubstr("1 unusable particle is set aside"));
  const std::vector<double> halves =
      column_in("run_it000_data.star", "particles", "rlnRandomSubset");
  EXPECT_NEAR(std::count(halves.begin(), halves.end(), 2), 120, 25);
}

TEST_F(DirtyData, FilesJoinedWithCatDrawAWarning) {
  must(shell("cat particles.star particles.star > both.star"));
  EXPECT_THAT(must(refine("--o run --i both.star --dry_run")).err,
              HasSubstr("both.star has 2 data_particles blocks"));
}

TEST_F(DirtyData, OddOpticsTablesGiveTheCleanResult) {
  must(shell("cp particles.star odd.star; for f in stacks/*; do cp $f ${f%s}; done"));
  rewrite_column("odd.star", "rlnImageName",
                 [](Index, const std::string& old) { return replaced(old, ".mrcs", ".mrc"); });
  for (const int number : {0, 7}) {
    rewrite_column("odd.star", "rlnOpticsGroup",
                   [&](Index, const std::string&) { return std::to_string(number); });
    io::StarFile file = io::read_star("odd.star");
    io::StarTable optics = file.require("optics");
    optics.put_value("rlnOpticsGroup", number);
    for (const char* label :
         {"rlnOpticsGroupName", "rlnImageSize", "rlnImageDimensionality", "rlnAmplitudeContrast"})
      optics.erase(label);
    io::write_star("odd.star", {file.require("particles"), optics});
    expect_clean_result("--i odd.star");
    EXPECT_THAT(column_in("run_it001_data.star", "particles", "rlnOpticsGroup"),
                ::testing::Each(1));
  }
}

TEST_F(DirtyData, FilesFromEditorsGiveTheCleanResult) {
  std::filesystem::create_directory_symlink("stacks", "mes données");
  must(shell(
      R"(sed -E '/# version/d; s/_rlnDefocusU/_RLNDEFOCUSU/; s,([0-9]+)@stacks(/[^ ]*),"\1@mes données\2",; s/  +/\t/g; )"
      R"(60s/$/\n\n# a note/; s/$/\r/' particles.star | head -c -6 > body; printf '\357\273\277' | cat - body > edited.star)"));
  expect_clean_result("--i edited.star");
}

TEST_F(DirtyData, TheLayoutOfRelionThreeGivesTheCleanResult) {
  io::StarTable old = io::read_star("particles.star").require("particles");
  old.name = "images";
  old.erase("rlnOpticsGroup");
  for (const auto& [label, value] : {std::pair{"rlnVoltage", 300.0},
                                     {"rlnSphericalAberration", 2.7},
                                     {"rlnAmplitudeContrast", 0.1},
                                     {"rlnDetectorPixelSize", 5.0},
                                     {"rlnMagnification", 8000.0}}) {
    old.put_column(label, old.rows(), [own = value](Index) { return own; });
  }
  io::write_star("old.star", {old});
  expect_clean_result("--i old.star");

  old.put_column("rlnOriginX", old.rows(), [](Index) { return -2; });
  io::write_star("old.star", {old});
  EXPECT_EQ(model::read_particles("old.star", true).particles[5].pose.origin_x_angstrom, -12.5);
}

TEST_F(DirtyData, MapsOnNearbyGridsAreResampledAndSaidToBe) {
  const Volume reference = io::read_volume("reference.mrc");
  must(refine("--o clean --auto_iter_max 0"));
  for (const auto& [map, note] :
       {std::pair{Volume{32, 6.2625, reference.voxels},
                  "32 at 6.2625 A per pixel, and the particles 32 at 6.25"},
        {Volume{32, 0, reference.voxels}, "no pixel size in its header"},
        {fourier::resample(reference, 48), "a box of 48"},
        {fourier::rebox(reference, 40), "a box of 40"}}) {
    io::write_volume("other.mrc", map);
    const Outcome outcome = must(refine("--o run --auto_iter_max 0 --ref other.mrc"));
    EXPECT_THAT(outcome.out + outcome.err, HasSubstr(note));
    const Volume start = io::read_volume("run_it000_half1_class001.mrc");
    EXPECT_EQ(start.pixel_angstrom, 6.25);
    EXPECT_LT(relative_error(start, io::read_volume("clean_it000_half1_class001.mrc")), 0.01)
        << note;
  }
  must(shell("gzip -k reference.mrc"));
  expect_clean_result("--ref reference.mrc.gz");
}

TEST_F(DirtyData, EachHalfStartsFromItsOwnHalfMap) {
  Volume map = io::read_volume("reference.mrc");
  io::write_volume("map_half1.mrc", map);
  for (float& voxel : map.voxels) voxel *= 2;
  io::write_volume("map_half2.mrc", map);
  must(refine("--o run --auto_iter_max 0 --ref map_half2.mrc"));
  EXPECT_NEAR(relative_error(io::read_volume("run_it000_half2_class001.mrc"),
                             io::read_volume("run_it000_half1_class001.mrc")),
              1, 1e-5);
}

TEST_F(DirtyData, RowsInAnyOrderOfMicrographsGiveTheCleanResult) {
  must(
      shell("(grep -v '@stacks' particles.star; for m in 2 0 1; do grep @stacks/mic0000$m "
            "particles.star; done) > moved.star"));
  expect_clean_result("--i moved.star");
}

TEST_F(DirtyData, AReferenceOnAnotherGreyScaleDrawsAWarning) {
  EXPECT_EQ(must(classify("--o run --iter 1")).err, "");
  for (const float factor : {100.F, -1.F}) {
    Volume map = io::read_volume("reference.mrc");
    for (float& voxel : map.voxels) voxel *= factor;
    io::write_volume("other.mrc", map);
    EXPECT_THAT(must(classify("--o run --iter 1 --ref other.mrc")).err,
                HasSubstr("another grey scale"))
        << factor;
  }
}

TEST_F(DirtyData, InputNormsDoNotRescaleTheFirstIteration) {
  must(classify("--o clean --iter 1"));
  rewrite_column("particles.star", "rlnNormCorrection",
                 [](Index, const std::string&) { return "0.6"; });
  must(classify("--o run --iter 1"));
  EXPECT_LT(relative_error(io::read_volume("run_it001_class001.mrc"),
                           io::read_volume("clean_it001_class001.mrc")),
            0.01);
}

TEST_F(DirtyData, PureNoiseResolvesNothingAndSaysWhatItWaitsFor) {
  must(verglas("simulate --o . --particles 400 --box 32 --snr 1e-9"));
  for (const std::string flag : {"", " --particle_weights", " --local_filter"}) {
    const Outcome outcome =
        must(refine("--o run --ini_high 40 --maxsig 100 --auto_iter_max 2" + flag));
    EXPECT_THAT(outcome.out, ::testing::ContainsRegex("Stopping unconverged: the [a-z]+"));
    must(verglas("refine --continue run_it002_optimiser.star --o run --auto_iter_max 8"));
    if (!std::filesystem::exists("run_data.star"))
      must(verglas("refine --continue run_it008_optimiser.star --o run --force_converge"));
    // The filter is at shell 5 of a box of 200 Angstrom.
    EXPECT_GE(json_in("run_run.json")["resolution_angstrom"], 200 / 7.01) << flag;
    std::filesystem::remove("run_data.star");
  }
}

TEST_F(DirtyData, AMillionRowsInFiftyThousandGroupsAreRead) {
  std::string text = io::format_star(io::read_star("particles.star").require("optics")) +
                     "data_particles\nloop_\n_rlnImageName\n_rlnGroupName\n";
  for (int row = 0; row < 1000001; ++row)
    text += "7@stacks/mic00000.mrcs g" + std::to_string(row % 50000) + "\n";
  write_text("large.star", text);
  const model::ParticleSet set = model::read_particles("large.star", false);
  EXPECT_EQ(set.scale_groups.size(), 50000);
  ASSERT_EQ(set.particles.size(), 1000001);
  EXPECT_EQ(set.particles[999999].scale_group, 49999);
}

}  // namespace
}  // namespace verglas::testing
