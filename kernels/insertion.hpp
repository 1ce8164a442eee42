#pragma once

#include "kernels/formulas/exact_sum.hpp"
#include "kernels/poses.hpp"

namespace verglas::kernels {

/// What one pixel of one orientation adds to D and W, and how well its slice fits the image.
/// `Real` is a float, or a CPU's vector of them.
template <typename Real>
struct PixelTerms {
  /// A complex number, or one for each lane.
  struct Pair {
    Real re, im;
  };

  /// A SumPixel, or one for each lane.
  struct Image {
    Pair masked, unmasked;
    Real weight, sum_weight;
  };

  Pair data;
  Real weight;
  Real cross;        ///< Re(X conj Y), over sigma^2 and weighted by the poses.
  Real norm_weight;  ///< Times `power`, that is |Y|^2 likewise.
  Real power;

  /// `phases` is the weighted sum of the phases that undo the shifts, and `total` that of their
  /// weights. With `residuals`, D takes the image less its prediction.
  VERGLAS_HOST_DEVICE PixelTerms(const Image& image, const Pair& phases, float total,
                                 const Pair& slice, bool residuals)
      : data(times(image.unmasked, phases)),
        weight(total * image.sum_weight),
        norm_weight(total * image.weight),
        power(slice.re * slice.re + slice.im * slice.im) {
    const Pair masked = times(image.masked, phases);
    cross = masked.re * slice.re + masked.im * slice.im;
    if (residuals) data = {data.re - slice.re * weight, data.im - slice.im * weight};
  }

  VERGLAS_HOST_DEVICE static Pair times(const Pair& a, const Pair& b) {
    return {a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};
  }
};

/// Adds a list of poses of one observation of each particle to the sums D and W, and measures how
/// well they fit in each shell. Neighbours that share a slice merge into a single image first. One
/// block per pose, of which the first of such neighbours does the work.
struct InsertPoses {
  static constexpr int kThreads = kDefaultThreads;
  static constexpr int kLeastBlocks = 4;

  struct WeightedShift {
    Complex turns;  ///< What undoing it does to kx = 1, and to ky = 1.
    float weight;
  };
  /// A pixel's cell, in sums of under 2^32 voxels. One that adds nothing is kNowhere.
  struct alignas(16) Spot {
    static constexpr std::uint32_t kNowhere = ~0U;

    std::uint32_t corner;
    float x, y, z;
  };
  struct Fit {
    static constexpr int kNoShell = -1;

    float cross;
    float norm;
    int shell;
  };
  static constexpr int kParts = 3;  ///< Of a voxel: D's two, and W.
  static constexpr int kSharedBytes =
      kThreads * (sizeof(Spot) + kParts * sizeof(float) + sizeof(Fit) + sizeof(WeightedShift)) +
      2 * sizeof(double) * kMaxShells + sizeof(SlicePlane) + sizeof(float);

  /// A block's shared memory. The first three have what it has worked out for a stretch of pixels.
  template <typename Block>
  struct Shared {
    template <typename T>
    using Array = typename Block::template Writer<T>;

    Array<Spot> spots;
    Array<float> terms;
    Array<Fit> fits;
    Array<double> shell_fits;
    Array<WeightedShift> shifts;
    Array<SlicePlane> plane;
    Array<float> blur;
  };

  PoseList list;
  References references;  ///< Without voxels, nothing is fitted.
  PixelDisc disc;
  int occupied_radius;  ///< Beyond it the references count as empty.
  View<const ImageParameters> parameters;
  View<const SumPixel> images;  ///< [particle][pixel].
  SumViews sums;                ///< The same part of the classes and grid as `references`.
  SumRounding rounding;
  /// [particle][shell][Re(X conj Y), |Y|^2], both over sigma^2 and weighted by the poses.
  View<double> shell_fits;
  bool residuals = false;

  [[nodiscard]] Index blocks() const { return list.poses.size; }
  /// The largest kx^2 + ky^2 at which a slice is looked up; negative for none.
  [[nodiscard]] VERGLAS_HOST_DEVICE int last_fitted_square() const {
    return references.voxels.size > 0 ? occupied_radius * occupied_radius : -1;
  }

