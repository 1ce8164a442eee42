#pragma once

#include <string>

#include "verglas/model/helical_maps.hpp"

namespace verglas::tools {

/// Where local resolution is measured. Lengths of 0 or less follow from the step.
struct LocalSpheres {
  double step_angstrom = 25;
  double radius_angstrom = -1;
  double edge_angstrom = -1;
  double randomised_angstrom = 25;
  double worst_angstrom = 50;
};

/// Lengths of 0 mean "not given".
struct Postprocessing {
  std::string first_path;
  std::string second_path;
  std::string output_root = "postprocess";
  double pixel_angstrom = 0;

  std::string mask_path;
  bool makes_mask = false;
  double mask_threshold = 0;
  double mask_extension_pixels = 3;
  double mask_edge_pixels = 6;
  bool forces_mask = false;
  double randomising_fsc = 0.8;

  std::string mtf_path;
  double detector_pixel_angstrom = 0;
  bool fits_b_factor = false;
  double fit_from_angstrom = 10;
  double fit_to_angstrom = 0;
  double b_factor = 0;
  bool skips_weighting = false;
  double low_pass_angstrom = 0;

  geometry::Screw screw{};  ///< Of a helix, if it has a rise.
  model::Tube tube{};       ///< If it has a diameter, the mask has only its central part.

  bool is_local = false;
  LocalSpheres spheres{};
  int threads = 1;
};

/// Writes `<root>.mrc`, `.star`, `.html`, `_fsc.xml`, `_fsc.dat` and, with a mask, `_masked.mrc`. A
/// helix adds `_symmetrised.mrc`. A local job writes `_locres.mrc`, `_locres_filtered.mrc`,
/// `_locres_fscs.star`, `_locres.html` and `_locres.cxc` instead.
void postprocess(Postprocessing job);

}  // namespace verglas::tools
