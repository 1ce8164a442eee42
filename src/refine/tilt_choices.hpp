#pragma once

// What the flags ask of subtomograms, and what that needs.

#include "verglas/model/particle_set.hpp"
#include "verglas/refine/settings.hpp"

namespace verglas::refine {

/// Takes from --ios whichever files the other flags do not give.
void read_optimisation_set(Settings& settings);

/// The entries of such a file; none if there is no file.
io::StarTable optimisation_set_in(const std::string& path);

/// The text of the one that goes with a run's particles.
std::string format_optimisation_set(const Settings& settings, io::StarTable given,
                                    const std::string& particles_path);

/// Throws Unsupported for what subtomograms cannot be combined with, and leaves out what RELION
/// does.
void settle_tilts(Settings& settings, const model::ParticleSet& set, bool planar);

/// Throws Unsupported if the particles are subtomograms.
void refuse_tilts(const model::ParticleSet& set, std::string_view what);

}  // namespace verglas::refine
