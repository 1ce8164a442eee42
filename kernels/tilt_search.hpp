// The wide search of a subtomogram. Its tilts are merged once into a small half ball of Fourier
// voxels, which is then compared with the turned reference at a lattice of shifts. So the cost of a
// pose does not depend on the number of tilts.

#pragma once

#include "kernels/poses.hpp"

namespace verglas::kernels {

/// The voxels z >= 0 within a radius, row by row and plane by plane.
struct HalfBall {
  static constexpr int kMostRadius = 8;

  struct Row {
    int y;
    int reach;  ///< x runs from minus this to this.
    int first_voxel;
  };

  View<const Vector3<float>> points;  ///< In shells of the map, which need not be one voxel apart.
  View<const Row> rows;
  View<const int> plane_starts;  ///< Into `rows`.
  float spacing;
};

/// One voxel of a tile of turned references.
struct alignas(32) TileVoxel {
  Registers<float, kTile> re;
  Registers<float, kTile> im;
};

/// Adds the share of some part of the references to the half balls of tiles of orientations. One
/// block per tile.
struct TurnReferences {
  References references;
  HalfBall ball;
  View<const Probe> probes;  ///< [tile][lane]. A tile has one class.
  View<TileVoxel> bank;      ///< [tile][voxel].

  [[nodiscard]] Index blocks() const { return probes.size / kTile; }

  template <typename Block>
  VERGLAS_DEVICE void operator()(Block& block) const {
    const auto own = block.read(probes.slice(block.index() * kTile, kTile));
    const int class_index = own[0].class_index;
    if (!references.has(class_index)) return;
    const auto points = block.read(ball.points);
    const auto voxels = block.read(references.voxels);
    const auto out = block.write(bank);
    block.for_each(ball.points.size, [&](Index i) {
      const Vector3<float> point = scaled(points[i], static_cast<float>(references.grid.padding));
      TileVoxel total = out[block.index() * ball.points.size + i];
      VERGLAS_UNROLL
      for (int lane = 0; lane < kTile; ++lane) {
        const Complex value = interpolate(voxels, references.first_voxel(class_index),
                                          references.steps, point * own[lane].rotation);
        total.re[lane] += value.re;
        total.im[lane] += value.im;
      }
      out.set(block.index() * ball.points.size + i, total);
    });
  }
};

/// Gives each voxel what the tilts that pass near it have there. One block per particle.
struct MergeTilts {
  /// Interpolating between an image's pixels fades the rim of a particle by about this much.
  static constexpr float kFading = 0.8F;

  HalfBall ball;
  PixelDisc disc;
  int first_shell;
  View<const int> first_tilts;  ///< One more than there are particles.
  View<const ImageParameters> parameters;
  View<const SumPixel> images;
  View<const Complex> turns;  ///< [tilt]: the shift that leads to the middle of the lattice.
  View<ScorePixel> merged;    ///< [particle][voxel].

  [[nodiscard]] Index blocks() const { return first_tilts.size - 1; }

  template <typename Block>
  VERGLAS_DEVICE void operator()(Block& block) const {
    const auto points = block.read(ball.points);
    const auto starts = block.read(disc.column_starts);
    const auto out = block.write(merged);
    const Index first = block.index() * ball.points.size;
    block.for_each(ball.points.size, [&](Index i) { out.set(first + i, {0, 0, 0}); });
    const int end = block.read(first_tilts)[block.index() + 1];
    for (int tilt = block.read(first_tilts)[block.index()]; tilt < end; ++tilt) {
      const Matrix3<float> matrix = block.read(parameters)[tilt].matrix;
      const Complex shift = block.read(turns)[tilt];
      const auto image = block.read(images.slice(tilt * disc.pixels.size, disc.pixels.size));
      block.for_each(ball.points.size, [&](Index i) {
        const Vector3<float> q = points[i];
        const auto along = [&](const Vector3<float>& axis) {
          return axis.x * q.x + axis.y * q.y + axis.z * q.z;
        };
        const float nearness = ball.spacing - std::fabs(along(matrix.z));
        if (nearness <= 0) return;
        const Complex k{along(matrix.x), along(matrix.y)};
        if (power(k) < static_cast<float>(first_shell * first_shell) - 0.5F) return;
        // The plane z = 0 holds each voxel and its mate.
        const float share = nearness * ball.spacing * (q.z == 0 ? 0.5F : 1);
        const ScorePixel own = between(image, starts, k);
        const Complex data =
            Complex{own.re, own.im} * quick_phasor(-dot(k, shift)) * (share / kFading);
        const ScorePixel old = out[first + i];
        out.set(first + i,
                {old.re + data.re, old.im + data.im, old.weight + own.weight * share / 2});
      });
    }
  }

