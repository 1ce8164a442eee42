#include <filesystem>

#include "tests/support/small_job.hpp"
#include "verglas/io/mrc.hpp"

namespace verglas::testing {
namespace {

using std::filesystem::exists;
using ::testing::HasSubstr;

class BadInput : public ::testing::Test, protected SmallJob {
 protected:
  /// One message with a remedy, status 1, and no iteration.
  static void expect_refusal(const Outcome& outcome, const std::string& text) {
    EXPECT_EQ(outcome.status, 1) << outcome;
    EXPECT_THAT(outcome.err, HasSubstr(text));
    EXPECT_THAT(outcome.err, HasSubstr("\nhint:  "));
    EXPECT_THAT(outcome.err, ::testing::Not(HasSubstr("please report it")));
    EXPECT_EQ(outcome.err.find("error: "), outcome.err.rfind("error: ")) << outcome.err;
    EXPECT_FALSE(exists("run_it001_data.star"));
  }

  static void edit_particles(const std::string& old_part, const std::string& new_part) {
    const std::string text = io::read_file("particles.star");
    ASSERT_THAT(text, HasSubstr(old_part));
    write_text("bad.star", replaced(text, old_part, new_part));
  }
};

TEST_F(BadInput, MissingStackEndsAllRanksWithOneMessage) {
  std::filesystem::remove("stacks/mic00001.mrcs");
  expect_refusal(refine("--o run --pipeline_control ./", 3),
                 "particles.star:130: cannot open stacks/mic00001.mrcs");
  EXPECT_TRUE(exists("RELION_JOB_EXIT_FAILURE"));
}

TEST_F(BadInput, TruncatedStack) {
  std::filesystem::resize_file("stacks/mic00002.mrcs", 20000);
  expect_refusal(refine("--o run"), "stacks/mic00002.mrcs is truncated");
}

TEST_F(BadInput, AWorkersFailureEndsAllRanksWithOneMessage) {
  must(refine("--o run --auto_iter_max 0"));
  std::vector<float> images(Index{100} * 32 * 32);
  io::MrcReader("stacks/mic00001.mrcs").read(0, images);
  images[Index{41} * 32 * 32] = std::numeric_limits<float>::quiet_NaN();
  io::write_stack("stacks/mic00001.mrcs", images, 32, 6.25);
  expect_refusal(refine("--o run --resume", 4), "particle 42 of stacks/mic00001.mrcs has changed");
}

TEST_F(BadInput, AFailureInMidPassLeavesEarlierIterationsWhole) {
  must(refine("--o start --auto_iter_max 1"));
  const std::string before = io::read_file("start_it001_half1_class001.mrc");
  io::write_stack("stacks/mic00002.mrcs", std::vector<float>(Index{40} * 32 * 32, 3e38F), 32, 6.25);
  expect_refusal(refine("--o start --resume --j 2", 3), "stacks/mic00002.mrcs has changed");
  EXPECT_EQ(io::read_file("start_it001_half1_class001.mrc"), before);
  EXPECT_FALSE(exists("start_it002_optimiser.star"));
}

TEST_F(BadInput, BadRows) {
  edit_particles("000007@stacks/mic00000.mrcs", "000101@stacks/mic00000.mrcs");
  expect_refusal(refine("--o run --i bad.star"), "bad.star:36: rlnImageName asks for image 101");
  edit_particles("000007@stacks/mic00000.mrcs", "0@stacks/mic00000.mrcs");
  expect_refusal(refine("--o run --i bad.star"), "bad.star:36: rlnImageName");
  edit_particles("000007@stacks/mic00000.mrcs", "");
  expect_refusal(refine("--o run --i bad.star"), "bad.star:36: this row has 6 values");
  edit_particles("_rlnDefocusV", "_rlnOther");
  expect_refusal(refine("--o run --i bad.star"), "has no rlnDefocusV");
}

TEST_F(BadInput, BadValues) {
  edit_particles("6.250000", "6,25");
  expect_refusal(refine("--o run --i bad.star"), "bad.star:15: rlnImagePixelSize is \"6,25\"");
  edit_particles("32            2 ", "33 2");
  expect_refusal(refine("--o run --i bad.star"),
                 "bad.star:15: rlnImageSize is 33, but boxes must be even");
  edit_particles("_rlnDefocusV", "_rlnDefocusU");
  expect_refusal(refine("--o run --i bad.star"), "appears twice");
  EXPECT_THAT(must(refine("--o run --particle_diameter 300 --auto_iter_max 0")).err,
              HasSubstr("larger than the box"));
  must(shell("dd if=/dev/zero of=stacks/mic00001.mrcs bs=1024 count=1 conv=notrunc"));
  expect_refusal(refine("--o run"),
                 "particles.star:130: stacks/mic00001.mrcs has no valid MRC header");
}

TEST_F(BadInput, ReferenceOnAnotherGrid) {
  Volume map = io::read_volume("reference.mrc");
  map.pixel_angstrom = 6;
  io::write_volume("other.mrc", map);
  expect_refusal(refine("--o run --ref other.mrc"), "--trust_ref_size");
}

TEST_F(BadInput, UselessReferencesAndMasks) {
  io::write_volume("zeros.mrc", Volume::zeros(32, 6.25));
  io::write_volume("flat.mrc", Volume::zeros(32, 6.25, true));
  write_text("mixed.star", "data_\nloop_\n_rlnReferenceImage\nreference.mrc\nflat.mrc\n");
  for (const auto& [flags, text] :
       {std::pair{"--ref zeros.mrc", "has the same value in every voxel"},
        {"--ref mixed.star", "mixes 2D and 3D references"},
        {"--ref_angpix 0.1 --trust_ref_size", "too far apart to resample"},
        {"--solvent_mask zeros.mrc", "is 0 everywhere"},
        {"--solvent_mask flat.mrc", "is 2D, but the classes are not"}}) {
    expect_refusal(classify(std::string("--o run --iter 1 ") + flags), text);
  }
}

TEST_F(BadInput, FlagsAreRefusedByName) {
  for (const auto& [flags, text] :
       {std::pair{"--skip_maximize", "--skip_maximize asks for an expectation step"},
        {"--ctf3d_not_squared", "asks for 3D pseudo-subtomograms"},
        {"--som_ini_nodes 3", "--som_ini_nodes asks"},
        {"--grad", "--grad with --split_random_halves"},
        {"--sym C2x", "\"C2x\" is not a point group"},
        {"--healpix_order 2.5", "--healpix_order 2.5"},
        {"--offset_step", "--offset_step has no value"},
        {"--K 2", "--K"},
        {"--device tpu", "--device tpu"},
        {"--message_limit 2G", "not a size from 1K to 1G"},
        {"--grad_stepsize_scheme steep", "no such scheme"},
        {"--device_memory lots", "--device_memory lots"},
        {"--o nowhere/run", "nowhere does not exist"}}) {
    expect_refusal(refine(std::string("--o run ") + flags), text);
  }
}

TEST_F(BadInput, AnUnknownFlagDrawsOnlyAWarning) {
  const Outcome outcome = must(refine("--o run --sigma_off 3 --limit_tilt -91 --auto_iter_max 0"));
  EXPECT_EQ(outcome.err,
            "warning: --sigma_off is not a flag of Verglas or of RELION 5, and is ignored. The "
            "nearest is --sigma_ang.\n");
}

TEST_F(BadInput, AGpuThatIsNotThereIsNeverReplacedByTheCpu) {
  expect_refusal(refine("--o run --gpu 999", 3), "--gpu");
}

TEST_F(BadInput, AnotherMpisLauncherIsNoticed) {
  ::setenv("PMI_SIZE", "3", 1);
  expect_refusal(refine("--o run"), "the launcher started 3 ranks");
  ::unsetenv("PMI_SIZE");
}

TEST_F(BadInput, ACheckpointFromALaterRelease) {
  must(refine("--o start --auto_iter_max 0"));
  must(shell(
      "sed -i 's/^_vglCheckpointVersion.*/_vglCheckpointVersion 99/' start_it000_optimiser.star"));
  expect_refusal(verglas("refine --continue start_it000_optimiser.star --o run"),
                 "format version 99");
}

}  // namespace
}  // namespace verglas::testing
