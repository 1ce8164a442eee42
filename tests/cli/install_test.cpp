#include <filesystem>

#include "tests/support/program.hpp"
#include "verglas/base/process.hpp"

namespace verglas::testing {
namespace {

using ::testing::ContainsRegex;
using ::testing::HasSubstr;

/// Installs this build, and then moves it.
class Installed : public ::testing::Test {
  void SetUp() override {
    VERGLAS_NEEDS_BUILD_FOLDER();
    must(shell("cmake --install " + shell_word(VERGLAS_BINARY_DIR) +
               " --prefix \"$PWD/first\" && mv first 'a prefix'"));
  }

  Scratch scratch_;
};

TEST_F(Installed, RunsUnderEveryNameAndCompletesItsFlags) {
  EXPECT_THAT(must(shell("'a prefix'/bin/verglas --version")).out,
              ContainsRegex("commit: .+\nMPI: .*MPI.*\nCUDA: "));
  EXPECT_THAT(must(shell("'a prefix'/libexec/verglas/relion/relion_refine_mpi --help")).out,
              HasSubstr("--auto_refine"));
  write_text("complete", R"(PATH="$PWD/a prefix/bin:$PATH"
. 'a prefix/share/bash-completion/completions/verglas'
COMP_WORDS=(verglas "$@") COMP_CWORD=$#
_verglas verglas
echo "${COMPREPLY[@]}")");
  EXPECT_EQ(must(shell("bash complete rec")).out, "reconstruct\n");
  EXPECT_EQ(must(shell("bash complete refine --particle_d")).out, "--particle_diameter\n");
  EXPECT_EQ(must(shell("bash complete compare --al")).out, "--align\n");
}

TEST_F(Installed, ACombinedRelionHomeHandsOtherJobsToRelion) {
  must(shell("mkdir -p real/bin real/lib"));
  for (const char* name : {"relion_refine", "relion_refine_mpi", "relion_other"})
    write_text(std::string("real/bin/") + name, "#!/bin/sh\necho the real one\n");
  EXPECT_THAT(
      must(shell("chmod +x real/bin/* && 'a prefix'/bin/verglas_relion_home real 'our home'")).err,
      HasSubstr("Give it a name that holds 5.0"));
  EXPECT_EQ(must(shell("'a prefix'/bin/verglas_relion_home real relion-5.0-verglas")).err, "");
  EXPECT_TRUE(std::filesystem::is_directory("our home/lib"));
  EXPECT_THAT(must(shell("'our home'/bin/relion_other")).out, HasSubstr("the real one"));
  EXPECT_THAT(must(shell("'our home'/bin/relion_refine --help")).out, HasSubstr("verglas refine"));
  EXPECT_THAT(must(shell("'our home'/bin/relion_refine --i a --o b --NN")).out,
              HasSubstr("the real one"));
  EXPECT_THAT(shell("'a prefix'/bin/verglas_relion_home real real").err, HasSubstr("real exists"));
}

TEST_F(Installed, AnotherProjectBuildsAgainstThePool) {
  must(shell("CXX='" VERGLAS_COMPILER "' cmake -S 'a prefix/share/verglas/example' -B example "
             "-DCMAKE_PREFIX_PATH=\"$PWD/a prefix\" && cmake --build example"));
  EXPECT_EQ(must(shell("example/pool_example")).out, "Read 42 after 1 compaction\n");
}

TEST_F(Installed, AClientOfTheReleasedHeadersStillBuildsAndRuns) {
  must(shell("CXX='" VERGLAS_COMPILER
             "' cmake -B client -DCMAKE_PREFIX_PATH=\"$PWD/a prefix\" -S " +
             shell_word(source_file("tests/released/client-1")) + " && cmake --build client"));
  EXPECT_EQ(must(shell("client/client")).out, "is well\n");
}

TEST(Doctor, PassesASoundLaunch) {
  const Scratch scratch;
  const Outcome outcome = must(verglas("doctor", 2));
  EXPECT_THAT(outcome.out, HasSubstr("the launcher started 2 ranks"));
  EXPECT_THAT(outcome.out, ContainsRegex("ok +[^ ]+: CPU, "));
  EXPECT_THAT(must(verglas("doctor --emulated")).out, ContainsRegex("ok .*mulated.* free"));
}

TEST(Doctor, BenchmarksOnlyAGpuAndOnlyInOneProcess) {
  const Scratch scratch;
  for (const Outcome& outcome :
       {verglas("doctor --benchmark"), verglas("doctor --gpu --benchmark", 2)}) {
    EXPECT_EQ(outcome.status, 1);
    EXPECT_THAT(outcome.err, HasSubstr("on a GPU node, without mpirun"));
  }
  const Outcome blind = shell("CUDA_VISIBLE_DEVICES= " + command_for("doctor --gpu --benchmark"));
  EXPECT_EQ(blind.status, 1);
  EXPECT_THAT(blind.out, ContainsRegex("PROBLEM.*--gpu"));
}

TEST(Doctor, FindsConfinedThreadsAndMissingGpus) {
  const Scratch scratch;
  const Outcome confined =
      shell("taskset -c 0 sh -c " + shell_word(command_for("doctor --j 2", 3)));
  EXPECT_EQ(confined.status, 1);
  EXPECT_THAT(confined.out, ContainsRegex("PROBLEM.*workers 2, --j 2; cores 1.*--bind-to none"));

  const Outcome blind = shell("CUDA_VISIBLE_DEVICES= " + command_for("doctor --gpu"));
  EXPECT_EQ(blind.status, 1);
  EXPECT_THAT(blind.out, ContainsRegex("PROBLEM.*--gpu.*To mend it"));
}

}  // namespace
}  // namespace verglas::testing
