#pragma once

#include "kernels/background.hpp"

namespace verglas::kernels {

/// Draws the Hartley transform of a noise image for each particle. Being real, that needs no
/// inverse FFT: the image is Re F + Im F of its forward transform F. One block per image.
struct DrawNoise {
  View<const ImageParameters> parameters;
  View<const float> inverse_noise;  ///< [optics group][shell].
  int shells;                       ///< For each group, from 0.
  int box;
  View<float> draws;  ///< [image][ky][kx].

  [[nodiscard]] Index blocks() const { return parameters.size; }

  template <typename Block>
  VERGLAS_DEVICE void operator()(Block& block) const {
    const ImageParameters image = block.read(parameters)[block.index()];
    const auto noise = block.read(inverse_noise);
    const auto out = block.write(draws);
    const int last = lesser(shells - 1, image.last_shell);
    block.for_each(box, box, [&](Index row, Index column) {
      const auto kx = static_cast<int>(lesser(column, box - column));
      const auto ky = static_cast<int>(lesser(row, box - row));
      const auto shell =
          static_cast<int>(std::rint(std::sqrt(static_cast<float>(kx * kx + ky * ky))));
      const std::uint32_t bits =
          stir(stir(image.seed, static_cast<int>(row)), static_cast<int>(column));
      // Uniform on (-1, 1), whose variance is a third; a draw needs 2 sigma^2.
      const float draw = static_cast<float>(bits >> 8U) * 0x1p-23F - 1;
      out.set((block.index() * box + row) * box + column,
              shell > last ? 0 : draw * std::sqrt(6 / noise[image.optics_group * shells + shell]));
    });
  }
};

/// Scales and centres raw images, and makes the masked copy that alignment uses. Outside the mask
/// an image fades to noise, or to its background mean. One block per image.
struct PrepareImages {
  View<const float> raw;  ///< [image][y][x].
  View<const ImageParameters> parameters;
  View<const float> mask;  ///< [y][x].
  float background_area;   ///< The sum of 1 - mask.
  int box;
  View<float> prepared;         ///< [image][masked, unmasked][y][x].
  View<const Complex> noise{};  ///< The half transforms of DrawNoise's output, or empty.
  /// If given, this is taken out of the masked copy. It is laid out as `raw`, and needs no gain.
  View<const float> background{};
  bool subtracts_both = false;  ///< And out of the unmasked one.
  float tube_radius = 0;        ///< If given, the mask ends so many pixels from a filament's axis.
  float tube_edge = 0;

  [[nodiscard]] Index blocks() const { return parameters.size; }