  template <typename Block>
  VERGLAS_DEVICE void operator()(Block& block) const {
    const auto poses = block.read(list.poses);
    const WeightedPose pose = poses[block.index()];
    if (!references.has(pose.class_index) || !leads_run(poses, block.index())) return;
    const Shared<Block> shared{block.template shared<Spot>(kThreads),
                               block.template shared<float>(kThreads * kParts),
                               block.template shared<Fit>(kThreads),
                               block.template shared<double>(2 * kMaxShells),
                               block.template shared<WeightedShift>(kThreads),
                               block.template shared<SlicePlane>(1),
                               block.template shared<float>(1)};
    const Index fit_count = 2 * Index{disc.radius + 1};
    block.for_each(fit_count, [&](Index i) {
      shared.shell_fits.set(i, 0);
      if (i > 0) return;
      shared.blur.set(0, list.blurs.size > 0 ? block.read(list.blurs)[pose.particle] : 0);
      shared.plane.set(0, block.read(parameters)[pose.particle].plane(list.rotation(pose),
                                                                      references.grid.padding));
    });
    const auto ahead = static_cast<int>(lesser<Index>(kThreads, list.poses.size - block.index()));
    const int count = -block.max(ahead, [&](Index i) {
      const WeightedPose next = poses[block.index() + i];
      shared.shifts.set(i, {next.shift * list.shift_turns * -1, next.weight});
      return next.shares_slice_with(pose) ? -ahead : -static_cast<int>(i);
    });
    insert(block, pose.particle, pose.class_index, count, shared);
    const auto out = block.accumulate(shell_fits);
    block.for_each(fit_count, [&](Index i) {
      if (shared.shell_fits[i] != 0) out.add(pose.particle * fit_count + i, shared.shell_fits[i]);
    });
  }

  /// Neighbours that share a slice go in runs of up to kThreads.
  template <typename Reader>
  VERGLAS_DEVICE static bool leads_run(const Reader& poses, Index index) {
    const auto shares = [&](Index back) {
      return back <= index && poses[index - back].shares_slice_with(poses[index]);
    };
    if (!shares(1)) return true;
    if (!shares(kThreads)) return false;
    Index before = 1;
    while (shares(before + 1)) ++before;
    return before % kThreads == 0;
  }

  /// One orientation, with so many shifts.
  template <typename Block>
  VERGLAS_DEVICE void insert(Block& block, Index particle, int class_index, int shift_count,
                             const Shared<Block>& shared) const {
    const auto pixel_count = static_cast<int>(disc.pixels.size);
    const auto image = block.read(images.slice(particle * pixel_count, pixel_count));
    const auto pixels = block.read(disc.pixels);
    const auto voxels = block.read(references.voxels);
    const auto plain = block.accumulate(parts_of<float>(sums.plain));
    const auto exact = block.accumulate(parts_of<double>(sums.exact));
    const Index first_voxel = references.first_voxel(class_index);
    for (int first = 0; first < pixel_count; first += kThreads) {
      block.each_thread([&](int i) {
        shared.spots.set(i, {Spot::kNowhere, 0, 0, 0});
        shared.fits.set(i, {0, 0, Fit::kNoShell});
        if (first + i < pixel_count)
          prepare(i, pixels[first + i], image[first + i], voxels, first_voxel, shift_count, shared);
      });
      block.each_thread([&](int thread) {
        add_fits(thread, shared);
        if (sums.exact.size == 0) {
          return scatter(thread, first_voxel, shared, [&](Index voxel, int part, float term) {
            plain.add(voxel * (kParts + 1) + part, term);
          });
        }
        scatter(thread, first_voxel, shared, [&](Index voxel, int part, float term) {
          exact.add(voxel * kParts + part,
                    (part < 2 ? rounding.data : rounding.weight).round(term));
        });
      });
    }
  }

