#pragma once

#include "align.hpp"
#include "verglas/geometry/point_group.hpp"

namespace verglas::tools {

struct FoundAxes {
  Placement placement;  ///< Which puts the map on the group's axes.
  double correlation;   ///< Of the map with its copies there.
};

/// Compares a map with its own turned copies. Its radial profile fits any group, and is left out.
class AxisFinder {
 public:
  AxisFinder(const Volume& map, bool keeps_centre);

  /// A map that is on the axes already stays as it is.
  [[nodiscard]] FoundAxes find(const geometry::PointGroup& group, bool only_about_z = false) const;

  /// The mean correlation of the placed map with its copies under some turns.
  [[nodiscard]] double correlation(const Placement& placement,
                                   std::span<const geometry::Rotation> turns) const {
    return fine_.correlation(placement, turns);
  }

 private:
  struct Scale {
    Scale(const Volume& map, int own_box, const geometry::Direction& centre);
    [[nodiscard]] double correlation(const Placement& placement,
                                     std::span<const geometry::Rotation> turns) const;

    int box;
    Volume detail;
    std::vector<geometry::Direction> points;
  };

  bool keeps_centre_;
  geometry::Direction centre_;
  Scale coarse_;
  Scale fine_;
};

}  // namespace verglas::tools