  /// Bilinear.
  template <typename Pixels, typename Starts>
  VERGLAS_DEVICE ScorePixel between(const Pixels& image, const Starts& starts, Complex k) const {
    const Complex low{std::floor(k.re), std::floor(k.im)};
    ScorePixel total{0, 0, 0};
    VERGLAS_UNROLL
    for (int corner = 0; corner < 4; ++corner) {
      const int kx = static_cast<int>(low.re) + corner % 2;
      const int ky = static_cast<int>(low.im) + corner / 2;
      if (kx * kx + ky * ky > disc.radius * disc.radius || (kx == 0 && ky == 0)) continue;
      const int sign = kx < 0 || (kx == 0 && ky < 0) ? -1 : 1;
      const Pixel stored{static_cast<std::int16_t>(sign * kx), static_cast<std::int16_t>(sign * ky),
                         0, 1};
      const SumPixel value = image[starts[stored.kx] + stored.place_in_column()];
      const float weight = (1 - std::fabs(k.re - static_cast<float>(kx))) *
                           (1 - std::fabs(k.im - static_cast<float>(ky)));
      total = {total.re + weight * value.masked.re,
               total.im + static_cast<float>(sign) * weight * value.masked.im,
               total.weight + weight * value.weight};
    }
    return total;
  }
};

/// The best shift of one orientation.
struct BallScore {
  float score;
  float scale;  ///< Of the image to the reference.
  int shift;
};

/// Scores a tile of orientations at a cube of shifts, one axis at a time. One block per job.
struct ScoreBalls {
  static constexpr int kThreads = 32;
  static constexpr int kLeastBlocks = 1;
  static constexpr int kReach = 2;
  static constexpr int kSide = 2 * kReach + 1;
  static constexpr int kShifts = kSide * kSide * kSide;  ///< x runs fastest.
  static constexpr int kRows = 2 * HalfBall::kMostRadius + 1;
  using Lanes = Registers<float, kTile>;
  static constexpr int kSharedBytes =
      sizeof(TileVoxel) * kRows * kSide + (kShifts + kRows) * sizeof(Lanes);

  struct Job {
    int particle;
    int tile;
  };

  HalfBall ball;
  View<const TileVoxel> bank;
  View<const ScorePixel> merged;
  /// What undoing one step of the lattice does to each coordinate, times each number of steps:
  /// entry kReach kMostRadius is that of 0.
  View<const Complex> phases;
  View<const float> log_priors;  ///< [particle][shift].
  View<const Job> jobs;
  bool correlate;
  View<BallScore> scores;  ///< [job][lane].

  [[nodiscard]] Index blocks() const { return jobs.size; }

  template <typename Block>
  VERGLAS_DEVICE void operator()(Block& block) const {
    const Job job = block.read(jobs)[block.index()];
    const Index count = ball.points.size;
    const auto reference = block.read(bank.slice(job.tile * count, count));
    const auto image = block.read(merged.slice(job.particle * count, count));
    const auto rows = block.read(ball.rows);
    const auto starts = block.read(ball.plane_starts);
    const auto table = block.read(phases);
    const auto phase = [&](int steps) { return table[steps + kReach * HalfBall::kMostRadius]; };
    const auto by_row = block.template shared<TileVoxel>(kRows * kSide);
    const auto cross = block.template shared<Lanes>(kShifts);
    const auto norms = block.template shared<Lanes>(kRows);
    block.for_each(kShifts, [&](Index i) {
      cross.set(i, {});
      if (i < kRows) norms.set(i, {});
    });
    for (int z = 0; z + 1 < ball.plane_starts.size; ++z) {
      const int first_row = starts[z];
      const int row_count = starts[z + 1] - first_row;
      block.for_each(row_count, [&](Index i) {
        add_row(rows[first_row + i], i, reference, image, phase, by_row, norms);
      });
      block.for_each(kSide, kSide, [&](Index sy, Index sx) {
        TileVoxel total{};
        for (int i = 0; i < row_count; ++i) {
          const Complex turn = phase(rows[first_row + i].y * static_cast<int>(sy - kReach));
          const TileVoxel& own = by_row[Index{i} * kSide + sx];
          VERGLAS_VECTORISE
          for (int lane = 0; lane < kTile; ++lane) {
            total.re[lane] += own.re[lane] * turn.re - own.im[lane] * turn.im;
            total.im[lane] += own.re[lane] * turn.im + own.im[lane] * turn.re;
          }
        }
        for (int sz = 0; sz < kSide; ++sz) {
          const Complex turn = phase(z * (sz - kReach));
          const Index at = (Index{sz} * kSide + sy) * kSide + sx;
          Lanes own = cross[at];
          VERGLAS_VECTORISE
          for (int lane = 0; lane < kTile; ++lane)
            own[lane] += total.re[lane] * turn.re - total.im[lane] * turn.im;
          cross.set(at, own);
        }
      });
    }
    const auto priors = block.read(log_priors.slice(Index{job.particle} * kShifts, kShifts));
    const auto out = block.write(scores);
    block.once([&] {
      Lanes norm{};
      for (int i = 0; i < kRows; ++i) add_to(norm, norms[i]);
      Lanes gain;
      Lanes best;
      Lanes best_shift{};
      for (int lane = 0; lane < kTile; ++lane) {
        gain[lane] = correlate ? 1 / std::sqrt(norm[lane] + 1e-30F) : 1;
        best[lane] = kImpossible;
      }
      for (int shift = 0; shift < kShifts; ++shift) {
        const Lanes own = cross[shift];
        VERGLAS_VECTORISE
        for (int lane = 0; lane < kTile; ++lane) {
          const float score = own[lane] * gain[lane] + priors[shift];
          best_shift[lane] = score > best[lane] ? static_cast<float>(shift) : best_shift[lane];
          best[lane] = greater(best[lane], score);
        }
      }
      VERGLAS_UNROLL
      for (int lane = 0; lane < kTile; ++lane) {
        out.set(block.index() * kTile + lane,
                {correlate ? best[lane] : best[lane] - norm[lane], best[lane] * gain[lane] / 2,
                 static_cast<int>(best_shift[lane])});
      }
    });
  }

