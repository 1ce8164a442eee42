#pragma once

// Kernels that give the weighted sums of one class their symmetry.

#include "kernels/block.hpp"
#include "kernels/formulas/fourier_grid.hpp"

namespace verglas::kernels {

/// Insertion reaches only one of each Friedel pair in the plane x = 0. This gives both the total.
struct FoldFriedelPlane {
  FourierGrid grid;
  View<Sum> sums;
  Index pitch;  ///< From one row's first voxel to the next one's.

  [[nodiscard]] Index blocks() const { return grid.planar ? 1 : grid.centre() + 1; }
  [[nodiscard]] VERGLAS_HOST_DEVICE Index index(int y, int z) const {
    return (Index{z - grid.z_of(0)} * grid.side() + y + grid.centre()) * pitch;
  }

  template <typename Block>
  VERGLAS_DEVICE void operator()(Block& block) const {
    const auto out = block.write(sums);
    const auto z = static_cast<int>(block.index());
    block.for_each(grid.side(), [&](Index row) {
      const int y = static_cast<int>(row) - grid.centre();
      if (z == 0 && y <= 0) return;
      const Sum total = out[index(y, z)] + conj(out[index(-y, -z)]);
      out.set(index(y, z), total);
      out.set(index(-y, -z), conj(total));
    });
  }
};

VERGLAS_HOST_DEVICE inline Sum turned(Sum sum, Complex phase) {
  // As two products of whole voxels, which a CPU takes as vectors.
  return sum * Sum{phase.re, phase.re, 1, 1} +
         Sum{sum.im, sum.re, sum.unused, sum.weight} * Sum{-phase.im, phase.im, 0, 0};
}

/// Adds to each voxel within the radius the values at its rotated positions. One block per bundle
/// of rows, whose neighbours share cache lines however they are turned.
struct AddRotatedSums {
  static constexpr int kBundle = 4;

  FourierGrid source_grid;  ///< The slabs of the source come in order, and overlap.
  View<const Sum> source;
  View<const Matrix3<float>> rotations;  ///< Each acts as q R. The identity is implied.
  bool on_lattice;                       ///< They take voxels to voxels.
  FourierGrid grid;
  View<Sum> target;
  /// For a helix: the phase that goes with each rotation at z = 1, in turns.
  View<const float> rises{};

  [[nodiscard]] VERGLAS_HOST_DEVICE Index bundles() const { return ceil_div(grid.side(), kBundle); }
  [[nodiscard]] Index blocks() const { return bundles() * ceil_div(grid.planes(), kBundle); }

  template <typename Block>
  VERGLAS_DEVICE void operator()(Block& block) const {
    const auto in = block.read(source);
    const auto matrices = block.read(rotations);
    const auto out = block.write(target);
    // Voxels just outside the radius are read when a later stage interpolates, so exact stages
    // cover the whole box.
    const int limit = grid.radius() * grid.radius();
    const Index first_y = block.index() % bundles() * kBundle - grid.centre();
    const Index first_z = block.index() / bundles() * kBundle + grid.first_plane - grid.centre();
    block.for_each(Index{kBundle} * kBundle, grid.width(), [&](Index row, Index column) {
      const auto x = static_cast<int>(column);
      const auto y = static_cast<int>(first_y + row % kBundle);
      const auto z = static_cast<int>(first_z + row / kBundle);
      if (y > grid.centre() || z > grid.centre() - grid.planes_after) return;
      const int r2 = x * x + y * y + z * z;
      const Vector3<float> here{static_cast<float>(x), static_cast<float>(y),
                                static_cast<float>(z)};
      Sum total = at_voxel(in, x, y, z);
      if (source_grid.first_plane > 0) total = total + out[grid.index(x, y, z)];
      const bool reached = on_lattice ? r2 <= limit + 4 * grid.centre() : r2 <= limit;
      for (Index i = 0; reached && i < rotations.size; ++i) {
        const Vector3<float> q = here * matrices[i];
        const Sum copy = on_lattice ? at_voxel(in, static_cast<int>(q.x), static_cast<int>(q.y),
                                               static_cast<int>(q.z))
                                    : interpolate(in, 0, source_grid, q);
        total =
            total + (rises.size > 0 ? turned(copy, phasor(block.read(rises)[i] * here.z)) : copy);
      }
      out.set(grid.index(x, y, z), total);
    });
  }

