// The parts of a molecule that are taken out of its images, so that another can be aligned alone.

#pragma once

#include "kernels/formulas/aberration.hpp"
#include "kernels/poses.hpp"

namespace verglas::kernels {

/// Adds the share of some part of the volumes to what each image holds of them, with all of its
/// optics. That goes out as a Hartley transform, like DrawNoise's. One block per image.
struct ProjectBackground {
  static constexpr int kLeastBlocks = 1;

  References volumes;
  View<const ImageParameters> parameters;
  View<const Probe> probes;  ///< [image][part]. Their shifts are origins in the raw image.
  int image_box;
  int box;  ///< This and the next two are as for WeighImages.
  View<const float> aberrations;
  int aberration_degree;
  View<const float> filters;  ///< As FilterImages' gains, or empty.
  View<float> transforms;     ///< [image][ky][kx].

  [[nodiscard]] Index blocks() const { return parameters.size; }

  template <typename Block>
  VERGLAS_DEVICE void operator()(Block& block) const {
    const ImageParameters image = block.read(parameters)[block.index()];
    const auto voxels = block.read(volumes.voxels);
    const auto monomials = block.read(aberrations);
    const auto gains = block.read(filters);
    const auto out = block.write(transforms);
    const int radius = lesser(lesser(volumes.grid.shells, image.last_shell), image_box / 2 - 1);
    const Index parts = probes.size / parameters.size;
    const auto add = [&](int kx, int ky, float value) {
      const Index row = block.index() * image_box + (ky < 0 ? ky + image_box : ky);
      const Index at = row * image_box + (kx < 0 ? kx + image_box : kx);
      out.set(at, out[at] + value);
    };
    for (Index part = 0; part < parts; ++part) {
      const Probe probe = block.read(probes)[block.index() * parts + part];
      if (!volumes.has(probe.class_index)) continue;
      const SlicePlane plane = image.plane(probe.rotation, volumes.grid.padding);
      const Index first = volumes.first_voxel(probe.class_index);
      block.for_each(2 * radius + 1, radius + 1, [&](Index row, Index column) {
        const auto kx = static_cast<int>(column);
        const int ky = static_cast<int>(row) - radius;
        const Complex k{static_cast<float>(kx), static_cast<float>(ky)};
        if (kx * kx + ky * ky > radius * radius || (kx == 0 && ky < 0) ||
            image.overshoots(k.re, k.im, volumes.grid.shells))
          return;
        const Complex f = image.stretch.of(k.re, k.im);
        const auto aberration = [&](int first_degree) {
          const float unit = 1 / static_cast<float>(box);
          return aberrations.size == 0
                     ? 0
                     : aberration_turns(monomials,
                                        image.optics_group * monomials_below(aberration_degree + 1),
                                        first_degree, aberration_degree, unit * f.re, unit * f.im);
        };
        float gain = ((kx + ky) % 2 == 0 ? 1 : -1) * image.scale * image.ctf.envelope(power(f));
        if (filters.size > 0) {
          gain /= gains[image.optics_group * (box / 2 + 1) +
                        static_cast<int>(std::rint(std::sqrt(power(k))))];
        }
        const Complex value = imaged(image, voxels, first, plane, k, aberration(0)) *
                              quick_phasor(dot(k, probe.turns) - aberration(1)) * gain;
        add(kx, ky, value.re + value.im);
        if (kx != 0 || ky != 0) add(-kx, -ky, value.re - value.im);
      });
    }
  }

  /// One pixel's slice times its CTF, but for the envelope.
  template <typename Reader>
  VERGLAS_DEVICE Complex imaged(const ImageParameters& image, const Reader& voxels, Index first,
                                SlicePlane plane, Complex k, float even) const {
    const Complex f = image.stretch.of(k.re, k.im);
    const Complex slice = interpolate(voxels, first, volumes.steps, plane.bent_at(k.re, k.im));
    if (image.cap == 0) {
      const float ctf = image.ctf.without_envelope(f.re, f.im, even);
      return slice * (image.premultiplied ? ctf * ctf * image.ctf.envelope(power(f)) : ctf);
    }
    const Complex transfer =
        image.transfer(image.ctf.scale, phasor(image.ctf.phase_turns(f.re, f.im) + even));
    plane.bend = -plane.bend;
    return slice * transfer +
           interpolate(voxels, first, volumes.steps, plane.bent_at(k.re, k.im)) * conj(transfer);
  }
};

/// A pixel of the image whose Hartley transform has this forward half transform.
template <typename Reader>
VERGLAS_DEVICE float hartley_pixel(const Reader& half, int box, Index y, Index x) {
  const Index width = box / 2 + 1;
  const Complex own =
      x < width ? half[y * width + x] : conj(half[(y == 0 ? 0 : box - y) * width + box - x]);
  return own.re + own.im;
}

/// Makes images of such half transforms. One block per image.
struct FinishBackground {
  View<const Complex> halves;
  int box;
  View<float> images;

  [[nodiscard]] Index blocks() const { return images.size / box / box; }

  template <typename Block>
  VERGLAS_DEVICE void operator()(Block& block) const {
    const Index size = Index{box} * (box / 2 + 1);
    const auto half = block.read(halves.slice(block.index() * size, size));
    const auto out = block.write(images);
    block.for_each(box, box, [&](Index y, Index x) {
      out.set((block.index() * box + y) * box + x, hartley_pixel(half, box, y, x));
    });
  }
};

}  // namespace verglas::kernels
