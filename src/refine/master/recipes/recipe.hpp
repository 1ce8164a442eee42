#pragma once

#include <memory>

#include "src/refine/masks.hpp"
#include "src/refine/master/model_update.hpp"
#include "src/refine/master/steps/map_step.hpp"

namespace verglas::refine {

/// What the master does for one part in one iteration, in this order.
struct IterationPlan {
  Part part{};
  MapChain before{};        ///< On the models' maps.
  MapChain references{};    ///< On copies, which only the search sees.
  bool tests_hand = false;  ///< Of the defocus in tilt series.
  bool measures_signal = false;
  bool estimates_accuracy = false;
  bool adapts_sampling = true;  ///< To that accuracy.
  PassPlan pass{};
  bool doubts_grey_scale = false;
  EstimateRules estimates{};
  MapChain maps{};
  bool needs_checkpoint = true;
};

/// The course of one kind of job. It decides, and the master carries out.
class Recipe {
 public:
  /// Both must outlive it. It reads the masks, and throws Error for a bad one.
  Recipe(const Settings& settings, const model::ParticleSet& set, bool planar);
  virtual ~Recipe() = default;
  Recipe(const Recipe&) = delete;
  Recipe& operator=(const Recipe&) = delete;

  [[nodiscard]] bool has_finished(const Schedule& schedule) const;

  /// Moves both on to the next iteration.
  void advance(Schedule& schedule, geometry::Sampling& sampling, double mean_max_probability) const;
  /// Its coarse pass still has the last iteration's angular step.
  [[nodiscard]] IterationPlan plan(const Schedule& schedule, const geometry::Sampling& sampling,
                                   double mean_max_probability, Part part) const;
  /// Once all the iteration's maps are made.
  void conclude(Schedule& schedule, const geometry::Sampling& sampling, const model::Model& model,
                model::ParticleSet& set) const;

  /// Once the accuracy of the iteration's references is known.
  void adapt_sampling(Schedule& schedule, geometry::Sampling& sampling) const;

  /// Adds what depends on the iteration's sampling, once that is known.
  void settle(IterationPlan& plan, const Schedule& schedule,
              const geometry::Sampling& sampling) const;

  [[nodiscard]] const Masks& masks() const { return masks_; }

 protected:
  /// Amends the plan of an ordinary iteration on all particles, and adds the steps that make maps.
  virtual void complete(IterationPlan& plan, const Schedule& schedule) const = 0;

  /// Narrows the plan to a fresh random choice of rows.
  void take_subset(IterationPlan& plan, double size) const;
  /// The steps from symmetrised sums to maps.
  void add_reconstruction(IterationPlan& plan, maximization::SignalPrior::Source source,
                          double tau2_fudge) const;

  const Settings& settings_;
  const model::ParticleSet& set_;

 private:
  [[nodiscard]] expectation::SearchSettings search_for(const Schedule& schedule,
                                                       const geometry::Sampling& sampling) const;
  [[nodiscard]] Extent extent() const {
    return {set_.box_angstrom(), settings_.images.particle_diameter_angstrom};
  }

  Masks masks_;
  MapChain averaging_;
  MapChain masking_;
  MapChain reference_steps_;
  MapChain signal_steps_;
};

/// Two independent half sets, with or without --auto_refine.
class RefinementRecipe : public Recipe {
 public:
  using Recipe::Recipe;

 protected:
  void complete(IterationPlan& plan, const Schedule& schedule) const override;
};

/// One or more classes, in 2D or 3D, each regularised by its own power.
class ClassificationRecipe : public Recipe {
 public:
  using Recipe::Recipe;

 protected:
  void complete(IterationPlan& plan, const Schedule& schedule) const override;
  void add_maps(IterationPlan& plan, double tau2_fudge) const;
  void seed_classes(PassPlan& pass) const;
};

/// The same by gradient steps on small subsets, for --grad.
class GradientRecipe : public ClassificationRecipe {
 public:
  using ClassificationRecipe::ClassificationRecipe;

 protected:
  void complete(IterationPlan& plan, const Schedule& schedule) const override;
};

std::unique_ptr<Recipe> recipe_for(const Settings& settings, const model::ParticleSet& set,
                                   bool planar);

}  // namespace verglas::refine