  template <typename Reader>
  [[nodiscard]] VERGLAS_DEVICE Sum at_voxel(const Reader& in, int x, int y, int z) const {
    const Index at = x < 0 ? source_grid.index(-x, -y, -z) : source_grid.index(x, y, z);
    if (!source_grid.owns(at)) return {};
    return x < 0 ? conj(in[at]) : in[at];
  }
};

/// As AddRotatedSums, for whole grids and rotations about z. Those keep each plane in its place, so
/// a cell has four voxels and serves a whole stack of planes. One block per stack and bundle of
/// rows.
template <bool kIsHelix>
struct AddSpunSums {
  static constexpr bool kGpuOnly = true;
  static constexpr int kLeastBlocks = 1;  ///< A thread has all the loads of a stack in flight.
  static constexpr int kStack = kIsHelix ? 4 : 8;
  static constexpr int kBundle = 8;

  FourierGrid grid;
  View<const Sum> source;
  View<const Matrix3<float>> rotations;
  View<Sum> target;
  View<const Complex> phases{};  ///< For a helix: [rotation][plane of the grid].

  [[nodiscard]] VERGLAS_HOST_DEVICE Index bundles() const { return ceil_div(grid.side(), kBundle); }
  [[nodiscard]] Index blocks() const { return bundles() * ceil_div(grid.side(), kStack); }

  template <typename Block>
  VERGLAS_DEVICE void operator()(Block& block) const {
    const auto in = block.read(source);
    const auto matrices = block.read(rotations);
    const auto out = block.write(target);
    const GridSteps steps(grid);
    const int first_y = static_cast<int>(block.index() % bundles()) * kBundle - grid.centre();
    const int first_z = static_cast<int>(block.index() / bundles()) * kStack - grid.centre();
    const int planes = lesser(kStack, grid.centre() + 1 - first_z);
    const int nearest_z = greater(0, greater(first_z, 1 - first_z - planes));
    const int rows = lesser(kBundle, grid.centre() + 1 - first_y);
    block.for_each(rows, grid.width(), [&](Index row, Index column) {
      const auto x = static_cast<int>(column);
      const int y = first_y + static_cast<int>(row);
      const int room = grid.radius() * grid.radius() - x * x - y * y;
      Registers<Sum, kStack> totals{};
      for (Index i = 0; nearest_z * nearest_z <= room && i < rotations.size; ++i) {
        const Vector3<float> q =
            Vector3<float>{static_cast<float>(x), static_cast<float>(y), 0} * matrices[i];
        const Cell cell(steps, {q.x, q.y, 0});
        const Index rise = cell.sign < 0 ? -steps.plane : steps.plane;
        const Sum signs{1, cell.sign, 1, 1};
        const Sum lower = signs * (1 - cell.y);
        const Sum upper = signs * cell.y;
        VERGLAS_UNROLL
        for (int plane = 0; plane < kStack; ++plane) {
          const Index at = cell.corner + (first_z + lesser(plane, planes - 1)) * rise;
          Sum total = (kIsHelix ? Sum{} : totals[plane]) + in[at] * (lower * (1 - cell.x)) +
                      in[at + 1] * (lower * cell.x) +
                      in[at + steps.width] * (upper * (1 - cell.x)) +
                      in[at + steps.width + 1] * (upper * cell.x);
          if constexpr (kIsHelix) {
            const Index own = grid.centre() + first_z + lesser(plane, planes - 1);
            total = totals[plane] + turned(total, block.read(phases)[i * grid.side() + own]);
          }
          totals[plane] = total;
        }
      }
      VERGLAS_UNROLL
      for (int plane = 0; plane < kStack; ++plane) {
        const int z = first_z + plane;
        const Index at = grid.index(x, y, z);
        if (plane < planes) out.set(at, z * z <= room ? in[at] + totals[plane] : in[at]);
      }
    });
  }
};

/// AddSpunSums with no second volume. One block per plane and its Friedel mate.
struct SpinSumsInPlace {
  static constexpr bool kCpuOnly = true;

  FourierGrid grid;
  View<const Matrix3<float>> rotations;
  View<Sum> sums;
  View<const Complex> phases{};

  [[nodiscard]] Index blocks() const { return grid.radius() + 1; }
};

/// Gives each voxel the sum over a group that takes voxels to voxels, in place and in one pass. The
/// transform is cut into cubes, one of them about the origin, which the group takes to each other.
/// One block per cube, of which the first of each orbit does the work for all.
struct SumOrbits {
  static constexpr int kThreads = kDefaultThreads;
  static constexpr int kReach = 6;
  static constexpr int kEdge = 2 * kReach + 1;
  static constexpr int kCube = kEdge * kEdge * kEdge;
  static constexpr int kSharedBytes = kCube * sizeof(Sum);

