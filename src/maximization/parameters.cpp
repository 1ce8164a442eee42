#include "verglas/maximization/parameters.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace verglas::maximization {
namespace {

using model::Model;
using model::Particle;
using model::ParticleFit;

constexpr double kLeastNoise = 1e-14;
constexpr double kScaleSpread = 5;
/// An optics group with fewer particles makes up the rest from the noise of all.
constexpr double kLeastParticlesForNoise = 10;
/// A scale is shrunk as if its group had so many more particles, of the common scale.
constexpr double kPriorParticlesForScale = 3;

void add_to(std::vector<double>& total, const std::vector<double>& part) {
  total.resize(std::max(total.size(), part.size()));
  std::transform(part.begin(), part.end(), total.begin(), total.begin(), std::plus());
}

void update_noise(Model& model, const model::BatchFit& fits, const model::ParticleSet& set,
                  const Updates& updates) {
  std::vector<double> weights(model.noise.size());
  for (const ParticleFit& fit : fits.particles)
    weights[set.particles[fit.particle].optics_group] += fit.weight;
  const Spectrum pixels = model::pixels_per_shell(set.box);
  for (int s = 0; s < std::ssize(pixels); ++s) {
    double all_residuals = 0;
    double all_weights = 0;
    for (std::size_t g = 0; g < weights.size(); ++g) {
      if (s > set.optics[g].last_shell || weights[g] == 0) continue;
      all_residuals += fits.residuals[g][s] / (2 * pixels[s]);
      all_weights += weights[g];
    }
    for (std::size_t g = 0; all_weights > 0 && g < weights.size(); ++g) {
      Spectrum& noise = model.noise[g];
      const double prior = updates.is_subset ? noise[s] : all_residuals / all_weights;
      const double lacking = std::max(0.0, kLeastParticlesForNoise - weights[g]);
      const double estimate =
          (fits.residuals[g][s] / (2 * pixels[s]) + lacking * prior) / (weights[g] + lacking);
      noise[s] = std::lerp(estimate, noise[s], updates.inertia);
      if (noise[s] < kLeastNoise) noise[s] = s > 0 ? noise[s - 1] : kLeastNoise;
    }
  }
  extend_noise(model.noise, set.optics);
}

void update_scales(Model& model, const model::BatchFit& fits,
                   const std::vector<Particle>& particles, const Updates& updates) {
  std::vector<double>& scales = model.group_scales;
  std::vector<double> cross(scales.size());
  std::vector<double> norm(scales.size());
  for (const ParticleFit& fit : fits.particles) {
    cross[particles[fit.particle].scale_group] += fit.scale_cross;
    norm[particles[fit.particle].scale_group] += fit.scale_norm;
  }
  const double all_norms = std::accumulate(norm.begin(), norm.end(), 0.0);
  const double common = std::accumulate(cross.begin(), cross.end(), 0.0) / all_norms;
  if (!(common > 0)) {  // The map does not explain the images yet.
    std::fill(scales.begin(), scales.end(), 1);
    return;
  }
  const double prior_norm =
      kPriorParticlesForScale * all_norms / static_cast<double>(fits.particles.size());
  for (std::size_t g = 0; g < scales.size(); ++g) {
    const double estimate = (cross[g] / common + prior_norm * (updates.is_subset ? scales[g] : 1)) /
                            (norm[g] + prior_norm);
    scales[g] = std::lerp(estimate, scales[g], updates.inertia);
  }

  std::vector<double> sorted = scales;
  std::sort(sorted.begin(), sorted.end());
  const double median = std::max(sorted[sorted.size() / 2], 1e-3);
  double mean = 0;
  for (std::size_t g = 0; g < scales.size(); ++g) {
    scales[g] = std::clamp(scales[g], median / kScaleSpread, median * kScaleSpread);
    mean += scales[g] * static_cast<double>(model.group_particles[g]);
  }
  mean /= std::accumulate(model.group_particles.begin(), model.group_particles.end(), 0.0);
  for (double& scale : scales) scale /= mean;
}

}  // namespace