  template <typename Block>
  VERGLAS_DEVICE void operator()(Block& block) const {
    const Index area = Index{box} * box;
    const auto source = block.read(raw.slice(block.index() * area, area));
    const auto weights = block.read(mask);
    const auto out = block.write(prepared);
    const ImageParameters image = block.read(parameters)[block.index()];
    const Index masked = 2 * block.index() * area;
    const Index unmasked = masked + area;
    const auto shifted = [&](const auto& pixels, Index y, Index x) {
      const Index from_x = x - image.shift_x;
      const Index from_y = y - image.shift_y;
      const bool inside = from_x >= 0 && from_x < box && from_y >= 0 && from_y < box;
      return inside ? pixels[from_y * box + from_x] : 0;
    };
    block.for_each(box, box, [&](Index y, Index x) {
      out.set(unmasked + y * box + x, image.gain * shifted(source, y, x));
    });
    const Index aligned = background.size > 0 && !subtracts_both ? masked : unmasked;
    if (background.size > 0) {
      const auto rest = block.read(background.slice(block.index() * area, area));
      block.for_each(box, box, [&](Index y, Index x) {
        out.set(aligned + y * box + x, out[unmasked + y * box + x] - shifted(rest, y, x));
      });
    }
    const auto fade = [&](Index i, float weight, float outside) {
      out.set(masked + i, outside + weight * (out[aligned + i] - outside));
    };
    const auto in_tube = [&](Index y, Index x) {
      const int half = box / 2;
      const Complex place{static_cast<float>(static_cast<int>(x) - half),
                          static_cast<float>(static_cast<int>(y) - half)};
      const float beyond = (std::fabs(dot(place, image.across)) - tube_radius) / tube_edge;
      return 0.5F + 0.5F * quick_phasor(0.5F * lesser(1.F, greater(0.F, beyond))).re;
    };
    if (noise.size > 0) {
      const Index size = Index{box} * (box / 2 + 1);
      const auto fill = block.read(noise.slice(block.index() * size, size));
      block.for_each(box, box, [&](Index y, Index x) {
        const Index i = y * box + x;
        fade(i, tube_radius > 0 ? lesser(weights[i], in_tube(y, x)) : weights[i],
             hartley_pixel(fill, box, y, x));
      });
    } else if (tube_radius > 0) {
      // A helix has no background to subtract, so the masked copy is free to hold its mask.
      block.for_each(box, box,
                     [&](Index y, Index x) { out.set(masked + y * box + x, in_tube(y, x)); });
      const float beside = block.sum(area, [&](Index i) { return 1 - out[masked + i]; });
      const float total =
          block.sum(area, [&](Index i) { return (1 - out[masked + i]) * out[unmasked + i]; });
      const float mean = beside >= 1 ? total / beside : 0;
      block.for_each(area, [&](Index i) { fade(i, lesser(weights[i], out[masked + i]), mean); });
    } else {
      const float total =
          block.sum(area, [&](Index i) { return (1 - weights[i]) * out[aligned + i]; });
      const float mean = background_area > 0 ? total / background_area : 0;
      block.for_each(area, [&](Index i) { fade(i, weights[i], mean); });
    }
  }
};

/// The unnormalised half transforms of PrepareImages' output, as the FFT leaves them.
struct ImageTransforms {
  View<const Complex> values;  ///< [image][masked, unmasked][ky][kx].
  int box;

  [[nodiscard]] VERGLAS_HOST_DEVICE Index area() const { return Index{box} * (box / 2 + 1); }
  [[nodiscard]] VERGLAS_HOST_DEVICE Index index(int kx, int ky) const {
    return Index{ky < 0 ? ky + box : ky} * (box / 2 + 1) + kx;
  }
  [[nodiscard]] VERGLAS_HOST_DEVICE float normaliser() const {
    return 1 / static_cast<float>(box * box);
  }
};

/// Multiplies both transforms of each image by its optics group's gain for each shell. One block
/// per image.
struct FilterImages {
  View<const ImageParameters> parameters;
  View<const float> gains;  ///< [optics group][shell].
  int shells;               ///< For each group, from 0.
  int box;
  View<Complex> transforms;  ///< As ImageTransforms has them.

  [[nodiscard]] Index blocks() const { return parameters.size; }

  template <typename Block>
  VERGLAS_DEVICE void operator()(Block& block) const {
    const int group = block.read(parameters)[block.index()].optics_group;
    const auto gain = block.read(gains);
    const auto values = block.write(transforms);
    const Index width = box / 2 + 1;
    block.for_each(2 * box, width, [&](Index row, Index kx) {
      const Index ky = lesser(row % box, box - row % box);
      const auto shell =
          static_cast<int>(std::rint(std::sqrt(static_cast<float>(kx * kx + ky * ky))));
      const Index at = (2 * block.index() * box + row) * width + kx;
      values.set(at, values[at] * gain[group * shells + lesser(shell, shells - 1)]);
    });
  }
};

/// Sums the power of each masked image over groups of pixels, normally shells. One block per image.
struct MeasurePower {
  ImageTransforms transforms;
  View<const int> members;       ///< Indices into a transform, group by group.
  View<const int> group_starts;  ///< One more than there are groups.
  View<float> sums;              ///< [image][group].

  [[nodiscard]] Index blocks() const { return sums.size / (group_starts.size - 1); }

