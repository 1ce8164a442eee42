// Whole jobs under mpirun: messages, lost ranks, images and the same bytes.

#include <fmt/core.h>

#include <filesystem>
#include <nlohmann/json.hpp>

#include "tests/support/small_job.hpp"
#include "verglas/io/file.hpp"

namespace verglas::testing {
namespace {

using std::filesystem::exists;
using ::testing::ContainsRegex;
using ::testing::HasSubstr;
using ::testing::Not;

/// Its passes take seconds, which leaves time to interfere.
constexpr const char* kSlow =
    "--o run --pipeline_control ./ --healpix_order 4 --auto_local_healpix_order 9 --auto_iter_max "
    "1 ";

Index images_read() {
  Index total = 0;
  for (const auto& worker : json_in("run_run.json")["workers"].get<std::vector<nlohmann::json>>())
    total += worker["images_read"].get<Index>();
  return total;
}

class Cluster : public ::testing::Test, protected SmallJob {
 protected:
  static Outcome lose_rank(int rank, const char* signal) {
    return interrupt(command_for(refine_arguments(std::string(kSlow) + "--rank_timeout 2"), 3),
                     "Expectation iteration 1",
                     fmt::format("sleep 0.3; kill -{} $(rank {})", signal, rank));
  }

  static void expect_loss(const Outcome& outcome, const std::string& message) {
    EXPECT_NE(outcome.status, 0);
    EXPECT_THAT(outcome.err, ContainsRegex(message + ", in the expectation phase of iteration 1"));
    EXPECT_EQ(outcome.err.find("error: rank"), outcome.err.rfind("error: rank")) << outcome.err;
    EXPECT_TRUE(std::filesystem::remove("RELION_JOB_EXIT_FAILURE"));
  }
};

TEST_F(Cluster, OneSeedGivesTheSameBytesForAnyRanksThreadsBudgetAndMessageSize) {
  const std::string job = "--reproducible --auto_ignore_angles --sym C2 ";
  must(refine(job + "--o alone"));
  for (const auto& [ranks, flags] : {std::pair{2, "--j 3 --pool 7"},
                                     {4, "--preread_images --message_limit 4K"},
                                     {3, "--device_memory 20M"}}) {
    SCOPED_TRACE(flags);
    must(refine(job + "--o run " + flags, ranks));
    expect_same_results("run", "alone");
  }
}

TEST_F(Cluster, AKilledWorkerIsNamed) { expect_loss(lose_rank(2, "KILL"), "rank 2 on .* died"); }

TEST_F(Cluster, AStoppedWorkerIsNamed) {
  expect_loss(lose_rank(2, "STOP"), "rank 2 on .* no sign of life for 2 s");
}

TEST_F(Cluster, ALostMasterIsNamed) {
  expect_loss(lose_rank(0, "KILL"), "rank 0 on .* died");
  expect_loss(lose_rank(0, "STOP"), "rank 0 on .* no sign of life for 2 s");
}

TEST_F(Cluster, NeitherABusyRankNorASuspendedJobIsTakenForDead) {
  must(shell("head -n 130 particles.star > few.star"));
  const Outcome outcome = interrupt(
      command_for(refine_arguments(std::string(kSlow) + "--i few.star --rank_timeout 2"), 3),
      "Expectation iteration 1", "all=$(rank '.*'); kill -STOP $all; sleep 4; kill -CONT $all");
  EXPECT_EQ(outcome.status, 0) << outcome;
}

TEST_F(Cluster, ThreadsBoundToOneCoreDrawAWarning) {
  const std::string command = command_for(refine_arguments("--o run --auto_iter_max 0 --j 8"));
  EXPECT_THAT(must(shell("taskset -c $(taskset -cp $$ | grep -oE '[0-9]+$') " + command)).err,
              ContainsRegex("may use only 1 core.*--bind-to none"));
}

TEST_F(Cluster, RanksOfANodeReadEachImageOnceBetweenThem) {
  must(refine("--o run --auto_iter_max 2 --preread_images", 5));
  EXPECT_EQ(images_read(), 240);
}

TEST_F(Cluster, RanksThatCannotShareMemorySaySoAndGoOn) {
  const Outcome outcome = must(
      shell("OMPI_MCA_osc=pt2pt " +
            command_for(
                refine_arguments("--o run --auto_iter_max 2 --preread_images --reproducible"), 4)));
  EXPECT_THAT(outcome.err, HasSubstr("cannot share memory"));
  EXPECT_EQ(images_read(), 240);
  must(refine("--o alone --auto_iter_max 2 --reproducible"));
  expect_same_results("run_it002", "alone_it002");
}

TEST_F(Cluster, TwoJobsShareAScratchFolderThatIsThenDeleted) {
  const std::string job = "--auto_iter_max 3 --reproducible --keep_free_scratch 0 ";
  must(refine(job + "--o plain"));
  const auto command = [&](const std::string& root) {
    return command_for(refine_arguments(job + "--scratch_dir scratch --o " + root));
  };
  must(interrupt(command("run"), "Expectation iteration 1",
                 command("other") + " || exit; rm -r scratch"));
  expect_same_results("run_it003", "plain_it003");
  expect_same_results("other_it003", "plain_it003");
  EXPECT_EQ(images_read(), 240);
}

TEST_F(Cluster, ScratchThatIsTooSmallKeepsWhatFits) {
  must(refine("--o plain --auto_iter_max 2 --reproducible"));
  // The limit, in blocks of 512 bytes, is 40% of the images and above any output file but the
  // report.
  const Outcome outcome =
      must(shell("ulimit -f 768; " +
                 command_for(refine_arguments("--o run --auto_iter_max 2 --reproducible "
                                              "--scratch_dir scratch --keep_free_scratch 0"))));
  EXPECT_THAT(outcome.err, ContainsRegex("--scratch_dir: scratch takes [5-9][0-9] images"));
  EXPECT_THAT(outcome.err, Not(HasSubstr("error")));
  EXPECT_THAT(outcome.err, HasSubstr("verglas report makes the page later"));
  EXPECT_TRUE(std::filesystem::is_empty("scratch"));
  expect_same_results("run_it002", "plain_it002");
}

class ReproducibleOnDevice : public OnEveryDevice, protected SmallJob {};

TEST_P(ReproducibleOnDevice, ExactSumsGiveTheOrdinaryMapAndTheSameBytes) {
  must(shell("head -n 70 particles.star > few.star"));
  const std::string job =
      fmt::format("--i few.star --iter 2 --sym C2 --device {} ", device::name_of(GetParam()));
  must(classify(job + "--o plain --iter 1"));
  must(classify(job + "--o one --reproducible"));
  must(classify(job + "--o two --reproducible --j 4 --dispatch child", 3));
  expect_same_results("one_it002", "two_it002");
  EXPECT_GT(least_fsc("one_it001_class001.mrc", "plain_it001_class001.mrc", 12), 0.9999);
  EXPECT_FALSE(exists("one_it003_data.star"));
}

VERGLAS_ON_EVERY_DEVICE(ReproducibleOnDevice);

}  // namespace
}  // namespace verglas::testing
