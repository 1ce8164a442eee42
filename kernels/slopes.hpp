#pragma once

#include "kernels/poses.hpp"

namespace verglas::kernels {

/// A particle's score at one pose, and how that changes with five parameters: a small turn about
/// each axis of the map, in radians, and then the phases that a shift gives to kx = 1 and to
/// ky = 1. `Real` is a float, or a CPU's vector of them.
template <typename Real>
struct Slopes {
  static constexpr int kTurns = 3;
  static constexpr int kParameters = kTurns + 2;
  static constexpr int kScore = 0;
  /// Minus the second derivatives along the two shifts, added up, as the image has them.
  static constexpr int kBend = 1;
  static constexpr int kGradient = 2;
  /// Gauss and Newton's curvature, which is what the reference alone predicts.
  static constexpr int kCurvature = kGradient + kParameters;
  static constexpr int kCount = kCurvature + kParameters * (kParameters + 1) / 2;

  struct Pair {
    Real re, im;
  };

  /// One pixel, or its Friedel mate if that is what the volume holds.
  struct Point {
    Real kx, ky;
    Vector3<Real> place;
    Pair image;  ///< SumPixel::masked, with the shift undone.
    Real weight;
    Pair slice;
    Vector3<Pair> rise;  ///< Of the volume, along each axis.
  };

  Registers<Real, kCount> sums;

  /// For `column` up to `row`.
  VERGLAS_HOST_DEVICE static constexpr int curvature(int row, int column) {
    return kCurvature + row * (row + 1) / 2 + column;
  }

  VERGLAS_HOST_DEVICE void add(const Point& point) {
    const auto& [kx, ky, q, image, weight, slice, rise] = point;
    const Registers<Pair, kParameters> changes{
        {{q.y * rise.z.re - q.z * rise.y.re, q.y * rise.z.im - q.z * rise.y.im},
         {q.z * rise.x.re - q.x * rise.z.re, q.z * rise.x.im - q.x * rise.z.im},
         {q.x * rise.y.re - q.y * rise.x.re, q.x * rise.y.im - q.y * rise.x.im},
         {-kx * slice.im, kx * slice.re},
         {-ky * slice.im, ky * slice.re}}};
    const Pair rest{image.re - weight * slice.re, image.im - weight * slice.im};
    const Real cross = image.re * slice.re + image.im * slice.im;
    sums[kScore] += 0.5F * (cross + rest.re * slice.re + rest.im * slice.im);
    sums[kBend] += (kx * kx + ky * ky) * cross;
    add_row<0>(changes, rest, weight);
  }

 private:
  /// Unrolled by recursion, so that every compiler keeps the sums in registers.
  template <int kRow>
  VERGLAS_HOST_DEVICE void add_row(const Registers<Pair, kParameters>& changes, const Pair& rest,
                                   const Real& weight) {
    const Pair weighed{weight * changes[kRow].re, weight * changes[kRow].im};
    add_product(sums[kGradient + kRow], rest, changes[kRow]);
    VERGLAS_UNROLL
    for (int column = 0; column <= kRow; ++column)
      add_product(sums[curvature(kRow, column)], weighed, changes[column]);
    if constexpr (kRow + 1 < kParameters) add_row<kRow + 1>(changes, rest, weight);
  }

  VERGLAS_HOST_DEVICE static void add_product(Real& sum, const Pair& a, const Pair& b) {
    sum += a.re * b.re;
    sum += a.im * b.im;
  }
};

/// What a cell holds, which may be a point's Friedel mate, and its rise along each axis.
struct SlopedValue {
  Complex value;
  Vector3<Complex> rise;

