// A grid search at low resolution about the centres of mass, and then a descent from its best few
// results at finer and finer resolutions.
#include "align.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <tuple>

#include "verglas/fourier/maps.hpp"
#include "verglas/geometry/direction_grid.hpp"

namespace verglas::tools {
namespace {

using geometry::Direction;

Placement nudge(Placement placement, int coordinate, double step) {
  const double degrees = geometry::degrees(3 * step);
  const std::array<geometry::EulerAngles, 3> turns{
      {{degrees, 0, 0}, {0, degrees, 0}, {90, degrees, -90}}};
  if (coordinate < 3) {
    placement.turn = geometry::to_rotation(turns[coordinate]) * placement.turn;
  } else {
    *std::array{&placement.move.x, &placement.move.y, &placement.move.z}[coordinate - 3] += step;
  }
  return placement;
}

/// The two maps at one resolution.
class Level {
 public:
  Level(const Volume& map, const Volume& target, int box)
      : box_(std::min(box, map.box)), map_(detail_of(map, box_, 2 * box_)) {
    detail_of(target, box_, box_).for_each_voxel([&](float voxel, int x, int y, int z) {
      if (std::hypot(x, y, z) < 0.45 * box_)
        points_.emplace_back(Direction{1.0 * x / box_, 1.0 * y / box_, 1.0 * z / box_}, voxel);
    });
  }

  [[nodiscard]] double score(const Placement& placement) const {
    double cross = 0;
    double power = 1e-300;
    for (const auto& [point, wanted] : points_) {
      const double value = placement.sample(map_, point);
      cross += value * wanted;
      power += value * value;
    }
    return cross / std::sqrt(power);
  }

  [[nodiscard]] std::pair<double, Placement> descend(const Placement& start) const {
    return tools::descend([this](const Placement& own) { return score(own); }, start, box_,
                          std::array{0, 1, 2, 3, 4, 5});
  }

 private:
  int box_;
  Volume map_;
  std::vector<std::pair<Direction, float>> points_;
};

}  // namespace

Direction centre_of_density(const Volume& map) {
  Volume dense = fourier::resample(map, std::min(map.box, 24));
  const float floor = 0.2F * *std::max_element(dense.voxels.begin(), dense.voxels.end());
  for (float& voxel : dense.voxels) voxel -= floor;
  const fourier::Offset centre = fourier::centre_of_mass(dense);
  return {centre[0] / dense.box, centre[1] / dense.box, centre[2] / dense.box};
}

Volume detail_of(const Volume& map, int coarse_box, int box) {
  Volume coarse = fourier::resample(map, coarse_box);
  coarse.pixel_angstrom = 1;
  const Volume outline = fourier::low_pass(coarse, 10);
  coarse = fourier::low_pass(coarse, 2.4);
  for (std::size_t i = 0; i < coarse.voxels.size(); ++i)
    coarse.voxels[i] -= 0.7F * outline.voxels[i];
  return fourier::resample(coarse, box);
}

std::pair<double, Placement> descend(const std::function<double(const Placement&)>& score,
                                     Placement start, int box, std::span<const int> coordinates) {
  double highest = score(start);
  for (int halvings = 0; halvings < 5;) {
    const double before = highest;
    for (const int coordinate : coordinates) {
      for (const double step : {0.5, -0.5}) {
        const Placement next = nudge(start, coordinate, std::ldexp(step, -halvings) / box);
        if (const double own = score(next); own > highest)
          std::tie(highest, start) = std::pair(own, next);
      }
    }
    halvings += highest > before + 1e-4 * std::abs(before) ? 0 : 1;
  }
  return {highest, start};
}

bool Placement::is_mirrored() const {
  const auto& [x, y, z] = turn;
  return geometry::dot({x.y * y.z - x.z * y.y, x.z * y.x - x.x * y.z, x.x * y.y - x.y * y.x}, z) <
         0;
}

Placement align(const Volume& map, const Volume& target) {
  const Direction from = centre_of_density(target);
  const Direction to = centre_of_density(map);
  const Level coarsest(map, target, 16);
  const geometry::DirectionGrid grid(geometry::PointGroup("c1"), 2);
  std::vector<std::pair<double, Placement>> found;
  const auto keep_best = [&](std::size_t count) {
    std::stable_sort(found.begin(), found.end(),
                     [](const auto& a, const auto& b) { return a.first > b.first; });
    found.resize(count);
  };
  // Each hand keeps its own best until the resolution can tell the two apart.
  std::vector<std::pair<double, Placement>> finalists;
  const Level middle(map, target, 32);
  for (const double hand : {1, -1}) {
    found.clear();
    for (const geometry::GridDirection& direction : grid.directions()) {
      for (int psi = 0; psi < 360; psi += 15) {
        const geometry::Rotation turn =
            geometry::to_rotation({direction.rot_degrees, direction.tilt_degrees, 1.0 * psi}) *
            geometry::Rotation{{hand, 0, 0}, {0, 1, 0}, {0, 0, 1}};
        const Direction centre = from * turn;
        const Placement placement{turn, {to.x - centre.x, to.y - centre.y, to.z - centre.z}};
        found.emplace_back(coarsest.score(placement), placement);
      }
    }
    keep_best(60);
    for (auto& own : found) own = coarsest.descend(own.second);
    // Many starts end on one peak.
    keep_best(found.size());
    found.erase(std::unique(found.begin(), found.end(),
                            [](const auto& a, const auto& b) { return b.first > 0.998 * a.first; }),
                found.end());
    keep_best(std::min<std::size_t>(6, found.size()));
    for (const auto& own : found) finalists.push_back(middle.descend(own.second));
  }
  found = std::move(finalists);
  keep_best(1);
  return Level(map, target, 64).descend(found.front().second).second;
}

Volume place(const Volume& map, const Placement& placement,
             std::span<const geometry::Rotation> turns) {
  constexpr int kLargestToOversample = 256;
  const Volume source =
      fourier::resample(map, map.box <= kLargestToOversample ? 2 * map.box : map.box);
  Volume result = map;
  result.for_each_voxel([&](float& voxel, double x, double y, double z) {
    voxel = 0;
    for (const geometry::Rotation& turn : turns)
      voxel += placement.sample(source, Direction{x / map.box, y / map.box, z / map.box} * turn);
    voxel /= static_cast<float>(turns.size());
  });
  return result;
}

}  // namespace verglas::tools
