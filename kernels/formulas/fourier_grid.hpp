#pragma once

#include <cmath>

#include "kernels/formulas/complex.hpp"
#include "kernels/formulas/rotation.hpp"

namespace verglas::kernels {

/// One voxel of the weighted sums: the data sum D and the weight sum W. Its 16 bytes are one
/// vector load, and one atomic addition on recent GPUs.
struct alignas(16) Sum {
  float re;
  float im;
  float weight;
  float unused;  ///< Always 0. Arithmetic includes it, so that it compiles to whole vectors.
};

VERGLAS_HOST_DEVICE inline Sum operator+(Sum a, Sum b) {
  return {a.re + b.re, a.im + b.im, a.weight + b.weight, a.unused + b.unused};
}
VERGLAS_HOST_DEVICE inline Sum operator*(Sum a, float b) {
  return {a.re * b, a.im * b, a.weight * b, a.unused * b};
}
VERGLAS_HOST_DEVICE inline Sum operator*(Sum a, Sum b) {
  return {a.re * b.re, a.im * b.im, a.weight * b.weight, a.unused * b.unused};
}
VERGLAS_HOST_DEVICE inline Sum conj(Sum a) { return {a.re, -a.im, a.weight, a.unused}; }

/// The half x >= 0 of a padded 3D transform, cropped to a radius. x runs fastest; y and z are
/// centred. A margin of one voxel lets interpolation at the radius go unchecked.
/// It may stand for a slab of the planes in z, from whose start indices then count.
struct FourierGrid {
  int shells;  ///< The radius in unpadded voxels: half the current image size.
  int padding;
  /// Of a 2D class: the plane z = 0, and an empty one above it so that cells are as in 3D.
  bool planar = false;
  int first_plane = 0;
  int planes_after = 0;

  [[nodiscard]] VERGLAS_HOST_DEVICE FourierGrid slab(int first, int count) const {
    return {shells, padding, planar, first, depth() - first - count};
  }
  /// The planes of the whole grid.
  [[nodiscard]] VERGLAS_HOST_DEVICE int depth() const { return planar ? 2 : side(); }
  [[nodiscard]] VERGLAS_HOST_DEVICE int planes() const {
    return depth() - first_plane - planes_after;
  }
  /// The z of one of the slab's planes.
  [[nodiscard]] VERGLAS_HOST_DEVICE int z_of(Index own_plane) const {
    return static_cast<int>(own_plane) + first_plane - (planar ? 0 : centre());
  }
  /// z^2, but beyond any radius for the empty plane.
  [[nodiscard]] VERGLAS_HOST_DEVICE int z_squared(int z) const {
    return planar && z != 0 ? 1 << 28 : z * z;
  }
  [[nodiscard]] VERGLAS_HOST_DEVICE bool is_whole() const {
    return first_plane + planes_after == 0;
  }
  /// Slabs that are interpolated in overlap by a plane, which belongs to the later one.
  [[nodiscard]] VERGLAS_HOST_DEVICE int owned_planes() const {
    return planes() - (planes_after > 0 ? 1 : 0);
  }
  [[nodiscard]] VERGLAS_HOST_DEVICE bool owns(Index index) const {
    return index >= 0 && index < owned_planes() * plane();
  }

  [[nodiscard]] VERGLAS_HOST_DEVICE int radius() const { return shells * padding; }
  [[nodiscard]] VERGLAS_HOST_DEVICE int centre() const { return radius() + 1; }
  [[nodiscard]] VERGLAS_HOST_DEVICE int width() const { return radius() + 2; }
  [[nodiscard]] VERGLAS_HOST_DEVICE int side() const { return 2 * radius() + 3; }
  [[nodiscard]] VERGLAS_HOST_DEVICE Index plane() const { return Index{side()} * width(); }
  /// Of the whole grid.
  [[nodiscard]] VERGLAS_HOST_DEVICE Index voxels() const { return plane() * depth(); }
  [[nodiscard]] VERGLAS_HOST_DEVICE Index index(int x, int y, int z) const {
    return (z - z_of(0)) * plane() + Index{y + centre()} * width() + x;
  }
};

/// What it takes to find a cell of a FourierGrid. A GPU is short of registers to keep these in, and
/// would work them out again for each point; so its hot kernels get them from the host.
struct GridSteps {
  int side;
  int width;
  Index plane;
  int first_z;
  int origin_row;  ///< Where y = z = 0 lies, or would.
  unsigned owned_planes;

