// The cross term for all shifts of an orientation is a Fourier sum of Z = X conj(V) over the disc.
// Shifts lie on a lattice, so that sum factors into two small matrix products: along each column
// with the phases in y, then across the columns with the phases in x. Pairing ky with -ky and y
// with -y leaves about 11 multiply-adds a pixel for 21 shifts, where the plain product takes 42.

#include <optional>

#include "host_block.hpp"
#include "tile_types.hpp"
#include "tuned_kernels.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "src/device/cpu/scoring.cpp"
#include <hwy/foreach_target.h>

#include "lone_scorer-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace verglas::device::cpu::HWY_NAMESPACE {
namespace {

using kernels::Complex;
using kernels::PixelDisc;
using kernels::ScorePixel;

int pairs_in_column(const PixelDisc& disc, int kx) {
  return (disc.column_starts.data[kx + 1] - disc.column_starts.data[kx]) / 2;
}

class Extractor {
 public:
  Extractor(const kernels::References& references, const PixelDisc& disc)
      : references_(references), disc_(disc), cells_(2 * Index{disc.radius + 1}) {}

  /// `stretched` is that column of the image, if some of its pixels may overshoot.
  HWY_NOINLINE void column(int class_index, const TilePlanes& planes, int kx,
                           ComplexLanes* HWY_RESTRICT out, const ScorePixel* stretched = nullptr) {
    const Interpolator slices(references_, class_index);
    const int pairs = pairs_in_column(disc_, kx);
    Cells* HWY_RESTRICT cells = cells_.data();
    for (int lane = 0; lane < kTile; lane += kWidth) {
      locate_column(references_.grid, planes, lane, kx, pairs, cells);
      if (stretched != nullptr) park_unweighted(stretched, 2 * pairs, cells);
      slices.column(cells, 2 * pairs, out, lane);
    }
  }

 private:
  kernels::References references_;
  PixelDisc disc_;
  std::vector<Cells> cells_;
};

/// The two terms of a tile's scores, as they build up column by column.
struct TileTotals {
  std::vector<Lanes> cross;  ///< For each shift.
  Lanes norm{};

  void reset(std::size_t shifts) {
    cross.assign(shifts, {});
    norm = {};
  }
};

class Correlator {
 public:
  explicit Correlator(const kernels::Scoring& scoring)
      : disc_(scoring.disc),
        phases_(scoring.lattice, scoring.shifts, disc_.radius),
        folded_(disc_.radius + 1),
        rows_(phases_.pitch() * (disc_.radius + 1)) {}

  /// Adds one column, for any list of shifts. `slices` and `image` start at that column.
  void add_column(const ComplexLanes* slices, const ScorePixel* image, int kx,
                  const ShiftRows& shifts, TileTotals& totals) {
    const Complex* HWY_RESTRICT along_x = phases_.row(kx);
    const ComplexLanes* HWY_RESTRICT rows = rows_.data();
    for (int lane = 0; lane < kTile; lane += kWidth) {
      sum_column(slices, image, kx, shifts, lane, rows_.data(), totals.norm);
      Lanes* HWY_RESTRICT cross = totals.cross.data();
      for (const ShiftRows::Term term : shifts.terms) {
        const Vector real_part = hn::MulAdd(load(rows[term.row].re, lane),
                                            splat(along_x[term.x].re), load(*cross, lane));
        store(hn::MulAdd(load(rows[term.row].im, lane), splat(along_x[term.x].im), real_part),
              *cross++, lane);
      }
    }
  }

  /// Scores a whole tile for every shift within `reach`, where `shifts` has all those magnitudes.
  /// Fills `totals.cross` as [row][reach + x], sharing the sums across columns between x and -x.
  void correlate_tile(const ComplexLanes* slices, const ScorePixel* image, const ShiftRows& shifts,
                      int reach, TileTotals& totals) {
    totals.norm = {};
    for (int lane = 0; lane < kTile; lane += kWidth) {
      for (int kx = 0; kx <= disc_.radius; ++kx) {
        const int start = disc_.column_starts.data[kx];
        sum_column(slices + start, image + start, kx, shifts, lane, &rows_[kx * phases_.pitch()],
                   totals.norm);
      }
      for (Index row = 0; row <= 2 * Index{reach}; ++row) {
        Lanes* centre = &totals.cross[row * (2 * reach + 1) + reach];
        int x = 0;
        for (; x + 4 <= reach + 1; x += 4) sum_across<4>(row, x, lane, centre);
        if (x + 2 == reach) sum_across<3>(row, x, lane, centre);
        if (x + 1 == reach) sum_across<2>(row, x, lane, centre);
        if (x == reach) sum_across<1>(row, x, lane, centre);
      }
    }
  }

