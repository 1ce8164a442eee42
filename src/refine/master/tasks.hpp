#pragma once

// What the workers are told.

#include <span>

#include "pass_plan.hpp"
#include "src/refine/protocol.hpp"

namespace verglas::refine {

OpenDevice describe_job(const Settings& settings, const model::ParticleSet& set, JobShape shape);

/// An entry of a task's background.
kernels::Probe probe_of(int volume, const geometry::Pose& pose, const model::OpticsGroup& optics);

/// The first particles of each optics group, neither shifted nor scaled.
EstimateNoise noise_sample(const model::ParticleSet& set, int each);

/// A class lighter than this has no meaningful accuracy.
inline constexpr double kLeastWeightForAccuracy = 0.01;

/// The commands of one pass.
struct Tasks {
  const PassPlan& plan;
  const ImageSettings& images;
  const model::ParticleSet& set;
  std::span<const model::Model> models;
  const geometry::Sampling& sampling;
  const geometry::PointGroup& symmetry;

  [[nodiscard]] expectation::ParticleTask task_for(Index row) const;
  [[nodiscard]] BeginHalf begin(int half) const;
  /// A random hundred of the first half, or ten in 2D.
  [[nodiscard]] EstimateAccuracy accuracy_sample() const;
  /// sigma^2 as a half's pass takes it.
  [[nodiscard]] std::vector<Spectrum> noise(int half) const;

 private:
  [[nodiscard]] expectation::Observation observation_of(
      Index row, const model::Defocus& defocus, const geometry::Rotation& turn,
      std::array<double, 2> origin_angstrom) const;
  [[nodiscard]] std::vector<expectation::Observation> observations_of(Index row) const;
  void stand_in_for_tilts(EstimateAccuracy& command) const;
  [[nodiscard]] std::array<double, 2> origin_of(const model::Particle& particle) const;
  void add_filament_priors(expectation::ParticleTask& task) const;
  void split_into_caps(expectation::ParticleTask& task) const;
  [[nodiscard]] geometry::EulerAngles search_centre(const model::Particle& particle) const;
  [[nodiscard]] std::vector<Index> rows_of(int model) const;
};

}  // namespace verglas::refine
