#pragma once

#include "verglas/base/view.hpp"

namespace verglas::refine {

/// A node's shared memory: each worker's slots for chunks of sums, then the maps, then images.
struct WindowLayout {
  /// Whole voxels of either kind. A node's slots stay in its last cache.
  static constexpr Index kSlotBytes = Index{48} << 15;
  static constexpr Index kSlots = 4;

  Index workers = 1;
  Index maps = 0;
  Index images = 0;
  int box = 0;
  bool planar = false;
  int image_box = box;  ///< The largest.
  int tilts = 1;        ///< The most that an image stands for.

  [[nodiscard]] Index map_bytes() const { return Index{4} * box * box * (planar ? 1 : box); }
  [[nodiscard]] Index image_bytes() const { return Index{4} * image_box * image_box * tilts; }
  [[nodiscard]] static Index slot_start(Index place, Index slot) {
    return (place * kSlots + slot) * kSlotBytes;
  }
  [[nodiscard]] Index map_start(Index map) const {
    return slot_start(workers, 0) + map * map_bytes();
  }
  [[nodiscard]] Index images_start() const { return map_start(maps); }
  [[nodiscard]] Index bytes() const { return images_start() + images * image_bytes(); }
};

}  // namespace verglas::refine
