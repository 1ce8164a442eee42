#pragma once

#include <string>

#include "verglas/model/particle_set.hpp"
#include "verglas/refine/settings.hpp"

namespace verglas::refine {

/// Whether the job asks for --local_filter, and nothing else makes its maps.
bool filters_locally(const MapSettings& maps);

/// For --best: turns on what has been shown to help this kind of job.
void settle_best(Settings& settings, const model::ParticleSet& set, bool planar);

/// A sentence for the log.
std::string describe_best(const Settings& settings, const model::ParticleSet& set, bool planar);

}  // namespace verglas::refine
