#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

namespace verglas::tools {

/// As relion_mask_create's flags have it. Lengths are in voxels unless they say otherwise.
struct MaskRecipe {
  std::string map_path;
  std::string output_path = "mask.mrc";
  double pixel_angstrom = -1;
  double low_pass_angstrom = -1;
  double threshold = 0.01;
  double extension = 0;  ///< Negative shrinks.
  double edge = 0;
  bool inverts = false;

  struct Other {
    std::string path;
    bool is_union;
    bool is_negated;
  };
  std::optional<Other> other{};

  /// With a model, the map gives only the grid.
  std::string model_path{};
  std::vector<std::string> chains{};  ///< All, if there are none.
  double atom_radius_angstrom = 3;

  bool is_helical = false;
  double central_share = 0.3;

  /// With a box, the mask is a shell and there is no map.
  int box = 0;
  double inner_radius = 0;
  double outer_radius = 99999;
  std::array<double, 3> centre{};
};

void write_mask(const MaskRecipe& recipe);

}  // namespace verglas::tools
