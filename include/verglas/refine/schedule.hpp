#pragma once

// The rules that steer a refinement: image sizes, resolution, stalls, sampling and convergence.

#include "verglas/geometry/sampling.hpp"
#include "verglas/model/model.hpp"
#include "verglas/refine/settings.hpp"

namespace verglas::refine {

/// Means over the particles, between two iterations.
struct PoseChanges {
  double angle_degrees = model::kUnknown;
  double offset_angstrom = model::kUnknown;
  double class_share = 9999999;
};

struct Schedule {
  int iteration = 0;  ///< The last one finished or, during an iteration, that one.
  int image_size = 0;
  int resolution_shell = 0;
  int best_resolution_shell = 0;
  int extra_shells = 10;
  bool fsc_is_high_at_limit = false;
  int stalled_resolutions = 0;
  int stalled_poses = 0;
  bool sampling_is_fine_enough = false;
  bool converged = false;
  double angle_accuracy_degrees = model::kUnknown;
  double shift_accuracy_angstrom = model::kUnknown;
  PoseChanges changes;
  PoseChanges smallest_changes;  ///< Since the sampling was last refined.
};

/// The sizes that decide how fine a grid must be.
struct Extent {
  double box_angstrom;
  double diameter_angstrom;
};

/// The start of the names of the iteration's files.
std::string file_stem(const std::string& root, const Schedule& schedule);

bool poses_have_settled(const Schedule& schedule, const ControlSettings& control);

bool has_converged(const Schedule& schedule, const ControlSettings& control);

int next_image_size(const Schedule& schedule, int box, double mean_max_probability);

int coarse_image_size(int image_size, const geometry::Sampling& sampling,
                      const SamplingSettings& given, Extent extent);

/// The grids that the flags ask for.
geometry::Sampling sampling_from(const SamplingSettings& given, const ControlSettings& control,
                                 double pixel_angstrom, bool planar);

/// Sets all of a sampling that automatic control leaves to the flags.
void set_priors(geometry::Sampling& sampling, const SamplingSettings& given);

/// A prior so narrow that it takes only the nearest grid point, but not so that angles are kept.
double least_relaxed_sigma_degrees(const geometry::Sampling& sampling);

/// For --allow_coarser_sampling: the grids that were `asked` for, or coarser ones while accuracy is
/// poor.
void coarsen_sampling(geometry::Sampling& sampling, const Schedule& schedule,
                      const geometry::Sampling& asked, Index symmetry_mates);

/// Iteration 0 draws too.
double next_perturbation(const geometry::Sampling& sampling, double factor, int seed,
                         int iteration);

/// Moves to the next HEALPix order, and to local searches if it is time.
void refine_angles(geometry::Sampling& sampling, const ControlSettings& control);

/// Makes the grids finer if the run has stalled and its accuracy allows. True if it did.
bool refine_sampling(geometry::Sampling& sampling, Schedule& schedule,
                     const ControlSettings& control, Extent extent);

/// Whether the resolution has stalled, and poses moved by less than any that lay on the grid could.
bool has_outrun_grid(const Schedule& schedule, const geometry::Sampling& sampling);

/// As refine_sampling, but past all the grids in between, which such poses would not use.
bool skip_to_last_sampling(geometry::Sampling& sampling, Schedule& schedule,
                           const ControlSettings& control, Extent extent);

/// By an iteration, unless the resolution has long stalled.
void postpone_convergence(Schedule& schedule);

void note_fsc(Schedule& schedule, const Spectrum& fsc);

void note_changes(Schedule& schedule, const PoseChanges& changes,
                  const geometry::Sampling& sampling);

/// The shell that a model resolves, which is at least 5.
int resolution_shell(const model::Model& model, bool auto_refine);

void note_resolution(Schedule& schedule, int shell, double box_angstrom);

/// A guess, for the estimate of the time left.
int iterations_left(const Schedule& schedule, const geometry::Sampling& sampling,
                    const ControlSettings& control);

}  // namespace verglas::refine
