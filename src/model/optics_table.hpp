#pragma once

#include <vector>

#include "verglas/model/particle_set.hpp"

namespace verglas::model {

/// Fills the set's grid and optics from `optics_table`.
void read_optics(ParticleSet& set, bool needs_ctf, const ReadingOptions& options);
/// The same, on the grid that the set has.
void read_optics_groups(ParticleSet& set, bool needs_ctf);

/// Gives the particles of each optics group a group for each value of a column, or for each match
/// of a regular expression in their micrographs' names. Only the tables change.
void split_optics_groups(ParticleSet& set, const std::string& column_or_pattern);

inline constexpr std::array kMagnificationLabels{"rlnMagMat00", "rlnMagMat01", "rlnMagMat10",
                                                 "rlnMagMat11"};

}  // namespace verglas::model
