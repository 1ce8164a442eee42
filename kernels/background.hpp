// The parts of a molecule that are taken out of its images, so that another can be aligned alone.

#pragma once

#include "kernels/formulas/aberration.hpp"
#include "kernels/search_types.hpp"

namespace verglas::kernels {

/// Adds up the slices of each image's background, and gives them all of its optics. They go out as
/// a Hartley transform, like DrawNoise's. One block per image.
struct DrawBackground {
  static constexpr int kThreads = kDefaultThreads;
  static constexpr int kPoints = 1024;
  static constexpr int kSharedBytes = sizeof(float) * 2 * kPoints;

  View<const ImageParameters> parameters;
  View<const Complex> points;  ///< kx + i ky, of a half disc without Friedel mates.
  int parts;
  int caps;                     ///< 2 on a curved Ewald sphere, and else 1.
  View<const Complex> slices;   ///< [image][cap][part][point].
  View<const Complex> origins;  ///< [image][part]: in the raw image, in turns.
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
    const auto at = block.read(points);
    const auto values = block.read(slices);
    const auto monomials = block.read(aberrations);
    const auto gains = block.read(filters);
    const Index area = Index{image_box} * image_box;
    const auto out = block.write(transforms.slice(block.index() * area, area));
    const auto re = block.template shared<float>(kPoints);
    const auto im = block.template shared<float>(kPoints);
    const auto get = [&](Index i) { return Complex{re[i], im[i]}; };
    const auto put = [&](Index i, Complex value) {
      re.set(i, value.re);
      im.set(i, value.im);
    };
    const bool is_plain = aberrations.size == 0 && filters.size == 0 && !image.is_stretched &&
                          !image.premultiplied && image.ctf.decay == 0 && caps == 1;
    block.for_each(area, [&](Index i) { out.set(i, 0); });
    for (Index first = 0; first < points.size; first += kPoints) {
      const Index count = lesser<Index>(kPoints, points.size - first);
      for (int cap = 0; cap < caps; ++cap) {
        // Phases of their own, so that a CPU's compiler can vectorise them.
        block.for_each(count, [&](Index i) { put(i, {0, 0}); });
        for (int part = 0; part < parts; ++part) {
          // Half a turn for each index moves the origin to the centre of the box.
          const Complex origin =
              block.read(origins)[block.index() * parts + part] + Complex{0.5F, 0.5F};
          const Index slice = ((block.index() * caps + cap) * parts + part) * points.size + first;
          block.for_each(count, [&](Index i) {
            put(i, get(i) + values[slice + i] * quick_phasor(dot(at[first + i], origin)));
          });
        }
        block.for_each(is_plain ? count : 0, [&](Index i) {
          put(i, get(i) * (image.scale *
                           image.ctf.without_envelope(at[first + i].re, at[first + i].im)));
        });
        block.for_each(is_plain ? 0 : count, [&](Index i) {
          put(i, get(i) * optics_at(image, at[first + i], cap, monomials, gains));
        });
        block.for_each(count, [&](Index i) {
          const auto kx = static_cast<int>(at[first + i].re);
          const auto ky = static_cast<int>(at[first + i].im);
          const int own = (ky < 0 ? ky + image_box : ky) * image_box + kx;
          const int mate =
              (ky > 0 ? image_box - ky : -ky) * image_box + (kx > 0 ? image_box - kx : 0);
          out.set(own, out[own] + re[i] + im[i]);
          if (mate != own) out.set(mate, out[mate] + re[i] - im[i]);
        });
      }
    }
  }

  /// All that an image does to one pixel of a slice.
  template <typename Reader>
  VERGLAS_DEVICE Complex optics_at(const ImageParameters& image, Complex k, int cap,
                                   const Reader& monomials, const Reader& gains) const {
    const Complex f = image.stretch.of(k.re, k.im);
    const auto aberration = [&](int first_degree) {
      const float unit = 1 / static_cast<float>(box);
      return aberrations.size == 0
                 ? 0
                 : aberration_turns(monomials,
                                    image.optics_group * monomials_below(aberration_degree + 1),
                                    first_degree, aberration_degree, unit * f.re, unit * f.im);
    };
    const float envelope = image.ctf.envelope(power(f));
    float gain = image.scale * envelope;
    if (filters.size > 0)
      gain /= gains[image.optics_group * (box / 2 + 1) +
                    static_cast<int>(std::rint(std::sqrt(power(k))))];
    const Complex turn = phasor(-aberration(1)) * gain;
    if (caps == 1) {
      const float ctf = image.ctf.without_envelope(f.re, f.im, aberration(0));
      return turn * (image.premultiplied ? ctf * ctf * envelope : ctf);
    }
    const Complex transfer =
        image.transfer(image.ctf.scale, phasor(image.ctf.phase_turns(f.re, f.im) + aberration(0)));
    return turn * (cap == 0 ? transfer : conj(transfer));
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
    const Index width = box / 2 + 1;
    const Index first = block.index() * box * box;
    // As hartley_pixel, but each side on its own, which a CPU's compiler can vectorise.
    block.for_each(box, width, [&](Index y, Index x) {
      out.set(first + y * box + x, half[y * width + x].re + half[y * width + x].im);
    });
    block.for_each(box, width - 2, [&](Index y, Index x) {
      const Complex mate = half[(y == 0 ? 0 : box - y) * width + width - 2 - x];
      out.set(first + y * box + width + x, mate.re - mate.im);
    });
  }
};

}  // namespace verglas::kernels
