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

  [[nodiscard]] int halves() const { return split == Halves::kNone ? 1 : 2; }
  [[nodiscard]] int volumes() const { return halves() * classes; }
  [[nodiscard]] int model_of(int half) const { return split == Halves::kHalfSets ? half : 0; }
  [[nodiscard]] int half_of(Index row, const model::Particle& particle) const {
    return split == Halves::kEvenAndOdd ? static_cast<int>(row % 2) : particle.half;
  }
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
