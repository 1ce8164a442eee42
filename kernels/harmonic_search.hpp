#pragma once

// A global search through angular harmonics. On each ring, Re V + Im V of a slice is a real series,
// the sum of a_m cos(m t) + b_m sin(m t), whose even terms are Re V and whose odd ones Im V. With p
// and q the sums of an image's pixels against that cosine and sine, its product with the slice
// turned by psi is the sum over m and the rings of
//
//   (a p + b q) cos(m psi) + (b p - a q) sin(m psi),
//
// and the opposite view, a mirror image, has -b for b. So one product serves every psi of two
// directions. For each m, the rings of all slices lie close to a few radial components.

#include "kernels/search_types.hpp"

namespace verglas::kernels {

/// Evaluates slices at any points of the image plane. One block per slice.
struct SampleReferences {
  struct Slice {
    SlicePlane plane;
    int class_index;
  };

  References references;
  View<const Slice> slices;
  View<const Complex> points;  ///< kx + i ky.
  View<Complex> values;        ///< [slice][point].

  [[nodiscard]] Index blocks() const { return slices.size; }

  template <typename Block>
  VERGLAS_DEVICE void operator()(Block& block) const {
    const Slice slice = block.read(slices)[block.index()];
    if (!references.has(slice.class_index)) return;
    const auto voxels = block.read(references.voxels);
    const auto at = block.read(points);
    const auto out = block.write(values);
    block.for_each(points.size, [&](Index i) {
      const Index target = block.index() * points.size + i;
      const Complex value = interpolate(voxels, references.first_voxel(slice.class_index),
                                        references.grid, slice.plane.bent_at(at[i].re, at[i].im));
      out.set(target, references.grid.first_plane > 0 ? out[target] + value : value);
    });
  }
};

/// The components of one angular frequency.
struct Harmonic {
  int order;  ///< m.
  int components;
  int first_radius;  ///< Nearer the origin they are all 0.
};

/// A function on the slices of all directions, in harmonics.
struct HarmonicBank {
  /// Sorted by fold. With P in-plane angles, m folds onto the least |m - k P|; where that turns its
  /// sign, the signs of b and of the sines in `phases` are turned too.
  View<const Harmonic> harmonics;
  View<const int> fold_starts;  ///< P / 2 + 2 offsets, in components.
  View<const Complex> phases;   ///< [harmonic][entry of RadialOrder::pairs]: exp(i m t).
  View<const float> basis;  ///< [harmonic][component, up to an even count][radius from the first].
  View<const float> coefficients;  ///< [group][component][a, b][lane].

  [[nodiscard]] Index components() const { return fold_starts.data[fold_starts.size - 1]; }
};

/// The pairs (kx, ky), (kx, -ky) of a disc, by their distinct radii.
struct RadialOrder {
  View<const int> pairs;   ///< Each is the index of its first pixel.
  View<const int> starts;  ///< One more than there are radii.
};

/// Eight directions of a class. Their candidates are one tile for each psi in turn. In 2D it is
/// eight classes, or those that are left, and each has all its psis in turn.
struct DirectionGroup {
  Index first_tile;
  Index first_mirror_tile;  ///< Of the opposite directions; -1 if they are not searched.
};

/// Scores every particle, shift and candidate, for an even number of in-plane angles.
struct ScoreHarmonics {
  static constexpr bool kCpuOnly = true;

  Scoring scoring;
  RadialOrder radial_order;
  View<const DirectionGroup> groups;
  HarmonicBank slices;  ///< Of Re V + Im V.
  HarmonicBank powers;  ///< Of |V|^2.
  View<float> norms;  ///< Scratch: for each particle, a number for each lane and psi of the groups.
  CoarseTable table;
};

}  // namespace verglas::kernels
