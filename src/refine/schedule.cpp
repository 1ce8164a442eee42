#include "verglas/refine/schedule.hpp"
#include "verglas/base/c_random.hpp"
#include "verglas/io/star_table.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

namespace verglas::refine {
namespace {

/// A step finer than this share of the accuracy gains nothing.
constexpr double kStepPerAccuracy = 0.75;

bool resolution_needs_finer_angles(const geometry::Sampling& sampling, const Schedule& schedule,
                                   const ControlSettings& control, Extent extent) {
  if (sampling.healpix_order + 1 == control.local_healpix_order) return false;
  const double resolution = extent.box_angstrom / schedule.resolution_shell;
  const double needed = 360 / std::ceil(std::numbers::pi * extent.diameter_angstrom / resolution);
  return needed < sampling.fine_angular_step_degrees();
}

bool is_fine_enough(const geometry::Sampling& sampling, const Schedule& schedule,
                    const ControlSettings& control) {
  const double step = sampling.fine_angular_step_degrees();
  const bool is_required =
      control.required_step_degrees > 0 && step > control.required_step_degrees;
  return (!is_required && step < kStepPerAccuracy * schedule.angle_accuracy_degrees) ||
         step < control.sufficient_step_degrees || sampling.skips_angles ||
         sampling.healpix_order == geometry::kMaxHealpixOrder;
}

void refine_offsets(geometry::Sampling& sampling, const Schedule& schedule) {
  double step = (1 << sampling.oversampling) *
                std::min(1.5, kStepPerAccuracy * schedule.shift_accuracy_angstrom);
  double range =
      std::min(5 * schedule.changes.offset_angstrom, 1.3 * sampling.offset_range_angstrom);
  range = std::max(range, 1.5 * step);
  if (range > 4 * step) range /= 2;
  if (range > 4 * step) step = range / 4;
  if (step > sampling.offset_step_angstrom) return;
  sampling.offset_step_angstrom = step;
  sampling.offset_range_angstrom = range;
}

/// In 2D the angles fill whole tiles.
void set_psi_step(geometry::Sampling& sampling, double degrees) {
  sampling.psi_step_degrees = degrees;
  if (sampling.planar)
    sampling.psi_step_degrees = 360.0 / static_cast<double>(round_up(sampling.psi_count(), 8));
}

int first_shell_below(const Spectrum& fsc, double threshold) {
  const auto found = std::find_if(fsc.begin(), fsc.end(), [&](double v) { return v < threshold; });
  return found == fsc.end() ? -1 : static_cast<int>(found - fsc.begin());
}

}  // namespace

std::string file_stem(const std::string& root, const Schedule& schedule) {
  return schedule.converged ? root : fmt::format("{}_it{:03}", root, schedule.iteration);
}

bool poses_have_settled(const Schedule& schedule, const ControlSettings& control) {
  return control.ignore_angle_changes || !control.auto_refine || schedule.stalled_poses >= 1;
}

bool has_converged(const Schedule& schedule, const ControlSettings& control) {
  return control.auto_refine &&
         (control.force_convergence ||
          (schedule.sampling_is_fine_enough && schedule.stalled_resolutions >= 1 &&
           poses_have_settled(schedule, control)));
}

int next_image_size(const Schedule& schedule, int box, double mean_max_probability) {
  if (schedule.converged) return box;
  const bool leap = mean_max_probability > 0.1 && schedule.fsc_is_high_at_limit;
  const int margin = leap ? static_cast<int>(std::lround(box / 8.0)) : schedule.extra_shells;
  return std::min(box, 2 * (schedule.resolution_shell + margin));
}

int coarse_image_size(int image_size, const geometry::Sampling& sampling,
                      const SamplingSettings& given, Extent extent) {
  if (given.highest_aligned_angstrom > 0) {
    return 2 * static_cast<int>(std::clamp<double>(
                   std::round(extent.box_angstrom / given.highest_aligned_angstrom), 1,
                   image_size / 2.0));
  }
  const double arc_angstrom =
      std::numbers::pi * extent.diameter_angstrom * sampling.coarse_angular_step_degrees() / 360;
  const double size = std::min<double>(
      image_size,
      2 * std::ceil((sampling.planar ? 1.5 : 1.2) * extent.box_angstrom / arc_angstrom));
  const int cap = given.max_coarse_size > 0 ? given.max_coarse_size / 2 * 2 : image_size;
  return std::max(2, std::min(static_cast<int>(size), cap));
}

geometry::Sampling sampling_from(const SamplingSettings& given, const ControlSettings& control,
                                 double pixel_angstrom, bool planar) {
  geometry::Sampling sampling;
  sampling.planar = planar;
  sampling.healpix_order = given.healpix_order;
  const double default_psi_step = planar ? 10 : geometry::angular_step_degrees(given.healpix_order);
  set_psi_step(sampling, given.psi_step_degrees > 0 ? given.psi_step_degrees : default_psi_step);
  sampling.offset_range_angstrom = given.offset_range_pixels * pixel_angstrom;
  sampling.offset_step_angstrom = given.offset_step_pixels * pixel_angstrom;
  set_priors(sampling, given);
  if (control.auto_refine && given.healpix_order >= control.local_healpix_order &&
      given.local_sigma_degrees <= 0) {
    sampling.local_sigma_degrees = 2 * sampling.fine_angular_step_degrees();
  }
  return sampling;
}

void set_priors(geometry::Sampling& sampling, const SamplingSettings& given) {
  sampling.skips_shifts = given.skip_align;
  sampling.skips_angles = given.skip_align || given.skip_rotate;
  sampling.oversampling = sampling.skips_angles ? 0 : given.oversampling;
  if (sampling.skips_angles) sampling.perturbation = 0;
  sampling.local_sigma_degrees = std::max(0.0, given.local_sigma_degrees);
  sampling.own_sigmas_degrees = {given.rot_sigma_degrees, given.tilt_sigma_degrees,
                                 given.psi_sigma_degrees};
  sampling.tilt_limit_degrees = given.tilt_limit_degrees;
  sampling.keeps_tilt_sigma = given.keeps_tilt_prior;
  if (given.relaxed_symmetry.empty() || sampling.skips_angles || !sampling.keeps_angles()) return;
  sampling.own_sigmas_degrees = {-1, -1, -1};
  sampling.local_sigma_degrees = least_relaxed_sigma_degrees(sampling);
}

double least_relaxed_sigma_degrees(const geometry::Sampling& sampling) {
  return sampling.fine_angular_step_degrees() / 10;
}

void coarsen_sampling(geometry::Sampling& sampling, const Schedule& schedule,
                      const geometry::Sampling& asked, Index symmetry_mates) {
  constexpr double kLeastDirections = 12;
  const double per_accuracy = 0.8 * (1 << sampling.oversampling);
  const double step = per_accuracy * schedule.angle_accuracy_degrees;
  const auto mates = static_cast<double>(symmetry_mates);
  int& order = sampling.healpix_order = asked.healpix_order;
  while (!sampling.planar && order > 0 && geometry::angular_step_degrees(order - 1) <= step &&
         3 * std::pow(4, order) / mates >= kLeastDirections) {
    --order;
  }
  set_psi_step(sampling, sampling.planar
                             ? std::max(asked.psi_step_degrees, std::min(step, 45.0))
                             : asked.psi_step_degrees * (1 << (asked.healpix_order - order)));
  sampling.offset_step_angstrom = io::as_stored(
      std::max(asked.offset_step_angstrom, std::min(per_accuracy * schedule.shift_accuracy_angstrom,
                                                    0.95 * sampling.offset_range_angstrom)));
  sampling.psi_step_degrees = io::as_stored(sampling.psi_step_degrees);
}

double next_perturbation(const geometry::Sampling& sampling, double factor, int seed,
                         int iteration) {
  if (factor <= 0 || sampling.skips_angles) return 0;
  // This gives RELION's jitter for the same seed, so runs can be compared.
  CRandom random(static_cast<unsigned>(seed) + iteration);
  const double draw = random() / static_cast<double>(RAND_MAX);
  return std::remainder(sampling.perturbation + factor / 2 * (1 + draw), 2 * factor);
}

void refine_angles(geometry::Sampling& sampling, const ControlSettings& control) {
  sampling.psi_step_degrees = geometry::angular_step_degrees(++sampling.healpix_order);
  if (sampling.healpix_order >= control.local_healpix_order) {
    sampling.own_sigmas_degrees = {
        -1, sampling.keeps_tilt_sigma ? sampling.own_sigmas_degrees.tilt : -1, -1};
    sampling.local_sigma_degrees = 2 * sampling.fine_angular_step_degrees();
  }
}

bool refine_sampling(geometry::Sampling& sampling, Schedule& schedule,
                     const ControlSettings& control, Extent extent) {
  if (!control.auto_refine && sampling.healpix_order + 1 >= control.local_healpix_order)
    return false;
  const bool resolution_allows =
      schedule.stalled_resolutions >= 1 ||
      (control.resolution_sets_angles &&
       resolution_needs_finer_angles(sampling, schedule, control, extent));
  if (!resolution_allows || !poses_have_settled(schedule, control)) return false;
  schedule.sampling_is_fine_enough = is_fine_enough(sampling, schedule, control);
  if (schedule.sampling_is_fine_enough) return false;
  refine_offsets(sampling, schedule);
  refine_angles(sampling, control);
  schedule.stalled_resolutions = schedule.stalled_poses = 0;
  schedule.smallest_changes = {};
  return true;
}

bool has_outrun_grid(const Schedule& schedule, const geometry::Sampling& sampling) {
  // The grid is perturbed in each iteration, which moves a pose on it by over half a step.
  return sampling.is_local() && schedule.stalled_resolutions >= 1 &&
         schedule.changes.angle_degrees < 0.4 * sampling.fine_angular_step_degrees();
}

bool skip_to_last_sampling(geometry::Sampling& sampling, Schedule& schedule,
                           const ControlSettings& control, Extent extent) {
  if (!refine_sampling(sampling, schedule, control, extent)) return false;
  while (!is_fine_enough(sampling, schedule, control)) refine_angles(sampling, control);
  return true;
}

void postpone_convergence(Schedule& schedule) {
  constexpr int kMostStalls = 3;
  if (schedule.stalled_resolutions < kMostStalls) schedule.sampling_is_fine_enough = false;
}

void note_fsc(Schedule& schedule, const Spectrum& fsc) {
  schedule.extra_shells = std::max(schedule.extra_shells,
                                   first_shell_below(fsc, 0.143) - first_shell_below(fsc, 0.5) + 5);
  if (fsc[schedule.image_size / 2 - 1] > 0.2) schedule.fsc_is_high_at_limit = true;
}

void note_changes(Schedule& schedule, const PoseChanges& changes,
                  const geometry::Sampling& sampling) {
  PoseChanges& smallest = schedule.smallest_changes;
  // The steps are the coarse ones, as the counters in RELION 5.0.1's logs show.
  const auto has_stalled = [](double change, double least, double step) {
    return change < 0.4 * step || 1.03 * change >= least;
  };
  const bool stalled = has_stalled(changes.angle_degrees, smallest.angle_degrees,
                                   sampling.coarse_angular_step_degrees()) &&
                       has_stalled(changes.offset_angstrom, smallest.offset_angstrom,
                                   sampling.offset_step_angstrom) &&
                       has_stalled(changes.class_share, smallest.class_share, 0);
  schedule.stalled_poses = stalled ? schedule.stalled_poses + 1 : 0;
  schedule.changes = changes;
  smallest = {std::min(smallest.angle_degrees, changes.angle_degrees),
              std::min(smallest.offset_angstrom, changes.offset_angstrom),
              std::round(std::min(smallest.class_share, changes.class_share))};
}

int resolution_shell(const model::Model& model, bool auto_refine) {
  int best = 5;
  for (const model::ClassModel& member : model.classes) {
    const Spectrum& ssnr = member.spectra.ssnr;
    const int shell = member.spectra.resolved_shell();
    // A dip, as at a zero of the CTF, does not end the resolution if the signal returns well
    // beyond.
    auto last = static_cast<int>(ssnr.size()) - 2;
    while (last > shell && ssnr[last] <= 1) --last;
    best = std::max(best, auto_refine && last > shell + 3 ? last : shell);
  }
  return best;
}

void note_resolution(Schedule& schedule, int shell, double box_angstrom) {
  const bool gained = (shell - schedule.resolution_shell) / box_angstrom > 0.0001;
  schedule.stalled_resolutions = gained ? 0 : schedule.stalled_resolutions + 1;
  schedule.resolution_shell = shell;
  schedule.best_resolution_shell = std::max(schedule.best_resolution_shell, shell);
}

int iterations_left(const Schedule& schedule, const geometry::Sampling& sampling,
                    const ControlSettings& control) {
  if (!control.auto_refine) return control.iterations - schedule.iteration;
  if (schedule.converged) return 0;
  // Each sampling takes about three iterations, and accuracies start far worse than they end.
  const double needed = kStepPerAccuracy * std::min(schedule.angle_accuracy_degrees, 3.0);
  const double halvings = std::ceil(std::log2(sampling.fine_angular_step_degrees() / needed));
  const int guess =
      schedule.sampling_is_fine_enough ? 1 : 3 + 3 * static_cast<int>(std::max(0.0, halvings));
  return std::min(guess, control.auto_iteration_limit - schedule.iteration);
}

}  // namespace verglas::refine
