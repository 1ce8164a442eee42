#pragma once

#include "kernels/formulas/aberration.hpp"
#include "kernels/formulas/optics_moments.hpp"
#include "kernels/slopes.hpp"

namespace verglas::kernels {

/// Adds the share of some part of the references to the moments of each probe. The slice is flat,
/// and the image is the unmasked one, since a mask cuts off what the defocus has spread. One block
/// per probe, and one thread for each patch.
struct MeasureOptics {
  static constexpr int kLeastBlocks = 1;
  /// An image comes multiplied by its CTF, which cannot be undone where that is below this.
  static constexpr float kLeastSine = 0.01F;

  References references;
  PixelDisc disc;
  View<const int> patch_starts;  ///< Into `patch_pixels`, which are places in the disc.
  View<const int> patch_pixels;
  View<const float> shell_weights;
  int box;  ///< This and the next three are as for WeighImages.
  View<const float> inverse_noise;
  View<const float> aberrations;
  int aberration_degree;
  View<const ImageParameters> parameters;
  View<const SumPixel> images;  ///< [particle][pixel].
  View<const Probe> probes;
  View<OpticsMoments<float>> moments;  ///< [probe][patch].

  [[nodiscard]] Index blocks() const { return probes.size; }

  template <typename Block>
  VERGLAS_DEVICE void operator()(Block& block) const {
    const Probe probe = block.read(probes)[block.index()];
    if (!references.has(probe.class_index)) return;
    const ImageParameters image = block.read(parameters)[probe.particle];
    const auto values =
        block.read(images.slice(probe.particle * disc.pixels.size, disc.pixels.size));
    const auto pixels = block.read(disc.pixels);
    const auto starts = block.read(patch_starts);
    const auto members = block.read(patch_pixels);
    const auto weights = block.read(shell_weights);
    const auto noise = block.read(inverse_noise);
    const auto monomials = block.read(aberrations);
    const auto voxels = block.read(references.voxels);
    const auto out = block.write(moments);
    const SlicePlane plane = image.plane(probe.rotation, references.grid.padding);
    const SlicePlane axes = SlicePlane::of(probe.rotation, references.grid.padding);
    const Vector3<float> up =
        SlicePlane::of(Matrix3<float>{probe.rotation.z}, references.grid.padding).x;
    const Index patches = patch_starts.size - 1;
    block.for_each(patches, [&](Index patch) {
#ifndef __CUDACC__
      // The loop below is too long for a CPU to wait for several pixels' voxels at once.
      for (int i = starts[patch]; i < starts[patch + 1]; ++i) {
        const Pixel pixel = pixels[members[i]];
        const Cell cell(references.steps, plane.at(pixel.kx, pixel.ky));
        if (values[members[i]].weight == 0 || !cell.is_owned) continue;
        Cell::for_each_row(
            references.steps, references.first_voxel(probe.class_index) + cell.corner, 0, 0,
            [&](Index at, float /*weight*/) { __builtin_prefetch(references.voxels.data + at); });
      }
#endif
      OpticsMoments<float> sums = out[block.index() * patches + patch];
      for (int i = starts[patch]; i < starts[patch + 1]; ++i) {
        const Pixel pixel = pixels[members[i]];
        const SumPixel value = values[members[i]];
        const Complex k{static_cast<float>(pixel.kx), static_cast<float>(pixel.ky)};
        const Cell cell(references.steps, plane.at(k.re, k.im));
        if (value.weight == 0 || !cell.is_owned) continue;
        const Complex f = image.stretch.of(k.re, k.im);
        float turns = image.ctf.phase_turns(f.re, f.im);
        if (aberrations.size > 0) {
          turns += aberration_turns(
              monomials, image.optics_group * monomials_below(aberration_degree + 1), 0,
              aberration_degree, f.re / static_cast<float>(box), f.im / static_cast<float>(box));
        }
        const Complex phase = phasor(turns);
        if (std::fabs(phase.im) < kLeastSine ||
            (image.ctf.intact_first_peak && std::fabs(turns) < 0.25F))
          continue;
        const float amplitude = image.scale * image.ctf.scale * image.ctf.envelope(power(f));
        const Complex transfer = image.transfer(amplitude, phase);
        const float weight = weights[pixel.shell];
        const SlopedValue slice(voxels, references.first_voxel(probe.class_index), references.steps,
                                cell);
        const auto along = [&](const Vector3<float>& axis) {
          const Complex rise =
              slice.rise.x * axis.x + slice.rise.y * axis.y + slice.rise.z * axis.z;
          return Complex{cell.sign * rise.re, rise.im};
        };
        add(sums, {.image = value.unmasked * transfer * phasor(-dot(k, probe.turns)) *
                            (weight / power(transfer)),
                   .precision = weight * image.weight *
                                noise[image.optics_group * (box / 2 + 1) + pixel.shell],
                   .sine = amplitude * phase.im,
                   .cosine = amplitude * phase.re,
                   .slice = {slice.value.re, cell.sign * slice.value.im},
                   .rise = {along(axes.x), along(axes.y), along(up) * power(f)}});
      }
      out.set(block.index() * patches + patch, sums);
    });
  }

  struct Point {
    Complex image;  ///< Times the precision.
    float precision;
    float sine;
    float cosine;
    Complex slice;
    Vector3<Complex> rise;
  };

  VERGLAS_HOST_DEVICE static void add(OpticsMoments<float>& sums, const Point& point) {
    const auto& [image, precision, sine, cosine, slice, rise] = point;
    const Complex cross = image * conj(slice);
    const float norm = precision * power(slice);
    sums.cross_sine += sine * cross.re;
    sums.cross_cosine += cosine * cross.re;
    sums.sine_sine += sine * sine * norm;
    sums.sine_cosine += sine * cosine * norm;
    sums.cosine_cosine += cosine * cosine * norm;
    sums.turned += sine * cross.im;
    const Complex rest = image - slice * (sine * precision);
    const float stiffness = sine * sine * precision;
    sums.pull_x += sine * dot(rest, rise.x);
    sums.pull_y += sine * dot(rest, rise.y);
    sums.stiff_xx += stiffness * power(rise.x);
    sums.stiff_xy += stiffness * dot(rise.x, rise.y);
    sums.stiff_yy += stiffness * power(rise.y);
    sums.curving += cosine * dot(rest, {rise.z.im, -rise.z.re});
  }
};

}  // namespace verglas::kernels
