#include "job_checks.hpp"

#include <fmt/core.h>

#include <filesystem>

#include "src/refine/best.hpp"
#include "verglas/base/log.hpp"
#include "verglas/base/process.hpp"
#include "verglas/base/text.hpp"
#include "verglas/refine/run.hpp"

namespace verglas::refine {
namespace {

constexpr double kMostShiftSteps = 64;

}  // namespace

void check_job(const Settings& settings) {
  require(!settings.files.output_root.empty(), "--o is missing.",
          "give the root of the output files, such as --o Refine3D/job001/run.");
  const std::filesystem::path folder =
      std::filesystem::path(settings.files.output_root).parent_path();
  require(folder.empty() || std::filesystem::is_directory(folder),
          fmt::format("--o: the folder {} does not exist.", folder.string()), "create it first.");
  check_combination(settings);
  require(settings.control.split_halves || !settings.control.auto_refine,
          "--auto_refine needs independent half sets.", "add --split_random_halves.");
  require(settings.control.classes == 1 || !settings.control.split_halves,
          "--split_random_halves refines one class, but --K asks for more.",
          "leave out --K to refine, or --auto_refine and --split_random_halves to classify.");
  require(settings.control.auto_refine || !settings.control.force_convergence,
          "--force_converge applies only to --auto_refine.", "leave it out.");
  require(settings.sampling.offset_range_pixels <=
              kMostShiftSteps * settings.sampling.offset_step_pixels,
          fmt::format("--offset_range is more than {} times --offset_step.", kMostShiftSteps),
          "take a larger step; the fine pass and automatic sampling will refine it.");
  require(settings.gradient.initial_share + settings.gradient.final_share <= 1,
          "--grad_ini_frac and --grad_fin_frac add up to over 1.", "lower one of them.");
  require(!settings.maps.blush || !find_on_path("relion_python_blush").empty(),
          "--blush: there is no relion_python_blush on the PATH.",
          "load RELION 5 and its Python environment, or leave out --blush.");
  if (settings.maps.local_filter && !filters_locally(settings.maps))
    warn("--local_filter has no effect with --blush, --external_reconstruct or --no_map.");
  if (settings.maps.local_filter && settings.gradient.is_on)
    warn(
        "--local_filter has no effect on gradient steps; it acts in the --grad_em_iters at the "
        "end.");
  require(settings.parts.bodies_path.empty() || settings.parts.focus_path.empty(),
          "--focus cannot be combined with a multi-body run.",
          "focus the consensus run; or use verglas subtract on the multi-body run.");
  if (settings.parts.bodies_path.empty() &&
      (settings.parts.subtracts_bodies || settings.parts.shares_overlaps)) {
    warn(
        "--reconstruct_subtracted_bodies and --multibody_norm_overlap have no effect without "
        "--multibody_masks.");
  }
  if (refines_parts(settings.parts)) return;
  const bool corrects_fsc = settings.maps.correct_fsc && settings.control.split_halves;
  if (!settings.maps.solvent_mask_path.empty() && !settings.maps.flatten_solvent && !corrects_fsc) {
    warn("--solvent_mask has no effect without --flatten_solvent.");
  }
  for (const auto& [flag, path] : {std::pair{"--solvent_mask2", settings.maps.second_mask_path},
                                   {"--lowpass_mask", settings.maps.low_pass_mask_path}}) {
    if (!path.empty() && !settings.maps.flatten_solvent)
      warn("{} has no effect without --flatten_solvent.", flag);
  }
  if (settings.maps.low_pass_mask_path.empty() == (settings.maps.low_pass_angstrom > 0)) {
    warn("{}", settings.maps.low_pass_angstrom > 0
                   ? "--lowpass has no effect without --lowpass_mask."
                   : "--lowpass_mask without --lowpass adds its region unfiltered. Give a "
                     "resolution, such as --lowpass 20.");
  }
  if (settings.maps.correct_fsc && (!corrects_fsc || settings.maps.solvent_mask_path.empty())) {
    warn("--solvent_correct_fsc has no effect without --solvent_mask and --split_random_halves.");
  }
}

void check_combination(const Settings& settings) {
  const auto refuse_if = [](bool holds, const char* what) {
    if (holds)
      throw Unsupported(fmt::format("Verglas does not support {}.", what),
                        "run this job with RELION.");
  };
  refuse_if(settings.gradient.is_on && settings.control.split_halves,
            "--grad with --split_random_halves");
  refuse_if(settings.gradient.is_on && (settings.maps.blush || settings.maps.external_reconstruct),
            "--grad with --blush or --external_reconstruct");
  refuse_if(settings.gradient.is_on && settings.helix.is_on &&
                (settings.files.denovo || settings.helix.subunits > 1),
            "--grad with --helix in 3D");
  refuse_if(settings.control.fast_subsets && settings.control.split_halves,
            "--fast_subsets with --split_random_halves");
  refuse_if(
      !settings.sampling.relaxed_symmetry.empty() && to_lower(settings.sampling.symmetry) != "c1",
      "--relax_sym with a --sym other than C1");
}

void check_new_job(const Settings& settings) {
  require(!refines_parts(settings.parts), "--multibody_masks and --focus need a consensus run.",
          "refine the whole molecule first, and give its _optimiser.star with --continue.");
  require(!settings.files.particles_path.empty(), "--i is missing.",
          "name the particle STAR file with --i, or resume a run with --continue.");
  require(!settings.files.reference_path.empty() || !settings.control.split_halves,
          "--ref is missing, and half sets need a starting map.",
          "give one with --ref; --grad --denovo_3dref makes one.");
  require(settings.files.reference_path.empty() || !settings.files.denovo,
          "--denovo_3dref makes a starting map, but --ref gives one.", "leave out one of the two.");
  check_job(settings);
}

}  // namespace verglas::refine
