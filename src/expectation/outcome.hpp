#pragma once

#include "search_plan.hpp"

namespace verglas::expectation {

/// What a search of the grids has found. Its likelihood lacks the terms that all poses share.
model::ParticleFit fit_on_grid(const SearchPlan& plan, const ParticleTask& task,
                               const kernels::Selection& coarse, const kernels::Selection& fine,
                               const kernels::PosteriorSummary& summary);

/// What the stages before and after a search have measured of one particle.
struct ParticleOutcome {
  std::vector<double> power;           ///< By the power groups, over its observations.
  std::span<const int> power_starts;   ///< Their differences are the groups' sizes.
  std::span<const double> shell_fits;  ///< As kernels::InsertPoses leaves them.
};

/// Completes what a search has `found`, and adds it to `fit`.
void interpret(const PassSettings& pass, int shells, const ParticleTask& task,
               const model::ParticleFit& found, const ParticleOutcome& outcome,
               model::BatchFit& fit);

}  // namespace verglas::expectation
