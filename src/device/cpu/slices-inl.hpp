// Trilinear extraction for a vector of points. Highway includes this once per instruction set.
#if defined(VERGLAS_CPU_SLICES_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef VERGLAS_CPU_SLICES_INL
#undef VERGLAS_CPU_SLICES_INL
#else
#define VERGLAS_CPU_SLICES_INL
#endif

#include <hwy/highway.h>

#include <bit>

#include "tile_types.hpp"

HWY_BEFORE_NAMESPACE();
namespace verglas::device::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

using Floats = hn::CappedTag<float, kTile>;
using Vector = hn::Vec<Floats>;
using Indices = hn::RebindToUnsigned<Floats>;

/// Narrower vectors cover a tile in several rounds.
inline constexpr int kWidth = static_cast<int>(hn::MaxLanes(Floats()));

/// What a Vector holds, with the operators that the kernels' formulas use.
using Plain = float __attribute__((vector_size(kWidth * sizeof(float))));

HWY_INLINE Vector splat(float value) { return hn::Set(Floats(), value); }
HWY_INLINE Vector zero() { return hn::Zero(Floats()); }
HWY_INLINE Vector load(const Lanes& lanes, int lane) { return hn::Load(Floats(), lanes.at(lane)); }
HWY_INLINE void store(Vector value, Lanes& lanes, int lane) {
  hn::Store(value, Floats(), lanes.at(lane));
}
HWY_INLINE Vector blend(Vector from, Vector to, Vector share) {
  return hn::MulAdd(to - from, share, from);
}

/// Transposes the 4 x 4 matrix in each 128-bit block.
HWY_INLINE void transpose(Vector& a, Vector& b, Vector& c, Vector& d) {
  const Floats floats;
  const hn::Repartition<double, Floats> pairs;
  const auto ab_low = hn::BitCast(pairs, hn::InterleaveLower(floats, a, b));
  const auto ab_high = hn::BitCast(pairs, hn::InterleaveUpper(floats, a, b));
  const auto cd_low = hn::BitCast(pairs, hn::InterleaveLower(floats, c, d));
  const auto cd_high = hn::BitCast(pairs, hn::InterleaveUpper(floats, c, d));
  a = hn::BitCast(floats, hn::InterleaveLower(pairs, ab_low, cd_low));
  b = hn::BitCast(floats, hn::InterleaveUpper(pairs, ab_low, cd_low));
  c = hn::BitCast(floats, hn::InterleaveLower(pairs, ab_high, cd_high));
  d = hn::BitCast(floats, hn::InterleaveUpper(pairs, ab_high, cd_high));
}

/// kernels::Cell for each lane of a vector.
struct alignas(32) Cells {
  /// The corner of a cell that belongs to another slab.
  static constexpr std::uint32_t kElsewhere = ~0U;
  std::array<std::uint32_t, kTile> corners;
  Lanes x, y, z;
  Lanes sign;  ///< The sign bit is set where the cell holds the Friedel mate.
};

struct ComplexVector {
  Vector re, im;
};

HWY_INLINE ComplexVector times(kernels::Complex a, ComplexVector b) {
  return {hn::MulSub(splat(a.re), b.re, splat(a.im) * b.im),
          hn::MulAdd(splat(a.re), b.im, splat(a.im) * b.re)};
}

/// Finds the cells of points. That is a loop of its own wherever it is used, so that the loads of
/// interpolation, which often miss the cache, need not wait for it.
class Locator {
 public:
  HWY_INLINE explicit Locator(kernels::FourierGrid grid)
      : grid_(grid),
        plane_(static_cast<std::uint32_t>(grid.plane())),
        origin_(static_cast<std::uint32_t>(grid.index(0, 0, 0)) -
                std::bit_cast<std::uint32_t>(kToBits) * (plane_ + 1)),
        row_(static_cast<float>(grid.width())) {}

  HWY_INLINE void locate(Vector x, Vector y, Vector z, Cells& out) const {
    const Indices indices;
    const Vector sign = hn::And(x, hn::SignBit(Floats()));
    x = hn::Xor(x, sign);
    y = hn::Xor(y, sign);
    z = hn::Xor(z, sign);
    const Vector low_x = hn::Floor(x);
    const Vector low_y = hn::Floor(y);
    const Vector low_z = hn::Floor(z);
    const auto in_plane =
        hn::BitCast(indices, hn::MulAdd(low_y, splat(row_), low_x + splat(kToBits)));
    const auto planes_before = hn::BitCast(indices, low_z + splat(kToBits));
    auto corners =
        planes_before * hn::Set(indices, plane_) + (in_plane + hn::Set(indices, origin_));
    if (!grid_.is_whole()) {
      const auto outside =
          hn::Or(low_z < splat(static_cast<float>(grid_.first_plane - grid_.centre())),
                 low_z >= splat(static_cast<float>(grid_.centre() - grid_.planes_after)));
      corners = hn::Or(corners, hn::BitCast(indices, hn::VecFromMask(Floats(), outside)));
    }
    hn::Store(corners, indices, out.corners.data());
    store(x - low_x, out.x, 0);
    store(y - low_y, out.y, 0);
    store(z - low_z, out.z, 0);
    store(sign, out.sign, 0);
  }