void Evidence::add(const model::BatchFit& batch) {
  fits.particles.insert(fits.particles.end(), batch.particles.begin(), batch.particles.end());
  fits.ctfs.insert(fits.ctfs.end(), batch.ctfs.begin(), batch.ctfs.end());
  fits.values.insert(fits.values.end(), batch.values.begin(), batch.values.end());
  add_to(fits.overlaps, batch.overlaps);
  fits.residuals.resize(std::max(fits.residuals.size(), batch.residuals.size()));
  for (std::size_t g = 0; g < batch.residuals.size(); ++g)
    add_to(fits.residuals[g], batch.residuals[g]);
}

void Evidence::add_directions(const std::vector<double>& sums) { add_to(direction_sums, sums); }

void Evidence::add(const Evidence& other) {
  add(other.fits);
  add_directions(other.direction_sums);
  optics_totals.resize(std::max(optics_totals.size(), other.optics_totals.size()));
  for (std::size_t i = 0; i < other.optics_totals.size(); ++i)
    optics_totals[i].add(other.optics_totals[i]);
}

void extend_noise(std::vector<Spectrum>& noise, const std::vector<model::OpticsGroup>& optics) {
  for (std::size_t g = 0; g < noise.size(); ++g) {
    std::fill(noise[g].begin() + optics[g].last_shell + 1, noise[g].end(),
              noise[g][optics[g].last_shell]);
  }
}

void update_parameters(Model& model, const Evidence& evidence, const model::ParticleSet& set,
                       Updates updates) {
  double weight = 0;
  double offsets = 0;
  double norms = 0;
  double max_probabilities = 0;
  model.log_likelihood = 0;
  if (!updates.is_subset) std::fill(model.group_particles.begin(), model.group_particles.end(), 0);
  for (const ParticleFit& fit : evidence.fits.particles) {
    const Particle& particle = set.particles[fit.particle];
    weight += fit.weight;
    offsets += fit.offset_squared_angstrom;
    norms += particle.norm;
    max_probabilities += fit.max_probability;
    model.log_likelihood += fit.log_likelihood;
    if (!updates.is_subset) ++model.group_particles[particle.scale_group];
  }
  const auto blend = [&](double estimate, double old) {
    return std::lerp(estimate, old, updates.inertia);
  };
  model.mean_norm = norms / weight;
  model.mean_max_probability = max_probabilities / weight;
  if (updates.offset_sigma) {
    model.offset_sigma_angstrom = std::sqrt(
        std::max(updates.least_offset_variance,
                 blend(offsets / (2 * weight), std::pow(model.offset_sigma_angstrom, 2))));
  }

  auto sum = evidence.direction_sums.begin();
  for (model::ClassModel& member : model.classes) {
    member.direction_weights.resize(evidence.direction_sums.size() / model.classes.size());
    for (double& entry : member.direction_weights) entry = blend(*sum++ / weight, entry);
    member.weight =
        std::accumulate(member.direction_weights.begin(), member.direction_weights.end(), 0.0);
  }
  if (updates.noise) update_noise(model, evidence.fits, set, updates);
  if (updates.scales && model.group_scales.size() > 1)
    update_scales(model, evidence.fits, set.particles, updates);
}

void update_particles(std::vector<Particle>& particles, const Evidence& evidence, bool update_norms,
                      double mean_norm) {
  for (const ParticleFit& fit : evidence.fits.particles) {
    Particle& particle = particles[fit.particle];
    particle.pose = fit.pose;
    particle.class_index = fit.class_index;
    particle.log_likelihood = fit.log_likelihood;
    particle.max_probability = fit.max_probability;
    particle.significant_samples = fit.significant_samples;
    if (update_norms && fit.residual > 0) particle.norm *= std::sqrt(2 * fit.residual) / mean_norm;
  }
}

}  // namespace verglas::maximization
