#include "verglas/model/helical_maps.hpp"

#include <algorithm>
#include <span>

#include "verglas/fourier/maps.hpp"

namespace verglas::model {
namespace {

/// Adds to a plane of `sum` the section of `map` at height `from`, turned. Only the disc counts.
void add_section(const Volume& map, double from, const geometry::Rotation& turn, double radius,
                 std::vector<float>& section, float* sum) {
  const int box = map.box;
  const int half = box / 2;
  const auto below = static_cast<int>(std::floor(from));
  const auto up = static_cast<float>(from - below);
  const float* lower = &map.voxels[map.index(-half, -half, below)];
  const float* upper = lower + Index{box} * box;
  for (Index i = 0; i < Index{box} * box; ++i) section[i] = lower[i] + up * (upper[i] - lower[i]);
  const kernels::Matrix3<float> own = geometry::to_float(turn);
  const auto reach = static_cast<int>(radius);
  for (int y = -reach; y <= reach; ++y) {
    const auto width = static_cast<int>(std::sqrt(radius * radius - y * y));
    const float first_x = own.x.y * static_cast<float>(y) + static_cast<float>(half);
    const float first_y = own.y.y * static_cast<float>(y) + static_cast<float>(half);
    float* row = sum + Index{y + half} * box + half;
    for (int x = -width; x <= width; ++x) {
      const float at_x = first_x + own.x.x * static_cast<float>(x);
      const float at_y = first_y + own.y.x * static_cast<float>(x);
      const auto left = static_cast<int>(at_x);
      const auto bottom = static_cast<int>(at_y);
      const float* cell = &section[bottom * box + left];
      const float right = at_x - static_cast<float>(left);
      const float low = cell[0] + right * (cell[1] - cell[0]);
      const float high = cell[box] + right * (cell[box + 1] - cell[box]);
      row[x] += low + (at_y - static_cast<float>(bottom)) * (high - low);
    }
  }
}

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
  Volume mean = Volume::zeros(map.box, map.pixel_angstrom);
  std::vector<float> section(Index{map.box} * map.box);
  for (int z = -half; z < half; ++z) {
    const std::span plane(&mean.voxels[mean.index(-half, -half, z)], section.size());
    const auto first = static_cast<int>(std::ceil((-reach - z) / rise));
    const auto last = static_cast<int>(std::floor((reach - z) / rise));
    for (int step = first; step <= last; ++step)
      add_section(map, z + step * rise, screw.turn(step), radius, section, plane.data());
    for (float& voxel : plane) voxel /= static_cast<float>(std::max(1, last + 1 - first));
  }
  return mean;
}

}  // namespace verglas::model