  template <typename Block>
  VERGLAS_DEVICE void operator()(Block& block) const {
    const Index groups = group_starts.size - 1;
    const auto values = block.read(transforms.values);
    const auto member = block.read(members);
    const auto starts = block.read(group_starts);
    const auto out = block.write(sums);
    const Index first = 2 * block.index() * transforms.area();
    block.for_each(groups, [&](Index group) {
      // Each part has a sum of its own, so that the additions need not wait for each other.
      Registers<Complex, 2> squares{};
      const auto add = [&](int i, Complex& total) {
        const Complex value = values[first + member[i]] * transforms.normaliser();
        total = total + Complex{value.re * value.re, value.im * value.im};
      };
      int i = starts[group];
      for (const int end = starts[group + 1]; i + 1 < end; i += 2) {
        add(i, squares[0]);
        add(i + 1, squares[1]);
      }
      if (i < starts[group + 1]) add(i, squares[0]);
      const Complex total = squares[0] + squares[1];
      out.set(block.index() * groups + group, total.re + total.im);
    });
  }
};

/// Crops transforms to a disc, and folds in the optics, scale and noise. One block per image.
struct WeighImages {
  static constexpr int kThreads = kDefaultThreads;
  static constexpr int kPixels = 1024;
  static constexpr int kSharedBytes = (kPixels + kMaxShells) * sizeof(float);

  /// What masking leaks into the zeros of a premultiplied CTF, as a share of its mean square.
  static constexpr float kLeak = 0.05F;

  /// For the images of tilt series.
  struct Tilts {
    View<const float> dose_rates{};  ///< [shell]: the CTF fades by exp(-dose times this).
    /// As `inverse_noise`: the mean square of the CTF, by which premultiplying has scaled the
    /// noise.
    View<const float> mean_transfers{};
    bool true_likelihood = false;
  };

  ImageTransforms transforms;
  int box;  ///< The map's, which need not be the images'.
  View<const ImageParameters> parameters;
  View<const float> inverse_noise;  ///< 1/sigma^2, [optics group][shell up to box/2].
  PixelDisc disc;
  View<const float> coordinates;    ///< [kx, ky][pixel].
  View<const Complex> factors;      ///< [pixel]: what is the same for all images, such as a shift.
  View<SumPixel> weighed;           ///< [image][pixel].
  View<const float> aberrations{};  ///< [optics group][monomial], if any group has them.
  int aberration_degree = 0;
  Tilts tilts{};

  [[nodiscard]] Index blocks() const { return parameters.size; }

