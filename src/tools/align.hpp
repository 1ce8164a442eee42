#pragma once

#include <functional>
#include <span>

#include "verglas/fourier/maps.hpp"
#include "verglas/geometry/rotation.hpp"

namespace verglas::tools {

/// The point p of one map lies at p `turn` + `move` in another. Lengths are shares of the box.
struct Placement {
  geometry::Rotation turn;  ///< Possibly with a mirror.
  geometry::Direction move;

  [[nodiscard]] bool is_mirrored() const;

  /// What that other map has there.
  [[nodiscard]] float sample(const Volume& map, const geometry::Direction& point) const {
    const geometry::Direction at = scaled(point * turn + move, 1.0 * map.box);
    return fourier::value_at(map, {at.x, at.y, at.z});
  }
};

/// Where the points of `target` lie in `map`, for the best correlation over all rotations and both
/// hands. The two must share a grid.
Placement align(const Volume& map, const Volume& target);

inline constexpr std::array kNoTurn{geometry::Rotation{}};

/// `map` in the frame of that target, averaged over some turns in that frame.
Volume place(const Volume& map, const Placement& placement,
             std::span<const geometry::Rotation> turns = kNoTurn);

/// Of what stands out, as a share of the box.
geometry::Direction centre_of_density(const Volume& map);

/// The detail that a box of `coarse_box` can hold, on a grid of `box`. It is weighted by frequency,
/// so that the outline does not outweigh all else.
Volume detail_of(const Volume& map, int coarse_box, int box);

/// Takes steps along each of some coordinates while they raise the score, and then smaller ones.
/// The first are half a voxel of `box`. Coordinate 0 turns about z, 1 and 2 tilt, and the rest
/// move.
std::pair<double, Placement> descend(const std::function<double(const Placement&)>& score,
                                     Placement start, int box, std::span<const int> coordinates);

}  // namespace verglas::tools
