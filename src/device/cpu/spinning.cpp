// Symmetry about z. A rotation mixes a plane of the half transform only with its Friedel mate, so
// each such pair is copied aside, where it stays in the cache, and then summed in place.

#include <bit>
#include <memory>

#include "tile_types.hpp"
#include "tuned_kernels.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "src/device/cpu/spinning.cpp"
#include <hwy/foreach_target.h>

#include "columns-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace verglas::device::cpu::HWY_NAMESPACE {
namespace {

using kernels::Sum;

/// The voxels at z and -z.
struct alignas(32) VoxelPair {
  Sum above, below;

  [[nodiscard]] HWY_INLINE Vector at(int lane) const {
    return hn::Load(Floats(), &above.re + lane);
  }
  HWY_INLINE void set(int lane, Vector value) { hn::Store(value, Floats(), &above.re + lane); }
};

static_assert(sizeof(VoxelPair) == sizeof(Lanes));

class PlaneSpinner {
 public:
  PlaneSpinner(const kernels::SpinSumsInPlace& kernel, int z)
      : kernel_(kernel),
        flat_{kernel.grid.shells, kernel.grid.padding, true},
        z_(z),
        pairs_(std::make_unique_for_overwrite<VoxelPair[]>(flat_.plane())),  // NOLINT(*-c-arrays)
        cells_(vectors_for(flat_.width())),
        totals_(2 * Index{flat_.width()}) {}

  void run() {
    // A cell reaches under two voxels beyond its point.
    const int room = flat_.radius() * flat_.radius() - z_ * z_;
    const int reach = std::min(flat_.centre(), whole_root(room) + 2);
    for (int y = -reach; y <= reach; ++y) {
      const int nearest = std::max(0, std::abs(y) - 1);
      const int count = std::min(flat_.width(), whole_root(room - nearest * nearest) + 3);
      const Sum* above = row(y, z_);
      const Sum* below = row(y, -z_);
      VoxelPair* out = &pairs_[flat_.index(0, y, 0)];
      for (int x = 0; x < count; ++x) out[x] = {above[x], below[x]};
    }
    for (int y = -whole_root(room); y * y <= room; ++y) add_row(y, whole_root(room - y * y) + 1);
  }

 private:
  static int whole_root(int square) { return static_cast<int>(std::sqrt(std::max(0, square))); }

  [[nodiscard]] Sum* row(int y, int z) const {
    return kernel_.sums.data + kernel_.grid.index(0, y, z);
  }

  void add_row(int y, int count) {
    std::fill_n(totals_.begin(), 2 * count, VoxelPair{});
    for (Index i = 0; i < kernel_.rotations.size; ++i) add_copy(i, y, count);
    const VoxelPair* own = &pairs_[flat_.index(0, y, 0)];
    const VoxelPair* totals = totals_.data();
    Sum* above = row(y, z_);
    Sum* below = row(y, -z_);
    for (int x = 0; x < count; ++x, totals += 2) {
      const Sum signs{1, -1, 1, 1};
      above[x] = own[x].above + totals[0].above + totals[1].below * signs;
      below[x] = own[x].below + totals[0].below + totals[1].above * signs;
    }
  }

  /// A point with x < 0 is the conjugate of one in the other plane, whose phase is the conjugate
  /// too. So such points only need a total of their own, to be turned over at the end.
  HWY_NOINLINE void add_copy(Index rotation, int y, int count) {
    const kernels::Matrix3<float> turn = kernel_.rotations.data[rotation];
    const kernels::Complex phase =
        kernel_.phases.size > 0 ? kernel_.phases.data[rotation * flat_.side() + flat_.centre() + z_]
                                : kernels::Complex{1, 0};
    const VoxelPair cosines{{phase.re, phase.re, 1, 1}, {phase.re, phase.re, 1, 1}};
    const VoxelPair sines{{-phase.im, phase.im, 0, 0}, {phase.im, -phase.im, 0, 0}};
    const Locator locator(flat_);
    const auto height = static_cast<float>(y);
    Cells* HWY_RESTRICT cells = cells_.data();
    for (int i = 0; i < vectors_for(count); ++i) {
      const Vector x = hn::Iota(Floats(), static_cast<float>(i * kWidth));
      locator.locate(hn::MulAdd(x, splat(turn.x.x), splat(height * turn.y.x)),
                     hn::MulAdd(x, splat(turn.x.y), splat(height * turn.y.y)), zero(), cells[i]);
    }
    const VoxelPair* pairs = pairs_.get();
    VoxelPair* HWY_RESTRICT totals = totals_.data();
    const Index next_row = flat_.width();
    for (int lane = 0; lane < kTile; lane += kWidth) {
      const Vector cosine = cosines.at(lane);
      const Vector sine = sines.at(lane);
      for (unsigned x = 0; x < static_cast<unsigned>(count); ++x) {
        const Cells& cell = cells[x / kWidth];
        const unsigned own = x % kWidth;
        const VoxelPair* corner = pairs + cell.corners[own];
        const Vector across = splat(cell.x.values[own]);
        const Vector value =
            blend(blend(corner[0].at(lane), corner[1].at(lane), across),
                  blend(corner[next_row].at(lane), corner[next_row + 1].at(lane), across),
                  splat(cell.y.values[own]));
        VoxelPair& total = totals[2 * x + (std::bit_cast<unsigned>(cell.sign.values[own]) >> 31U)];
        total.set(lane, hn::MulAdd(value, cosine,
                                   hn::MulAdd(hn::Shuffle2301(value), sine, total.at(lane))));
      }
    }
  }

  const kernels::SpinSumsInPlace& kernel_;
  kernels::FourierGrid flat_;
  int z_;
  std::unique_ptr<VoxelPair[]> pairs_;  // NOLINT(*-c-arrays): a vector would zero it.
  std::vector<Cells> cells_;
  std::vector<VoxelPair> totals_;  ///< [x][as it is, turned over].
};

void spin_planes(const kernels::SpinSumsInPlace& kernel, int z) { PlaneSpinner(kernel, z).run(); }

}  // namespace
}  // namespace verglas::device::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace verglas::device::cpu {

HWY_EXPORT(spin_planes);

void run_tuned(const kernels::SpinSumsInPlace& kernel, int threads) {
  share_out(kernel.blocks(), threads,
            [&](Index z) { HWY_DYNAMIC_DISPATCH(spin_planes)(kernel, static_cast<int>(z)); });
}

}  // namespace verglas::device::cpu
#endif