  template <typename Block>
  VERGLAS_DEVICE void operator()(Block& block) const {
    const auto values = block.read(transforms.values);
    const auto pixels = block.read(disc.pixels);
    const auto noise = block.read(inverse_noise);
    const auto places = block.read(coordinates);
    const auto common = block.read(factors);
    const auto out = block.write(weighed);
    const auto transfers = block.template shared<float>(kPixels);
    const ImageParameters image = block.read(parameters)[block.index()];
    const Index masked = 2 * block.index() * transforms.area();
    const Index first_shell = Index{image.optics_group} * (box / 2 + 1);
    const auto monomials = block.read(aberrations);
    const auto frequency = [&](Index i) {
      return image.stretch.of(places[i], places[disc.pixels.size + i]);
    };
    const auto aberration = [&](Complex k, int first_degree) {
      const float unit = 1 / static_cast<float>(box);
      return aberration_turns(monomials,
                              image.optics_group * monomials_below(aberration_degree + 1),
                              first_degree, aberration_degree, unit * k.re, unit * k.im);
    };
    const auto even = [&](Complex k) { return aberrations.size > 0 ? aberration(k, 0) : 0; };
    const bool is_plain = aberrations.size == 0 && !image.is_stretched;
    const bool is_turned =
        aberrations.size > 0 || image.rest_x != 0 || image.rest_y != 0 || transforms.box != box;
    const float areas =
        static_cast<float>(box * box) / static_cast<float>(transforms.box * transforms.box);
    const auto fading = block.template shared<float>(kMaxShells);
    const bool is_tilt = tilts.dose_rates.size > 0;
    block.for_each(is_tilt ? disc.radius + 1 : 0, [&](Index shell) {
      fading.set(shell, std::exp(-image.dose * block.read(tilts.dose_rates)[shell]));
    });
    for (Index first = 0; first < disc.pixels.size; first += kPixels) {
      const Index count = lesser<Index>(kPixels, disc.pixels.size - first);
      // Phases of their own, so that a CPU's compiler can vectorise the first.
      block.for_each(is_plain ? count : 0, [&](Index i) {
        const float kx = places[first + i];
        const float ky = places[disc.pixels.size + first + i];
        transfers.set(i, image.ctf.without_envelope(kx, ky));
      });
      block.for_each(is_plain ? 0 : count, [&](Index i) {
        const Complex k = frequency(first + i);
        transfers.set(i, image.ctf.without_envelope(k.re, k.im, even(k)));
      });
      block.for_each(image.ctf.decay != 0 ? count : 0, [&](Index i) {
        transfers.set(i, transfers[i] * image.ctf.envelope(power(frequency(first + i))));
      });
      const auto put = [&](Index i, auto&& weigh_pixel) {
        const Pixel pixel = pixels[first + i];
        Complex factor = common[first + i];
        if (is_turned) {
          factor = factor * areas *
                   phasor(aberration(frequency(first + i), 1) -
                          image.rest_x * static_cast<float>(pixel.kx) -
                          image.rest_y * static_cast<float>(pixel.ky));
        }
        const bool counts = pixel.counted != 0 && pixel.shell <= image.last_shell &&
                            !image.overshoots(pixel.kx, pixel.ky, disc.radius);
        const Index source = masked + (counts ? transforms.index(pixel.kx, pixel.ky) : 0);
        out.set(block.index() * disc.pixels.size + first + i,
                weigh_pixel(counts ? noise[first_shell + pixel.shell] : 0, values[source] * factor,
                            values[source + transforms.area()] * factor));
      };
      block.for_each(is_tilt ? count : 0, [&](Index i) {
        const int shell = pixels[first + i].shell;
        const float ctf = transfers[i] * fading[shell];
        const Complex k = frequency(first + i);
        const float applied = image.premultiplied_defocus == 0
                                  ? ctf
                                  : premultiplier(image, k, even(k)) * fading[shell];
        put(i, [&](float precision, Complex own, Complex whole) {
          if (!image.premultiplied) return weigh(image, ctf, precision, own, whole);
          return weigh_premultiplied(image, {ctf, applied},
                                     block.read(tilts.mean_transfers)[first_shell + shell],
                                     precision, own, whole);
        });
      });
      block.for_each(image.cap == 0 && !is_tilt ? count : 0, [&](Index i) {
        put(i, [&](float precision, Complex own, Complex whole) {
          return weigh(image, transfers[i], precision, own, whole);
        });
      });
      block.for_each(image.cap == 0 ? 0 : count, [&](Index i) {
        const Complex k = frequency(first + i);
        put(i, [&](float precision, Complex own, Complex whole) {
          return weigh_cap(image, k, even(k), precision, own, whole);
        });
      });
    }
  }

  /// The CTF by which extraction multiplied an image whose defocus has changed since.
  VERGLAS_HOST_DEVICE static float premultiplier(const ImageParameters& image, Complex k,
                                                 float even) {
    return image.ctf.without_envelope(k.re, k.im, even + image.premultiplied_defocus * power(k)) *
           image.ctf.envelope(power(k));
  }

  /// Each cap is taken to hold the other as far as the two correlate. So where they coincide their
  /// weights add up to a flat image's, and the map has its true amplitudes throughout.
  VERGLAS_HOST_DEVICE static SumPixel weigh_cap(const ImageParameters& image, Complex k, float even,
                                                float precision, Complex masked, Complex unmasked) {
    const Complex phase = phasor(image.ctf.phase_turns(k.re, k.im) + even);
    const float amplitude = image.scale * image.ctf.scale * image.ctf.envelope(power(k));
    const Complex back = conj(image.transfer(amplitude, phase)) * precision;
    const float apart = image.parting * power(k);
    const float alike = std::exp(-apart * apart);
    const float weight =
        amplitude * amplitude * precision * ((1 - alike) / 4 + alike * phase.im * phase.im / 2);
    return {masked * back, unmasked * back * image.weight, weight, weight * image.weight};
  }

