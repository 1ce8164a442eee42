#include <algorithm>
#include <array>

#include "verglas/refine/setting_table.hpp"

namespace verglas::refine {
namespace {

constexpr auto kUnbuilt = std::to_array<UnbuiltFlag>({
    {"--som*", "a self-organising map"},
    {"--skip_maximize", "an expectation step alone"},
    {"--only_sample_tilt", "a search of the tilt alone"},
    {"--offset_range_*", "a fixed prior on shifts", "-1"},
    {"--join_random_halves", "merged half sets"},
    {"--always_join_random_halves", "merged half sets"},
    {"--pad_ctf", "padded CTFs"},
    {"--sigma", "a given noise model"},
    {"--tau", "a given signal spectrum", "None"},
    {"--NN", "nearest-neighbour interpolation"},
    {"--r_min_nn", "nearest-neighbour interpolation", "10"},
    {"--dont_skip_gridding", "iterative gridding"},
    {"--gridding_iter", "iterative gridding", "10"},
    {"--sycl*", "a SYCL device"},
    {"--print_metadata_labels", "RELION's list of labels"},
    {"--print_symmetry_ops", "a list of symmetry operators"},
    {"--normalised_subtomo", "3D pseudo-subtomograms"},
    {"--skip_subtomo_multi", "3D pseudo-subtomograms"},
    {"--subtomo_multi_thr", "3D pseudo-subtomograms"},
    {"--ctf3d_not_squared", "3D pseudo-subtomograms"},
    {"--model", "a switch for RELION's developers"},
    {"--sampling", "a switch for RELION's developers"},
    {"--bfactor", "a switch for RELION's developers", "0"},
    {"--asymmetric_padding", "a switch for RELION's developers"},
    {"--debug*", "a switch for RELION's developers"},
    {"--halt_all_followers_except", "a switch for RELION's developers"},
    {"--keep_debug_reconstruct_files", "a switch for RELION's developers"},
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
