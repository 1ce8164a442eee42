#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "kernels/formulas/fourier_grid.hpp"
#include "verglas/expectation/settings.hpp"
#include "verglas/model/fit.hpp"

namespace verglas::refine {

enum class Halves : std::uint8_t {
  kNone,
  kHalfSets,    ///< Each has a model of its own.
  kEvenAndOdd,  ///< By row; they share one model.
};

/// The volumes that a pass adds to.
struct SumsLayout {
  Halves split = Halves::kNone;
  int classes = 1;
  kernels::FourierGrid grid{};
  bool exact = false;
  int helical_subunits = 1;  ///< Each image counts for so many.

  [[nodiscard]] int halves() const { return split == Halves::kNone ? 1 : 2; }
  [[nodiscard]] int volumes() const { return halves() * classes; }
  [[nodiscard]] int model_of(int half) const { return split == Halves::kHalfSets ? half : 0; }
  [[nodiscard]] int half_of(Index row, const model::Particle& particle) const {
    return split == Halves::kEvenAndOdd ? static_cast<int>(row % 2) : particle.half;
  }
};

/// How segments of filaments are searched.
struct FilamentSearch {
  bool is_on = false;  ///< Then the priors on the angles are the centres, even of a local search.
  double reversed_share = 0;  ///< Of the other polarity; if negative, each segment's own.
  bool slides_back = false;   ///< Each segment starts with no shift along its axis.
  double most_slide_angstrom = 0;
  double most_bend_degrees = 0;
  double shift_step_angstrom = 0;  ///< If given, in the place of the sampling's.
  /// If given, the prior on tilt has this width and stays, while the search follows the last tilt.
  double anchored_tilt_sigma_degrees = 0;
};

/// What one pass over the particles does.
struct PassPlan {
  int seed = 0;  ///< This and the next key its random numbers.
  int iteration = 0;
  std::vector<Index> rows{};
  SumsLayout sums{};
  /// Without one, the particles go in at their poses. The sampling, and all that the models give,
  /// are filled in when the pass begins.
  std::optional<expectation::SearchSettings> search{};
  std::optional<expectation::OpticsSettings> optics{};  ///< Its groups are filled in likewise.
  /// Of the Ewald sphere: 1 for RELION's, -1 for its --reverse_curvature, and 0 for a flat one.
  int curvature = 0;
  bool swaps_references = false;  ///< Each half set is compared with the other's map.
  bool residuals = false;
  bool reference_has_ctf = false;
  bool knows_views = false;  ///< The particles' angles are about those that they will go in at.
  bool needs_pilot = false;  ///< See BeginHalf.
  std::function<void(expectation::ParticleTask& task)> amend{};  ///< Optional, and comes last.
  FilamentSearch filaments{};
  bool true_likelihood = false;  ///< This and the next are as in TiltSettings.
  bool tests_hand = false;
  expectation::Subtraction subtraction = expectation::Subtraction::kNone;
  int background_parts = 0;           ///< `amend` gives each task so many.
  double mask_diameter_angstrom = 0;  ///< Of the images, if it is not the job's.
  std::optional<expectation::ComponentSettings> components{};
  /// Optional. It takes each batch's values as they come, which are then dropped. A particle may
  /// come again if a worker is lost.
  std::function<void(const model::BatchFit& fit)> take_values{};

  [[nodiscard]] bool needs_maps() const {
    return search || optics || components || background_parts > 0;
  }
};

}  // namespace verglas::refine
