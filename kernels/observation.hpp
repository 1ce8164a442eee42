#pragma once

#include <cstdint>

#include "kernels/formulas/ctf.hpp"
#include "kernels/formulas/fourier_grid.hpp"
#include "kernels/formulas/limits.hpp"
#include "kernels/formulas/stretch.hpp"

namespace verglas::kernels {

/// What the kernels need to know of one observation of a particle. Its pixels are never resampled:
/// whatever sets its grid apart from the map's is in `stretch` and `matrix`.
struct ImageParameters {
  Ctf ctf;          ///< Over the frequencies that `stretch` gives.
  float gain = 1;   ///< The norm correction, applied to the image.
  float scale = 1;  ///< The group scale, applied to the prediction.
  int shift_x = 0;  ///< The stored origin, in whole pixels.
  int shift_y = 0;
  int optics_group = 0;
  std::uint32_t seed = 0;  ///< Of Thinning and DrawNoise.
  float rest_x = 0;        ///< A further shift, in turns: pixels over the box.
  float rest_y = 0;
  float weight = 1;             ///< On its terms in the sums.
  int last_shell = kMaxShells;  ///< An image with coarser pixels has nothing beyond this.
  bool premultiplied = false;   ///< The image has been multiplied by its CTF.
  bool reference_has_ctf = false;
  bool is_stretched = false;
  /// On a curved Ewald sphere an image is two observations: 1 for the cap whose transfer is
  /// exp(i chi) / 2i, and -1 for the conjugate. It is 0 for a flat one.
  std::int8_t cap = 0;
  float bend = 0;  ///< The cap's height over |k|^2, in shells.
  /// The molecule's transform on the two caps correlates as exp(-(parting |k|^2)^2).
  float parting = 0;
  float dose = 0;  ///< Before this image of a tilt series, in electrons per square Angstrom.
  /// It was premultiplied by a CTF whose phase is greater by this times |k|^2, in turns.
  float premultiplied_defocus = 0;
  Complex across{0, 0};  ///< The unit vector across a filament.
  Stretch stretch{};
  Matrix3<float> matrix{};  ///< Applied after the particle's rotation.

  /// Sets `is_stretched` and the two above, for an image that was taken after the specimen had made
  /// this `turn`.
  void set_geometry(Stretch own, const Matrix3<float>& turn = {}) {
    is_stretched = own.strain() > 0;
    stretch = own;
    matrix = own.as_matrix() * turn;
  }

  [[nodiscard]] VERGLAS_HOST_DEVICE SlicePlane plane(const Matrix3<float>& rotation,
                                                     int padding) const {
    SlicePlane own = SlicePlane::of(matrix * rotation, padding);
    own.bend = bend / static_cast<float>(padding);
    return own;
  }

  /// What an image holds of this observation's slice, where the CTF is `amplitude` times the
  /// imaginary part of `phase`.
  [[nodiscard]] VERGLAS_HOST_DEVICE Complex transfer(float amplitude, Complex phase) const {
    if (cap == 0) return {amplitude * phase.im, 0};
    return Complex{phase.im, -static_cast<float>(cap) * phase.re} * (amplitude / 2);
  }

  /// For a pixel within `radius`: whether its frequency lies beyond that, and so perhaps outside
  /// the volumes. Such a pixel gets no weight, and no kernel may look for its voxels.
  [[nodiscard]] VERGLAS_HOST_DEVICE bool overshoots(float kx, float ky, int radius) const {
    return is_stretched && power(stretch.of(kx, ky)) > static_cast<float>(radius * radius);
  }
};

VERGLAS_HOST_DEVICE inline std::uint32_t stir(std::uint32_t bits, int part) {
  bits = (bits ^ static_cast<std::uint32_t>(part)) * 0x9e3779b1U;
  bits = (bits ^ bits >> 15U) * 0x85ebca6bU;
  return bits ^ bits >> 13U;
}

}  // namespace verglas::kernels