  /// Of one slice, at a vector of pixels.
  HWY_INLINE void locate(const kernels::SlicePlane& plane, Vector kx, Vector ky, Cells& out) const {
    Vector x = hn::MulAdd(ky, splat(plane.y.x), kx * splat(plane.x.x));
    Vector y = hn::MulAdd(ky, splat(plane.y.y), kx * splat(plane.x.y));
    Vector z = hn::MulAdd(ky, splat(plane.y.z), kx * splat(plane.x.z));
    if (HWY_UNLIKELY(plane.bend != 0)) {
      const kernels::Vector3<float> up = plane.normal();
      const Vector height = hn::MulAdd(kx, kx, ky * ky) * splat(plane.bend);
      x = hn::MulAdd(height, splat(up.x), x);
      y = hn::MulAdd(height, splat(up.y), y);
      z = hn::MulAdd(height, splat(up.z), z);
    }
    locate(x, y, z, out);
  }

 private:
  /// Adding this to a whole number under 2^22 leaves that number, plus a constant, in the bits.
  static constexpr float kToBits = 0x1.8p23F;

  kernels::FourierGrid grid_;
  std::uint32_t plane_;
  std::uint32_t origin_;
  float row_;
};

/// The cells of one column of pixels for a tile of slices, in the order of kernels::PixelDisc.
HWY_INLINE void locate_column(kernels::FourierGrid grid, const TilePlanes& planes, int lane, int kx,
                              int pairs, Cells* HWY_RESTRICT cells) {
  const Locator locator(grid);
  const auto along = [&](int axis, Vector ky) {
    return hn::MulAdd(ky, load(planes.y[axis], lane),
                      load(planes.x[axis], lane) * splat(static_cast<float>(kx)));
  };
  Vector ky = zero();
  for (Index i = 0; i < pairs; ++i, ky = ky + splat(1)) {
    const Vector below = hn::Neg(ky);
    locator.locate(along(0, ky), along(1, ky), along(2, ky), cells[2 * i]);
    locator.locate(along(0, below), along(1, below), along(2, below), cells[2 * i + 1]);
  }
}

/// Four floats from `low` and, if there is room, four from `high`.
template <typename Tag = Floats>
HWY_INLINE Vector load_blocks(const float* low, const float* high) {
  if constexpr (hn::MaxLanes(Tag()) == 4) {
    return hn::LoadU(Tag(), low);
  } else {
    const hn::Half<Tag> half;
    return hn::Combine(Tag(), hn::LoadU(half, high), hn::LoadU(half, low));
  }
}

/// Gives the pixels without weight a cell that exists, since their own may not.
template <typename Pixel>
HWY_INLINE void park_unweighted(const Pixel* image, int count, Cells* cells) {
  for (int i = 0; i < count; ++i) {
    if (image[i].weight == 0) cells[i].corners = {};
  }
}

/// Scoring::score for each orientation of a tile.
HWY_INLINE Lanes scores_of(const kernels::Scoring& scoring, const Lanes& cross, const Lanes& norm,
                           const Lanes& log_priors, float shift_log_prior = 0) {
  Lanes scores;
  VERGLAS_VECTORISE
  for (int lane = 0; lane < kTile; ++lane) {
    scores.values[lane] = scoring.score(cross.values[lane], norm.values[lane],
                                        log_priors.values[lane] + shift_log_prior);
  }
  return scores;
}

/// Reads one class's transform. Neighbours in x are 16 contiguous bytes, so plain loads take the
/// place of the slower gather instructions.
class Interpolator {
 public:
  /// Whether a vector's lanes are neighbouring slices, which share cache lines, or pixels.
  enum class Across : std::uint8_t { kSlices, kPixels };

  /// What the cells hold, which for some lanes is a Friedel mate, and its rise along each axis.
  struct Sloped {
    ComplexVector value, x, y, z;
  };

  HWY_INLINE Interpolator(const kernels::References& references, int class_index,
                          Across across = Across::kSlices)
      : voxels_(references.voxels.data + references.first_voxel(class_index)),
        row_(references.grid.width()),
        plane_(references.grid.plane()),
        is_planar_(references.grid.planar),
        misses_cache_(!is_planar_ && (across == Across::kPixels || references.grid.radius() > 80)),
        is_whole_(references.grid.is_whole()) {}

  [[nodiscard]] HWY_INLINE Sloped sloped_at(const Cells& cells) const {
    const Vector y = load(cells.y, 0);
    const Vector z = load(cells.z, 0);
    Rises a = rises<0>(cells, y, z);
    Rises b = rises<1>(cells, y, z);
    Rises c = rises<2>(cells, y, z);
    Rises d = rises<3>(cells, y, z);
    transpose(a.value, b.value, c.value, d.value);
    transpose(a.y, b.y, c.y, d.y);
    transpose(a.z, b.z, c.z, d.z);
    const Vector x = load(cells.x, 0);
    return {{blend(a.value, c.value, x), blend(b.value, d.value, x)},
            {c.value - a.value, d.value - b.value},
            {blend(a.y, c.y, x), blend(b.y, d.y, x)},
            {blend(a.z, c.z, x), blend(b.z, d.z, x)}};
  }

