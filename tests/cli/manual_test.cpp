// Runs the commands of the manual and of the help. A block that starts with "# Needs" says there
// what a test lacks, and is left out.

#include <fmt/core.h>

#include <filesystem>
#include <regex>
#include <set>
#include <sstream>

#include "tests/support/program.hpp"
#include "verglas/base/process.hpp"
#include "verglas/base/text.hpp"
#include "verglas/fourier/maps.hpp"
#include "verglas/io/file.hpp"
#include "verglas/io/mrc.hpp"

namespace verglas::testing {
namespace {

namespace fs = std::filesystem;

std::vector<std::string> parts_between(const std::string& text, const std::string& opening,
                                       const std::string& closing) {
  std::vector<std::string> parts;
  for (std::size_t at = text.find(opening); at != std::string::npos; at = text.find(opening, at)) {
    const std::size_t start = at + opening.size();
    at = text.find(closing, start);
    parts.push_back(text.substr(start, at - start));
  }
  return parts;
}

class Manual : public ::testing::Test {
 protected:
  void SetUp() override {
    if (!fs::exists(source_file("docs"))) GTEST_SKIP() << "the sources are not here";
    fs::create_directory("bin");
    write_text("bin/verglas", "#!/bin/sh\nexec " + command_for("\"$@\"\n"));
    fs::permissions("bin/verglas", fs::perms::owner_all);
  }

  static std::set<fs::path> pages() {
    std::set<fs::path> all{source_file("README.md")};
    for (const fs::path& path : fs::recursive_directory_iterator(source_file("docs"))) {
      if (path.extension() == ".md") all.insert(path);
    }
    return all;
  }

  static std::vector<std::string> blocks_of(const std::string& page) {
    std::vector<std::string> blocks = parts_between(io::read_file(page), "```sh\n", "```");
    std::erase_if(blocks, [](const std::string& block) { return block.starts_with("# Needs "); });
    return blocks;
  }

  /// In a fresh copy of the folder `project`.
  static Outcome run(const std::string& commands) {
    write_text("commands", commands);
    return shell(
        "rm -rf work && cp -r project work && cd work && PATH=$PWD/../bin:$PATH "
        "OMPI_ALLOW_RUN_AS_ROOT=1 "
        "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 OMPI_MCA_rmaps_base_oversubscribe=1 "
        "OMP_WAIT_POLICY=passive bash -ex ../commands");
  }

  /// Small stand-ins for the files that the examples name.
  static void make_project() {
    fs::create_directory("project");
    const Volume ball = fourier::spherical_mask(28, 8, 4, 2);
    io::write_volume("project/arm.mrc", fourier::shifted(ball, {3, 0, 0}));
    io::write_volume("project/core.mrc", fourier::shifted(ball, {-3, 0, 0}));
    io::write_volume("project/mask.mrc", fourier::spherical_mask(28, 8, 10, 3));
    must(run(
        R"(verglas simulate --o . --particles 102 --box 28 --angpix 8 --sym D2 --snr 2 --shift 0.5
cp truth.mrc map.mrc
sed -i 's/mic000000\([0-9]\)\.mrc /FoilHole_1_Data_\1.mrc /' particles.star
verglas simulate --o h --particles 60 --box 24 --angpix 10 --helical_twist -47 --helical_rise 15 --helical_nr_asu 2 --snr 2 --shift 0.5
sed 's,stacks/,h/stacks/,' h/particles.star >segments.star
cp h/truth.mrc tube.mrc
verglas simulate --o t --particles 30 --box 28 --angpix 8 --tilts 5 --sym D2 --snr 2 --shift 0.5
sed 's,stacks/,t/stacks/,' t/particles.star >subtomograms.star
printf '%s\n' data_ '_rlnTomoParticlesFile subtomograms.star' '_rlnTomoTomogramsFile t/tomograms.star' >optimisation_set.star
printf '%s\n' data_ loop_ _rlnBody{MaskName,RotateRelativeTo,SigmaAngles,SigmaOffsetAngst} 'core.mrc 2 3 5' 'arm.mrc 1 3 5' >bodies.star
printf '%s\n' data_ loop_ _rln{MaskName,Angle{Rot,Tilt,Psi},Origin{X,Y,Z}Angst} 'arm.mrc 180 0 0 0 0 0' >operators.star
printf 'ATOM      1  CA  ALA %s   1     112.000 112.000 112.000  1.00 20.00           C\n' A B >fitted.pdb
)" + flags() +
        "verglas refine $flags --random_seed 1 --o run\n"));
    must(shell("rm -r project && mv work project"));
  }