  /// `ctfs` has the image's true CTF, and then the one that it was multiplied by. Its noise was
  /// 1 / (precision mean) before that. RELION scores it as if all tilts still had the mean noise.
  [[nodiscard]] VERGLAS_HOST_DEVICE SumPixel weigh_premultiplied(const ImageParameters& image,
                                                                 Complex ctfs, float mean,
                                                                 float precision, Complex masked,
                                                                 Complex unmasked) const {
    const float ctf = ctfs.re;
    const float applied = ctfs.im;
    const float white = precision * mean;
    const float gain = image.weight * image.scale * white;
    const float predicted = image.scale * ctf * applied;
    const float back =
        predicted *
        (tilts.true_likelihood ? white / (applied * applied + kLeak * mean) : precision);
    return {masked * back, unmasked * gain, predicted * back, gain * predicted};
  }

  VERGLAS_HOST_DEVICE static SumPixel weigh(const ImageParameters& image, float ctf,
                                            float precision, Complex masked, Complex unmasked) {
    const float transfer = image.premultiplied ? ctf * ctf : ctf;
    const float predicted = image.scale * (image.reference_has_ctf ? 1 : transfer);
    // A premultiplied image already has its CTF, and half the variance that its noise had before.
    const float gain = image.weight * image.scale * precision * (image.premultiplied ? 0.5F : ctf);
    return {masked * (predicted * precision), unmasked * gain, predicted * predicted * precision,
            gain * image.scale * transfer};
  }
};

/// Takes from weighed images what a pass needs to score them, on its own disc. One block per image.
struct CropImages {
  View<const ImageParameters> parameters;
  View<const float> inverse_noise;
  int box;
  PixelDisc whole;
  View<const SumPixel> weighed;
  PixelDisc disc;
  bool correlate;
  View<ScorePixel> cropped;  ///< [image][pixel].
  int first_scored_shell = 0;
  View<const Segment> segments{};  ///< If given, an image whose own is empty is left out.

  [[nodiscard]] Index blocks() const { return parameters.size; }

  template <typename Block>
  VERGLAS_DEVICE void operator()(Block& block) const {
    if (segments.size > 0 && block.read(segments)[block.index() % segments.size].tiles == 0) return;
    const auto pixels = block.read(disc.pixels);
    const auto whole_starts = block.read(whole.column_starts);
    const auto noise = block.read(inverse_noise);
    const auto in = block.read(weighed);
    const auto out = block.write(cropped);
    const ImageParameters image = block.read(parameters)[block.index()];
    const Index first_shell = Index{image.optics_group} * (box / 2 + 1);
    block.for_each(disc.pixels.size, [&](Index i) {
      const Pixel pixel = pixels[i];
      const SumPixel value =
          in[block.index() * whole.pixels.size + whole_starts[pixel.kx] + pixel.place_in_column()];
      // The likelihood leaves out the origin. Correlation is unweighted, and covers the stored half
      // plane, in which most of the column kx = 0 appears twice.
      float weight = pixel.shell == 0 ? 0 : 1;
      if (correlate) {
        const bool twice = pixel.kx == 0 && pixel.ky > 0 && pixel.ky < disc.radius;
        weight = (twice ? 2.F : 1.F) / noise[first_shell + pixel.shell];
      }
      if (pixel.shell < first_scored_shell || image.overshoots(pixel.kx, pixel.ky, disc.radius))
        weight = 0;
      out.set(block.index() * disc.pixels.size + i,
              {value.masked.re * weight, value.masked.im * weight,
               value.weight * weight * (correlate ? 1 : 0.5F)});
    });
  }
};

}  // namespace verglas::kernels
