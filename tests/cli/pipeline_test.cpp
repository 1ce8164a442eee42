// Verglas in RELION's place, and among its other programs.

#include <fmt/core.h>

#include <filesystem>
#include <nlohmann/json.hpp>
#include <numeric>
#include <regex>
#include <set>

#include "tests/support/small_job.hpp"
#include "verglas/geometry/point_group.hpp"
#include "verglas/io/mrc.hpp"
#include "verglas/io/star_file.hpp"

namespace verglas::testing {
namespace {

using std::filesystem::exists;
using ::testing::HasSubstr;

constexpr const char* kAsRelionFive = " --skip_gridding --ctf_corrected_ref ";

class Pipeline : public ::testing::Test, protected SmallJob {
 protected:
  static void write_script(const std::string& path, const std::string& body) {
    write_text(path, "#!/bin/sh\n" + body + "\n");
    std::filesystem::permissions(path, std::filesystem::perms::owner_all);
  }
};

TEST_F(Pipeline, UnderRelionsNamesUnsupportedJobsGoToRelionUnchanged) {
  const std::string names =
      std::filesystem::read_symlink("/proc/self/exe").parent_path().parent_path() / "relion";
  if (!exists(names)) GTEST_SKIP() << "this is no build tree";
  std::filesystem::create_directory("site");
  write_script("site/relion_refine_mpi", "printf '<%s>' \"$@\"; echo; exit 7");
  const auto run = [&](const std::string& flags, const char* rest = "$PWD/site") {
    return shell(fmt::format("PATH='{}':{} relion_refine_mpi {} --o run --iter 1 {}", names, rest,
                             kCommon, flags));
  };
  EXPECT_THAT(must(run("")).out, HasSubstr(" Expectation iteration 1 of 1\n"));

  const Outcome other = run("--NN --gpu ''");
  EXPECT_EQ(other.status, 7);
  EXPECT_THAT(other.out, HasSubstr("--NN asks for nearest-neighbour interpolation"));
  EXPECT_THAT(other.out, HasSubstr("<--NN><--gpu><>\n"));
  EXPECT_EQ(run("--NN", "/nowhere").status, 1);
  EXPECT_EQ(run("--offset_step x").status, 1);
  rewrite_column("particles.star", "rlnTomoName", [](Index, const std::string&) { return "t"; });
  EXPECT_EQ(run("").status, 7);
}

TEST_F(Pipeline, OneProcessDrivesSeveralDevicesOfTheSitesKind) {
  must(shell("head -n 50 particles.star > few.star"));
  const std::string job =
      std::string("refine") + kCommon + " --i few.star --iter 1 --reproducible --o ";
  must(shell("VERGLAS_DEVICE=emulated " + command_for(job + "one")));
  EXPECT_EQ(json_in("one_run.json")["device"], "emulated");
  must(verglas(job + "run --gpu 4,5,6 --device emulated --j 3"));
  EXPECT_EQ(json_in("run_run.json")["workers"].size(), 3);
  expect_same_results("run_it001", "one_it001");
}

TEST_F(Pipeline, EachProgramContinuesTheOthersClassification) {
  VERGLAS_NEEDS_RELION();
  must(shell("head -n 140 particles.star > few.star"));
  for (const bool planar : {false, true}) {
    const std::string job =
        replaced(kCommon, planar ? "--ref reference.mrc" : "\n", "") + kAsRelionFive +
        "--i few.star --K 2 --maxsig 10 --offset_range 1 --psi_step 45 --iter 1 ";
    must(shell("relion_refine" + job + "--o ./theirs"));
    must(verglas("refine" + job + "--o ours"));
    for (const std::string root : {"theirs", "ours"}) {
      SCOPED_TRACE(root + (planar ? " in 2D" : " in 3D"));
      const std::string again = fmt::format(
          " --continue {}_it001_optimiser.star --iter 2 --maxsig 10 --perturb 0 --skip_gridding "
          "--o ./",
          root);
      must(shell("relion_refine" + again + "relion"));
      must(verglas("refine" + again + "verglas"));
      const auto map = [&](const char* by) {
        return io::read_volume(fmt::format(
            fmt::runtime(planar ? "1@{}_it002_classes.mrcs" : "{}_it002_class001.mrc"), by));
      };
      EXPECT_LT(relative_error(map("verglas"), map("relion")), 0.2);
    }
  }
}

TEST_F(Pipeline, EachProgramContinuesTheOthersRefinement) {
  VERGLAS_NEEDS_RELION();
  const std::string relion =
      "mpirun --allow-run-as-root --oversubscribe --bind-to none --mca mpi_yield_when_idle 1 -np 3 "
      "relion_refine_mpi ";
  must(
      refine("--o ours --auto_iter_max 3 --i truth.star --healpix_order 3 --offset_range 1 "
             "--offset_step 1"));
  must(shell(relion + "--continue ours_it003_optimiser.star --o ./theirs --auto_iter_max 4 "
                      "--dont_combine_weights_via_disc --skip_gridding"));
  EXPECT_GT(least_fsc("theirs_it004_half2_class001.mrc", "truth.mrc", 8), 0.9);
  EXPECT_EQ(
      must(verglas("refine --continue theirs_it004_optimiser.star --o again --force_converge")).err,
      "");
  EXPECT_GT(least_fsc("again_class001.mrc", "truth.mrc", 10), 0.9);
}

TEST_F(Pipeline, SubtractionLeavesWhatItLeavesAfterRelion) {
  VERGLAS_NEEDS_RELION();
  // The first micrograph is four blank images, which RELION is spared.
  io::write_stack("blank.mrcs", std::vector<float>(Index{4} * 32 * 32), 32, 6.25);
  must(
      shell("cp truth.star all.star; grep -m 4 @stacks truth.star | sed 's,stacks/mic00000,blank,; "
            "s,mic0000000,a,' >> all.star"));
  const std::string flags =
      kAsRelionFive + std::string(
                          "--iter 3 --sigma_ang 3 --healpix_order 3 --offset_range 1 --offset_step "
                          "1 --tau2_fudge 4 --firstiter_cc");
  must(shell(std::string("relion_refine") + kCommon + flags + " --i truth.star --o ./theirs"));
  EXPECT_THAT(must(classify(flags + " --i all.star --o ours")).err,
              HasSubstr("4 unusable particles"));
  io::write_volume("nothing.mrc", Volume::zeros(32, 6.25));
  const auto residual_power = [](const std::string& root) {
    must(
        shell(fmt::format("mkdir -p {0}_left; relion_particle_subtract --i "
                          "{0}_it003_optimiser.star --mask nothing.mrc --o {0}_left/",
                          root)));
    const io::MrcReader stack(
        must(shell(fmt::format("find {}_left -name '*.mrcs' | tr -d '\\n'", root))).out);
    std::vector<float> pixels(Index{240} * 32 * 32);
    stack.read(0, pixels);
    return std::inner_product(pixels.begin(), pixels.end(), pixels.begin(), 0.0) /
           static_cast<double>(pixels.size());
  };
  const double ours = residual_power("ours");
  const double theirs = residual_power("theirs");
  fmt::print("residual power: ours {:.4f}, RELION's {:.4f}\n", ours, theirs);
  EXPECT_NEAR(ours / theirs, 1, 0.02);
  EXPECT_LT(ours, 1.5);  // Of 3, where the noise is 1.
}

TEST_F(Pipeline, RelionsExternalReconstructionGivesTheOrdinaryMap) {
  VERGLAS_NEEDS_RELION();
  // RELION 3.1 grids iteratively, which differs from the plain division where views are sparse.
  const std::string job =
      "--i truth.star --skip_align --sym C4 --iter 1 --tau2_fudge 4 --ini_high 15 --ref truth.mrc "
      "--o ";
  must(classify(job + "plain"));
  must(classify(job + "'a $run' --external_reconstruct", 3));
  EXPECT_GT(least_fsc("a $run_it001_class001.mrc", "plain_it001_class001.mrc", 10), 0.99);
  EXPECT_LT(relative_error(io::read_volume("a $run_it001_class001.mrc"),
                           io::read_volume("plain_it001_class001.mrc")),
            0.06);
}

TEST_F(Pipeline, BlushIsLookedForAtTheStartAndCalledForBothHalvesAtOnce) {
  const std::string job = command_for(
      refine_arguments("--o run --auto_iter_max 1 --blush --blush_skip_spectral_trailing"));
  EXPECT_THAT(shell(job).err, HasSubstr("no relion_python_blush"));
  EXPECT_FALSE(exists("run_it000_data.star"));

  write_script(
      "relion_python_blush",
      "echo \"$*\" > \"$1.args\"; until [ $(ls *.args | wc -l) = 2 ]; do sleep 0.01; done\n"
      "cp truth.mrc \"${1%.star}.mrc\"; echo success");
  must(shell("RELION_BLUSH_ARGS='-m v1' PATH=$PWD:$PATH timeout 60 " + job));
  EXPECT_EQ(io::read_file("run_it001_half2_class001_external_reconstruct.star.args"),
            "run_it001_half2_class001_external_reconstruct.star -m v1 --skip-spectral-trailing "
            "--gpu -1\n");
  EXPECT_GT(least_fsc("run_it001_half1_class001.mrc", "truth.mrc", 6),
            0.98);  // It has been masked.

  write_script("relion_python_blush", "echo out of memory");
  EXPECT_THAT(shell("PATH=$PWD:$PATH " + job).err,
              HasSubstr("failed, with status 0: out of memory"));
}

TEST_F(Pipeline, AnExternalProgramsSpectrumSetsTheResolution) {
  // An FSC of 0.9 up to shell 6, and 0.1 from there on.
  write_script("other", R"(cp truth.mrc "${1%.star}.mrc"
{ printf 'data_\nloop_\n_rlnSpectralIndex\n_rlnFourierShellCorrelation\n'
  seq 0 16 | awk '{ print $1, $1 <= 6 ? 0.9 : 0.1 }'; } > "${1%.star}_out.star")");
  const std::string job =
      "RELION_EXTERNAL_RECONSTRUCT_EXECUTABLE=./other " +
      command_for(refine_arguments("--o run --auto_iter_max 2 --external_reconstruct"));
  must(shell(job));
  EXPECT_NEAR(json_in("run_run.json")["resolution_angstrom"].get<double>(), 200.0 / 6, 1e-3);

  io::write_volume("truth.mrc", Volume::zeros(16, 6.25));
  EXPECT_THAT(shell(job).err, HasSubstr("has a box of 16, not 32"));
}

TEST_F(Pipeline, GroupsWithMirrorsHaveRelionsOperators) {
  VERGLAS_NEEDS_RELION();
  for (const char* name :
       {"Cs", "Ci", "C3v", "C4h", "S4", "S6", "D2v", "D3v", "D3h", "Td", "Th", "Oh", "Ih", "I3h"}) {
    // The sum over the group of a lopsided function, at one point.
    const auto probe = [](const geometry::Direction& p) {
      return std::exp(p.x + 0.3 * p.y * p.z - 0.7 * p.z + 0.5 * p.y);
    };
    const geometry::Direction point{0.9, -0.4, 0.6};
    std::vector<geometry::Direction> orbit{point};
    const auto stages = geometry::PointGroup(name).summation_stages();
    for (auto stage = stages.rbegin(); stage != stages.rend(); ++stage) {
      for (const geometry::Direction& own : std::vector(orbit)) {
        for (const geometry::Rotation& rotation : stage->rotations) orbit.push_back(own * rotation);
      }
    }
    double difference = 0;
    for (const geometry::Direction& own : orbit) difference += probe(own);
    std::istringstream numbers(shell(fmt::format("relion_refine --sym {} --print_symmetry_ops --i "
                                                 "x --o ./x | grep -A3 'R(' | grep -v 'R(\\|^--'",
                                                 name))
                                   .out);
    for (geometry::Rotation r;
         numbers >> r.x.x >> r.x.y >> r.x.z >> r.y.x >> r.y.y >> r.y.z >> r.z.x >> r.z.y >> r.z.z;)
      difference -= probe(point * r);
    EXPECT_NEAR(difference, 0, 2e-3) << name;
  }
}

TEST_F(Pipeline, TheCompatibilityPageAgreesWithTheParser) {
  const std::string page = source_file("docs/compatibility.md");
  if (!exists(page)) GTEST_SKIP() << "the sources are not here";
  const auto flags_between = [](const std::string& text, const std::string& from,
                                const std::string& to, const char* pattern) {
    const std::size_t start = text.find(from);
    const std::string part = text.substr(start, text.find(to, start + 1) - start);
    const std::regex flag(pattern);
    return std::set<std::string>(std::sregex_token_iterator(part.begin(), part.end(), flag, 1),
                                 std::sregex_token_iterator());
  };
  const std::string help = must(verglas("refine --help-all")).out;
  const auto parsed = [&](const char* from, const char* to) {
    return flags_between(help, from, to, "\n  (--[A-Za-z0-9_*]+)");
  };
  const auto listed = [&](const char* heading) {
    return flags_between(io::read_file(page), heading, "\n#", "`(--[A-Za-z0-9_*]+)`");
  };
  EXPECT_EQ(listed("\n### Built"), parsed("Files and", "Accepted, with"));
  EXPECT_EQ(listed("\n### Accepted"), parsed("Accepted, with", "Refused, by"));
  // The reasons, in the last column, name other flags.
  const std::string refused =
      std::regex_replace(io::read_file(page), std::regex("\\|[^|\n]*\\|\n"), "\n");
  EXPECT_EQ(flags_between(refused, "\n### Refused", "\n#", "`(--[A-Za-z0-9_*]+)`"),
            parsed("Refused, by", "\n\n"));
  EXPECT_GT(listed("\n### Built").size(), 90);
}

}  // namespace
}  // namespace verglas::testing
