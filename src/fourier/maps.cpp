#include "verglas/fourier/maps.hpp"

#include <algorithm>
#include <cmath>
#include <complex>
#include <numbers>
#include <numeric>

#include "verglas/base/error.hpp"
#include "verglas/fourier/half_transform.hpp"

namespace verglas::fourier {
namespace {

Spectrum cross_power(const HalfTransform& a, const HalfTransform& b) {
  return a.shell_sums([&](int x, int y, int z) {
    const std::complex<double> u = a.at(x, y, z);
    const std::complex<double> v = b.at(x, y, z);
    return u.real() * v.real() + u.imag() * v.imag();
  });
}

}  // namespace

double taper(double x, double start, double width) {
  if (x < start) return 1;
  if (x >= start + width) return 0;
  return 0.5 + 0.5 * std::cos(std::numbers::pi * (x - start) / width);
}

Volume low_pass(const Volume& map, double resolution_angstrom) {
  const double shell = map.box * map.pixel_angstrom / resolution_angstrom;
  HalfTransform transform(map);
  transform.for_each_frequency([&](int x, int y, int z, double radius) {
    transform.at(x, y, z) *= static_cast<float>(low_pass_weight(radius, shell));
  });
  return std::move(transform).to_map(map.pixel_angstrom);
}

Volume resample(const Volume& map, int box) {
  if (box == map.box) return map;
  HalfTransform source(map);
  HalfTransform target(box, map.is_planar());
  // The smaller grid's Nyquist planes are dropped: they have no unique place in the larger one.
  const int limit = std::min(box, map.box) / 2;
  target.for_each_frequency([&](int x, int y, int z, double /*radius*/) {
    if (std::max({x, std::abs(y), std::abs(z)}) < limit) target.at(x, y, z) = source.at(x, y, z);
  });
  return std::move(target).to_map(map.pixel_angstrom * map.box / box);
}

Volume bin(const Volume& map, int side) {
  VERGLAS_ASSERT(side % 2 == 1);
  const int half = std::max(1, (map.box / 2 - side / 2) / side);
  Volume result = Volume::zeros(2 * half, map.pixel_angstrom * side, map.is_planar());
  const int reach = map.is_planar() ? 0 : side / 2;
  result.for_each_voxel([&](float& voxel, int x, int y, int z) {
    for (int dz = -reach; dz <= reach; ++dz) {
      for (int dy = -side / 2; dy <= side / 2; ++dy) {
        const float* line =
            &map.voxels[map.index(side * x - side / 2, side * y + dy, side * z + dz)];
        voxel = std::accumulate(line, line + side, voxel);
      }
    }
    voxel /= static_cast<float>(side * side * (2 * reach + 1));
  });
  return result;
}

Volume blur(Volume map, double sigma) {
  const int box = map.box;
  const int reach = std::min(box, static_cast<int>(std::ceil(3 * sigma)));
  std::vector<float> taps;
  for (int i = -reach; i <= reach; ++i)
    taps.push_back(static_cast<float>(std::exp(-i * i / (2 * sigma * sigma))));
  const float total = std::accumulate(taps.begin(), taps.end(), 0.F);
  // Each round blurs the slowest axis, a whole section at a time, and makes it the fastest.
  const Index rest = std::ssize(map.voxels) / box;
  std::vector<float> turned(map.voxels.size());
  std::vector<float> section(rest);
  for (int axis = 0; axis < (map.is_planar() ? 2 : 3); ++axis) {
    for (int at = 0; at < box; ++at) {
      std::ranges::fill(section, 0.F);
      for (int i = at - reach; i <= at + reach; ++i) {
        const float* from = &map.voxels[std::min(std::max(i, -1 - i), 2 * box - 1 - i) * rest];
        const float tap = taps[i - at + reach] / total;
        for (Index j = 0; j < rest; ++j) section[j] += tap * from[j];
      }
      for (Index j = 0; j < rest; ++j) turned[j * box + at] = section[j];
    }
    map.voxels.swap(turned);
  }
  return map;
}

int quick_box(int least) {
  for (int box = std::max(2, least + least % 2);; box += 2) {
    int rest = box;
    for (const int prime : {2, 3, 5, 7}) {
      while (rest % prime == 0) rest /= prime;
    }
    if (rest == 1) return box;
  }
}

Volume rebox(const Volume& map, int box) {
  Volume result = Volume::zeros(box, map.pixel_angstrom, map.is_planar());
  const int half = map.box / 2;
  result.for_each_voxel([&](float& voxel, int x, int y, int z) {
    if (std::min({x, y, z}) < -half || std::max({x, y, z}) >= half) return;
    voxel = map.voxels[map.index(x, y, z)];
  });
  return result;
}

Spectrum mean_power(const Volume& map) {
  HalfTransform transform(map);
  Spectrum power = cross_power(transform, transform);
  const Spectrum counts = transform.shell_sums([](int, int, int) { return 1; });
  for (std::size_t s = 0; s < power.size(); ++s)
    power[s] *= map.sections() * map.sections() / counts[s];
  return power;
}

Spectrum fourier_shell_correlation(const Volume& a, const Volume& b) {
  VERGLAS_ASSERT(a.box == b.box);
  HalfTransform first(a);
  HalfTransform second(b);
  Spectrum fsc = cross_power(first, second);
  const Spectrum first_power = cross_power(first, first);
  const Spectrum second_power = cross_power(second, second);
  for (std::size_t s = 0; s < fsc.size(); ++s) {
    const double norm = std::sqrt(first_power[s] * second_power[s]);
    fsc[s] = norm > 0 ? fsc[s] / norm : 0;
  }
  return fsc;
}

double resolution_angstrom(const Spectrum& fsc, double threshold, double box_angstrom) {
  for (std::size_t s = 1; s < fsc.size(); ++s) {
    if (fsc[s] >= threshold) continue;
    if (s == 1) return box_angstrom;
    return box_angstrom / (static_cast<double>(s) - (threshold - fsc[s]) / (fsc[s - 1] - fsc[s]));
  }
  return box_angstrom / static_cast<double>(fsc.size() - 1);
}

Volume spherical_mask(int box, double pixel_angstrom, double radius_pixels, double edge_pixels,
                      bool planar) {
  Volume mask = Volume::zeros(box, pixel_angstrom, planar);
  mask.for_each_voxel([&](float& voxel, int x, int y, int z) {
    voxel = static_cast<float>(taper(std::sqrt(x * x + y * y + z * z), radius_pixels, edge_pixels));
  });
  return mask;
}

Volume masked(Volume map, const Volume& mask) {
  VERGLAS_ASSERT(map.voxels.size() == mask.voxels.size());
  std::transform(map.voxels.begin(), map.voxels.end(), mask.voxels.begin(), map.voxels.begin(),
                 std::multiplies());
  return map;
}

Volume regrid(const Volume& map, int box, double pixel_angstrom) {
  const double ratio = map.pixel_angstrom / pixel_angstrom;
  const int least = std::min(map.box, static_cast<int>(round_up(std::lround(box / ratio), 2)));
  const auto resized = [&](int side) { return 2 * std::max(1.0, std::round(side * ratio / 2)); };
  const auto error = [&](int side) { return std::abs(side * ratio / resized(side) - 1); };
  int padded = least;
  for (int side = least; side <= least + 64; side += 2) {
    if (error(side) < error(padded) - 1e-4) padded = side;
  }
  Volume result = rebox(resample(rebox(map, padded), static_cast<int>(resized(padded))), box);
  result.pixel_angstrom = pixel_angstrom;
  return result;
}

Offset centre_of_mass(const Volume& map) {
  Offset centre{};
  double mass = 0;
  map.for_each_voxel([&](float voxel, int x, int y, int z) {
    const double own = std::max(voxel, 0.F);
    mass += own;
    centre = {centre[0] + own * x, centre[1] + own * y, centre[2] + own * z};
  });
  for (double& coordinate : centre) coordinate = mass > 0 ? coordinate / mass : 0;
  return centre;
}

Volume shifted(const Volume& map, const Offset& voxels) {
  const auto whole = [&](int axis) { return static_cast<int>(std::lround(voxels[axis])); };
  const int half = map.box / 2;
  const auto first = [&](int axis) { return std::max(-half, whole(axis) - half); };
  const auto end = [&](int axis) { return std::min(half, whole(axis) + half); };
  Volume moved = Volume::zeros(map.box, map.pixel_angstrom);
  for (int z = first(2); z < end(2) && first(0) < end(0); ++z) {
    for (int y = first(1); y < end(1); ++y) {
      std::copy_n(&map.voxels[map.index(first(0) - whole(0), y - whole(1), z - whole(2))],
                  end(0) - first(0), &moved.voxels[map.index(first(0), y, z)]);
    }
  }
  return moved;
}

Volume weigh_shells(const Volume& map, const Spectrum& weights) {
  HalfTransform transform(map);
  transform.for_each_frequency([&](int x, int y, int z, double radius) {
    const auto shell = std::lrint(radius);
    transform.at(x, y, z) *= shell < std::ssize(weights) ? static_cast<float>(weights[shell]) : 0;
  });
  return std::move(transform).to_map(map.pixel_angstrom);
}

Volume translate(const Volume& map, const Offset& pixels) {
  std::array<std::vector<std::complex<float>>, 3> phases;
  const int half = map.box / 2;
  for (int axis = 0; axis < 3; ++axis) {
    for (int k = -half; k <= half; ++k) {
      phases[axis].emplace_back(
          std::polar(1.0, -2 * std::numbers::pi * k * pixels[axis] / map.box));
    }
  }
  HalfTransform transform(map);
  transform.for_each_frequency([&](int x, int y, int z, double /*radius*/) {
    transform.at(x, y, z) *= phases[0][x + half] * phases[1][y + half] * phases[2][z + half];
  });
  return std::move(transform).to_map(map.pixel_angstrom);
}

}  // namespace verglas::fourier
