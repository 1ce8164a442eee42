// The rigid bodies of a multi-body refinement (Nakane et al. 2018), in RELION's terms.

#pragma once

#include <functional>
#include <string>
#include <vector>

#include "verglas/base/volume.hpp"
#include "verglas/geometry/rotation.hpp"

namespace verglas::model {

/// A particle's entry for a body that lies as the consensus has it.
inline constexpr geometry::Pose kUnmovedBody{{0, 90, 0}};

/// A part of the map, within a mask.
struct Region {
  Volume mask;
  geometry::Direction centre;  ///< Of the mask, in whole voxels.
  double reach_angstrom;       ///< From there to the mask's farthest voxel.

  explicit Region(Volume own);
  [[nodiscard]] geometry::Direction centre_angstrom() const {
    return scaled(centre, mask.pixel_angstrom);
  }
};

/// The pose that shows the same view, once the map has been moved so that `centre` is in the middle
/// of the box. The negative of that centre leads back.
geometry::Pose about(const geometry::Direction& centre_angstrom, const geometry::Pose& pose);

struct Body {
  Region region;
  std::string reference_path;  ///< Empty if it starts from the consensus map.
  /// Its rows are the axes that the body's psi, tilt and rot turn about. The last leads away from
  /// the body that it is relative to.
  geometry::Rotation axes;
  double direction_sigma_degrees;
  double psi_sigma_degrees;
  double offset_sigma_angstrom;

  [[nodiscard]] bool is_fixed() const {
    return std::max({direction_sigma_degrees, psi_sigma_degrees, offset_sigma_angstrom}) < 0.001;
  }
  /// The turn about its own centre, in the map's frame, that a particle's entry stands for.
  [[nodiscard]] geometry::Rotation turn(const geometry::EulerAngles& entry) const;
  /// The pose of the whole map that puts this body where it is.
  [[nodiscard]] geometry::Pose pose(const geometry::Pose& consensus,
                                    const geometry::Pose& entry) const;
  /// The inverse.
  [[nodiscard]] geometry::Pose entry(const geometry::Pose& consensus,
                                     const geometry::Pose& pose) const;
};

/// Reads the file of --multibody_masks. Throws Error, with the row, for a bad one.
std::vector<Body> read_bodies(const std::string& path,
                              const std::function<Volume(const std::string& path)>& read_mask);

/// The mask that each other body is subtracted under while `own` is aligned, so that nothing is
/// taken out twice, and nothing of that body. Its own entry is its mask.
std::vector<Volume> masks_beside(const std::vector<Body>& bodies, int own);

/// Divides the masks by their sum, wherever that is over 1.
void share_overlaps(std::vector<Body>& bodies);

/// Chimera's BILD text for the centres and axes.
std::string format_bodies(const std::vector<Body>& bodies);

}  // namespace verglas::model