 private:
  HWY_INLINE void sum_column(const ComplexLanes* slices, const ScorePixel* image, int kx,
                             const ShiftRows& shifts, int lane, ComplexLanes* rows, Lanes& norm) {
    const int pairs = pairs_in_column(disc_, kx);
    fold(slices, image, pairs, lane, rows[0], norm);
    const int* magnitudes = shifts.magnitudes.data();
    const Index count = std::ssize(shifts.magnitudes);
    Index m = 0;
    for (; m + 3 == count || m + 5 <= count; m += 3)
      sum_rows<3>(magnitudes + m, pairs, lane, rows + 2 * m + 1);
    for (; m + 2 <= count; m += 2) sum_rows<2>(magnitudes + m, pairs, lane, rows + 2 * m + 1);
    if (m < count) sum_rows<1>(magnitudes + m, pairs, lane, rows + 2 * m + 1);
  }

  template <int kCount>
  HWY_INLINE void sum_across(Index row, int first_x, int lane, Lanes* centre) const {
    kernels::Registers<ComplexVector, kCount> sums;
    for (int i = 0; i < kCount; ++i) sums[i] = {zero(), zero()};
    for (Index kx = 0; kx <= disc_.radius; ++kx) {
      const ComplexLanes& column = rows_[kx * phases_.pitch() + row];
      const Complex* phase = phases_.row(kx) + first_x;
      for (int i = 0; i < kCount; ++i) {
        sums[i] = {hn::MulAdd(load(column.re, lane), splat(phase[i].re), sums[i].re),
                   hn::MulAdd(load(column.im, lane), splat(phase[i].im), sums[i].im)};
      }
    }
    for (int i = 0; i < kCount; ++i) {
      store(sums[i].re + sums[i].im, centre[first_x + i], lane);
      store(sums[i].re - sums[i].im, centre[-first_x - i], lane);
    }
  }

  /// Z(ky) + Z(-ky) and Z(ky) - Z(-ky).
  struct Folded {
    ComplexLanes even, odd;
  };

  static HWY_INLINE ComplexVector product(const ScorePixel& pixel, const ComplexLanes& slice,
                                          int lane, Vector& norm) {
    const Vector re = load(slice.re, lane);
    const Vector im = load(slice.im, lane);
    norm = hn::MulAdd(hn::MulAdd(re, re, im * im), splat(pixel.weight), norm);
    return {hn::MulAdd(splat(pixel.re), re, splat(pixel.im) * im),
            hn::MulSub(splat(pixel.im), re, splat(pixel.re) * im)};
  }

  HWY_INLINE void fold(const ComplexLanes* HWY_RESTRICT slices,
                       const ScorePixel* HWY_RESTRICT image, int pairs, int lane, ComplexLanes& row,
                       Lanes& norm) {
    Folded* HWY_RESTRICT folded = folded_.data();
    Vector upper_norm = zero();
    Vector lower_norm = zero();
    ComplexVector unshifted{zero(), zero()};
    for (Index i = 0; i < pairs; ++i) {
      const ComplexVector upper = product(image[2 * i], slices[2 * i], lane, upper_norm);
      const ComplexVector lower = product(image[2 * i + 1], slices[2 * i + 1], lane, lower_norm);
      const ComplexVector even{upper.re + lower.re, upper.im + lower.im};
      unshifted = {unshifted.re + even.re, unshifted.im + even.im};
      store(even.re, folded[i].even.re, lane);
      store(even.im, folded[i].even.im, lane);
      store(upper.re - lower.re, folded[i].odd.re, lane);
      store(upper.im - lower.im, folded[i].odd.im, lane);
    }
    store(load(norm, lane) + (upper_norm + lower_norm), norm, lane);
    store(unshifted.re, row.re, lane);
    store(unshifted.im, row.im, lane);
  }

