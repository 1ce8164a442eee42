// Segments of filaments, and what they share with their neighbours.

#pragma once

#include "verglas/model/model.hpp"
#include "verglas/model/particle_set.hpp"

namespace verglas::model {

/// The rows of each filament, in their order along it if the file says. Without rlnHelicalTubeID, a
/// micrograph counts as one.
std::vector<std::vector<Index>> filaments_of(const ParticleSet& set);

/// Gives the priors to segments that have no angles yet. Throws Error if a file has neither.
void start_from_priors(ParticleSet& set, bool planar);

/// Keeps a valid rlnRandomSubset if it parts no filament. Otherwise each filament goes whole to the
/// smaller half. Throws Error if there is only one.
void split_filaments_into_halves(ParticleSet& set, int seed);

/// Each prior that the file has takes the segment's angle.
void follow_angles(ParticleSet& set, bool keeps_tilt);

struct Smoothing {
  double sigma_angstrom;  ///< Along a filament.
  double offset_sigma_angstrom;
  bool keeps_tilt;
  int starts = 1;  ///< Of the helix whose steps the priors on rot follow.
  int fold = 1;    ///< Of the point group, about the axis.
};

/// Throws Error unless the file has what `smooth_priors` needs.
void check_filaments_for_smoothing(const ParticleSet& set);

/// Gives each segment the priors that its neighbours suggest, in the polarity that most of its
/// filament has. `model` has each class's screw.
void smooth_priors(ParticleSet& set, const Model& model, const Smoothing& smoothing);

/// Of each segment with the next one along its filament.
struct NeighbourAgreement {
  Index pairs = 0;
  Index same_polarity = 0;
  std::vector<double> bends_degrees{};  ///< Between the axes, of either polarity.
  std::vector<double>
      rot_errors_degrees{};  ///< From what the screw predicts, for those of one polarity and class.
};

NeighbourAgreement compare_neighbours(const ParticleSet& set, const Model& model, int fold);

}  // namespace verglas::model
