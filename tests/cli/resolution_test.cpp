// Local and directional resolution.

#include <filesystem>
#include <numbers>

#include "tests/support/program.hpp"
#include "verglas/base/process.hpp"
#include "verglas/base/random.hpp"
#include "verglas/fourier/maps.hpp"
#include "verglas/io/file.hpp"
#include "verglas/io/mrc.hpp"

namespace verglas::testing {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;

class Resolution : public ::testing::Test {
 protected:
  /// Half maps at 2 A a pixel, whose signal ends at 6 A where x < 0, and at 12 A elsewhere.
  static void write_halves() {
    const auto noise = [](int seed) {
      Random random{seed};
      Volume map = Volume::zeros(64, 2);
      for (float& voxel : map.voxels) voxel = static_cast<float>(random.normal());
      return map;
    };
    const Volume fine = fourier::low_pass(noise(1), 6);
    const Volume coarse = fourier::low_pass(noise(1), 12);
    for (const int half : {1, 2}) {
      Volume map = noise(10 + half);
      map.for_each_voxel([&](float& voxel, int x, int y, int z) {
        voxel += 4 * (x < 0 ? fine : coarse).voxels[map.index(x, y, z)];
      });
      io::write_volume(half == 1 ? "half1.mrc" : "half2.mrc", map);
    }
  }

  static double anisotropy(const std::string& label) {
    return column_in("post.star", "anisotropy", label)[0];
  }

 private:
  Scratch scratch_;
};

TEST_F(Resolution, EachSideHasItsOwnWhateverTheThreads) {
  write_halves();
  const std::string job = "postprocess --locres --i half1.mrc --o ";
  must(verglas(job + "one --j 1"));
  must(verglas(job + shell_word("a \"b\"\nc") + " --j 3"));
  const Volume local = io::read_volume("one_locres.mrc");
  // A small sphere spreads the end of the signal over some shells.
  EXPECT_NEAR(128 / local.voxels[local.index(-20, 0, 0)], 128 / 6.0 + 2, 2);
  EXPECT_NEAR(128 / local.voxels[local.index(20, 0, 0)], 128 / 12.0 + 2, 2);
  EXPECT_EQ(local.voxels[0], 0);
  EXPECT_EQ(io::read_volume("one_locres_filtered.mrc").voxels,
            io::read_volume("a \"b\"\nc_locres_filtered.mrc").voxels);
  EXPECT_THAT(io::read_file("a \"b\"\nc_locres.cxc"),
              HasSubstr("\nopen \"./a \\x22b\\x22\\x0ac_locres.mrc\" id 2\n"));
}

TEST_F(Resolution, ItAgreesWithRelionsAndRunsUnderThatName) {
  VERGLAS_NEEDS_RELION();
  VERGLAS_NEEDS_BUILD_FOLDER();
  write_halves();
  const std::string flags = " --locres --i half1.mrc --angpix 2 --adhoc_bfac -100 --o ./";
  const std::string ours = shell_word(VERGLAS_BINARY_DIR "/relion/relion_postprocess");
  must(shell("relion_postprocess" + flags + "theirs"));
  must(shell(ours + flags + "ours --pipeline_control ./"));
  EXPECT_TRUE(std::filesystem::exists("RELION_JOB_EXIT_SUCCESS"));
  EXPECT_TRUE(std::filesystem::exists("ours_locres.cxc"));
  const Volume mask = fourier::spherical_mask(64, 2, 24, 1);
  EXPECT_LT(relative_error(fourier::masked(io::read_volume("ours_locres.mrc"), mask),
                           fourier::masked(io::read_volume("theirs_locres.mrc"), mask)),
            0.06);
  EXPECT_GT(least_fsc("ours_locres_filtered.mrc", "theirs_locres_filtered.mrc", 18), 0.95);
  EXPECT_THAT(must(shell(ours + " --version")).out, HasSubstr("RELION version: 3"));
}

TEST_F(Resolution, BadSpheresAndFlagsWithoutEffectAreRefused) {
  write_halves();
  for (const auto& [flags, message] : {
           std::pair{"--locres --locres_sampling 0.5", "--locres_sampling is 0.5 A"},
           {"--locres --locres_edgwidth 300", "--locres_edgwidth is 300 A"},
           {"--locres --locres_maskrad 64", "no sphere"},
           {"--locres --auto_bfac", "excludes"},
           {"--locres_minres 20", "requires --locres"},
       }) {
    const Outcome outcome = verglas(std::string("postprocess --i half1.mrc ") + flags);
    EXPECT_EQ(outcome.status, 1);
    EXPECT_THAT(outcome.err, HasSubstr(message));
  }
}

TEST_F(Resolution, PreferredViewsAreCalledAnisotropicAlongTheirAxis) {
  must(verglas("simulate --o . --particles 3000 --box 48 --snr 0.05"));
  const auto judge = [] {
    must(verglas("reconstruct --i truth.star --o map.mrc --ctf --split_random_halves --class 1"));
    return must(verglas("postprocess --i map_half1.mrc --o post"));
  };
  const auto keep = [](const std::function<bool(Index)>& is_kept) {
    rewrite_column("truth.star", "rlnClassNumber",
                   [&](Index row, const std::string&) { return is_kept(row) ? "1" : "2"; });
  };
  keep([](Index row) { return row < 600; });
  EXPECT_THAT(judge().err, Not(HasSubstr("anisotropic")));
  EXPECT_LT(anisotropy("vglAnisotropy"), 1.35);

  const std::vector<double> rots = column_in("truth.star", "particles", "rlnAngleRot");
  const std::vector<double> tilts = column_in("truth.star", "particles", "rlnAngleTilt");
  keep([&](Index row) {
    constexpr double kRadian = std::numbers::pi / 180;
    return row < 60 ||
           std::abs(std::sin(rots[row] * kRadian) * std::sin(tilts[row] * kRadian)) > 0.8;
  });
  const Outcome outcome = judge();
  EXPECT_THAT(outcome.err, HasSubstr("The map is anisotropic"));
  EXPECT_THAT(outcome.out, HasSubstr("in the best direction"));
  EXPECT_GT(std::abs(anisotropy("vglWorstAxisY")), 0.9);
  EXPECT_GT(anisotropy("vglWorstResolution"), 1.2 * anisotropy("vglBestResolution"));
}

}  // namespace
}  // namespace verglas::testing