  /// The rows of kCount magnitudes: the sums of even cos -+ i odd sin.
  template <int kCount>
  HWY_INLINE void sum_rows(const int* magnitudes, int pairs, int lane, ComplexLanes* out) {
    kernels::Registers<ComplexVector, kCount> cosines;
    kernels::Registers<ComplexVector, kCount> sines;
    kernels::Registers<const Complex*, kCount> phase;
    for (int m = 0; m < kCount; ++m) {
      cosines[m] = sines[m] = {zero(), zero()};
      phase[m] = phases_.row(0) + magnitudes[m];
    }
    const Folded* HWY_RESTRICT folded = folded_.data();
    const Index pitch = phases_.pitch();
    for (Index i = 0; i < pairs; ++i) {
      const ComplexVector even{load(folded[i].even.re, lane), load(folded[i].even.im, lane)};
      for (int m = 0; m < kCount; ++m) {
        const Vector cosine = splat(phase[m][i * pitch].re);
        cosines[m] = {hn::MulAdd(even.re, cosine, cosines[m].re),
                      hn::MulAdd(even.im, cosine, cosines[m].im)};
      }
      const ComplexVector odd{load(folded[i].odd.re, lane), load(folded[i].odd.im, lane)};
      for (int m = 0; m < kCount; ++m) {
        const Vector sine = splat(phase[m][i * pitch].im);
        sines[m] = {hn::MulAdd(odd.re, sine, sines[m].re), hn::MulAdd(odd.im, sine, sines[m].im)};
      }
    }
    for (int m = 0; m < kCount; ++m) {
      ComplexLanes* rows = out + Index{2} * m;
      store(cosines[m].re + sines[m].im, rows[0].re, lane);
      store(cosines[m].im - sines[m].re, rows[0].im, lane);
      store(cosines[m].re - sines[m].im, rows[1].re, lane);
      store(cosines[m].im + sines[m].re, rows[1].im, lane);
    }
  }

