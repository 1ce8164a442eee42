#pragma once

// What the master itself makes of a pass: all of the particles and models but the maps.

#include "verglas/expectation/estimates.hpp"
#include "verglas/maximization/parameters.hpp"
#include "verglas/refine/schedule.hpp"

namespace verglas::refine {

void adopt_accuracies(const std::vector<expectation::ClassAccuracy>& accuracies,
                      std::span<model::Model> models, Schedule& schedule);

/// Leaves one piece of evidence for each model, in the order of the rows. Its poses get the parts
/// that the search kept fixed.
void complete_evidence(std::vector<maximization::Evidence>& evidence, std::size_t models,
                       const std::vector<model::Particle>& particles,
                       const geometry::Sampling& sampling);

/// For filaments, whose prior on shifts acts only across their axes.
void count_offsets_across(std::vector<maximization::Evidence>& evidence,
                          const std::vector<model::Particle>& particles);

PoseChanges measure_changes(const std::vector<model::Particle>& particles,
                            const std::vector<maximization::Evidence>& evidence,
                            const geometry::PointGroup& symmetry);

PoseChanges mean_of(const std::vector<PoseChanges>& changes);

struct EstimateRules {
  maximization::Updates model{};
  bool norms = false;
  bool particle_weights = false;
  bool are_correlations = false;  ///< The scores are, in place of likelihoods.
  bool joins_halves = false;      ///< The first model takes the evidence of both.
};

void update_estimates(model::ParticleSet& set, std::span<model::Model> models,
                      std::vector<maximization::Evidence> evidence, const EstimateRules& rules);

/// Warns if the first iteration's fits say that the reference is not on the images' grey scale.
void check_grey_scale(const std::vector<model::ParticleFit>& fits);

}  // namespace verglas::refine
