#pragma once

// What the jobs share that take their poses as given.

#include "pass.hpp"
#include "verglas/refine/job.hpp"

namespace verglas::refine {

/// Particles with their poses, and workers that hold their images.
class PosedParticles {
 public:
  /// Throws Error for a bad file.
  static model::ParticleSet read(const Settings& settings, const model::ReadingOptions& reading,
                                 bool takes_tilts = false);

  /// Sets aside the particles with unusable images.
  PosedParticles(comm::Transport& transport, Settings given, model::ParticleSet particles,
                 JobShape shape);

  /// One over all the particles, with flat slices.
  [[nodiscard]] PassPlan plan_pass(Halves split, int shells) const;
  /// It refers to `plan` and to this.
  [[nodiscard]] Tasks tasks_for(const PassPlan& plan) const;

  Settings settings;
  model::ParticleSet set;
  Workers workers;
  Nodes nodes;
  std::vector<model::Model>
      models;  ///< For each half set. They start with white noise and no maps.

 private:
  geometry::Sampling sampling_;
  geometry::PointGroup no_symmetry_{"c1"};
};

}  // namespace verglas::refine
