// verglas auto, and the small tools that its steps use.

#include <fmt/core.h>

#include <bit>
#include <filesystem>

#include "tests/support/program.hpp"
#include "verglas/fourier/maps.hpp"
#include "verglas/io/file.hpp"
#include "verglas/io/mrc.hpp"
#include "verglas/io/star_file.hpp"
#include "verglas/tools/simulate.hpp"
#include "verglas/tools/symmetry.hpp"

namespace verglas::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

class Automatic : public ::testing::Test {
 protected:
  static constexpr const char* kJob =
      "auto --i particles.star --particle_diameter 160 --sym D2 --reproducible --o ";

 private:
  Scratch scratch_;
};

TEST_F(Automatic, PicksBecomeTheTrueMapAndAKilledRunEndsWithTheSameBytes) {
  must(verglas("simulate --o . --particles 200 --box 40 --sym D2 --snr 0.3 --shift 1"));
  const std::string job = std::string(kJob) + "'a <b>' --starts 2";
  EXPECT_THAT(must(verglas(job)).out, HasSubstr("The map reaches"));
  must(verglas("compare 'a <b>/final_half1_class001_unfil.mrc' truth.mrc --align --o aligned.mrc"));
  EXPECT_GT(least_fsc("aligned.mrc", "truth.mrc", 9), 0.9);
  const std::string report = io::read_file("a <b>/final_report.html");
  for (const char* words :
       {"Cleaning", "strongest rival", "Sharpening", "Fourier shell correlation", "a &#60;b&#62;"})
    EXPECT_THAT(report, HasSubstr(words));
  EXPECT_THAT(io::read_file("a <b>/5_refine/command.txt"), HasSubstr("--o 'a <b>/5_refine/run'"));
  EXPECT_THAT(verglas(job).err, HasSubstr("add --resume"));

  std::filesystem::rename("a <b>", "whole");
  for (const char* line : {"into 2D classes", "starting map 2", "Refining all picks"})
    EXPECT_NE(interrupt(command_for(job + " --resume"), line, "sleep 0.3; kill -9 $job").status, 0);
  must(verglas(job + " --resume", 3));
  for (const std::string name :
       {"final_post.mrc", "final_half2_class001_unfil.mrc", "final_data.star"})
    EXPECT_TRUE(io::read_file("whole/" + name) == io::read_file("a <b>/" + name)) << name;
}

TEST_F(Automatic, NoiseGivesNoMapAndAStatusOfItsOwn) {
  must(verglas("simulate --o . --particles 150 --box 32 --snr 1e-9"));
  const Outcome outcome = verglas(std::string(kJob) + "out --starts 1", 3);
  EXPECT_EQ(outcome.status, 4);
  EXPECT_THAT(io::read_file("out/final_report.html"), HasSubstr("found no structure"));
  EXPECT_FALSE(std::filesystem::exists("out/final_post.mrc"));
}

TEST_F(Automatic, AGivenMapIsRefinedAndItsSymmetryNamedButNotImposed) {
  must(verglas("simulate --o . --particles 300 --box 40 --sym C3 --snr 1 --shift 1"));
  const std::string job =
      "auto --i particles.star --ref reference.mrc --o out --particle_diameter ";
  EXPECT_THAT(verglas(job + "16").err, HasSubstr("does not suit a box"));
  EXPECT_THAT(must(verglas(job + "160")).out, HasSubstr("copies: C3 ("));
  EXPECT_THAT(io::read_file("out/5_refine/command.txt"), HasSubstr("--sym C1"));
}

class SmallTools : public ::testing::Test {
 protected:
  /// Runs the program under another name.
  static Outcome as(const std::string& name, const std::string& arguments) {
    std::filesystem::create_symlink(
        std::filesystem::read_symlink("/proc/self/exe").parent_path() / "verglas", name);
    return shell(fmt::format("./{} {}", name, arguments));
  }

  /// Three atoms of chain A and one of B, in a box whose centre is at 32 A.
  static void write_model_and_map() {
    std::string pdb;
    std::string cif = "data_m\nloop_\n";
    for (const char* label : {"id", "type_symbol", "label_atom_id", "label_alt_id", "label_comp_id",
                              "label_asym_id", "label_seq_id", "Cartn_x", "Cartn_y", "Cartn_z",
                              "occupancy", "B_iso_or_equiv", "auth_seq_id"})
      cif += fmt::format("_atom_site.{}\n", label);
    Volume map = Volume::zeros(32, 2);
    int serial = 0;
    for (const auto& [chain, place] : {std::pair{'A', std::array{20.3, 30.0, 33.1}},
                                       {'A', {25.0, 41.5, 28.0}},
                                       {'A', {27.7, 24.2, 22.0}},
                                       {'B', {46.0, 32.0, 36.0}}}) {
      ++serial;
      pdb += fmt::format(
          "ATOM  {0:5}  CA  ALA {1}{0:4}    {2:8.3f}{3:8.3f}{4:8.3f}  1.00 50.00           C\n",
          serial, chain, place[0], place[1], place[2]);
      cif += fmt::format("{0} C CA . ALA {1} {0} {2} {3} {4} 1 50 {0}\n", serial, chain, place[0],
                         place[1], place[2]);
      map.for_each_voxel([at = place](float& voxel, int x, int y, int z) {
        voxel += static_cast<float>(std::exp(
            -std::pow(std::hypot(2 * x + 32 - at[0], 2 * y + 32 - at[1], 2 * z + 32 - at[2]), 2) /
            12));
      });
    }
    write_text("model.pdb", pdb);
    write_text("model.cif", cif);
    io::write_volume("map.mrc", map);
  }

