#pragma once

#include <string>

#include "verglas/fourier/maps.hpp"
#include "verglas/fourier/masked_fsc.hpp"

namespace verglas::fourier {

/// The FSC of two half maps within cones of Fourier space (Tan et al., 2017).
struct DirectionalFsc {
  struct Cone {
    Offset axis;  ///< A unit vector, with z >= 0.
    Spectrum fsc;
    double resolution_angstrom;  ///< At 0.143.
    double area;                 ///< Under the curve; far less noisy than where that ends.
  };

  std::vector<Cone> cones;  ///< From the largest area to the least.

  [[nodiscard]] const Cone& best() const { return cones.front(); }
  [[nodiscard]] const Cone& worst() const { return cones.back(); }
  /// The best cone's area over the worst's.
  [[nodiscard]] double anisotropy() const { return best().area / worst().area; }
  [[nodiscard]] bool is_anisotropic() const;
  /// A sentence with the figures.
  [[nodiscard]] std::string summary() const;
  /// Empty unless it is anisotropic.
  [[nodiscard]] std::string warning() const;
};

/// The maps are 3D. The `mask` may be empty; its effect is taken out as it was from `whole`.
DirectionalFsc directional_fsc(Volume first, Volume second, const Volume& mask,
                               const MaskedFsc& whole = {});

}  // namespace verglas::fourier
