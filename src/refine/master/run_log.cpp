#include "run_log.hpp"

#include <algorithm>

#include "src/refine/best.hpp"
#include "src/refine/helix_choices.hpp"
#include "verglas/base/log.hpp"
#include "verglas/base/process.hpp"
#include "verglas/base/text.hpp"
#include "verglas/base/version.hpp"
#include "verglas/refine/gpu_list.hpp"

namespace verglas::refine {
namespace {

/// From 1.
Index largest_class(const Run& run) {
  const std::vector<model::ClassModel>& classes = run.models.front().classes;
  return std::ranges::max_element(classes, {}, &model::ClassModel::weight) - classes.begin() + 1;
}

void log_next(const char* purpose, const std::vector<std::string>& command) {
  log_line(" The likely next step is to {}:\n   verglas {}", purpose, shell_line(command));
}

void log_next_after_refinement(const Run& run, const std::string& map_name) {
  const Settings& settings = run.settings;
  const std::string& root = settings.files.output_root;
  if (!settings.parts.bodies_path.empty())
    return log_next("see how the bodies move",
                    {"variability", "--i", root + "_data.star", "--o", root + "_motions"});
  std::vector<std::string> command{"postprocess", "--i",
                                   fmt::format("{}_half1_{}_unfil.mrc", root, map_name), "--o",
                                   root + "_post"};
  if (settings.helix.is_on) {
    command.insert(command.end(), {"--helical_outer_diameter",
                                   fmt::format("{:g}", settings.helix.outer_angstrom)});
  } else {
    command.emplace_back("--auto_mask");
  }
  // A B-factor is fitted from 10 A on, which needs some shells beyond that.
  if (run.resolution_angstrom() < 6) {
    command.emplace_back("--auto_bfac");
  } else {
    command.insert(command.end(), {"--adhoc_bfac", "-100"});
  }
  log_next("mask and sharpen the map", command);
}

void log_next_after_classification(const Run& run) {
  const std::string& root = run.settings.files.output_root;
  const std::string stem = fmt::format("{}_it{:03}", root, run.schedule.iteration);
  const Index largest = largest_class(run);
  if (run.sampling.planar) {
    log_line(" The class averages are in {0}_classes.mrcs, and the particles in {0}_data.star.",
             stem);
    return log_next("keep the good classes", {"select", "--i", stem + "_optimiser.star",
                                              "--min_score", "0.6", "--o", root + "_kept.star"});
  }
  if (run.models.front().classes.size() == 1 || run.settings.files.denovo)
    return log_line(
        " The likely next step is to give {}_class{:03}.mrc to a refinement, as its --ref.", stem,
        largest);
  log_line(" The maps are {0}_class001.mrc and so on, and the particles are in {0}_data.star.",
           stem);
  log_next("keep a class, such as the largest",
           {"select", "--i", stem + "_optimiser.star", "--class", std::to_string(largest), "--o",
            root + "_kept.star"});
}

}  // namespace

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
  if (schedule_.stalled_resolutions < 1)
    return "the resolution may still improve at this angular step";
  if (schedule_.stalled_poses < 1 && !control_.ignore_angle_changes)
    return "the poses are still moving at this angular step";
  return schedule_.sampling_is_fine_enough ? "the last iteration is still to come"
                                           : "the angular step is not yet known to be fine enough";
}

bool IterationLog::is_local() const {
  return run_.settings.helix.is_on ? is_fully_local(sampling_) : sampling_.is_local();
}

void IterationLog::start() const {
  log_line("");
  if (!control_.auto_refine) return;
  log_line(" Auto-refine: Iteration= {}", schedule_.iteration);
  log_line(" Auto-refine: Resolution= {:g} (no gain for {} iter) ", run_.resolution_angstrom(),
           schedule_.stalled_resolutions);
  log_line(
      " Auto-refine: Changes in angles= {:g} degrees; and in offsets= {:g} Angstroms (no gain for "
      "{} iter) ",
      schedule_.changes.angle_degrees, schedule_.changes.offset_angstrom, schedule_.stalled_poses);
  if (!schedule_.converged && schedule_.iteration > 1) {
    log_line(" Auto-refine: Not converged: {}", unmet_criterion());
  }
  if (schedule_.converged) {
    log_line(
        " Auto-refine: Refinement has converged, so this last iteration goes to Nyquist and joins "
        "the halves");
  }
}

