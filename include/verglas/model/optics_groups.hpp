#pragma once

// Changes to a set's optics. They go through its tables, so that a run which is continued from its
// files has the very same.

#include "verglas/model/aberrations.hpp"
#include "verglas/model/particle_set.hpp"

namespace verglas::model {

/// All that can be fitted of an optics group.
struct FittedOptics {
  Aberrations aberrations;
  std::array<double, 4> magnification{1, 0, 0, 1};  ///< Row by row.
};

/// A particle's mean defocus before a refinement changed it.
inline constexpr const char* kInputDefocusLabel = "vglInputDefocus";

/// The columns of a run's `_phases.star`, in radians.
inline constexpr std::array kPhaseLabels{"vglMeasuredOddPhase", "vglFittedOddPhase",
                                         "vglMeasuredEvenPhase", "vglFittedEvenPhase"};

std::vector<FittedOptics> fitted_optics(const ParticleSet& set);

/// Puts the columns that differ from the table's, and brings `set.optics` up to date.
void store_optics(ParticleSet& set, const std::vector<FittedOptics>& groups);

/// Puts the particles' defoci, and their phase shifts or envelopes if asked. It rounds all those as
/// a file does.
void store_defoci(ParticleSet& set, bool with_phase_shifts = false, bool with_envelopes = false);

/// The first row of each run that shares a micrograph and an optics group, and then the end.
std::vector<Index> micrograph_starts(const ParticleSet& set);

}  // namespace verglas::model