  PixelDisc disc_;
  PhaseTable phases_;
  std::vector<Folded> folded_;
  std::vector<ComplexLanes> rows_;  ///< [column][row].
};

HWY_INLINE Lanes& tile_at(View<float> scores, Index index) {
  return *reinterpret_cast<Lanes*>(scores.data + index);
}

void project_bank(const kernels::ProjectBank& kernel) {
  const PixelDisc& disc = kernel.disc;
  Extractor extractor(kernel.references, disc);
  for (Index tile = 0; tile < kernel.blocks(); ++tile) {
    const kernels::Candidate* candidates = kernel.candidates.data + tile * kTile;
    TilePlanes planes;
    for (int lane = 0; lane < kTile; ++lane) {
      const auto matrix =
          kernel.angles.matrix(candidates[lane].healpix_pixel, candidates[lane].psi, 0);
      planes.set(lane, kernels::SlicePlane::of(matrix, kernel.references.grid.padding));
    }
    auto* slices = reinterpret_cast<ComplexLanes*>(kernel.bank.data) + tile * disc.pixels.size;
    for (int kx = 0; kx <= disc.radius; ++kx) {
      extractor.column(candidates->class_index, planes, kx, slices + disc.column_starts.data[kx]);
    }
  }
}

void score_bank(const kernels::ScoreBank& kernel) {
  const kernels::Scoring& scoring = kernel.scoring;
  const PixelDisc& disc = scoring.disc;
  const Index width = scoring.shifts.size;
  Correlator correlator(scoring);
  ShiftRows shifts;
  for (Index s = 0; s < width; ++s) shifts.add(scoring.shifts.data[s]);
  // Coarse shifts fill a disc, so every magnitude up to its radius occurs.
  const auto reach = static_cast<int>(shifts.magnitudes.size());
  TileTotals totals;
  totals.reset(shifts.rows() * shifts.rows());
  for (Index tile = 0; tile < kernel.tiles; ++tile) {
    const auto* slices =
        reinterpret_cast<const ComplexLanes*>(kernel.bank.data) + tile * disc.pixels.size;
    const kernels::Candidate* candidates =
        scoring.candidates.data + (kernel.first_tile + tile) * kTile;
    Lanes log_priors{};
    for (int lane = 0; lane < kTile; ++lane) *log_priors.at(lane) = candidates[lane].log_prior;
    for (Index particle = 0; particle < kernel.particles(); ++particle) {
      const ScorePixel* image = scoring.images.data + particle * disc.pixels.size;
      correlator.correlate_tile(slices, image, shifts, reach, totals);
      const float* priors =
          scoring.shift_log_priors.data + scoring.prior_row(particle, candidates->class_index);
      const Index target = particle * (scoring.candidates.size / kTile) + kernel.first_tile + tile;
      for (Index s = 0; s < width; ++s) {
        const auto [row, x] = shifts.terms[s];
        tile_at(kernel.scores, kernels::score_index(target, width, s, 0)) =
            scores_of(scoring, totals.cross[row * (2 * reach + 1) + reach + x], totals.norm,
                      log_priors, priors[s]);
      }
    }
  }
}

/// The tiles of one particle lie close together in the transform, so they take each column in turn
/// while its voxels are in the cache.
template <typename Kernel>
void score_tiles(const Kernel& kernel) {
  constexpr Index kGroup = 32;
  constexpr int kMostLoneSlices = 4;
  struct Tile {
    TilePlanes planes;
    ShiftRows shifts;
    TileTotals totals;
    int class_index;
    int used;  ///< The lanes from here on are impossible.
    bool is_done;
  };
  const kernels::Scoring& scoring = kernel.scoring;
  const PixelDisc& disc = scoring.disc;
  HostBlock<> block(0);
  Correlator correlator(scoring);
  Extractor extractor(kernel.references, disc);
  std::optional<LoneScorer> lone;
  std::vector<Tile> tiles(kGroup);
  std::vector<ComplexLanes> column(2 * Index{disc.radius + 1});
  const bool is_only_share = kernel.references.grid.is_whole() && scoring.is_first_observation &&
                             scoring.is_last_observation;
  const auto skips = [&](Index tile) {
    if constexpr (std::is_same_v<Kernel, kernels::ScoreCandidates>) {
      if (kernel.skips(block, tile)) return true;
    }
    return !kernel.references.has(kernel.job(block, tile).class_index);
  };
  for (Index first = 0, count = 0; first < kernel.blocks(); first += std::max<Index>(1, count)) {
    count = 0;
    if (skips(first)) continue;
    const Index particle = kernel.job(block, first).particle;
    for (; count < kGroup && first + count < kernel.blocks() && !skips(first + count); ++count) {
      const auto job = kernel.job(block, first + count);
      if (job.particle != particle) break;
      Tile& tile = tiles[count];
      tile.class_index = job.class_index;
      tile.totals.reset(job.shift_count);
      const auto plane = [&](int lane) {
        return kernels::TileScorer::plane_of(block, scoring, kernel.references, job, lane);
      };
      tile.used = kTile;
      while (tile.used > 0 && job.log_prior(tile.used - 1, 0) == kernels::kImpossible) --tile.used;
      // Whole tiles are flat.
      tile.is_done = tile.used <= kMostLoneSlices || scoring.parameters.data[particle].bend != 0;
      if (tile.is_done) {
        if (!lone) lone.emplace(scoring, kernel.references);
        lone->score(job, plane, tile.used, tile.totals.cross.data(), tile.totals.norm);
        continue;
      }
      for (int lane = 0; lane < kTile; ++lane) tile.planes.set(lane, plane(lane));
      tile.shifts.clear();
      for (int s = 0; s < job.shift_count; ++s) tile.shifts.add(job.point(s));
    }
    for (int kx = 0; kx <= disc.radius; ++kx) {
      const ScorePixel* image =
          scoring.images.data + particle * disc.pixels.size + disc.column_starts.data[kx];
      for (Index i = 0; i < count; ++i) {
        Tile& tile = tiles[i];
        if (tile.is_done) continue;
        extractor.column(tile.class_index, tile.planes, kx, column.data(),
                         scoring.parameters.data[particle].is_stretched ? image : nullptr);
        correlator.add_column(column.data(), image, kx, tile.shifts, tile.totals);
      }
    }
    for (Index i = 0; i < count; ++i) {
      const auto job = kernel.job(block, first + i);
      const TileTotals& totals = tiles[i].totals;
      for (int s = 0; s < job.shift_count; ++s) {
        Lanes log_priors;
        log_priors.values.fill(kernels::kImpossible);
        for (int lane = 0; lane < tiles[i].used; ++lane)
          *log_priors.at(lane) = job.log_prior(lane, s);
        if (is_only_share) {
          tile_at(kernel.scores, job.index(0, s)) =
              scores_of(scoring, totals.cross[s], totals.norm, log_priors);
          continue;
        }
        for (int lane = 0; lane < kTile; ++lane) {
          scoring.store(kernel.references.grid, block.write(kernel.scores), kernel.scores.size,
                        job.index(lane, s), *totals.cross[s].at(lane), *totals.norm.at(lane),
                        *log_priors.at(lane));
        }
      }
    }
  }
}

void score_candidates(const kernels::ScoreCandidates& kernel) { score_tiles(kernel); }
void score_children(const kernels::ScoreChildren& kernel) { score_tiles(kernel); }

}  // namespace
}  // namespace verglas::device::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace verglas::device::cpu {

HWY_EXPORT(project_bank);
HWY_EXPORT(score_bank);
HWY_EXPORT(score_candidates);
HWY_EXPORT(score_children);

void run_tuned(const kernels::ProjectBank& kernel) { HWY_DYNAMIC_DISPATCH(project_bank)(kernel); }
void run_tuned(const kernels::ScoreBank& kernel) { HWY_DYNAMIC_DISPATCH(score_bank)(kernel); }
void run_tuned(const kernels::ScoreCandidates& kernel) {
  HWY_DYNAMIC_DISPATCH(score_candidates)(kernel);
}
void run_tuned(const kernels::ScoreChildren& kernel) {
  HWY_DYNAMIC_DISPATCH(score_children)(kernel);
}

}  // namespace verglas::device::cpu
#endif
