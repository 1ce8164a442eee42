#include "symmetry_axes.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "verglas/fourier/maps.hpp"
#include "verglas/geometry/direction_grid.hpp"
#include "verglas/tools/symmetry.hpp"

namespace verglas::tools {
namespace {

using geometry::PointGroup;
using geometry::Rotation;

/// A few of the group's turns, since a map that has those has them all.
std::vector<Rotation> generators_of(const PointGroup& group) {
  const auto is_same = [](const Rotation& a, const Rotation& b) {
    return geometry::dot(a.x, b.x) + geometry::dot(a.y, b.y) + geometry::dot(a.z, b.z) > 3 - 1e-6;
  };
  std::vector<Rotation> generators;
  std::vector<Rotation> reached{Rotation{}};
  const auto is_reached = [&](const Rotation& turn) {
    return std::ranges::any_of(reached, [&](const Rotation& own) { return is_same(own, turn); });
  };
  for (const Rotation& turn : group.rotations()) {
    if (is_reached(turn)) continue;
    generators.push_back(turn);
    for (std::size_t i = 0; i < reached.size(); ++i) {
      for (const Rotation& own : generators) {
        if (const Rotation next = reached[i] * own; !is_reached(next)) reached.push_back(next);
      }
    }
  }
  return generators;
}

/// With `is_cyclic`, turns about the group's axis make no difference.
std::vector<Rotation> trial_turns(bool is_cyclic, bool only_about_z) {
  std::vector<Rotation> turns;
  for (int rot = 0; only_about_z && rot < 360; rot += 5)
    turns.push_back(geometry::to_rotation({1.0 * rot, 0, 0}));
  if (only_about_z) return turns;
  const geometry::DirectionGrid grid(PointGroup("c1"), is_cyclic ? 3 : 2);
  for (const geometry::GridDirection& axis : grid.directions()) {
    // Each group's axes are the same upside down.
    for (int psi = 0; axis.tilt_degrees < 91 && psi < (is_cyclic ? 1 : 180); psi += 10)
      turns.push_back(geometry::to_rotation({axis.rot_degrees, axis.tilt_degrees, 1.0 * psi}));
  }
  return turns;
}

}  // namespace

AxisFinder::Scale::Scale(const Volume& map, int own_box, const geometry::Direction& centre)
    : box(std::min(own_box, map.box)), detail(detail_of(map, box, 2 * box)) {
  // In half voxels.
  const auto shell_at = [&](int x, int y, int z) {
    return std::lround(2 * std::hypot(x - centre.x * detail.box, y - centre.y * detail.box,
                                      z - centre.z * detail.box));
  };
  std::vector<std::pair<double, double>> shells(Index{4} * detail.box);
  detail.for_each_voxel([&](float voxel, int x, int y, int z) {
    auto& [sum, count] = shells[shell_at(x, y, z)];
    sum += voxel;
    ++count;
  });
  detail.for_each_voxel([&](float& voxel, int x, int y, int z) {
    const auto [sum, count] = shells[shell_at(x, y, z)];
    voxel -= static_cast<float>(sum / count);
    if (x % 2 == 0 && y % 2 == 0 && z % 2 == 0 && std::hypot(x, y, z) < 0.45 * detail.box)
      points.push_back({1.0 * x / detail.box, 1.0 * y / detail.box, 1.0 * z / detail.box});
  });
}

double AxisFinder::Scale::correlation(const Placement& placement,
                                      std::span<const Rotation> turns) const {
  double cross = 0;
  double power = 1e-300;
  for (const geometry::Direction& point : points) {
    const double own = placement.sample(detail, point);
    for (const Rotation& turn : turns) {
      const double copy = placement.sample(detail, point * turn);
      cross += own * copy;
      power += (own * own + copy * copy) / 2;
    }
  }
  return cross / power;
}

AxisFinder::AxisFinder(const Volume& map, bool keeps_centre)
    : keeps_centre_(keeps_centre),
      centre_(keeps_centre ? geometry::Direction{0, 0, 0} : centre_of_density(map)),
      coarse_(map, 16, centre_),
      fine_(map, 32, centre_) {}

FoundAxes AxisFinder::find(const PointGroup& group, bool only_about_z) const {
  const std::vector<Rotation> generators = generators_of(group);
  const Placement unmoved{{}, {0, 0, 0}};
  if (generators.empty()) return {unmoved, 1};
  const bool is_cyclic = group.axial_fold() == std::ssize(group.rotations());
  std::vector<int> free = only_about_z ? std::vector{0} : std::vector{0, 1, 2};
  if (is_cyclic) std::erase(free, 0);
  if (!keeps_centre_) free.insert(free.end(), {3, 4, 5});
  const auto polish = [&](const Scale& scale, FoundAxes& own) {
    std::tie(own.correlation, own.placement) =
        descend([&](const Placement& trial) { return scale.correlation(trial, generators); },
                own.placement, scale.box, free);
    if (!is_cyclic || keeps_centre_) return;
    // Along the one axis of a cyclic group, only the density can say where the centre is.
    const geometry::Direction& axis = own.placement.turn.z;
    own.placement.move =
        own.placement.move + scaled(axis, geometry::dot(centre_ - own.placement.move, axis));
  };
  std::vector<FoundAxes> found;
  const auto keep_best = [&](std::size_t count) {
    std::ranges::stable_sort(found, std::greater(), &FoundAxes::correlation);
    found.resize(std::min(count, found.size()));
  };
  for (const Rotation& turn : trial_turns(is_cyclic, only_about_z))
    found.push_back({{turn, centre_}, coarse_.correlation({turn, centre_}, generators)});
  keep_best(is_cyclic ? 6 : 12);
  for (FoundAxes& own : found) polish(coarse_, own);
  keep_best(2);
  for (FoundAxes& own : found) polish(fine_, own);
  keep_best(1);
  const double as_given = fine_.correlation(unmoved, generators);
  return as_given > found.front().correlation - 0.002 ? FoundAxes{unmoved, as_given}
                                                      : found.front();
}

std::vector<SeenGroup> find_point_groups(const Volume& map) {
  constexpr double kLeastCorrelation = 0.8;
  constexpr int kMostFold = 12;
  const AxisFinder finder(map, false);
  std::vector<SeenGroup> seen;
  const auto has = [&](const std::string& name) {
    return std::ranges::count(seen, name, &SeenGroup::name) > 0;
  };
  for (int fold = 2; fold <= kMostFold; ++fold) {
    if (fold > 2 && fold % 2 == 0 && !(has("C2") && has(fmt::format("C{}", fold / 2)))) continue;
    const FoundAxes axes = finder.find(PointGroup(fmt::format("C{}", fold)));
    // A round shape fits any turn about its axis, so a turn that is none of the group's must fit
    // worse.
    double other = 1;
    for (const double share : {0.5, 0.29, 0.13})
      other = std::min(
          other, finder.correlation(axes.placement,
                                    std::array{geometry::to_rotation({360 * share / fold, 0, 0})}));
    if (axes.correlation > kLeastCorrelation && 1 - axes.correlation < (1 - other) / 3)
      seen.push_back({fmt::format("C{}", fold), axes.correlation});
  }
  const auto try_group = [&](const std::string& name, const std::string& subgroup) {
    if (!has(subgroup)) return;
    const double own = finder.find(PointGroup(name)).correlation;
    if (own > kLeastCorrelation) seen.push_back({name, own});
  };
  for (int fold = 2; has("C2") && fold <= kMostFold; ++fold)
    try_group(fmt::format("D{}", fold), fmt::format("C{}", fold));
  if (has("D2")) try_group("T", "C3");
  if (has("T")) {
    try_group("O", "D4");
    try_group("I", "D5");
  }
  std::ranges::stable_sort(seen, std::greater(), [](const SeenGroup& own) {
    return PointGroup(own.name).rotations().size();
  });
  return seen;
}

}  // namespace verglas::tools