  using Point = Vector3<int>;

  FourierGrid grid;                    ///< Whole, and with its Friedel plane folded.
  View<const Matrix3<int>> operators;  ///< The whole group. Each acts as q R.
  View<Sum> sums;

  /// On each side of the middle one.
  [[nodiscard]] VERGLAS_HOST_DEVICE int cubes() const { return (grid.centre() + kReach) / kEdge; }
  [[nodiscard]] Index blocks() const {
    return Index{2 * cubes() + 1} * (2 * cubes() + 1) * (cubes() + 1);
  }

  template <typename Block>
  VERGLAS_DEVICE void operator()(Block& block) const {
    const auto index = static_cast<int>(block.index());
    const int side = 2 * cubes() + 1;
    const Point middle{index / side / side * kEdge, (index % side - cubes()) * kEdge,
                       (index / side % side - cubes()) * kEdge};
    const auto group = block.read(operators);
    if (is_outside(middle) || !leads_orbit(middle, group)) return;
    const auto voxels = block.write(sums);
    const auto totals = block.template shared<Sum>(kCube);
    block.for_each(kCube, [&](Index i) { totals.set(i, {}); });
    for (Index i = 0; i < operators.size; ++i) {
      for_each_image(block, middle, group[i], 1, 0,
                     [&](Index at, int own) { totals.set(own, totals[own] + voxels[at]); });
      for_each_image(block, middle, group[i], -1, 1,
                     [&](Index at, int own) { totals.set(own, totals[own] + conj(voxels[at])); });
    }
    for (Index i = 0; i < operators.size; ++i) {
      for_each_image(block, middle, group[i], 1, 0,
                     [&](Index at, int own) { voxels.set(at, totals[own]); });
      for_each_image(block, middle, group[i], -1, 0,
                     [&](Index at, int own) { voxels.set(at, conj(totals[own])); });
    }
  }

  /// Of all that interpolation reaches from within the radius.
  [[nodiscard]] VERGLAS_HOST_DEVICE bool is_outside(Point middle) const {
    const auto square = [](int own) {
      const int nearest = greater(0, greater(own, -own) - kReach - 1);
      return nearest * nearest;
    };
    return square(middle.x) + square(middle.y) + square(middle.z) > grid.radius() * grid.radius();
  }

  template <typename Reader>
  [[nodiscard]] VERGLAS_DEVICE bool leads_orbit(Point middle, const Reader& group) const {
    const auto rank = [](Point own) {
      return (Index{own.x} * 8 * kMaxBox + own.y) * 8 * kMaxBox + own.z;
    };
    for (Index i = 0; i < operators.size; ++i) {
      const Index other = rank(middle * group[i]);
      if (greater(other, -other) > rank(middle)) return false;
    }
    return true;
  }

  /// A phase of `visit(voxel, its place in the cube)`, for the voxels from `least_x` on that `sign`
  /// times an operator makes of a cube.
  template <typename Block, typename Visit>
  VERGLAS_DEVICE void for_each_image(Block& block, Point middle, const Matrix3<int>& turn, int sign,
                                     int least_x, Visit&& visit) const {
    const Point centre = Point{sign * middle.x, sign * middle.y, sign * middle.z} * turn;
    const Point steps = Point{sign, sign * kEdge, sign * kEdge * kEdge} * turn;
    const int first = greater(least_x, centre.x - kReach);
    const int count = lesser(grid.centre(), centre.x + kReach) + 1 - first;
    if (count <= 0) return;
    block.for_each(kEdge, kEdge, [&](Index plane, Index row) {
      const int dy = static_cast<int>(row) - kReach;
      const int dz = static_cast<int>(plane) - kReach;
      const int y = centre.y + dy;
      const int z = centre.z + dz;
      if (greater(greater(y, -y), greater(z, -z)) > grid.centre()) return;
      const Index start = grid.index(first, y, z);
      const int own = kCube / 2 + (first - centre.x) * steps.x + dy * steps.y + dz * steps.z;
      for (int i = 0; i < count; ++i) visit(start + i, own + i * steps.x);
    });
  }
};

}  // namespace verglas::kernels
