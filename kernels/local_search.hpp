#pragma once

#include "kernels/search_types.hpp"

namespace verglas::kernels {

/// Scores one tile of orientations of one particle, extracting the slices on the way. It takes the
/// pixels a stretch at a time. First each thread multiplies some by one orientation's slice. Then
/// each takes one shift, and adds a share of those products up for all eight orientations, so that
/// a phase is worked out once and never stored.
///
/// A `Job` gives `particle`, `class_index`, `shift_count`, `matrix(lane)`, `point(shift)`,
/// `log_prior(lane, shift)` and `index(lane, shift)`.
struct TileScorer {
  static constexpr int kThreads = 256;  // Also the pixels of a stretch, and the shifts of a sweep.
  static constexpr int kLeastBlocks = 4;
  static constexpr int kSlots = kThreads / kTile;
  /// A pixel's products, then kx + i ky, and then its value. Such rows fall on different banks.
  static constexpr int kPitch = kTile + 2;
  static constexpr int kSharedBytes = kThreads * (kPitch * sizeof(Complex) + sizeof(float)) +
                                      kTile * sizeof(SlicePlane) + sizeof(Index);

  struct Totals {
    Registers<float, kTile> cross;  ///< Of the thread's shift.
    float norm;                     ///< Of its orientation.
    Complex turns;                  ///< What its shift does to kx = 1, and to ky = 1.
    int share;
  };

  template <typename Block, typename Job>
  VERGLAS_DEVICE static SlicePlane plane_of(Block& block, const Scoring& scoring,
                                            const References& references, const Job& job,
                                            int lane) {
    return block.read(scoring.parameters)[job.particle].plane(job.matrix(lane),
                                                              references.grid.padding);
  }

  template <typename Block, typename Job>
  VERGLAS_DEVICE static void run(Block& block, const Scoring& scoring, const References& references,
                                 const Job& job, View<float> scores) {
    if (!references.has(job.class_index)) return;
    const auto pixel_count = static_cast<int>(scoring.disc.pixels.size);
    const auto image = block.read(scoring.images.slice(job.particle * pixel_count, pixel_count));
    const auto pixels = block.read(scoring.disc.pixels);
    const auto voxels = block.read(references.voxels);
    const auto out = block.write(scores);
    const auto rows = block.template shared<Complex>(kThreads * kPitch);
    const auto floats = block.template shared<float>(kThreads);  // Weights, and at the end norms.
    const auto planes = block.template shared<SlicePlane>(kTile);
    // Kept here, it is read once for each stretch. Otherwise nvcc works it out for each sample.
    const auto first_voxel = block.template shared<Index>(1);
    auto totals = block.template per_thread<Totals>();
    block.each_thread([&](int thread) {
      if (thread == 0) first_voxel.set(0, references.first_voxel(job.class_index));
      if (thread < kTile) planes.set(thread, plane_of(block, scoring, references, job, thread));
    });
    for (int first_shift = 0; first_shift < job.shift_count; first_shift += kThreads) {
      const int shifts = lesser(kThreads, job.shift_count - first_shift);
      const int shares = kThreads / shifts;
      block.each_thread([&](int thread) {
        const LatticePoint point = job.point(first_shift + thread % shifts);
        totals[thread] = {{}, 0, scoring.lattice.turns(point), thread / shifts};
      });
      for (int first = 0; first < pixel_count; first += kThreads) {
        const int count = lesser(kThreads, pixel_count - first);
        block.each_thread([&](int i) {
          if (i >= count) return;
          const ScorePixel value = image[first + i];
          const Pixel pixel = value.weight != 0 ? pixels[first + i] : Pixel{};  // It may overshoot.
          rows.set(i * kPitch + kTile,
                   {static_cast<float>(pixel.kx), static_cast<float>(pixel.ky)});
          rows.set(i * kPitch + kTile + 1, {value.re, value.im});
          floats.set(i, value.weight);
        });
        block.each_thread([&](int thread) {
          // Neighbouring threads take nearby orientations at one pixel, so they share sectors.
          const int lane = thread % kTile;
          const Index start = first_voxel[0];
          const auto sample = [&](int i, auto&& place) {
            const Complex k = rows[i * kPitch + kTile];
            const Complex value = rows[i * kPitch + kTile + 1];
            const Complex slice = interpolate(voxels, start, references.steps, place(k));
            rows.set(i * kPitch + lane, value * conj(slice));
            totals[thread].norm += floats[i] * power(slice);
          };
          // A loop of its own, so that flat slices pay neither registers nor instructions for it.
          if (planes[lane].bend != 0) {
#ifdef __CUDACC__
#pragma unroll 1
#endif
            for (int i = thread / kTile; i < count; i += kSlots)
              sample(i, [&](Complex k) { return planes[lane].bent_at(k.re, k.im); });
            return;
          }
          const SlicePlane plane = planes[lane];
          VERGLAS_UNROLL
          for (int step = 0; step < kTile; ++step) {
            const int i = thread / kTile + step * kSlots;
            if (i >= count) break;
            sample(i, [&](Complex k) { return plane.at(k.re, k.im); });
          }
        });
        block.each_thread([&](int thread) { add_products(rows, count, shares, totals[thread]); });
      }
      block.each_thread([&](int thread) {
        VERGLAS_UNROLL
        for (int lane = 0; lane < kTile; ++lane)
          rows.set(thread * kPitch + lane, {totals[thread].cross[lane], 0});
        floats.set(thread, totals[thread].norm);
      });
      block.for_each(shifts, kTile, [&](Index row, Index column) {
        const auto s = static_cast<int>(row);
        const auto lane = static_cast<int>(column);
        float cross = 0;
        float norm = 0;
        for (int i = 0; i < shares; ++i) cross += rows[(i * shifts + s) * kPitch + lane].re;
        for (int i = 0; i < kSlots; ++i) norm += floats[i * kTile + lane];
        scoring.store(references.grid, out, scores.size, job.index(lane, first_shift + s), cross,
                      norm, job.log_prior(lane, first_shift + s));
      });
    }
  }