void IterationLog::accuracy() const {
  log_line(" {}Estimated accuracy angles= {:g} degrees; offsets= {:g} Angstroms",
           control_.auto_refine ? "Auto-refine: " : "", schedule_.angle_accuracy_degrees,
           schedule_.shift_accuracy_angstrom);
}

void IterationLog::expectation(int coarse_size, Index particles) const {
  if (control_.auto_refine) {
    log_line(" Auto-refine: Angular step= {:g} degrees; local searches= {}",
             sampling_.fine_angular_step_degrees(), is_local());
    log_line(" Auto-refine: Offset search range= {:g} Angstroms; offset step= {:g} Angstroms",
             sampling_.offset_range_angstrom, sampling_.fine_offset_step_angstrom());
  }
  log_line(" CurrentResolution= {:g} Angstroms, image size {}, and {} in the coarse pass",
           run_.resolution_angstrom(), schedule_.image_size, coarse_size);
  log_line(" Expectation iteration {}{}", schedule_.iteration,
           control_.auto_refine ? "" : fmt::format(" of {}", control_.iterations));
  if (sampling_.keeps_angles())
    return log_line("   Comparing {} particles with the maps, at the angles that they have",
                    particles);
  log_line("   Searching {} for {} particles, in steps of {:.3g} degrees",
           is_local() ? "near the last orientation"
                      : (sampling_.is_local() ? "the likely orientations" : "all orientations"),
           particles, sampling_.fine_angular_step_degrees());
}

void IterationLog::end(double seconds) const {
  const std::vector<model::ClassModel>& classes = run_.models.front().classes;
  if (classes.size() > 1 && !run_.models.front().has_bodies) {
    log_line("   The largest class holds {:.0f}% of the particles, and {:.0f}% changed class",
             100 * classes[largest_class(run_) - 1].weight,
             100 * std::min(1.0, schedule_.changes.class_share));
  }
  const int left = iterations_left(schedule_, sampling_, control_);
  log_line(" Iteration {} took {}, and reached {:.1f} Angstroms{}", schedule_.iteration,
           format_duration(seconds), run_.resolution_angstrom(),
           left > 0 ? fmt::format("; roughly {} left", format_duration(left * seconds)) : "");
}

void IterationLog::end_of_job(const std::string& map_name, double seconds) const {
  const Settings& settings = run_.settings;
  const std::string& root = settings.files.output_root;
  const bool has_mask = !settings.maps.solvent_mask_path.empty() || refines_parts(settings.parts);
  if (schedule_.converged) {
    log_line(" Auto-refine: Refinement has converged, stopping now... ");
    log_line(" Auto-refine: + The map is {0}_{1}.mrc{2}, and the poses are in {0}_data.star", root,
             map_name, settings.parts.bodies_path.empty() ? "" : ", with one for each other body");
    log_line(" Auto-refine: + Final resolution ({} masking) is: {:g}",
             settings.maps.correct_fsc && has_mask ? "already with" : "without",
             run_.resolution_angstrom());
  } else if (control_.auto_refine) {
    log_line(" Stopping unconverged: {}. To go on: --continue {}_it{:03}_optimiser.star",
             unmet_criterion(), root, schedule_.iteration);
  }
  log_line(" Finished in {}\n", format_duration(seconds));
  log_line(" Look at {}_report.html in a web browser.", root);
  if (schedule_.converged) log_next_after_refinement(run_, map_name);
  if (!control_.auto_refine) log_next_after_classification(run_);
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
  log_line("   {:.0f}% of the particles are done; about {} to go", 100 * share,
           format_duration(seconds * (1 - share) / share));
}

}  // namespace verglas::refine