 private:
  Scratch scratch_;
};

TEST_F(SmallTools, MasksAreRelions) {
  VERGLAS_NEEDS_RELION();
  const Volume map = tools::make_phantom(32, 4, geometry::PointGroup("c1"));
  io::write_volume("map.mrc", map);
  io::write_volume("other.mrc", fourier::shifted(map, {3, 0, 1}));
  const std::string from_map =
      fmt::format("--i map.mrc --ini_threshold {} ", std::ranges::max(map.voxels) / 5);
  for (const std::string& flags :
       {from_map + "--lowpass 15 --extend_inimask 3 --width_soft_edge 3",
        from_map + "--extend_inimask -1.5 --width_soft_edge 2.5 --invert",
        from_map + "--and_not other.mrc --extend_inimask 2",
        from_map + "--or other.mrc --helix --z_percentage 0.3 --width_soft_edge 4",
        std::string("--denovo --box_size 24 --inner_radius 4 --outer_radius 7 --center_x 2 "
                    "--width_soft_edge 2")}) {
    must(shell("relion_mask_create --o theirs.mrc " + flags));
    must(verglas("mask --o ours.mrc " + flags));
    EXPECT_THAT(
        io::read_volume("ours.mrc").voxels,
        ::testing::Pointwise(::testing::FloatNear(0.01F), io::read_volume("theirs.mrc").voxels))
        << flags;
  }
}

TEST_F(SmallTools, AMaskHoldsOnlyTheNamedChains) {
  write_model_and_map();
  must(verglas("mask --i map.mrc --model model.cif --chains B --width_soft_edge 2"));
  const fourier::Offset centre = fourier::centre_of_mass(io::read_volume("mask.mrc"));
  EXPECT_THAT(centre, ::testing::Pointwise(::testing::DoubleNear(0.01), std::array{7.0, 0.0, 2.0}));
  EXPECT_THAT(verglas("mask --i map.mrc --model model.pdb --chains C").err,
              HasSubstr("choose among A,B"));
  EXPECT_THAT(verglas("mask --i map.mrc --ini_threshold 5").err, HasSubstr("would be empty"));
}

TEST_F(SmallTools, AModelCorrelatesWithItsMapWhereverTheHeaderPutsIt) {
  write_model_and_map();
  must(shell("gzip -k model.pdb"));
  for (const std::string model : {"model.pdb", "model.pdb.gz", "model.cif"}) {
    must(verglas("compare " + model + " map.mrc --o drawn.mrc"));
    EXPECT_GT(least_fsc("drawn.mrc", "map.mrc", 13), 0.99) << model;
  }
  constexpr std::size_t kOriginX = 196;
  constexpr float kAngstrom = 4;
  io::write_volume("moved.mrc", fourier::shifted(io::read_volume("map.mrc"), {-2, 0, 0}));
  std::string bytes = io::read_file("moved.mrc");
  std::ranges::copy(std::bit_cast<std::array<char, 4>>(kAngstrom), bytes.begin() + kOriginX);
  write_text("moved.mrc", bytes);
  must(verglas("compare model.pdb moved.mrc --o drawn.mrc"));
  EXPECT_GT(least_fsc("drawn.mrc", "moved.mrc", 13), 0.99);
  write_text("bad.cif", "data_m\nloop_\n_a.b\n'open");
  EXPECT_THAT(verglas("compare map.mrc bad.cif").err, HasSubstr("cannot read the model bad.cif"));
}

TEST_F(SmallTools, AMapGoesOntoItsAxesAndItsPosesGoWithIt) {
  const Volume upright = tools::make_phantom(32, 6, geometry::PointGroup("d3"));
  Volume askew = upright;
  const geometry::Rotation turn = geometry::to_rotation({20, 50, 70});
  askew.for_each_voxel([&](float& voxel, double x, double y, double z) {
    const geometry::Direction at = geometry::Direction{x - 1.5, y + 1, z} * turn;
    voxel = fourier::value_at(upright, {at.x, at.y, at.z});
  });
  io::write_volume("askew.mrc", askew);
  EXPECT_EQ(tools::find_point_groups(askew).at(0).name, "D3");
  EXPECT_THAT(tools::find_point_groups(tools::make_phantom(32, 6, geometry::PointGroup("c1"))),
              ::testing::IsEmpty());
  must(verglas("simulate --o . --map askew.mrc --particles 200 --snr 100"));
  for (const std::string hand : {"", " --flip_hand"}) {
    must(verglas(
        "align_symmetry --i truth.mrc --sym D3 --particles truth.star --o_particles turned.star" +
        hand));
    must(verglas("reconstruct --i turned.star --ctf --sym D3 --o again.mrc"));
    EXPECT_GT(least_fsc("again.mrc", "aligned.mrc", 10), 0.97) << hand;
  }
  EXPECT_THAT(must(verglas("compare aligned.mrc truth.mrc --align")).out,
              HasSubstr("the other hand"));
  EXPECT_THAT(must(verglas("align_symmetry --i truth.mrc --sym C5 --o wrong.mrc")).err,
              HasSubstr("hardly has the symmetry"));
}

