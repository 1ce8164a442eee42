#pragma once

#include <span>
#include <string>

#include "verglas/io/star_table.hpp"
#include "verglas/maximization/parameters.hpp"

namespace verglas::maximization {

struct OpticsFits {
  bool defocus = false;
  bool astigmatism = false;
  bool tilt = false;
  bool odd = false;  ///< Which includes the tilt.
  bool even = false;
  bool magnification = false;

  [[nodiscard]] bool any() const {
    return defocus || astigmatism || tilt || odd || even || magnification;
  }
};

struct OpticsChange {
  std::vector<std::string> notes;  ///< One for the log for each kind of fit that was kept.
  double radians = 0;              ///< The largest change, as a phase near the resolution.
  io::StarTable phases{"phases"};  ///< Each group's measured and fitted aberrations, by patch.
};

/// One round of fits, from the evidence of both half sets. A fit is kept only if it improves the
/// likelihood of data that it has not seen, and is large enough to matter.
OpticsChange refine_optics(model::ParticleSet& set, std::span<const Evidence> halves,
                           const model::Patches& patches, OpticsFits fits,
                           double diameter_angstrom);

/// 1 for RELION's curvature of the Ewald sphere, -1 for the reverse, and 0 if that is not yet sure.
int find_curvature(std::span<const Evidence> halves);

}  // namespace verglas::maximization