  template <typename Rows>
  VERGLAS_DEVICE static void add_products(const Rows& rows, int count, int shares, Totals& own) {
    if (own.share >= shares) return;
    for (int at = own.share * kPitch; at < count * kPitch; at += shares * kPitch) {
      const Complex phase = quick_phasor(dot(rows[at + kTile], own.turns));
      VERGLAS_UNROLL
      for (int lane = 0; lane < kTile; ++lane) {
        const Complex product = rows[at + lane];
        own.cross[lane] += product.re * phase.re;
        own.cross[lane] += product.im * phase.im;
      }
    }
  }
};

/// The coarse pass of a local search, in which each particle has candidates of its own.
/// One block per tile.
struct ScoreCandidates {
  static constexpr int kThreads = TileScorer::kThreads;
  static constexpr int kLeastBlocks = TileScorer::kLeastBlocks;
  static constexpr int kSharedBytes = TileScorer::kSharedBytes;

  Scoring scoring;
  References references;
  View<const int> tile_particles;  ///< -1 for a tile to leave alone.
  View<float> scores;

  [[nodiscard]] Index blocks() const { return tile_particles.size; }

  template <typename Block>
  struct Job {
    const Scoring& scoring;
    typename Block::template Reader<Candidate> candidates;
    typename Block::template Reader<LatticePoint> shifts;
    typename Block::template Reader<float> priors;
    Index tile;
    Index particle;
    int class_index;
    int shift_count;

    [[nodiscard]] VERGLAS_DEVICE Matrix3<float> matrix(int lane) const {
      return scoring.angles.matrix(candidates[lane].healpix_pixel, candidates[lane].psi, 0);
    }
    [[nodiscard]] VERGLAS_DEVICE LatticePoint point(int shift) const { return shifts[shift]; }
    [[nodiscard]] VERGLAS_DEVICE float log_prior(int lane, int shift) const {
      return candidates[lane].log_prior + priors[scoring.prior_row(particle, class_index) + shift];
    }
    [[nodiscard]] VERGLAS_DEVICE Index index(int lane, int shift) const {
      return score_index(tile, shift_count, shift, lane);
    }
  };

