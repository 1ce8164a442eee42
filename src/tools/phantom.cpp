#include <algorithm>
#include <array>
#include <cmath>

#include "verglas/base/random.hpp"
#include "verglas/tools/simulate.hpp"

namespace verglas::tools {
namespace {

using geometry::Direction;

// Lengths are shares of the box, so every box holds the same molecule.
constexpr double kMoleculeRadius = 0.3;
constexpr double kBond = 0.016;
constexpr int kDomains = 7;
constexpr int kAtoms = 3000;
constexpr double kAtomSigmaPixels = 0.55;

Direction random_direction(Random& random) {
  return geometry::to_rotation(
             {random.uniform(-180, 180), geometry::degrees(std::acos(random.uniform(-1, 1))), 0})
      .z;
}

Direction step(const Direction& from, const Direction& along, double length) {
  return {from.x + length * along.x, from.y + length * along.y, from.z + length * along.z};
}

/// Random walks, each confined to a ball of its own size and place.
std::vector<Direction> fold_chains(int atoms) {
  Random random{2018};
  std::vector<Direction> points;
  for (int domain = 0; domain < kDomains; ++domain) {
    const double radius = 0.06 + 0.009 * domain;
    const Direction centre = step({0, 0, 0}, random_direction(random),
                                  (kMoleculeRadius - radius) * random.uniform(0.6, 1));
    Direction offset{0, 0, 0};
    for (int placed = 0; placed < atoms * (domain + 2) / 35;) {
      const Direction next = step(offset, random_direction(random), kBond);
      if (geometry::dot(next, next) > radius * radius) continue;
      offset = next;
      points.push_back(step(centre, offset, 1));
      ++placed;
    }
  }
  return points;
}

void add_atom(Volume& map, const Direction& place) {
  constexpr int kReach = 3;
  const std::array<double, 3> centre{place.x * map.box, place.y * map.box, place.z * map.box};
  std::array<Index, 3> first{};
  std::array<std::array<double, 2 * kReach + 1>, 3> profile{};
  for (int axis = 0; axis < 3; ++axis) {
    const Index nearest = std::lround(centre[axis]);
    first[axis] = nearest - kReach + map.box / 2;
    for (int i = 0; i <= 2 * kReach; ++i) {
      const double distance = static_cast<double>(nearest + i - kReach) - centre[axis];
      profile[axis][i] = std::exp(-std::pow(distance / kAtomSigmaPixels, 2) / 2);
    }
  }
  for (int z = 0; z <= 2 * kReach; ++z) {
    for (int y = 0; y <= 2 * kReach; ++y) {
      for (int x = 0; x <= 2 * kReach; ++x) {
        if (std::max({first[0] + x, first[1] + y, first[2] + z}) >= map.box || first[2] + z < 0)
          continue;
        map.voxels.at(((first[2] + z) * map.box + first[1] + y) * map.box + first[0] + x) +=
            static_cast<float>(profile[0][x] * profile[1][y] * profile[2][z]);
      }
    }
  }
}

}  // namespace

Volume make_phantom(int box, double pixel_angstrom, const geometry::PointGroup& symmetry) {
  Volume map = Volume::zeros(box, pixel_angstrom);
  const auto copies = static_cast<int>(symmetry.rotations().size());
  for (const Direction& atom : fold_chains(std::max(70, kAtoms / copies))) {
    for (const geometry::Rotation& rotation : symmetry.rotations()) add_atom(map, atom * rotation);
  }
  return map;
}

Volume make_helical_phantom(int box, double pixel_angstrom, const geometry::PointGroup& symmetry,
                            const geometry::Screw& screw) {
  constexpr double kRadius = 0.25;
  const double rise = screw.rise_angstrom / (box * pixel_angstrom);
  // A chain that winds about like a strand, and rises and falls a little on its way.
  Random random{2020};
  std::vector<Direction> chain{{kRadius / 2, 0, 0}};
  const auto atoms =
      static_cast<std::size_t>(std::max(12.0, 150 / std::sqrt(symmetry.rotations().size())));
  for (double heading = 0; chain.size() < atoms; heading += random.uniform(-0.7, 0.7)) {
    Direction next = step(chain.back(), {std::cos(heading), std::sin(heading), 0}, kBond);
    next.z = 0.25 * rise * std::sin(static_cast<double>(chain.size()) / 11) +
             random.uniform(-0.1, 0.1) * rise;
    if (std::hypot(next.x, next.y) < kRadius) chain.push_back(next);
  }
  Volume map = Volume::zeros(box, pixel_angstrom);
  for (auto last = static_cast<int>(0.5 / rise) + 1, copy = -last; copy <= last; ++copy) {
    for (const geometry::Rotation& rotation : symmetry.rotations()) {
      for (const Direction& atom : chain)
        add_atom(map, geometry::applied(screw.turn(copy), atom * rotation) +
                          Direction{0, 0, copy * rise});
    }
  }
  return map;
}

}  // namespace verglas::tools
