#pragma once

#include <string>

#include "verglas/base/volume.hpp"
#include "verglas/geometry/helix.hpp"
#include "verglas/geometry/point_group.hpp"

namespace verglas::tools {

struct Simulation {
  std::string folder;
  std::string map_path;  ///< Empty for the phantom.
  int particles = 1000;
  int box = 64;
  double pixel_angstrom = 0;  ///< 0 takes the map's, or makes the phantom's box 200 Angstrom.
  std::string symmetry = "C1";
  double snr = 0.1;
  double shift_sigma_pixels = 1.5;
  int seed = 1;
  int threads = 1;
  bool float16 = false;
  geometry::Screw screw{};  ///< If it has a rise, the particles are segments of filaments.
  int subunits = 3;         ///< New ones in each segment.
  int tilts = 0;  ///< If given, the particles are subtomograms: premultiplied stacks of so many.
  double reference_angstrom = 0;  ///< 0 for an eighth of the box.
};

/// Writes particles.star, truth.star, truth.mrc, reference.mrc and stacks/ in the folder. Poses are
/// uniform, and the noise is white; segments of a filament share it where they overlap. The files
/// do not depend on the number of threads.
void simulate(const Simulation& simulation);

/// A protein-like tangle of Gaussian atoms, within 0.3 of the box from the centre.
Volume make_phantom(int box, double pixel_angstrom, const geometry::PointGroup& symmetry);

/// Flat subunits, stacked into a filament half as wide as the box.
Volume make_helical_phantom(int box, double pixel_angstrom, const geometry::PointGroup& symmetry,
                            const geometry::Screw& screw);

}  // namespace verglas::tools
