#pragma once

#include "verglas/base/view.hpp"

namespace verglas::kernels {

/// Sums over a patch of an image's transform, from which its likelihood follows for any change of
/// the optics that is about constant there. X is the image, V the slice, G its gradient in the
/// plane, and s and c the CTF with its sine and with the cosine. All are over sigma^2.
template <typename Real>
struct OpticsMoments {
  Real cross_sine = 0;    ///< s Re(X conj V).
  Real cross_cosine = 0;  ///< c Re(X conj V).
  Real sine_sine = 0;     ///< s^2 |V|^2.
  Real sine_cosine = 0;
  Real cosine_cosine = 0;
  Real turned = 0;  ///< s Im(X conj V).
  Real pull_x = 0;  ///< Re((X - s V) conj(s G)).
  Real pull_y = 0;
  Real stiff_xx = 0;  ///< s^2 Re(G conj G).
  Real stiff_xy = 0;
  Real stiff_yy = 0;
  /// How the likelihood rises as the Ewald sphere bends RELION's way, by |k|^2 shells.
  Real curving = 0;

  /// Calls `visit(own, theirs)` for each pair of members.
  template <typename Other, typename Visit>
  VERGLAS_HOST_DEVICE void zip(const Other& other, Visit&& visit) {
    visit(cross_sine, other.cross_sine);
    visit(cross_cosine, other.cross_cosine);
    visit(sine_sine, other.sine_sine);
    visit(sine_cosine, other.sine_cosine);
    visit(cosine_cosine, other.cosine_cosine);
    visit(turned, other.turned);
    visit(pull_x, other.pull_x);
    visit(pull_y, other.pull_y);
    visit(stiff_xx, other.stiff_xx);
    visit(stiff_xy, other.stiff_xy);
    visit(stiff_yy, other.stiff_yy);
    visit(curving, other.curving);
  }

  template <typename Other>
  VERGLAS_HOST_DEVICE void add(const Other& other) {
    zip(other, [](Real& own, auto theirs) { own += theirs; });
  }
};

}  // namespace verglas::kernels
