// A particle as the mean map plus its own amounts of a few components. The references are the mean
// and then the components.

#pragma once

#include "kernels/poses.hpp"

namespace verglas::kernels {

/// Adds the share of some part of the references to each particle's slices of all of them. One
/// block per particle.
struct ExtractSlices {
  References references;
  PixelDisc disc;
  View<const ImageParameters> parameters;
  View<const Probe> probes;  ///< Only their rotations count.
  int maps;
  View<Complex> slices;  ///< [particle][map][pixel].

  [[nodiscard]] Index blocks() const { return probes.size; }

  template <typename Block>
  VERGLAS_DEVICE void operator()(Block& block) const {
    const ImageParameters image = block.read(parameters)[block.index()];
    const SlicePlane plane =
        image.plane(block.read(probes)[block.index()].rotation, references.grid.padding);
    const auto pixels = block.read(disc.pixels);
    const auto voxels = block.read(references.voxels);
    const auto out = block.write(slices);
    block.for_each(disc.pixels.size, [&](Index i) {
      const Pixel pixel = pixels[i];
      if (image.overshoots(pixel.kx, pixel.ky, disc.radius)) return;
      const Cell cell(references.steps, plane.at(pixel.kx, pixel.ky));
      for (int map = references.first_class; map < lesser(maps, references.end_class); ++map) {
        const Index at = (block.index() * maps + map) * disc.pixels.size + i;
        out.set(at, out[at] + cell.value_in(voxels, references.first_voxel(map), references.steps));
      }
    });
  }
};

/// The products of a particle's slices with each other and with its image, over the noise. One
/// block per particle.
struct MeasureOverlaps {
  PixelDisc disc;
  View<const SumPixel> images;
  View<const Complex> slices;
  int maps;
  View<float> overlaps;  ///< [particle][map][each map up to that one, and last the image].

  [[nodiscard]] Index blocks() const { return images.size / disc.pixels.size; }

  template <typename Block>
  VERGLAS_DEVICE void operator()(Block& block) const {
    const Index count = disc.pixels.size;
    const auto image = block.read(images.slice(block.index() * count, count));
    const auto own = block.read(slices.slice(block.index() * maps * count, maps * count));
    const auto out = block.write(overlaps);
    for (int row = 0; row < maps; ++row) {
      for (int column = 0; column <= maps; ++column) {
        float total = 0;
        // The first pixel is the origin, which holds only the image's background.
        if (column == maps) {
          total = block.sum(count - 1, [&](Index i) {
            return dot(image[i + 1].unmasked, own[row * count + i + 1]);
          });
        } else if (column <= row) {
          total = block.sum(count - 1, [&](Index i) {
            return image[i + 1].sum_weight *
                   dot(own[row * count + i + 1], own[column * count + i + 1]);
          });
        }
        block.once([&] { out.set((block.index() * maps + row) * (maps + 1) + column, total); });
      }
    }
  }
};

/// For each map, makes the image whose insertion gives the likelihood's gradient in D, and its
/// curvature in W. It also measures the noise that is left. One block per particle.
struct WeighComponents {
  PixelDisc disc;
  View<const int> shell_starts;  ///< Into `shell_pixels`, which are places in the disc.
  View<const int> shell_pixels;
  View<const SumPixel> images;
  View<const Complex> slices;
  int maps;
  /// [particle][map]: the expected product of its amount with that of each map, and last its own.
  View<const float> moments;
  View<SumPixel> gradients;  ///< [particle][map][pixel].
  View<float> noise;         ///< [particle][shell], as a share of what was assumed.

  [[nodiscard]] Index blocks() const { return images.size / disc.pixels.size; }

  template <typename Block>
  VERGLAS_DEVICE void operator()(Block& block) const {
    const Index count = disc.pixels.size;
    const Index width = maps + 1;
    const auto image = block.read(images.slice(block.index() * count, count));
    const auto own = block.read(slices.slice(block.index() * maps * count, maps * count));
    const auto moment = block.read(moments.slice(block.index() * maps * width, maps * width));
    const auto starts = block.read(shell_starts);
    const auto members = block.read(shell_pixels);
    const auto out = block.write(gradients);
    const auto shares = block.write(noise);
    block.for_each(maps, count, [&](Index map, Index i) {
      const SumPixel pixel = image[i];
      Complex expected{0, 0};
      for (int other = 0; other < maps; ++other)
        expected = expected + own[other * count + i] * moment[map * width + other];
      const float weight = pixel.sum_weight * moment[map * width + map];
      out.set((block.index() * maps + map) * count + i,
              {{0, 0},
               pixel.unmasked * moment[map * width + maps] - expected * pixel.sum_weight,
               weight,
               weight});
    });
    block.for_each(disc.radius + 1, [&](Index shell) {
      float squares = 0;
      float weights = 0;
      for (int member = starts[shell]; member < starts[shell + 1]; ++member) {
        const int i = members[member];
        Complex fitted{0, 0};
        for (int map = 0; map < maps; ++map)
          fitted = fitted + own[map * count + i] * moment[map * width + maps];
        squares += power(image[i].unmasked - fitted * image[i].sum_weight);
        weights += image[i].sum_weight;
      }
      shares.set(block.index() * (disc.radius + 1) + shell,
                 weights > 0 ? squares / (2 * weights) : 1);
    });
  }
};

}  // namespace verglas::kernels
