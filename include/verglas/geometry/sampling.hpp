#pragma once

#include <vector>

#include "kernels/formulas/pose_grid.hpp"
#include "verglas/geometry/direction_grid.hpp"

namespace verglas::geometry {

/// The grids of one iteration. Steps are those of the coarse pass.
struct Sampling {
  int healpix_order = 2;
  double psi_step_degrees = 15;
  double offset_range_angstrom = 0;
  double offset_step_angstrom = 1;
  int oversampling = 1;
  double perturbation = 0;  ///< Moves both grids by this share of a step.
  double local_sigma_degrees =
      0;  ///< The width of the prior about each pose; 0 is a global search.

  EulerAngles own_sigmas_degrees{-1, -1, -1};  ///< Where positive, in the place of that.
  double tilt_limit_degrees = kNoTiltLimit;
  bool planar = false;
  bool skips_angles = false;
  bool skips_shifts = false;
  bool keeps_tilt_sigma = false;  ///< When the others are narrowed.

  /// For each angle; 0 leaves it free.
  [[nodiscard]] EulerAngles sigmas_degrees() const;
  /// Each particle has candidates of its own.
  [[nodiscard]] bool is_local() const;
  /// True too for a prior far narrower than the grid, which would otherwise move poses onto that.
  [[nodiscard]] bool keeps_angles() const;
  [[nodiscard]] double coarse_angular_step_degrees() const {
    return planar ? psi_step_degrees : angular_step_degrees(healpix_order);
  }
  [[nodiscard]] DirectionGrid directions(const PointGroup& symmetry) const;
  [[nodiscard]] int psi_count() const;
  [[nodiscard]] double fine_angular_step_degrees() const {
    return coarse_angular_step_degrees() / (1 << oversampling);
  }
  [[nodiscard]] double fine_offset_step_angstrom() const {
    return offset_step_angstrom / (1 << oversampling);
  }

  /// The coarse shifts, in steps: a disc about 0.
  [[nodiscard]] std::vector<kernels::LatticePoint> shifts() const;

  /// The fine orientations.
  [[nodiscard]] kernels::AngularGrid<double> angular_grid() const;
};

}  // namespace verglas::geometry
