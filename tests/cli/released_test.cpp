// What earlier releases wrote and took, from tests/released. Those files are added to, never
// edited.

#include <filesystem>
#include <nlohmann/json.hpp>
#include <sstream>

#include "tests/support/program.hpp"
#include "verglas/base/process.hpp"
#include "verglas/io/file.hpp"

namespace verglas::testing {
namespace {

class Released : public ::testing::Test {
 protected:
  void SetUp() override {
    if (!std::filesystem::exists(folder_)) GTEST_SKIP() << "the sources are not here";
    must(shell("tar xzf " + shell_word(folder_ + "/checkpoints-1.tar.gz")));
  }

  /// The lines of a list, as their first word and the rest.
  std::vector<std::pair<std::string, std::vector<std::string>>> list(const std::string& name) {
    std::istringstream lines(io::read_file(folder_ + "/" + name));
    std::vector<std::pair<std::string, std::vector<std::string>>> result;
    for (std::string line; std::getline(lines, line);) {
      std::istringstream words(line);
      auto& [head, rest] = result.emplace_back();
      words >> head;
      rest.assign(std::istream_iterator<std::string>(words), {});
    }
    EXPECT_FALSE(result.empty());
    return result;
  }

 private:
  std::string folder_ = source_file("tests/released");
  Scratch scratch_;
};

TEST_F(Released, ARefinementGoesOnAsItDid) {
  must(verglas("refine --continue refine/run_it002_optimiser.star --o new --auto_iter_max 3"));
  EXPECT_GT(least_fsc("new_it003_half2_class001.mrc", "expected/refine.mrc", 5), 0.99);
}

TEST_F(Released, GradientStepsGoOnAsTheyDid) {
  must(verglas("refine --continue grad/run_it010_optimiser.star --o new"));
  EXPECT_GT(least_fsc("new_it012_class001.mrc", "expected/grad.mrc", 5), 0.99);
}

TEST_F(Released, AStoppedPassOfEachVersionIsResumed) {
  for (const int version : {1, 2, 3, 4}) {
    const std::string sample = source_file("tests/released/pass-" + std::to_string(version));
    if (version > 1) must(shell("rm -r pass && tar xzf " + shell_word(sample + ".tar.gz")));
    const std::string arguments = io::read_file("pass/arguments");
    EXPECT_THAT(must(verglas(arguments.substr(0, arguments.find('\n')) + " --resume")).out,
                ::testing::HasSubstr("Going on from a checkpoint with"));
    EXPECT_GT(least_fsc("pass/run_it001_class001.mrc", "expected/pass.mrc", 5), 0.99) << version;
  }
}

TEST_F(Released, EveryCommandKeepsItsFlags) {
  for (const auto& [command, flags] : list("flags.txt")) {
    const std::string help =
        must(verglas(command + (command == "refine" ? " --help-all" : " --help"))).out;
    const std::string accepted = help.substr(0, help.find("Refused, by"));
    for (const std::string& flag : flags)
      EXPECT_THAT(accepted, ::testing::ContainsRegex("  " + flag + "[ \n]")) << command;
  }
}

TEST_F(Released, RecordsKeepTheirKeysAndJobsTheirStatuses) {
  const std::string job = "refine --continue refine/run_it002_optimiser.star --o new ";
  must(verglas(job + "--auto_iter_max 3"));
  must(verglas(job + "--dry_run"));
  must(verglas("regress suite.star --o suite"));
  for (const auto& [file, pointers] : list("json_keys.txt")) {
    const nlohmann::json record = json_in(file);
    for (const std::string& pointer : pointers)
      EXPECT_TRUE(record.contains(nlohmann::json::json_pointer(pointer))) << file << pointer;
  }

  EXPECT_EQ(verglas(job + "--solvent_mask absent.mrc").status, 1);
  EXPECT_EQ(verglas(job + "--max_hours 0.00000001").status, 3);
  write_text("RELION_JOB_ABORT_NOW", "");
  EXPECT_EQ(verglas(job + "--pipeline_control ./").status, 2);
}

}  // namespace
}  // namespace verglas::testing
