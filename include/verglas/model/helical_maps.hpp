// Helical symmetry in real space.

#pragma once

#include "verglas/base/volume.hpp"
#include "verglas/geometry/helix.hpp"

namespace verglas::model {

/// Where a helix is, and how much of its length is trusted.
struct Tube {
  double inner_angstrom = 0;  ///< This and the next are diameters.
  double outer_angstrom = 0;
  double central_share = 0.3;  ///< Of the box.
  double edge_pixels = 10;     ///< The soft edges lie outside all three.
};

/// The tube's mask, through the whole box or else only its central part.
Volume tube_mask(int box, double pixel_angstrom, const Tube& tube, bool is_central = false);

/// Gives each voxel the mean of its copies in the central part, which thus fills the box. It is 0
/// beyond the tube's outer edge.
Volume impose_symmetry(const Volume& map, const geometry::Screw& screw, const Tube& tube);

}  // namespace verglas::model
