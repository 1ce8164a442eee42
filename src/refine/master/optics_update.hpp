#pragma once

// The optics in a refinement: when they are measured, and what follows.

#include "pass_plan.hpp"
#include "verglas/io/file_set.hpp"
#include "verglas/maximization/parameters.hpp"
#include "verglas/refine/run.hpp"

namespace verglas::refine {

/// Has a pass measure the optics, or use the two caps, as far as the job asks and the resolution
/// allows.
void plan_optics(PassPlan& pass, const Settings& settings, const model::ParticleSet& set,
                 const Schedule& schedule, const geometry::Sampling& sampling);

/// After such a pass. True if the optics have changed so much that the maps have yet to catch up.
bool update_optics(Settings& settings, model::ParticleSet& set, const PassPlan& pass,
                   std::span<const maximization::Evidence> halves, io::FileSet& files);

/// Those of an earlier job under this root, which the report would show.
void remove_phases(const std::string& root);

/// At the end of a job: what was found, and what was not.
void log_optics(const Settings& settings, const model::ParticleSet& set, const Schedule& schedule,
                const geometry::Sampling& sampling);

/// Each group's tilt and magnification.
void log_optics_groups(const model::ParticleSet& set);

}  // namespace verglas::refine
