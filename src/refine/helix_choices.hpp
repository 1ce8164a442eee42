#pragma once

// What the flags ask of a helix, and what that needs.

#include "verglas/geometry/sampling.hpp"
#include "verglas/model/particle_set.hpp"
#include "verglas/model/screw_search.hpp"
#include "verglas/refine/settings.hpp"

namespace verglas::refine {

inline bool has_filaments(const HelixSettings& helix) {
  return helix.is_on || helix.outer_angstrom > 0;
}

/// It keeps a filament from sliding along its axis and, in 3D, is imposed on the maps.
inline bool uses_rise(const HelixSettings& helix) {
  return helix.is_on && !helix.ignores_symmetry && helix.rise_angstrom > 0;
}

inline bool imposes_symmetry(const HelixSettings& helix) {
  return uses_rise(helix) && !helix.skips_real_space;
}

model::Tube tube_of(const Settings& settings);
model::ScrewRange search_range(const HelixSettings& helix);

/// Fills in the defaults of a run on filaments, and throws Error for flags that do not fit each
/// other or the particles. Other runs get a warning for any helical flag.
void settle_helix(Settings& settings, const model::ParticleSet& set,
                  const geometry::Sampling& sampling);

/// Whether all three angles have a prior, so that a filament's polarity is taken as known.
inline bool is_fully_local(const geometry::Sampling& sampling) {
  const auto [rot, tilt, psi] = sampling.sigmas_degrees();
  return sampling.keeps_angles() || (!sampling.planar && std::min({rot, tilt, psi}) > 0);
}

/// The coarse step of a filament's shifts, when the images go out to this resolution. It is finer
/// than the sampling's only once they reach the layer line of the rise.
double shift_step_angstrom(const HelixSettings& helix, const geometry::Sampling& sampling,
                           double resolution_angstrom);

/// For --helical_exclude_resols: a half transform that is 0 on those layer lines. Throws Error for
/// a bad list.
Volume layer_line_mask(const std::string& list, model::ImageGrid grid, bool planar);

}  // namespace verglas::refine
