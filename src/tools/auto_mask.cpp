#include "auto_mask.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "verglas/base/log.hpp"
#include "verglas/fourier/maps.hpp"

namespace verglas::tools {
namespace {

/// Two thirds of the level that lies midway between the means of the voxels on its two sides, which
/// errs towards weak density.
double contour_of(const Volume& map) {
  double level = *std::max_element(map.voxels.begin(), map.voxels.end()) / 2;
  for (int round = 0; round < 12; ++round) {
    std::array<double, 2> sums{};
    std::array<double, 2> counts{1e-9, 1e-9};
    for (const float voxel : map.voxels) {
      sums[voxel > level ? 1 : 0] += voxel;
      ++counts[voxel > level ? 1 : 0];
    }
    level = (sums[0] / counts[0] + sums[1] / counts[1]) / 2;
  }
  return 2 * level / 3;
}

/// One axis of the squared distance transform, out to `reach`.
void spread_along(Volume& squares, Index stride, int reach) {
  const Index box = squares.box;
  std::vector<float> line(box);
  for (Index i = 0; i < std::ssize(squares.voxels) / box; ++i) {
    float* first = &squares.voxels[i / stride * stride * box + i % stride];
    for (Index j = 0; j < box; ++j) line[j] = first[j * stride];
    for (Index j = 0; j < box; ++j) {
      float least = line[j];
      for (Index k = std::max<Index>(0, j - reach); k < std::min(box, j + reach + 1); ++k) {
        least = std::min(least, line[k] + static_cast<float>((k - j) * (k - j)));
      }
      first[j * stride] = least;
    }
  }
}

}  // namespace

Volume squared_distances(Volume outline, double reach) {
  for (float& voxel : outline.voxels) voxel = voxel > 0 ? 0 : 1e9F;
  for (Index stride = 1; stride < std::ssize(outline.voxels); stride *= outline.box)
    spread_along(outline, stride, static_cast<int>(reach) + 1);
  return outline;
}

Volume make_mask(const Volume& map, double threshold, double extension_pixels, double edge_pixels) {
  Volume mask = fourier::low_pass(map, 15);
  if (threshold == 0) threshold = contour_of(mask);
  if (*std::max_element(mask.voxels.begin(), mask.voxels.end()) <= threshold) {
    throw Error(
        fmt::format("nothing in the map is above {:g}, so the mask would be empty.", threshold),
        "lower --inimask_threshold.");
  }
  log_line("The mask's contour is at {:g}.", threshold);
  for (float& voxel : mask.voxels) voxel = voxel > threshold ? 1 : 0;
  mask = squared_distances(std::move(mask), extension_pixels + edge_pixels);
  for (float& voxel : mask.voxels)
    voxel = static_cast<float>(fourier::taper(std::sqrt(voxel), extension_pixels, edge_pixels));
  return mask;
}

}  // namespace verglas::tools