  HWY_INLINE void prefetch(const Cells& cells) const {
    for (int lane = 0; lane < kWidth; ++lane) {
      const kernels::Complex* corner = voxels_ + cells.corners[lane];
      for (const Index offset : {Index{0}, row_, plane_, plane_ + row_})
        __builtin_prefetch(corner + offset);
    }
  }

  [[nodiscard]] HWY_INLINE ComplexVector at(const Cells& cells) const {
    const Vector y = load(cells.y, 0);
    const Vector z = load(cells.z, 0);
    Vector a = neighbours<0>(cells, y, z);
    Vector b = neighbours<1>(cells, y, z);
    Vector c = neighbours<2>(cells, y, z);
    Vector d = neighbours<3>(cells, y, z);
    transpose(a, b, c, d);
    const Vector x = load(cells.x, 0);
    return {blend(a, c, x), hn::Xor(blend(b, d, x), load(cells.sign, 0))};
  }

  /// Interpolates a column of cells, fetching a little ahead.
  HWY_INLINE void column(const Cells* HWY_RESTRICT cells, int count, ComplexLanes* HWY_RESTRICT out,
                         int lane) const {
    if (!is_whole_) return column_in_slab(cells, count, out, lane);
    constexpr int kAhead = 2;
    for (int i = 0; i < count; ++i) {
      if (misses_cache_ && i + kAhead < count) prefetch(cells[i + kAhead]);
      const ComplexVector value = at(cells[i]);
      store(value.re, out[i].re, lane);
      store(value.im, out[i].im, lane);
    }
  }

 private:
  HWY_NOINLINE void column_in_slab(const Cells* cells, int count, ComplexLanes* out,
                                   int lane) const {
    const Indices indices;
    for (int i = 0; i < count; ++i) {
      const auto corners = hn::Load(indices, cells[i].corners.data());
      const auto outside = corners == hn::Set(indices, Cells::kElsewhere);
      ComplexVector value{zero(), zero()};
      if (!hn::AllTrue(indices, outside)) {
        Cells own = cells[i];
        hn::Store(hn::IfThenZeroElse(outside, corners), indices, own.corners.data());
        value = at(own);
      }
      store(hn::IfThenZeroElse(hn::RebindMask(Floats(), outside), value.re), out[i].re, lane);
      store(hn::IfThenZeroElse(hn::RebindMask(Floats(), outside), value.im), out[i].im, lane);
    }
  }

  struct Rises {
    Vector value, y, z;
  };

  /// As `neighbours`, with their rises.
  template <int kLane>
  [[nodiscard]] HWY_INLINE Rises rises(const Cells& cells, Vector all_y, Vector all_z) const {
    const kernels::Complex* low = voxels_ + cells.corners[kLane];
    const kernels::Complex* high = voxels_ + cells.corners[kLane + kWidth - 4];
    const Vector y = hn::Broadcast<kLane>(all_y);
    const Vector z = hn::Broadcast<kLane>(all_z);
    const Vector first = pairs(low, high, 0);
    const Vector second = pairs(low, high, plane_);
    const Vector near_rise = pairs(low, high, row_) - first;
    const Vector far_rise = pairs(low, high, plane_ + row_) - second;
    const Vector near = hn::MulAdd(near_rise, y, first);
    const Vector far = hn::MulAdd(far_rise, y, second);
    return {blend(near, far, z), blend(near_rise, far_rise, z), far - near};
  }

  /// For lane kLane of each 128-bit block, the two neighbours in x, interpolated in y and z.
  template <int kLane>
  [[nodiscard]] HWY_INLINE Vector neighbours(const Cells& cells, Vector all_y, Vector all_z) const {
    const kernels::Complex* low = voxels_ + cells.corners[kLane];
    const kernels::Complex* high = voxels_ + cells.corners[kLane + kWidth - 4];
    const Vector y = hn::Broadcast<kLane>(all_y);
    const Vector near = blend(pairs(low, high, 0), pairs(low, high, row_), y);
    if (is_planar_) return near;
    const Vector far = blend(pairs(low, high, plane_), pairs(low, high, plane_ + row_), y);
    return blend(near, far, hn::Broadcast<kLane>(all_z));
  }

  static HWY_INLINE Vector pairs(const kernels::Complex* low, const kernels::Complex* high,
                                 Index offset) {
    return load_blocks(&low[offset].re, &high[offset].re);
  }

  const kernels::Complex* voxels_;
  Index row_;
  Index plane_;
  bool is_planar_;
  bool misses_cache_;
  bool is_whole_;
};

}  // namespace verglas::device::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
