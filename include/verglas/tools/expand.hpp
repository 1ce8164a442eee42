#pragma once

#include <string>

#include "verglas/geometry/helix.hpp"

namespace verglas::tools {

/// As relion_particle_symmetry_expand's flags have them.
struct Expansion {
  std::string input_path;
  std::string output_path = "expanded.star";
  std::string symmetry = "C1";
  bool is_helical = false;
  geometry::Screw screw;
  int subunits = 1;
  int fractions = 1;  ///< If over 1, so many copies for each subunit, within the next range of it.
  double fraction_range = 0.5;
};

/// Replaces each row by one for each copy of the asymmetric unit.
void expand(const Expansion& job);

}  // namespace verglas::tools
