// --local_filter and --best in whole jobs.

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "tests/support/small_job.hpp"
#include "verglas/fourier/maps.hpp"

namespace verglas::testing {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;

class BetterMaps : public ::testing::Test, protected SmallJob {};

TEST_F(BetterMaps, TheLocalFilterAlignsNoisyParticlesBetter) {
  must(verglas("simulate --o . --particles 500 --box 48 --snr 0.03 --shift 1"));
  const auto error = [](const std::string& flags) {
    must(refine("--o run --healpix_order 2 --auto_ignore_angles --reproducible " + flags, 3));
    return median_angle_error("run_data.star", "truth.star", "C1");
  };
  const double plain = error("");
  EXPECT_LT(error("--local_filter"), 0.9 * plain);
}

TEST_F(BetterMaps, TheFilterGivesTheSameBytesOnAnyRanksAndAfterARestart) {
  const std::string flags = " --best --reproducible --sym C2 --auto_iter_max ";
  must(refine("--o one" + flags + "4"));
  must(refine("--o many --j 2" + flags + "2", 3));
  must(verglas("refine --continue many_it002_optimiser.star --o many --auto_iter_max 4"));
  expect_same_results("one_it004", "many_it004");
}

TEST_F(BetterMaps, TheFilterWorksWithAMaskInTheLeastMemory) {
  must(verglas("simulate --o . --particles 100 --box 80 --snr 1 --shift 1"));
  io::write_volume("mask.mrc", fourier::spherical_mask(80, 2.5, 26, 5));
  const std::string job =
      "--i truth.star --sigma_ang 2 --healpix_order 3 --local_filter --use_all_data --pad 1 "
      "--solvent_mask mask.mrc --solvent_correct_fsc --auto_iter_max 2 --o ";
  must(refine(job + "free --dry_run"));
  must(refine(job + "free"));
  EXPECT_LE(json_in("free_run.json")["memory"]["peak_bytes"],
            json_in("free_plan.json")["device_peak_bytes"]);
  must(refine(fmt::format("{}tight --device_memory {}", job,
                          json_in("free_plan.json")["device_minimum_bytes"].get<Index>())));
  EXPECT_GT(least_fsc("tight_it002_half1_class001.mrc", "free_it002_half1_class001.mrc", 12), 0.98);
  EXPECT_GT(least_fsc("free_it002_half1_class001.mrc", "truth.mrc", 8), 0.9);
}

TEST_F(BetterMaps, BestListsWhatSuitsTheJob) {
  EXPECT_THAT(must(refine("--o run --best --auto_iter_max 2")).out,
              HasSubstr("--best turns on --local_filter --particle_weights --refine_optics\n"));
  EXPECT_EQ(column_in("run_it002_data.star", "particles", "rlnImageWeight").size(), 240);
  EXPECT_THAT(must(classify("--o run --best --K 2 --iter 1")).out,
              HasSubstr("--best turns on nothing"));
  const std::string planar = "refine --i particles.star --ctf --K 3 --iter 2 --random_seed 1 --o ";
  EXPECT_THAT(must(verglas(planar + "best --best")).out,
              HasSubstr("--best turns on --local_filter\n"));
  EXPECT_THAT(must(verglas(planar + "plain")).out, Not(HasSubstr("--best")));
  EXPECT_THAT(must(classify("--o run --local_filter --no_map --iter 1")).err,
              HasSubstr("--local_filter has no effect"));
}

TEST_F(BetterMaps, ClassesAreFilteredToo) {
  must(classify("--o run --K 2 --iter 4 --local_filter"));
  must(classify("--o plain --K 2 --iter 4"));
  const Volume filtered = io::read_volume("run_it004_class002.mrc");
  EXPECT_GT(relative_error(filtered, io::read_volume("plain_it004_class002.mrc")), 0.01);
  EXPECT_GT(least_fsc("run_it004_class002.mrc", "truth.mrc", 6), 0.9);
}

}  // namespace
}  // namespace verglas::testing