  template <typename Part, typename Voxel>
  VERGLAS_DEVICE static View<Part> parts_of(View<Voxel> voxels) {
    return {reinterpret_cast<Part*>(voxels.data), voxels.bytes() / Index{sizeof(Part)}};
  }

  template <typename Reader, typename Arrays>
  VERGLAS_DEVICE void prepare(int i, Pixel pixel, const SumPixel& value, const Reader& voxels,
                              Index first_voxel, int shift_count, const Arrays& shared) const {
    const Complex k{static_cast<float>(pixel.kx), static_cast<float>(pixel.ky)};
    const Cell cell(references.steps, shared.plane[0].bent_at(k.re, k.im));
    if (value.weight == 0 || !cell.is_owned) return;
    shared.spots.set(i, {static_cast<std::uint32_t>(cell.corner), cell.x, cell.y, cell.z});
    const bool is_fitted = pixel.kx * pixel.kx + pixel.ky * pixel.ky <= last_fitted_square();
    const Complex slice =
        is_fitted ? cell.value_in(voxels, first_voxel, references.steps) : Complex{0, 0};
    Complex merged{0, 0};
    float total = 0;
#ifdef __CUDACC__
#pragma unroll 2  // Any more, and registers spill on sm_100.
#endif
    for (int s = 0; s < shift_count; ++s) {
      const WeightedShift shift = shared.shifts[s];
      merged = merged + quick_phasor(dot(k, shift.turns)) * shift.weight;
      total += shift.weight;
    }
    if (const float blur = shared.blur[0]; blur > 0) merged = merged * std::exp(-blur * power(k));
    const PixelTerms<float> own({{value.masked.re, value.masked.im},
                                 {value.unmasked.re, value.unmasked.im},
                                 value.weight,
                                 value.sum_weight},
                                {merged.re, merged.im}, total, {slice.re, slice.im}, residuals);
    if (is_fitted) shared.fits.set(i, {own.cross, own.norm_weight * own.power, pixel.shell});
    shared.terms.set(i * kParts, own.data.re);
    shared.terms.set(i * kParts + 1, cell.sign * own.data.im);
    shared.terms.set(i * kParts + 2, own.weight);
  }

  /// Neighbouring pixels are often in one shell, and would contend for it. So one warp adds up runs
  /// of them first.
  template <typename Arrays>
  VERGLAS_DEVICE static void add_fits(int thread, const Arrays& shared) {
    constexpr int kRun = kThreads / 32;
    if (thread >= kThreads / kRun) return;
    Fit run{0, 0, Fit::kNoShell};
    const auto start_run = [&](int shell) {
      if (run.shell != Fit::kNoShell) {
        shared.shell_fits.add(2 * run.shell, order_free(run.cross));
        shared.shell_fits.add(2 * run.shell + 1, order_free(run.norm));
      }
      run = {0, 0, shell};
    };
    for (int i = thread * kRun; i < (thread + 1) * kRun; ++i) {
      const Fit next = shared.fits[i];
      if (next.shell != run.shell) start_run(next.shell);
      run = {run.cross + next.cross, run.norm + next.norm, run.shell};
    }
    start_run(Fit::kNoShell);
  }

  /// Atomics cost by the sector, so eight neighbouring threads take the parts of two neighbouring
  /// voxels, which one or two sectors hold. Calls `add(voxel, part, term)`.
  template <typename Arrays, typename Add>
  VERGLAS_DEVICE void scatter(int thread, Index first_voxel, const Arrays& shared,
                              Add&& add) const {
    const int part = thread % 4;
    const int step = thread / 4 % 2;
    if (part == kParts) return;
    for (int i = thread / 8; i < kThreads; i += kThreads / 8) {
      const Spot spot = shared.spots[i];
      if (spot.corner == Spot::kNowhere) continue;
      const float term = shared.terms[i * kParts + part] * (step == 0 ? 1 - spot.x : spot.x);
      Cell::for_each_row(references.steps, first_voxel + spot.corner + step, spot.y, spot.z,
                         [&](Index voxel, float weight) { add(voxel, part, term * weight); });
    }
  }
};

}  // namespace verglas::kernels
