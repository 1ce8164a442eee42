#include <fmt/core.h>

#include <array>
#include <utility>

#include "commands.hpp"
#include "verglas/refine/setting_table.hpp"

namespace verglas::cli {
namespace {

std::string help_line(const refine::Setting& flag) {
  return fmt::format("  {:<38}{}\n", fmt::format("{} {}", flag.flag, flag.value_name), flag.help);
}

constexpr const char* kUsage = R"(Usage: verglas refine --i FILE --o ROOT FLAGS

It refines and classifies particles, with the flags and files of RELION's relion_refine_mpi.
Under mpirun, start one rank more than you have GPUs, since the first one hands out the work.
)";

constexpr auto kCommonFlags = std::to_array<std::string_view>(
    {"--i", "--o", "--ref", "--ini_high", "--particle_diameter", "--sym", "--ctf", "--K",
     "--solvent_mask", "--best", "--j", "--gpu", "--dry_run", "--resume"});

constexpr const char* kExamples = R"(
Examples, which all take these flags:
  usual="--ctf --norm --scale --particle_diameter 200 --flatten_solvent --zero_mask --j 2"
  refinement="--auto_refine --split_random_halves --firstiter_cc --ini_high 40"

  # 2D classification
  verglas refine $usual --i particles.star --K 50 --iter 25 --tau2_fudge 2 --o class2d

  # A starting map, made from nothing
  verglas refine $usual --i particles.star --grad --denovo_3dref --iter 100 --o initial

  # 3D classification
  verglas refine $usual --i particles.star --ref map.mrc --firstiter_cc --ini_high 40 \
    --K 4 --iter 25 --tau2_fudge 4 --o class3d

  # 3D refinement
  verglas refine $usual $refinement --i particles.star --ref map.mrc --sym D2 --o run

  # One part of that molecule, or each of several
  verglas refine --continue run_optimiser.star --focus arm.mrc --o arm
  verglas refine --continue run_optimiser.star --multibody_masks bodies.star --o bodies

  # A helix
  verglas refine $usual $refinement --i segments.star --ref tube.mrc --o helix --helix \
    --helical_outer_diameter 140 --helical_twist_initial -47 --helical_rise_initial 15 \
    --sigma_tilt 5 --sigma_psi 3.3

  # Subtomograms
  verglas refine $usual $refinement --ios optimisation_set.star --ref map.mrc --o tomo

verglas refine --help-all lists every flag.
)";

}  // namespace

std::string refine_help(bool has_all) {
  if (!has_all)
    return fmt::format("{}\nThe flags that most jobs need, with their defaults in brackets:\n{}{}",
                       kUsage, help_for(kCommonFlags), kExamples);
  std::string text =
      fmt::format("{}Defaults are in brackets, and A stands for Angstroms.\n", kUsage);
  std::string_view title;
  for (const refine::Setting& own : refine::all_settings()) {
    if (own.flag.empty()) continue;
    if (std::exchange(title, own.group_title) != own.group_title)
      text += fmt::format("\n{}:\n", title);
    text += help_line(own);
  }
  text += "\nRefused, by name:\n";
  for (const refine::UnbuiltFlag& flag : refine::unbuilt_flags())
    text += fmt::format("  {:<38}{}. {}\n", flag.name, flag.feature, flag.reason);
  return text;
}

std::string help_for(std::span<const std::string_view> flags) {
  std::string text;
  for (const std::string_view name : flags) text += help_line(*refine::find_flag(name));
  return text;
}

}  // namespace verglas::cli
