#include <algorithm>
#include <array>

#include "verglas/refine/setting_table.hpp"

namespace verglas::refine {
namespace {

constexpr const char* kJoined = "Joined halves give no true FSC. --force_converge ends a run.";
constexpr const char* kGiven =
    "Verglas estimates it from the particles, as RELION does by default.";
constexpr const char* kNearest = "It is less accurate than the usual, linear kind.";
constexpr const char* kGridding = "RELION 5 leaves it out by default, too.";
constexpr const char* kListing = "It prints a table of RELION's, and refines nothing.";
constexpr const char* kVolumes = "Extract the particles as 2D stacks, which RELION 5 prefers too.";
constexpr const char* kSwitch = "a switch for RELION's developers";
constexpr const char* kInternal = "It acts on RELION's own code.";

constexpr auto kUnbuilt = std::to_array<UnbuiltFlag>({
    {"--som*", "a self-organising map", "No job of RELION's GUI uses it. Classify with --grad."},
    {"--skip_maximize", "an expectation step alone", "--iter 1 finds the same poses."},
    {"--only_sample_tilt", "a search of the tilt alone",
     "A small --sigma_rot and --sigma_psi hold the other angles."},
    {"--offset_range_*", "a fixed prior on shifts",
     "--offset with --fix_sigma_offset gives one for all axes.", "-1"},
    {"--join_random_halves", "merged half sets", kJoined},
    {"--always_join_random_halves", "merged half sets", kJoined},
    {"--pad_ctf", "padded CTFs", "RELION 5 refuses it too."},
    {"--sigma", "a given noise model", kGiven},
    {"--tau", "a given signal spectrum", kGiven, "None"},
    {"--NN", "nearest-neighbour interpolation", kNearest},
    {"--r_min_nn", "nearest-neighbour interpolation", kNearest, "10"},
    {"--dont_skip_gridding", "iterative gridding", kGridding},
    {"--gridding_iter", "iterative gridding", kGridding, "10"},
    {"--sycl*", "a SYCL device", "Verglas runs on CPUs and on NVIDIA's GPUs."},
    {"--print_metadata_labels", "RELION's list of labels", kListing},
    {"--print_symmetry_ops", "a list of symmetry operators", kListing},
    {"--normalised_subtomo", "3D pseudo-subtomograms", kVolumes},
    {"--skip_subtomo_multi", "3D pseudo-subtomograms", kVolumes},
    {"--subtomo_multi_thr", "3D pseudo-subtomograms", kVolumes},
    {"--ctf3d_not_squared", "3D pseudo-subtomograms", kVolumes},
    {"--model", kSwitch, kInternal},
    {"--sampling", kSwitch, kInternal},
    {"--bfactor", kSwitch, kInternal, "0"},
    {"--asymmetric_padding", kSwitch, kInternal},
    {"--debug*", kSwitch, kInternal},
    {"--halt_all_followers_except", kSwitch, kInternal},
    {"--keep_debug_reconstruct_files", kSwitch, kInternal},
});

}  // namespace

std::span<const UnbuiltFlag> unbuilt_flags() { return kUnbuilt; }

const UnbuiltFlag* find_unbuilt_flag(std::string_view name) {
  const auto* found = std::find_if(kUnbuilt.begin(), kUnbuilt.end(), [&](const UnbuiltFlag& flag) {
    return flag.name.ends_with('*') ? name.starts_with(flag.name.substr(0, flag.name.size() - 1))
                                    : name == flag.name;
  });
  return found == kUnbuilt.end() ? nullptr : found;
}

}  // namespace verglas::refine
