#include "run_log.hpp"

#include <algorithm>

#include "src/refine/best.hpp"
#include "src/refine/helix_choices.hpp"
#include "verglas/base/log.hpp"
#include "verglas/base/text.hpp"
#include "verglas/base/version.hpp"
#include "verglas/refine/gpu_list.hpp"

namespace verglas::refine {

void log_job(const Settings& settings, const model::ParticleSet& set, bool planar) {
  log_line(" Verglas {}: {} particles, box {} at {:g} Angstroms per pixel, symmetry {}, seed {}",
           kVersion, set.particles.size(), set.box, set.pixel_angstrom, settings.sampling.symmetry,
           settings.control.seed);
  log_line(" The job: {}", kind_of_job(settings, planar));
  if (settings.control.best) log_line(" {}", describe_best(settings, set, planar));
}

void log_devices(const Resources& resources, const std::vector<DeviceOpened>& devices) {
  const int streams =
      std::max(resources.threads, device::tuning_of(resources.device).least_streams);
  for (std::size_t i = 0; i < devices.size(); ++i) {
    log_line(" Worker {} on {}: {}, {} {}{}", i + 1, devices[i].host, devices[i].description,
             streams, resources.device == device::Kind::kCpu ? "thread" : "stream",
             streams > 1 ? "s" : "");
  }
  const auto fewer = [](const DeviceOpened& a, const DeviceOpened& b) { return a.cores < b.cores; };
  if (const int cores = std::min_element(devices.begin(), devices.end(), fewer)->cores;
      cores < resources.threads) {
    warn(
        "--j is {}, but a worker may use only {} core{}. If the machine has more, give mpirun "
        "--bind-to none, or srun --cpus-per-task.",
        resources.threads, cores, cores > 1 ? "s" : "");
  }
  if (resources.device != device::Kind::kCuda) return;
  for (const int gpu : GpuList(resources.gpu_list).named()) {
    if (std::none_of(devices.begin(), devices.end(), [&](const auto& d) { return d.gpu == gpu; })) {
      warn(
          "--gpu lists GPU {}, but it stays idle: under mpirun each worker drives one GPU, so "
          "start one rank for each GPU, and one more.",
          gpu);
    }
  }
}

const char* IterationLog::unmet_criterion() const {
  if (schedule.stalled_resolutions < 1) return "the resolution has not stalled at this sampling";
  if (schedule.stalled_poses < 1 && !control.ignore_angle_changes)
    return "the poses have not settled at this sampling";
  return schedule.sampling_is_fine_enough ? "the last iteration is still to come"
                                          : "the angular step is not yet known to be fine enough";
}

void IterationLog::start() const {
  if (!control.auto_refine) return;
  log_line(" Auto-refine: Iteration= {}", schedule.iteration);
  log_line(" Auto-refine: Resolution= {:g} (no gain for {} iter) ", resolution_angstrom(),
           schedule.stalled_resolutions);
  log_line(
      " Auto-refine: Changes in angles= {:g} degrees; and in offsets= {:g} Angstroms (no gain for "
      "{} iter) ",
      schedule.changes.angle_degrees, schedule.changes.offset_angstrom, schedule.stalled_poses);
  if (!schedule.converged && schedule.iteration > 1) {
    log_line(" Auto-refine: Not converged: {}", unmet_criterion());
  }
  if (schedule.converged) {
    log_line(
        " Auto-refine: Refinement has converged, so this last iteration goes to Nyquist and joins "
        "the halves");
  }
}

void IterationLog::accuracy() const {
  log_line(" {}Estimated accuracy angles= {:g} degrees; offsets= {:g} Angstroms",
           control.auto_refine ? "Auto-refine: " : "", schedule.angle_accuracy_degrees,
           schedule.shift_accuracy_angstrom);
}

void IterationLog::expectation(int coarse_size) const {
  if (control.auto_refine) {
    log_line(" Auto-refine: Angular step= {:g} degrees; local searches= {}",
             sampling.fine_angular_step_degrees(),
             is_helix ? is_fully_local(sampling) : sampling.is_local());
    log_line(" Auto-refine: Offset search range= {:g} Angstroms; offset step= {:g} Angstroms",
             sampling.offset_range_angstrom, sampling.fine_offset_step_angstrom());
  }
  log_line(" CurrentResolution= {:g} Angstroms, image size {}, and {} in the coarse pass",
           resolution_angstrom(), schedule.image_size, coarse_size);
  log_line(" Expectation iteration {}{}", schedule.iteration,
           control.auto_refine ? "" : fmt::format(" of {}", control.iterations));
}

void IterationLog::end(double seconds) const {
  const int left = iterations_left(schedule, sampling, control);
  log_line(" Iteration {} took {}{}", schedule.iteration, format_duration(seconds),
           left > 0 ? fmt::format("; roughly {} left", format_duration(left * seconds)) : "");
}

void IterationLog::end_of_job(const Settings& settings, const std::string& map_name,
                              double seconds) const {
  const std::string& root = settings.files.output_root;
  const bool has_mask = !settings.maps.solvent_mask_path.empty() || refines_parts(settings.parts);
  if (schedule.converged) {
    log_line(" Auto-refine: Refinement has converged, stopping now... ");
    log_line(" Auto-refine: + The map is {0}_{1}.mrc{2}, and the poses are in {0}_data.star", root,
             map_name, settings.parts.bodies_path.empty() ? "" : ", with one for each other body");
    log_line(" Auto-refine: + Final resolution ({} masking) is: {:g}",
             settings.maps.correct_fsc && has_mask ? "already with" : "without",
             resolution_angstrom());
  } else if (control.auto_refine) {
    log_line(" Stopping unconverged: {}. To go on: --continue {}_it{:03}_optimiser.star",
             unmet_criterion(), root, schedule.iteration);
  }
  log_line(" Finished in {}", format_duration(seconds));
}

void PassProgress::update(Index finished) {
  constexpr double kLeastSecondsApart = 5;
  constexpr Index kMostLines = 10;
  const double seconds = stopwatch_.seconds();
  if (finished == particles_ || (finished - reported_) * kMostLines < particles_ ||
      seconds - reported_at_seconds_ < kLeastSecondsApart) {
    return;
  }
  reported_ = finished;
  reported_at_seconds_ = seconds;
  const double share = static_cast<double>(finished) / static_cast<double>(particles_);
  log_line("   {:3.0f}% of the particles; {} left in this pass", 100 * share,
           format_duration(seconds * (1 - share) / share));
}

}  // namespace verglas::refine