  template <typename Reader>
  VERGLAS_DEVICE SlopedValue(const Reader& voxels, Index first_voxel, const GridSteps& steps,
                             const Cell& cell) {
    Registers<Complex, 4> along;
    Registers<Complex, 4> rises;
    VERGLAS_UNROLL
    for (int row = 0; row < 4; ++row) {
      const Index at =
          first_voxel + cell.corner + Index{row % 2} * steps.width + row / 2 * steps.plane;
      rises[row] = voxels[at + 1] - voxels[at];
      along[row] = voxels[at] + rises[row] * cell.x;
    }
    const auto blend = [](Complex from, Complex to, float share) {
      return from + (to - from) * share;
    };
    const Complex near = blend(along[0], along[1], cell.y);
    const Complex far = blend(along[2], along[3], cell.y);
    value = blend(near, far, cell.z);
    rise = {blend(blend(rises[0], rises[1], cell.y), blend(rises[2], rises[3], cell.y), cell.z),
            blend(along[1] - along[0], along[3] - along[2], cell.z), far - near};
  }
};

/// Adds the share of one observation, and of some part of the references, to the Slopes of each
/// probe. One block per probe.
struct MeasureSlopes {
  using Totals = Slopes<float>;

  static constexpr int kThreads = kDefaultThreads;
  static constexpr int kPitch = kThreads + 1;  ///< So that rows start on different banks.
  static constexpr int kSharedBytes = sizeof(float) * Totals::kCount * kPitch + sizeof(SlicePlane);

  References references;
  PixelDisc disc;
  int first_shell;  ///< Pixels count from this shell on, and out to `radius`.
  int radius;
  View<const ImageParameters> parameters;
  View<const SumPixel> images;  ///< [particle][pixel].
  View<const Probe> probes;
  View<float> slopes;  ///< [probe][Slopes::sums].

  [[nodiscard]] Index blocks() const { return probes.size; }

  template <typename Block>
  VERGLAS_DEVICE void operator()(Block& block) const {
    const auto all = block.read(probes);
    const int particle = all[block.index()].particle;
    const int class_index = all[block.index()].class_index;
    if (!references.has(class_index)) return;
    const Complex turns = all[block.index()].turns;
    const auto pixel_count = static_cast<int>(disc.pixels.size);
    const auto image = block.read(images.slice(Index{particle} * pixel_count, pixel_count));
    const auto pixels = block.read(disc.pixels);
    const auto voxels = block.read(references.voxels);
    const auto out = block.write(slopes);
    const auto shares = block.template shared<float>(Totals::kCount * kPitch);
    const auto plane = block.template shared<SlicePlane>(1);
    block.once([&] {
      plane.set(0, block.read(parameters)[particle].plane(all[block.index()].rotation,
                                                          references.grid.padding));
    });
    block.each_thread([&](int thread) {
      Totals totals{};
      for (int i = thread; i < pixel_count; i += kThreads) {
        const Pixel pixel = pixels[i];
        if (pixel.shell < first_shell ||
            pixel.kx * pixel.kx + pixel.ky * pixel.ky > radius * radius)
          continue;
        add_pixel(pixel, image[i], turns, plane[0], voxels, references.first_voxel(class_index),
                  totals);
      }
      VERGLAS_UNROLL
      for (int i = 0; i < Totals::kCount; ++i) shares.set(i * kPitch + thread, totals.sums[i]);
    });
    block.for_each(Totals::kCount, [&](Index i) {
      const Index at = block.index() * Totals::kCount + i;
      float total = 0;
      for (int thread = 0; thread < kThreads; ++thread) total += shares[i * kPitch + thread];
      out.set(at, out[at] + total);
    });
  }

  template <typename Reader>
  VERGLAS_DEVICE void add_pixel(Pixel pixel, const SumPixel& value, Complex turns,
                                const SlicePlane& plane, const Reader& voxels, Index first_voxel,
                                Totals& totals) const {
    const GridSteps& steps = references.steps;
    const Complex k{static_cast<float>(pixel.kx), static_cast<float>(pixel.ky)};
    const Vector3<float> q = plane.bent_at(k.re, k.im);
    const Cell cell(steps, q);
    if (value.weight == 0 || !cell.is_owned) return;
    const SlopedValue slice(voxels, first_voxel, steps, cell);
    const auto pair = [](Complex own) { return Totals::Pair{own.re, own.im}; };
    const Complex image = value.masked * quick_phasor(-dot(k, turns));
    const float sign = cell.sign;
    totals.add({sign * k.re,
                sign * k.im,
                {sign * q.x, sign * q.y, sign * q.z},
                {image.re, sign * image.im},
                value.weight,
                pair(slice.value),
                {pair(slice.rise.x), pair(slice.rise.y), pair(slice.rise.z)}});
  }
};

}  // namespace verglas::kernels
