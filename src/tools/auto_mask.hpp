#pragma once

#include "verglas/base/volume.hpp"

namespace verglas::tools {

/// A soft mask around what stands above `threshold` once the map is low-passed to 15 Angstrom. A
/// threshold of 0 is chosen from the histogram. Throws Error if nothing does.
Volume make_mask(const Volume& map, double threshold, double extension_pixels, double edge_pixels);

/// For each voxel, the squared distance in voxels to the nearest that is over 0. Any beyond `reach`
/// may come out too large.
Volume squared_distances(Volume outline, double reach);

}  // namespace verglas::tools
