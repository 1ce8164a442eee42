#pragma once

// A band is the part of a map between two resolutions. These kernels cut one out, measure its power
// in a coarse grid of cells, and add it to a new map with a gain for each cell.

#include "kernels/sums.hpp"

namespace verglas::kernels {

/// Crops some planes of an unpadded transform, and weighs them by radius. Like DivideSums, it
/// doubles the voxels that also stand for their Friedel mates.
struct CutBand {
  FourierGrid from;
  View<const Complex> source;
  View<const float> weights;  ///< By squared radius, up to that of `to`.
  FourierGrid to;
  View<Complex> band;

  [[nodiscard]] Index blocks() const { return to.planes(); }

  template <typename Block>
  VERGLAS_DEVICE void operator()(Block& block) const {
    const auto in = block.read(source);
    const auto factors = block.read(weights);
    const auto out = block.write(band);
    for_each_in_plane(block, to, [&](int x, int y, int z, int r2) {
      Complex value{0, 0};
      if (r2 < to.radius() * to.radius())
        value = in[from.index(x, y, z)] * ((x > 0 ? 2.F : 1.F) * factors[r2]);
      out.set(to.index(x, y, z), value);
    });
  }
};

/// Some sections of a band in real space. Its real part is the band, and its imaginary part the
/// same a quarter wave on, so that the two together give a power without ripples.
struct BandSections {
  View<const Complex> voxels;
  int box;
  int cells;  ///< Along each side of the box.

  [[nodiscard]] Index blocks() const { return voxels.size / box / box; }
};

/// One block per section.
struct MeasureBand : BandSections {
  View<float> powers;  ///< [section][y][x]: the mean of each cell.

  template <typename Block>
  VERGLAS_DEVICE void operator()(Block& block) const {
    const auto in = block.read(voxels);
    const auto out = block.write(powers);
    block.for_each(cells, cells, [&](Index row, Index column) {
      const int left = static_cast<int>(column) * box / cells;
      const int right = static_cast<int>(column + 1) * box / cells;
      const int low = static_cast<int>(row) * box / cells;
      const int high = static_cast<int>(row + 1) * box / cells;
      float sum = 0;
      for (int y = low; y < high; ++y) {
        for (int x = left; x < right; ++x) sum += power(in[(block.index() * box + y) * box + x]);
      }
      out.set((block.index() * cells + row) * cells + column,
              sum / static_cast<float>(2 * (right - left) * (high - low)));
    });
  }
};

/// Where a voxel lies between the centres of two cells.
struct BetweenCells {
  int below;
  float share;
};

/// One block per section.
struct AddBand : BandSections {
  View<const BetweenCells> places;  ///< For each voxel of a side.
  View<const float> gains;          ///< As MeasureBand's powers.
  View<float> map;

  template <typename Block>
  VERGLAS_DEVICE void operator()(Block& block) const {
    const auto in = block.read(voxels);
    const auto between = block.read(places);
    const auto gain = block.read(gains);
    const auto out = block.write(map);
    block.for_each(box, box, [&](Index y, Index x) {
      const BetweenCells across = between[x];
      const BetweenCells up = between[y];
      const auto along = [&](int row) {
        const Index first = (block.index() * cells + row) * cells + across.below;
        return gain[first] + across.share * (gain[first + 1] - gain[first]);
      };
      const float lower = along(up.below);
      const Index i = (block.index() * box + y) * box + x;
      out.set(i, out[i] + in[i].re * (lower + up.share * (along(up.below + 1) - lower)));
    });
  }
};

}  // namespace verglas::kernels