  VERGLAS_HOST_DEVICE GridSteps(const FourierGrid& grid)
      : side(grid.side()),
        width(grid.width()),
        plane(grid.plane()),
        first_z(grid.z_of(0)),
        origin_row(grid.centre() - first_z * side),
        owned_planes(grid.owned_planes()) {}
};

/// The eight voxels around a point of a FourierGrid.
struct Cell {
  Index corner;
  float x, y, z;  ///< The point's place in the cell, each in [0, 1).
  float sign;     ///< -1 if the point had x < 0, so that the cell holds its Friedel mate.
  bool is_owned;  ///< As FourierGrid::owns has it. If not, `corner` means nothing.

  VERGLAS_HOST_DEVICE Cell(const GridSteps& steps, Vector3<float> q) : sign(q.x < 0 ? -1 : 1) {
    q = {std::fabs(q.x), sign * q.y, sign * q.z};
    const Vector3<float> low{std::floor(q.x), std::floor(q.y), std::floor(q.z)};
    // Long integers take a GPU several instructions, so only the last product is one.
    const int row =
        static_cast<int>(low.z) * steps.side + static_cast<int>(low.y) + steps.origin_row;
    corner = Index{row} * steps.width + static_cast<int>(low.x);
    is_owned = static_cast<unsigned>(static_cast<int>(low.z) - steps.first_z) < steps.owned_planes;
    x = q.x - low.x;
    y = q.y - low.y;
    z = q.z - low.z;
  }

  /// Calls `visit(index, weight)` for the first voxel of each of the four rows along x.
  template <typename Visit>
  VERGLAS_DEVICE static void for_each_row(const GridSteps& steps, Index corner, float y, float z,
                                          Visit&& visit) {
    VERGLAS_UNROLL
    for (int row = 0; row < 4; ++row) {
      visit(corner + Index{row % 2} * steps.width + row / 2 * steps.plane,
            (row % 2 == 0 ? 1 - y : y) * (row / 2 == 0 ? 1 - z : z));
    }
  }

  /// Trilinear interpolation, in a volume that starts at `volume[first]`. A slab gives 0 outside
  /// itself, so the values of all slabs add up to that of the whole.
  template <typename Reader>
  [[nodiscard]] VERGLAS_DEVICE auto value_in(const Reader& volume, Index first,
                                             const GridSteps& steps) const {
    std::remove_cvref_t<decltype(volume[0])> value{};
    if (!is_owned) return value;
    for_each_row(steps, first + corner, y, z, [&](Index i, float weight) {
      value = value + volume[i] * (weight * (1 - x));
      value = value + volume[i + 1] * (weight * x);
    });
    value.im *= sign;
    return value;
  }
};

/// The value at `q`, in padded voxels.
template <typename Reader>
VERGLAS_DEVICE auto interpolate(const Reader& volume, Index first, const GridSteps& steps,
                                Vector3<float> q) {
  return Cell(steps, q).value_in(volume, first, steps);
}

/// The plane that an image occupies in a padded transform.
struct SlicePlane {
  Vector3<float> x;
  Vector3<float> y;
  /// A cap of the Ewald sphere lies off the plane by this times (u^2 + v^2) times `normal()`.
  float bend = 0;

  [[nodiscard]] VERGLAS_HOST_DEVICE static SlicePlane of(const Matrix3<float>& a, int padding) {
    const auto p = static_cast<float>(padding);
    return {{p * a.x.x, p * a.x.y, p * a.x.z}, {p * a.y.x, p * a.y.y, p * a.y.z}};
  }

  [[nodiscard]] VERGLAS_HOST_DEVICE Vector3<float> at(float u, float v) const {
    return {u * x.x + v * y.x, u * x.y + v * y.y, u * x.z + v * y.z};
  }
  [[nodiscard]] VERGLAS_HOST_DEVICE Vector3<float> normal() const {
    return {x.y * y.z - x.z * y.y, x.z * y.x - x.x * y.z, x.x * y.y - x.y * y.x};
  }
  [[nodiscard]] VERGLAS_HOST_DEVICE Vector3<float> bent_at(float u, float v) const {
    const Vector3<float> flat = at(u, v);
    if (bend == 0) return flat;
    const Vector3<float> up = normal();
    const float height = bend * (u * u + v * v);
    return {flat.x + height * up.x, flat.y + height * up.y, flat.z + height * up.z};
  }
  [[nodiscard]] VERGLAS_HOST_DEVICE Vector3<float> at(int kx, int ky) const {
    return at(static_cast<float>(kx), static_cast<float>(ky));
  }
};

}  // namespace verglas::kernels
