// The jobs that follow a refinement of a molecule that moves. Each is rank 0's part of a command.

#pragma once

#include <array>
#include <cmath>
#include <optional>

#include "verglas/refine/job.hpp"

namespace verglas::refine {

/// As relion_particle_subtract's flags have them.
struct SubtractionChoices {
  std::string optimiser_path;
  std::string folder = "Subtract/";
  std::string mask_path;       ///< What to keep; nothing if it is empty.
  std::string particles_path;  ///< In the place of the run's.
  bool ignores_classes = false;
  bool centres_on_mask = false;
  std::optional<std::array<double, 3>> centre_voxels;
  int box = 0;
  bool in_half_precision = false;
  bool only_measures = false;
};

/// Writes `particles_subtracted.star` and its stacks, or else `spectral_snr.star`.
void run_subtraction(comm::Transport& transport, const Settings& given,
                     const SubtractionChoices& choices);

/// Writes `original.star`, which has the images that those of a subtraction came from.
void revert_subtraction(const std::string& particles_path, const std::string& folder);

struct VariabilityChoices {
  std::string mask_path;
  int components = 3;
  double resolution_angstrom = 0;  ///< 0 to choose it by the size of the mask.
  int iterations = 0;              ///< 0 to stop when the components have settled.
  int series_maps = 10;
  bool has_symmetry = false;  ///< The settings give it; if not, the run that made the file does.
};

/// The main ways in which the map varies among the particles, at their given poses.
void run_variability(comm::Transport& transport, Settings settings,
                     const VariabilityChoices& choices);

/// As relion_flex_analyse's flags have them.
struct BodyMotionChoices {
  std::string particles_path{};
  std::string model_path{};  ///< This and the next are found beside the particles, if not given.
  std::string bodies_path{};
  std::string root{};
  bool makes_maps = true;
  int components = 3;  ///< If not positive, as many as explain the next share of the variance.
  double explained_share = 0.75;
  int series_maps = 10;
  bool lists_scores = false;
  int selected_component = 0;  ///< From 1.
  double least_score = -HUGE_VAL;
  double most_score = HUGE_VAL;
};

/// Whether a particle file is that of a multi-body run.
bool has_body_poses(const std::string& particles_path);

/// The principal components of the bodies' poses.
void analyse_body_motions(const BodyMotionChoices& choices);

}  // namespace verglas::refine