  /// The line that sets $flags, which other pages refer to.
  static std::string flags() {
    return "flags=\"" +
           parts_between(io::read_file(source_file("docs/refine.md")), "flags=\"", "\"").at(0) +
           "\"\n";
  }

 private:
  Scratch scratch_;
};

TEST_F(Manual, EveryCommandRuns) {
  make_project();
  const std::vector<std::string> tutorial = blocks_of(source_file("docs/tutorial.md"));
  Index count = 0;
  for (const fs::path& page : pages()) {
    std::string commands;
    for (const std::string& block : blocks_of(page)) {
      if (std::ranges::count(tutorial, block) == 0) commands += block;
    }
    count += std::ranges::count(commands, '\n');
    const Outcome outcome = run(flags() + commands);
    EXPECT_EQ(outcome.status, 0) << page << "\n" << outcome.err;
    EXPECT_THAT(outcome.err, ::testing::Not(::testing::HasSubstr("is not a flag"))) << page;
  }
  EXPECT_GT(count, 50);
}

TEST_F(Manual, EveryExampleOfTheHelpRuns) {
  make_project();
  const std::string examples = parts_between(must(verglas("refine --help")).out, "these flags:\n",
                                             "\nverglas refine --help-all")
                                   .at(0);
  EXPECT_THAT(must(run(examples)).err, ::testing::Not(::testing::HasSubstr("is not a flag")));
  EXPECT_TRUE(fs::exists("work/tomo_report.html"));
}

TEST_F(Manual, TheTutorialEndsWithTheRightMap) {
  VERGLAS_NEEDS_TEST_DATA();
  must(shell("mkdir -p project/Extract/job007 && cd project && ln -s " +
             shell_word(test_data("betagal")) + "/*.mrcs . && cp " +
             shell_word(test_data("betagal/all_picks.star")) + " Extract/job007/particles.star"));
  std::string commands;
  for (const std::string& block : blocks_of(source_file("docs/tutorial.md"))) commands += block;
  must(run(commands));
  const std::string truth = test_data("betagal/independent_map.mrc");
  for (const char* map : {"work/result/final_post.mrc", "work/post_masked.mrc"}) {
    const std::string table =
        must(verglas(fmt::format("compare {} {} --align --mask {}", map, shell_word(truth),
                                 shell_word(test_data("betagal/mask.mrc")))))
            .out;
    EXPECT_LT(std::stod(parts_between(table, "FSC 0.5: ", " A").at(0)), 8) << map;
  }
}

TEST_F(Manual, EveryLinkLeadsSomewhere) {
  const auto has_heading = [](const fs::path& page, const std::string& anchor) {
    std::istringstream lines(io::read_file(page));
    for (std::string line; std::getline(lines, line);) {
      if (!line.starts_with('#')) continue;
      const std::string words =
          std::regex_replace(to_lower(line), std::regex("^#+ |[^a-z0-9_ -]"), "");
      if (std::regex_replace(words, std::regex(" "), "-") == anchor) return true;
    }
    return false;
  };
  for (const fs::path& page : pages()) {
    for (const std::string& link : parts_between(io::read_file(page), "](", ")")) {
      const std::size_t mark = link.find('#');
      const fs::path target = mark == 0 ? page : page.parent_path() / link.substr(0, mark);
      EXPECT_TRUE(fs::exists(target) &&
                  (mark == std::string::npos || has_heading(target, link.substr(mark + 1))))
          << page << ": " << link;
    }
  }
}

}  // namespace
}  // namespace verglas::testing
