#pragma once

// What any kind of job does differently for segments of filaments.

#include "recipe.hpp"

namespace verglas::refine {

/// Once the iteration's sampling is settled.
void plan_for_filaments(IterationPlan& plan, const Settings& settings, const model::ImageGrid& grid,
                        const geometry::Sampling& sampling);

/// After a 3D iteration that has aligned them.
void update_priors(const Settings& settings, const model::Model& model, model::ParticleSet& set);

}  // namespace verglas::refine
