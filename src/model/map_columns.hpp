#pragma once

#include <span>
#include <vector>

#include "verglas/model/helical_maps.hpp"

namespace verglas::model {

/// The central planes of a map with z running fastest, since a screw turns a whole column alike.
class MapColumns {
 public:
  /// For heights up to `reach` from the middle, which is at most half the box less 2.
  MapColumns(const Volume& map, double reach)
      : box_(map.box),
        lowest_(-static_cast<int>(reach) - 1),
        height_(2 - 2 * lowest_),
        voxels_(height_ * box_ * box_) {
    for (int y = 0; y < box_; ++y) {
      for (int z = lowest_; z <= -lowest_; ++z) {
        const float* row = &map.voxels[map.index(-box_ / 2, y - box_ / 2, z)];
        float* out = &voxels_[height_ * y * box_ + z - lowest_];
        for (Index x = 0; x < box_; ++x) out[x * height_] = row[x];
      }
    }
  }

  /// Adds to `sums` the values above (x, y), a voxel apart from the height `from` on.
  void add(float x, float y, double from, std::span<float> sums) const {
    const int half = box_ / 2;
    x += static_cast<float>(half);
    y += static_cast<float>(half);
    const auto left = static_cast<int>(x);
    const auto front = static_cast<int>(y);
    const auto below = static_cast<int>(from - lowest_);
    const float right = x - static_cast<float>(left);
    const float back = y - static_cast<float>(front);
    const auto up = static_cast<float>(from - lowest_ - below);
    const float* near = &voxels_[(Index{front} * box_ + left) * height_ + below];
    const float* far = near + box_ * height_;
    const auto at = [&](Index z) {
      return (1 - back) * (1 - right) * near[z] + (1 - back) * right * near[z + height_] +
             back * (1 - right) * far[z] + back * right * far[z + height_];
    };
    for (Index z = 0; z < std::ssize(sums); ++z) sums[z] += (1 - up) * at(z) + up * at(z + 1);
  }

 private:
  int box_;
  int lowest_;
  Index height_;  ///< With one to spare, for a height that rounding has raised.
  std::vector<float> voxels_;
};

}  // namespace verglas::model
