// Files that other programs wrote. Expected values were read from their text and headers, or with
// NumPy.

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>
#include <numeric>

#include "tests/support/program.hpp"
#include "verglas/io/mrc.hpp"
#include "verglas/io/star_file.hpp"
#include "verglas/model/model_files.hpp"
#include "verglas/refine/checkpoint.hpp"

namespace verglas::testing {
namespace {

class Formats : public ::testing::Test {
 protected:
  void SetUp() override { VERGLAS_NEEDS_TEST_DATA(); }

  static std::string file(const std::string& name) { return test_data("formats/" + name); }

  /// They come without their stacks, whose size the old layouts need.
  static model::ParticleSet particles(const std::string& name) {
    const std::string path = file("star/" + name + ".star");
    const io::StarFile star = io::read_star(path);
    if (star.find("optics") == nullptr) {
      const std::string image = star.tables.front().text("rlnImageName");
      const std::filesystem::path stack = image.substr(image.find('@') + 1);
      std::filesystem::create_directories(stack.parent_path());
      io::write_stack(stack, std::vector<float>(Index{100} * 100), 100, 1);
    }
    return model::read_particles(path, true);
  }

 private:
  Scratch scratch_;
};

TEST_F(Formats, ParticleFiles) {
  struct Expected {
    const char* name;
    int box;
    double pixel;
    std::size_t groups;
    double defocus;  // Of one row, with its origin.
    double origin_x;
  };
  for (const Expected& expected :
       {Expected{"cryodrgn_6optics_aberrations", 196, 1.25, 6, 10352.805929, 13.284554},
        {"pyem_trpv1", 48, 4.88, 1, 14657.509766, -8.149219},
        {"relion1x_class3d", 100, 3.54, 1, 33863.558594, 1.303302 * 3.54},
        {"relion30_pfcrt", 100, 1.035, 1, 15686, -0.14063 * 1.035},
        {"relion31_optics_last", 256, 2.806, 1, 13108.082418, 0.019324},
        {"relion5_aberrations", 448, 0.89, 1, 11949.061330, -3.12578},
        {"scipion", 86, 3, 1, 10357.64, 0}}) {
    SCOPED_TRACE(expected.name);
    const model::ParticleSet set = particles(expected.name);
    EXPECT_EQ(set.box, expected.box);
    EXPECT_NEAR(set.pixel_angstrom, expected.pixel, 1e-5);
    EXPECT_EQ(set.optics.size(), expected.groups);
    EXPECT_EQ(set.rejected_table.rows(), 0);
    EXPECT_TRUE(
        std::any_of(set.particles.begin(), set.particles.end(), [&](const model::Particle& p) {
          return p.defocus.u_angstrom == expected.defocus &&
                 std::abs(p.pose.origin_x_angstrom - expected.origin_x) < 1e-4;
        }));
  }
}

TEST_F(Formats, AberrationsAndPriors) {
  const model::ParticleSet set = particles("relion31_aberrations_subparticles");
  const auto [xx, xy, yx, yy] = set.optics[0].stretch;
  EXPECT_THAT((std::array{xx, xy, yx, yy}),
              ::testing::ElementsAre(1.007178F, 0.007680F, 0.007699F, 0.993671F));
  // At the origin the terms (0, 0), (2, 0) and (4, 0) are 1, -1 and 1.
  EXPECT_NEAR(set.optics[0].aberrations.at(0),
              -(46.1065172703 - 71.6548502793 + 25.6263445943) / (2 * std::numbers::pi), 1e-6);
  EXPECT_EQ(set.particles[0].prior_angles[1], 22.953369F);
}

TEST_F(Formats, WarpsSubtomogramsAreKnownForWhatTheyAre) {
  EXPECT_TRUE(particles("warp2_tomo_2dstacks").has_tilts);
}

TEST_F(Formats, Maps) {
  for (const auto& [name, box, pixel, most] :
       {std::tuple{"emd3197.map", 20, 11.4, 5.576737},
        {"emd3197.map.gz", 20, 11.4, 5.576737},
        {"emd3001_permuted_ext.map:mrc", 74, 0.44825, 0.72161},
        {"nostamp_old.mrc", 58, 2.0, 306.04327},
        {"mode12_relion.mrc", 64, 3.5953, 3.8203125}}) {
    const Volume map = io::read_volume(file(std::string("mrc/") + name));
    EXPECT_EQ(map.box, box) << name;
    EXPECT_NEAR(map.pixel_angstrom, pixel, 1e-4) << name;
    EXPECT_NEAR(std::ranges::max(map.voxels), most, 1e-3) << name;
  }
  // Its columns run along z, its rows along x and its sections along y.
  std::vector<float> section(Index{73} * 43);
  io::MrcReader(file("mrc/emd3001_permuted_ext.map")).read(20, section);
  const Volume permuted = io::read_volume(file("mrc/emd3001_permuted_ext.map"));
  EXPECT_EQ(permuted.voxels[permuted.index(30 - 21, 20 - 12, 5 - 36)], section[30 * 73 + 5]);
}

TEST_F(Formats, Images) {
  const std::string bytes = io::read_file(file("mrc/mode6_fei2_ext.mrc"));
  const auto byte = [&](int i) { return static_cast<unsigned char>(bytes[1024 + 909312 + i]); };
  EXPECT_EQ(io::read_volume(file("mrc/mode6_fei2_ext.mrc")).voxels[1], byte(2) + 256 * byte(3));
  std::vector<float> last(Index{64} * 64);
  io::MrcReader(file("mrc/xmipp_stack.mrcs")).read(3, last);
  EXPECT_EQ(io::read_volume("4@" + file("mrc/xmipp_stack.mrcs")).voxels, last);
}

TEST_F(Formats, RelionFivesTwoDimensionalCheckpoint) {
  std::filesystem::create_directories("Class2D/job010");
  for (const auto& entry : std::filesystem::directory_iterator(file("relion_runs/class2d_v5"))) {
    std::filesystem::create_symlink(entry.path(), "Class2D/job010" / entry.path().filename());
  }
  io::write_stack("Class2D/job010/run_it025_classes.mrcs", std::vector<float>(Index{50} * 64 * 64),
                  64, 3.54);
  io::StarFile data = io::read_star(test_data("betagal/particles.star"));
  const std::string group = io::read_star(file("relion_runs/class2d_v5/run_it025_model.star"))
                                .require("model_groups")
                                .text("rlnGroupName");
  data.tables.back().put_column("rlnGroupName", data.tables.back().rows(),
                                [&](Index) { return std::string_view(group); });
  io::write_star("Class2D/job010/run_it025_data.star", data.tables);

  const refine::Run run = refine::read_checkpoint("Class2D/job010/run_it025_optimiser.star");
  EXPECT_TRUE(run.sampling.planar && run.settings.control.center_classes);
  EXPECT_EQ(run.settings.control.classes, 50);
  EXPECT_EQ(run.sampling.psi_count(), 32);
  EXPECT_EQ(run.schedule.resolution_shell, 13);
  EXPECT_EQ(run.models[0].classes[3].weight, 0.014885);
}

TEST_F(Formats, RelionFoursRefinementAndAPostprocessFile) {
  // Its other files are not there, and are the first thing that it lacks.
  EXPECT_THAT(
      [] { refine::read_checkpoint(file("relion_runs/refine3d_v4/run_it016_optimiser.star")); },
      ::testing::ThrowsMessage<Error>(
          ::testing::HasSubstr("cannot open Refine3D/job029/run_it016_half1_model.star")));
  EXPECT_EQ(column_in(file("relion_runs/misc/postprocess.star"), "fsc",
                      "rlnFourierShellCorrelationCorrected")[24],
            0.830088);
}

}  // namespace
}  // namespace verglas::testing