  template <typename Block>
  [[nodiscard]] VERGLAS_DEVICE bool skips(Block& block, Index tile) const {
    return block.read(tile_particles)[tile] < 0;
  }

  template <typename Block>
  [[nodiscard]] VERGLAS_DEVICE Job<Block> job(Block& block, Index tile) const {
    const auto candidates = block.read(scoring.candidates.slice(tile * kTile, kTile));
    return {scoring,
            candidates,
            block.read(scoring.shifts),
            block.read(scoring.shift_log_priors),
            tile,
            block.read(tile_particles)[tile],
            candidates[0].class_index,
            static_cast<int>(scoring.shifts.size)};
  }

  template <typename Block>
  VERGLAS_DEVICE void operator()(Block& block) const {
    if (skips(block, block.index())) return;
    TileScorer::run(block, scoring, references, job(block, block.index()), scores);
  }
};

/// The fine pass: scores the children of every sample. They inherit their parent's priors.
/// One block per survivor and tile of child orientations.
struct ScoreChildren {
  static constexpr int kThreads = TileScorer::kThreads;
  static constexpr int kLeastBlocks = TileScorer::kLeastBlocks;
  static constexpr int kSharedBytes = TileScorer::kSharedBytes;

  Scoring scoring;
  References references;
  FineTable table;
  View<float> scores;

  [[nodiscard]] Index blocks() const { return table.survivors.size * table.tiles_per_sample; }

  template <typename Block>
  struct Job {
    const Scoring& scoring;
    const FineTable& table;
    typename Block::template Reader<Sample> samples;
    typename Block::template Reader<LatticePoint> shifts;
    typename Block::template Reader<float> priors;
    Candidate parent;
    int first_sample;
    int first_child;
    Index particle;
    int class_index;
    int shift_count;

    /// The table's width is a power of four, which spares these two a division.
    [[nodiscard]] VERGLAS_DEVICE int sample_of(int shift) const {
      return first_sample + (shift >> (2 * scoring.lattice.oversampling));
    }
    [[nodiscard]] VERGLAS_DEVICE int child_of(int shift) const { return shift & (table.width - 1); }
    [[nodiscard]] VERGLAS_DEVICE int coarse_shift(int shift) const {
      return samples[sample_of(shift)].shift;
    }
    [[nodiscard]] VERGLAS_DEVICE Matrix3<float> matrix(int lane) const {
      return scoring.angles.matrix(parent.healpix_pixel, parent.psi,
                                   lesser(first_child + lane, scoring.angles.children() - 1));
    }
    [[nodiscard]] VERGLAS_DEVICE LatticePoint point(int shift) const {
      return scoring.lattice.point(shifts[coarse_shift(shift)], child_of(shift));
    }
    [[nodiscard]] VERGLAS_DEVICE float log_prior(int lane, int shift) const {
      if (first_child + lane >= scoring.angles.children()) return kImpossible;
      return parent.log_prior +
             priors[scoring.prior_row(particle, class_index) + coarse_shift(shift)];
    }
    [[nodiscard]] VERGLAS_DEVICE Index index(int lane, int shift) const {
      return table.index(sample_of(shift), first_child + lane, child_of(shift));
    }
  };

  template <typename Block>
  [[nodiscard]] VERGLAS_DEVICE Job<Block> job(Block& block, Index tile) const {
    const Survivor survivor = block.read(table.survivors)[tile / table.tiles_per_sample];
    Candidate parent = block.read(scoring.candidates)[survivor.candidate];
    parent.log_prior += survivor.log_boost;
    return {scoring,
            table,
            block.read(table.samples),
            block.read(scoring.shifts),
            block.read(scoring.shift_log_priors),
            parent,
            survivor.first_sample,
            static_cast<int>(tile % table.tiles_per_sample) * kTile,
            survivor.particle,
            parent.class_index,
            survivor.samples * table.width};
  }

  template <typename Block>
  VERGLAS_DEVICE void operator()(Block& block) const {
    TileScorer::run(block, scoring, references, job(block, block.index()), scores);
  }
};

}  // namespace verglas::kernels