  VERGLAS_HOST_DEVICE static void add_to(Lanes& total, const Lanes& own) {
    VERGLAS_VECTORISE
    for (int lane = 0; lane < kTile; ++lane) total[lane] += own[lane];
  }

  /// The sums along x of one row. A shift and its negative share their cosines and sines.
  template <typename Bank, typename Image, typename Phase, typename Sums, typename Norms>
  VERGLAS_DEVICE static void add_row(HalfBall::Row row, Index place, const Bank& reference,
                                     const Image& image, const Phase& phase, const Sums& by_row,
                                     const Norms& norms) {
    Registers<TileVoxel, kSide> sums{};
    Lanes norm = norms[place];
    for (int x = -row.reach; x <= row.reach; ++x) {
      const TileVoxel& voxel = reference[row.first_voxel + row.reach + x];
      const ScorePixel own = image[row.first_voxel + row.reach + x];
      const Complex one = phase(x);
      const Complex two = phase(2 * x);
      VERGLAS_VECTORISE
      for (int lane = 0; lane < kTile; ++lane) {
        const Complex product = Complex{own.re, own.im} * Complex{voxel.re[lane], -voxel.im[lane]};
        norm[lane] +=
            own.weight * (voxel.re[lane] * voxel.re[lane] + voxel.im[lane] * voxel.im[lane]);
        const auto add = [&](TileVoxel& sum, float factor) {
          sum.re[lane] += product.re * factor;
          sum.im[lane] += product.im * factor;
        };
        add(sums[0], 1);
        add(sums[1], one.re);
        add(sums[2], one.im);
        add(sums[3], two.re);
        add(sums[4], two.im);
      }
    }
    norms.set(place, norm);
    by_row.set(place * kSide + kReach, sums[0]);
    VERGLAS_UNROLL
    for (int i = 0; i < 2 * kReach; ++i) {
      const Index steps = i / 2 + 1;
      const int sign = 1 - i % 2 * 2;
      TileVoxel total;
      VERGLAS_VECTORISE
      for (int lane = 0; lane < kTile; ++lane) {
        total.re[lane] =
            sums[2 * steps - 1].re[lane] - static_cast<float>(sign) * sums[2 * steps].im[lane];
        total.im[lane] =
            sums[2 * steps - 1].im[lane] + static_cast<float>(sign) * sums[2 * steps].re[lane];
      }
      by_row.set(place * kSide + kReach + sign * steps, total);
    }
  }
};

/// Brings the images that a search sees onto the reference's grey scale. One block per image.
struct ScaleImages {
  View<const float> gains;
  View<SumPixel> images;

  [[nodiscard]] Index blocks() const { return gains.size; }

  template <typename Block>
  VERGLAS_DEVICE void operator()(Block& block) const {
    const Index count = images.size / gains.size;
    const float gain = block.read(gains)[block.index()];
    const auto own = block.write(images.slice(block.index() * count, count));
    block.for_each(count, [&](Index i) {
      SumPixel pixel = own[i];
      pixel.masked = pixel.masked * gain;
      own.set(i, pixel);
    });
  }
};

}  // namespace verglas::kernels