TEST_F(SmallTools, TheGuisInitialModelJobNeedsNoRelion) {
  must(verglas("simulate --o . --particles 200 --box 24 --sym C2 --snr 1"));
  must(as("relion_refine",
          "--o run --iter 10 --grad --denovo_3dref --i particles.star --ctf --K 2 --sym C1 "
          "--flatten_solvent --zero_mask --pad 1 --particle_diameter 160 "
          "--oversampling 1 --healpix_order 1 --offset_range 2 --offset_step 2 --tau2_fudge 4 "
          "--pipeline_control ./"));
  std::filesystem::remove("RELION_JOB_EXIT_SUCCESS");
  must(as("relion_align_symmetry",
          "--i run_it010_model.star --o initial_model.mrc --sym C2 --apply_sym "
          "--select_largest_class --pipeline_control ./"));
  EXPECT_TRUE(std::filesystem::exists("RELION_JOB_EXIT_SUCCESS"));
  const Volume map = io::read_volume("initial_model.mrc");
  EXPECT_NEAR(map.voxels[map.index(3, 2, 1)] / map.voxels[map.index(-3, -2, 1)], 1, 1e-3);
}

TEST_F(SmallTools, AStartingMapHasTheSymmetryThatItIsGiven) {
  must(verglas("simulate --o . --particles 50 --box 24 --sym C2"));
  must(
      verglas("refine --o run --iter 2 --grad --denovo_3dref --i particles.star --ctf --sym C2 "
              "--particle_diameter 160 --healpix_order 1 --random_seed 1"));
  const Volume map = io::read_volume("run_it002_class001.mrc");
  EXPECT_NEAR(map.voxels[map.index(3, 2, 1)] / map.voxels[map.index(-3, -2, 1)], 1, 1e-2);
}

TEST_F(SmallTools, SelectionKeepsTheRowsThatPassAllTests) {
  must(verglas("simulate --o . --particles 6 --box 16"));
  const auto fill = [](const char* label, const std::array<double, 6>& values) {
    rewrite_column("particles.star", label,
                   [&](Index row, const std::string&) { return std::to_string(values.at(row)); });
  };
  fill("vglRow", {0, 1, 2, 3, 4, 5});
  fill("rlnClassNumber", {1, 2, 3, 1, 2, 3});
  fill("rlnImageWeight", {1, 0.2, 0.9, 0.6, 1, 0.1});
  fill("rlnCoordinateX", {0, 4, 100, 200, 300, 120});
  fill("rlnCoordinateY", {0, 2, 0, 0, 0, 0});
  fill("rlnOriginXAngst", {0, 0, 0, 0, 0, 38});
  const auto kept = [](const std::string& flags) {
    must(verglas("select --i particles.star --o kept.star " + flags));
    return column_in("kept.star", "particles", "vglRow");
  };
  EXPECT_THAT(kept("--class 1,3"), ElementsAre(0, 2, 3, 5));
  EXPECT_THAT(kept("--class 1 3 --min_weight 0.5 --select vglRow --minval 1"), ElementsAre(2, 3));
  EXPECT_THAT(kept("--remove_duplicates 10 --image_angpix 2"), ElementsAre(0, 2, 3, 4));
  EXPECT_THAT(verglas("select --i particles.star --o kept.star --class 9").err,
              HasSubstr("none of the 6 particles"));
  EXPECT_THAT(verglas("select --i particles.star --o kept.star --select rlnAbsent").err,
              HasSubstr("rlnAbsent"));
}

TEST_F(SmallTools, ClassesOfNoiseRankLast) {
  must(verglas("simulate --o . --particles 300 --box 32 --snr 1 --sym D2 --shift 0"));
  must(verglas("simulate --o noise --particles 300 --box 32 --snr 1e-9"));
  std::filesystem::rename("noise/stacks/mic00002.mrcs", "stacks/mic00002.mrcs");
  must(
      verglas("refine --i particles.star --o run --K 4 --iter 8 --ctf --particle_diameter 160 "
              "--zero_mask --psi_step 12 --offset_range 1 --tau2_fudge 2 --random_seed 1"));
  must(verglas("select --i run_it008_optimiser.star --min_score 0.6 --o kept.star"));
  const std::string kept = io::read_file("kept.star");
  EXPECT_THAT(kept, HasSubstr("mic00001.mrcs"));
  EXPECT_THAT(kept, ::testing::Not(HasSubstr("mic00002.mrcs")));
}

}  // namespace
}  // namespace verglas::testing
