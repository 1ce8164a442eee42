#pragma once

#include <cmath>
#include <string>
#include <vector>

#include "verglas/base/volume.hpp"

namespace verglas::tools {

/// A particle is kept if it passes all that is given.
struct Selection {
  std::string input_path;  ///< Particles, or the `_optimiser.star` or `_model.star` beside them.
  std::string output_path;
  std::vector<int> classes{};  ///< From 1.
  double least_class_score = 0;
  std::string label{};
  double least = -HUGE_VAL;
  double most = HUGE_VAL;
  double least_weight = 0;
  double duplicate_angstrom = 0;
  double micrograph_pixel_angstrom = 0;  ///< Of the coordinates; 0 for what the optics say.
};

/// Gives the number kept. Throws Error if that is none.
Index select_particles(const Selection& selection);

struct RankedClass {
  int number;    ///< From 1.
  double score;  ///< 1 for the best.
  double share;
  double resolution_angstrom;
  Volume map;
};

/// Those of a `_model.star` that have particles, the best first.
std::vector<RankedClass> rank_classes(const std::string& model_path);

}  // namespace verglas::tools
