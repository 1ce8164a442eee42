#pragma once

#include "verglas/model/fit.hpp"
#include "verglas/model/model.hpp"
#include "verglas/model/particle_set.hpp"

namespace verglas::maximization {

/// Everything but D and W that one expectation step has gathered for one model.
struct Evidence {
  model::BatchFit fits;
  std::vector<double> direction_sums;           ///< [class][direction].
  std::vector<model::Moments> optics_totals{};  ///< [optics group][patch], if they are measured.

  void add(const model::BatchFit& batch);
  void add_directions(const std::vector<double>& sums);
  void add(const Evidence& other);
};

struct Updates {
  bool noise;
  bool scales;
  bool offset_sigma = true;
  double least_offset_variance = 2;  ///< In square Angstrom.
  bool is_subset = false;  ///< The evidence comes from only some of the model's particles.
  double inertia = 0;      ///< The share of its old value that an estimate keeps.
};

/// Re-estimates all of a model but its maps and their spectra. The particles must have their new
/// norms.
void update_parameters(model::Model& model, const Evidence& evidence, const model::ParticleSet& set,
                       Updates updates);

/// An image with coarser pixels has no power beyond its last shell, which stands for those.
void extend_noise(std::vector<Spectrum>& noise, const std::vector<model::OpticsGroup>& optics);

/// Stores each fit in its particle. `mean_norm` is the one that the images were scaled by.
void update_particles(std::vector<model::Particle>& particles, const Evidence& evidence,
                      bool update_norms, double mean_norm);

}  // namespace verglas::maximization
