// Finding a map's symmetry, and putting the map on its axes.

#pragma once

#include <string>
#include <vector>

#include "verglas/base/volume.hpp"

namespace verglas::tools {

struct SymmetryAlignment {
  std::string input_path;  ///< A map, or a `_model.star`.
  std::string output_path = "aligned.mrc";
  std::string symmetry = "C1";
  bool imposes = false;
  bool keeps_centre = false;
  bool only_about_z = false;
  bool flips_hand = false;
  bool takes_largest_class = false;  ///< With neither this nor the next, the most symmetric wins.
  bool takes_finest_class = false;
  double pixel_angstrom = -1;
  std::string particles_path{};  ///< Whose poses go with the map.
  std::string particles_output_path{};
};

/// Gives the correlation of the map with its symmetric copies, apart from its radial profile.
double align_symmetry(const SymmetryAlignment& job);

struct SeenGroup {
  std::string name;
  double correlation;
};

/// The point groups that a map seems to have about any axes, the largest first.
std::vector<SeenGroup> find_point_groups(const Volume& map);

}  // namespace verglas::tools
