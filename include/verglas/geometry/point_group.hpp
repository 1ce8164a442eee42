#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "verglas/geometry/rotation.hpp"

namespace verglas::geometry {

/// A point group on RELION's axes. A and A R are the same view for each of its rotations R. Mirrors
/// and inversions count only in the sum over the group.
class PointGroup {
 public:
  /// Takes RELION's names in any case. Throws Error for any other.
  explicit PointGroup(std::string_view name);

  /// The identity comes first.
  [[nodiscard]] const std::vector<Rotation>& rotations() const { return rotations_; }

  /// How many of those are about z.
  [[nodiscard]] int axial_fold() const;

  /// Whether a viewing direction lies in the region that RELION samples for this group.
  [[nodiscard]] bool in_asymmetric_unit(double rot_degrees, double tilt_degrees) const;

  /// The same view, with its direction in that region if any mate has it there.
  [[nodiscard]] EulerAngles mate_in_asymmetric_unit(const EulerAngles& angles) const;

  /// The same view as `own`, as near as it can be to `other`.
  [[nodiscard]] Rotation mate_nearest(const Rotation& own, const Rotation& other) const;

  /// The mean angle between matching axes of two orientations, in degrees, for the nearest mate.
  [[nodiscard]] double change_between(const Rotation& a, const Rotation& b) const;

  /// One step of a sum over the group: S(q) becomes S(q) plus the sum of S(q R).
  struct Stage {
    std::vector<Rotation> rotations;
    bool on_lattice;  ///< They take voxels to voxels, and their entries are exactly 0 or ±1.
  };

  /// The sum over the group as a chain of sums over cosets, so that O costs 5 terms and not 23.
  /// Only the last stage can be off the lattice, so nothing is interpolated twice.
  [[nodiscard]] std::vector<Stage> summation_stages() const;

 private:
  char family_ = 'c';  ///< Of the rotations.
  int fold_ = 1;       ///< n of Cn and Dn; the setting of I.
  std::vector<Rotation> rotations_;
  std::vector<Rotation> operators_;  ///< The improper ones too.
};

}  // namespace verglas::geometry
