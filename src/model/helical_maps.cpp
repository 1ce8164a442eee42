#include "verglas/model/helical_maps.hpp"

#include <algorithm>
#include <span>

#include "map_columns.hpp"
#include "verglas/fourier/maps.hpp"

namespace verglas::model {
namespace {

/// The planes of a symmetrised map that one step of the screw takes into the central part.
struct Copy {
  kernels::Matrix3<float> turn;
  int first_plane;
  int planes;
  double from;  ///< The height that the first of them goes to.
};

}  // namespace

Volume tube_mask(int box, double pixel_angstrom, const Tube& tube, bool is_central) {
  Volume section = Volume::zeros(box, pixel_angstrom, true);
  section.for_each_voxel([&](float& voxel, int x, int y, int /*z*/) {
    const double radius = std::hypot(x, y);
    const auto edge = [&](double sign, double diameter) {
      return fourier::taper(sign * radius, sign * diameter / (2 * pixel_angstrom),
                            tube.edge_pixels);
    };
    voxel = static_cast<float>(std::min(
        edge(1, tube.outer_angstrom), tube.inner_angstrom > 0 ? edge(-1, tube.inner_angstrom) : 1));
  });
  Volume mask{box, pixel_angstrom, {}};
  for (int z = -box / 2; z < box / 2; ++z) {
    const auto weight = static_cast<float>(
        is_central ? fourier::taper(std::abs(z), box * tube.central_share / 2, tube.edge_pixels)
                   : 1);
    for (const float voxel : section.voxels) mask.voxels.push_back(voxel * weight);
  }
  return mask;
}

Volume impose_symmetry(const Volume& map, const geometry::Screw& screw, const Tube& tube) {
  const int half = map.box / 2;
  const double rise = screw.rise_angstrom / map.pixel_angstrom;
  const double reach =
      std::min(half - 2.0, std::max(map.box * tube.central_share, rise + 1e-6) / 2);
  const double radius =
      std::min(half - 2.0, tube.outer_angstrom / (2 * map.pixel_angstrom) + tube.edge_pixels);
  std::vector<Copy> copies;
  std::vector<float> counts(map.box);
  const auto steps = static_cast<int>((half + reach) / rise);
  for (int step = -steps; step <= steps; ++step) {
    const int first = std::max(-half, static_cast<int>(std::ceil(-reach - step * rise)));
    const int last = std::min(half - 1, static_cast<int>(std::floor(reach - step * rise)));
    if (first > last) continue;
    copies.push_back({geometry::to_float(screw.turn(step)), first + half, last + 1 - first,
                      first + step * rise});
    for (int z = first; z <= last; ++z) ++counts[z + half];
  }
  const MapColumns columns(map, reach);
  Volume mean = Volume::zeros(map.box, map.pixel_angstrom);
  std::vector<float> sums;  // [x][z].
  for (auto y = -static_cast<int>(radius); y <= radius; ++y) {
    const auto width = static_cast<int>(std::sqrt(radius * radius - y * y));
    sums.assign(Index{2 * width + 1} * map.box, 0);
    for (const auto& [turn, first_plane, planes, from] : copies) {
      for (int x = -width; x <= width; ++x) {
        const auto u = static_cast<float>(x);
        const auto v = static_cast<float>(y);
        columns.add(turn.x.x * u + turn.x.y * v, turn.y.x * u + turn.y.y * v, from,
                    std::span(sums).subspan(Index{x + width} * map.box + first_plane, planes));
      }
    }
    for (int z = 0; z < map.box; ++z) {
      float* row = &mean.voxels[mean.index(-width, y, z - half)];
      const float share = 1 / std::max(1.F, counts[z]);
      for (Index x = 0; x <= 2 * Index{width}; ++x) row[x] = share * sums[x * map.box + z];
    }
  }
  return mean;
}

}  // namespace verglas::model
