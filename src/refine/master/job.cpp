#include "verglas/refine/job.hpp"

#include <filesystem>

#include "master.hpp"
#include "parts/parts.hpp"
#include "parts/start.hpp"
#include "recipes/recipe.hpp"
#include "src/refine/plan/forecast.hpp"
#include "verglas/refine/checkpoint.hpp"
#include "verglas/refine/resume.hpp"

namespace verglas::refine {
namespace {

/// The run to carry out, or the checkpoint with which --resume finds that it has finished.
std::variant<Run, OwnCheckpoint> prepare_run(const JobFlags& flags) {
  const std::string parent = flags.value_of("--continue");
  const bool names_parts =
      !(flags.value_of("--multibody_masks") + flags.value_of("--focus")).empty();
  Run run = parent.empty() ? Run{} : (names_parts ? read_any_checkpoint : read_checkpoint)(parent);
  const Settings stored = run.settings;
  if (!parent.empty() && names_parts && !refines_parts(stored.parts)) {
    start_parts(run, flags);
  } else {
    require_unfinished(run);
    flags.apply(run.settings, !parent.empty());
    require_same_focus(stored.parts, run.settings.parts, !parent.empty());
  }
  parent.empty() ? check_new_job(run.settings) : continue_run(run, stored);
  identify_job(run.settings, flags.decisive_flags());
  const auto own =
      run.settings.cluster.resume
          ? find_own_checkpoint(
                run.settings, parent.empty() ? std::nullopt : std::optional(run.schedule.iteration))
          : std::nullopt;
  if (!own) {
    warn_of_earlier_results(run.settings.files.output_root, run.schedule.iteration);
    if (parent.empty()) return start_run(std::move(run.settings));
    warn_of_edits(parent);
    check_given_pixel_size(run.settings.files, run.particles.pixel_angstrom);
    log_inheritance(stored, run.settings);
    const std::string stem = file_stem(run.settings.files.output_root, run.schedule);
    if (std::filesystem::exists(stem + "_data.star") && !run.settings.resources.dry_run)
      log_line(" The files {}_* are written again, from the checkpoint", stem);
    return run;
  }
  if (own->has_converged || own->iteration >= last_iteration(run.settings.control)) return *own;
  log_line(" Resuming from {}", own->path);
  const int iterations = run.settings.control.iterations;
  run = read_checkpoint(own->path);
  run.settings.control.iterations = iterations;
  flags.apply_on_resuming(run.settings);
  model::check_stacks(run.particles);
  check_given_pixel_size(run.settings.files, run.particles.pixel_angstrom);
  return run;
}

JobResult carry_out(comm::Transport& transport, const JobFlags& flags, const JobControl& control) {
  std::variant<Run, OwnCheckpoint> prepared = prepare_run(flags);
  if (const auto* last = std::get_if<OwnCheckpoint>(&prepared)) {
    log_line(" Nothing to do: this job has finished, with {}", last->path);
    return {.checkpoint_path = last->path,
            .iteration = last->iteration,
            .has_converged = last->has_converged};
  }
  Run& run = std::get<Run>(prepared);
  fit_to_process(run.settings.resources, transport);
  if (!run.settings.resources.dry_run)
    return run_master(transport, std::move(run), control.should_stop);
  // It checks the masks.
  std::ignore = recipe_for(run.settings, run.particles, run.sampling.planar);
  std::ignore = parts_of(run);
  forecast(run, transport.size() - 1);
  return {};
}

}  // namespace

JobResult run_job(comm::Transport& transport, const JobFlags& flags, const JobControl& control) {
  const JobLog log(control.log);
  JobResult result = carry_out(transport, flags, control);
  result.warnings = listed_warnings();
  return result;
}

JobResult run_job(const Settings& settings, const JobControl& control) {
  const JobFlags flags(settings);
  return run_job(LocalWorkers(flags).transport(), flags, control);
}

}  // namespace verglas::refine
