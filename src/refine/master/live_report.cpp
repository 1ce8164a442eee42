#include "live_report.hpp"

#include "src/refine/helix_choices.hpp"
#include "verglas/base/log.hpp"

namespace verglas::refine {

LiveReport::LiveReport(const Run& run)
    : history_(report::read_history(run.settings.files.output_root, run.schedule.iteration)),
      set_aside_(report::count_set_aside(run.settings.files.output_root)) {}

void LiveReport::note_iteration(const Run& run) {
  const Schedule& schedule = run.schedule;
  std::erase_if(history_,
                [&](const report::Step& step) { return step.iteration >= schedule.iteration; });
  if (schedule.iteration == 0) return;
  history_.push_back({schedule.iteration, run.resolution_angstrom(), schedule.changes.angle_degrees,
                      schedule.changes.offset_angstrom, schedule.changes.class_share});
}

report::Subject LiveReport::subject_of(const Run& run) const {
  const Settings& settings = run.settings;
  return {.root = settings.files.output_root,
          .particles = run.particles,
          .model = run.models.front(),
          .symmetry = settings.sampling.symmetry,
          .has_halves = settings.control.split_halves,
          .has_converged = run.schedule.converged,
          .resolution_angstrom = run.resolution_angstrom(),
          .history = history_,
          .set_aside = set_aside_,
          .weighs_particles = settings.images.weigh_particles,
          .is_initial_model = settings.files.denovo,
          .helix = {settings.helix.is_on && !run.sampling.planar,
                    settings.helix.searches && imposes_symmetry(settings.helix)
                        ? std::optional(search_range(settings.helix))
                        : std::nullopt}};
}

report::HalfMaps LiveReport::judge_result(const Run& run, Part part, const Volume& solvent) const {
  report::Subject subject = subject_of(run);
  if (run.schedule.converged) {
    const Volume mask = run.settings.maps.solvent_mask_path.empty() ? Volume() : solvent;
    subject.halves =
        subject.helix.is_on
            ? report::compare_helical_half_maps(
                  subject.root, mask, run.models.front().classes.front().map, tube_of(run.settings))
            : report::compare_half_maps(
                  subject.root, part.region != nullptr ? part.region->mask : mask, part.name(0));
  }
  if (subject.halves.directions) log_line(" {}", subject.halves.directions->summary());
  for (const std::string& flaw : report::find_flaws(subject)) warn("{}", flaw);
  return subject.halves;
}

bool LiveReport::is_due(double seconds) {
  constexpr double kSecondsApart = 10;
  if (seconds < due_seconds_) return false;
  due_seconds_ = seconds + kSecondsApart;
  return true;
}

void LiveReport::write(const Run& run, const std::string& record,
                       const std::optional<report::HalfMaps>& halves) const {
  report::Subject subject = subject_of(run);
  subject.record = record;
  subject.finding = finding_;
  subject.halves = halves.value_or(report::HalfMaps());
  subject.is_running = !halves;
  try {
    report::write_report(subject.root + "_report.html", subject);
  } catch (const Error& failure) {
    // It is no reason to lose a job.
    warn("{} The results are not affected, and verglas report makes the page later.",
         failure.what());
  }
}

}  // namespace verglas::refine
