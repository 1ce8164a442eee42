#pragma once

#include "gallery.hpp"

namespace verglas::report {

/// A level that parts the molecule from the solvent.
float contour_level(const Volume& map);

/// The surface at that level, seen from +x, from -y and from +z, so that none is a mirror image.
/// It is coloured by `local_angstrom` if that is given, which must be on the map's grid.
Figure draw_surface(Caption caption, const Volume& map, const Volume* local_angstrom = nullptr);

/// The same, small, beside the central slices.
Figure draw_overview(Caption caption, const Volume& map);

}  // namespace verglas::report
