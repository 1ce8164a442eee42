#include "model_update.hpp"

#include <algorithm>
#include <cmath>

#include "tasks.hpp"
#include "verglas/base/log.hpp"
#include "verglas/maximization/particle_weights.hpp"

namespace verglas::refine {
namespace {

void merge_halves(std::vector<maximization::Evidence>& evidence) {
  evidence.front().add(evidence.back());
  evidence.pop_back();
}

/// Keeps the gain of each particle that a subset left out.
void rescale_unseen_norms(std::vector<model::Particle>& particles,
                          const maximization::Evidence& evidence, double factor) {
  std::vector<bool> is_seen(particles.size());
  for (const model::ParticleFit& fit : evidence.fits.particles) is_seen[fit.particle] = true;
  for (std::size_t row = 0; row < particles.size(); ++row)
    particles[row].norm *= is_seen[row] ? 1 : factor;
}

}  // namespace

PoseChanges measure_changes(const std::vector<model::Particle>& particles,
                            const std::vector<maximization::Evidence>& evidence,
                            const geometry::PointGroup& symmetry) {
  PoseChanges changes{0, 0, 0};
  double count = 0;
  for (const maximization::Evidence& half : evidence) {
    for (const model::ParticleFit& fit : half.fits.particles) {
      const model::Particle& old = particles[fit.particle];
      changes.angle_degrees += symmetry.change_between(geometry::to_rotation(old.pose.angles),
                                                       geometry::to_rotation(fit.pose.angles));
      changes.offset_angstrom +=
          std::pow(fit.pose.origin_x_angstrom - old.pose.origin_x_angstrom, 2) +
          std::pow(fit.pose.origin_y_angstrom - old.pose.origin_y_angstrom, 2) +
          std::pow(fit.pose.origin_z_angstrom - old.pose.origin_z_angstrom, 2);
      changes.class_share += fit.class_index != old.class_index ? 1 : 0;
      ++count;
    }
  }

  return {changes.angle_degrees / count, std::sqrt(changes.offset_angstrom / (2 * count)),
          changes.class_share / count};
}

PoseChanges mean_of(const std::vector<PoseChanges>& changes) {
  const auto count = static_cast<double>(changes.size());
  PoseChanges mean{0, 0, 0};
  for (const PoseChanges& own : changes) {
    mean = {mean.angle_degrees + own.angle_degrees / count,
            mean.offset_angstrom + own.offset_angstrom / count,
            mean.class_share + own.class_share / count};
  }
  return mean;
}

void adopt_accuracies(const std::vector<expectation::ClassAccuracy>& accuracies,
                      std::span<model::Model> models, Schedule& schedule) {
  schedule.angle_accuracy_degrees = schedule.shift_accuracy_angstrom = model::kUnknown;
  for (std::size_t c = 0; c < accuracies.size(); ++c) {
    const bool is_light = models.front().classes[c].weight < kLeastWeightForAccuracy;
    const double angle = is_light ? model::kUnknown : accuracies[c].angle_degrees;
    const double shift = is_light ? model::kUnknown : accuracies[c].shift_angstrom;
    for (model::Model& model : models) {
      model.classes[c].angle_accuracy_degrees = angle;
      model.classes[c].shift_accuracy_angstrom = shift;
    }
    schedule.angle_accuracy_degrees = std::min(schedule.angle_accuracy_degrees, angle);
    schedule.shift_accuracy_angstrom = std::min(schedule.shift_accuracy_angstrom, shift);
  }
}

void complete_evidence(std::vector<maximization::Evidence>& evidence, std::size_t models,
                       const std::vector<model::Particle>& particles,
                       const geometry::Sampling& sampling) {
  if (evidence.size() > models) merge_halves(evidence);
  for (maximization::Evidence& half : evidence) {
    // Sums over particles then have one order, whichever worker finished first.
    std::ranges::sort(half.fits.particles, {}, &model::ParticleFit::particle);
    std::ranges::sort(half.fits.ctfs, {}, &model::CtfEvidence::particle);
    for (model::ParticleFit& fit : half.fits.particles) {
      const geometry::Pose& old = particles[fit.particle].pose;
      if (sampling.skips_shifts) fit.pose = old;
      if (sampling.keeps_angles()) fit.pose.angles = old.angles;
      if (sampling.planar) fit.pose.angles = {old.angles.rot, old.angles.tilt, fit.pose.angles.psi};
    }
  }
}

void count_offsets_across(std::vector<maximization::Evidence>& evidence,
                          const std::vector<model::Particle>& particles) {
  for (maximization::Evidence& half : evidence) {
    for (model::ParticleFit& fit : half.fits.particles) {
      const model::Particle& old = particles[fit.particle];
      const double across = geometry::FilamentFrame(fit.pose.angles.psi)
                                .across(fit.pose.origin_x_angstrom - old.prior_x_angstrom,
                                        fit.pose.origin_y_angstrom - old.prior_y_angstrom);
      // The estimate takes it for two directions.
      fit.offset_squared_angstrom = 2 * fit.weight * across * across;
    }
  }
}

void update_estimates(model::ParticleSet& set, std::span<model::Model> models,
                      std::vector<maximization::Evidence> evidence, const EstimateRules& rules) {
  for (std::size_t half = 0; half < evidence.size(); ++half) {
    maximization::update_particles(set.particles, evidence[half], rules.norms,
                                   models[half].mean_norm);
    if (rules.particle_weights)
      maximization::weigh_particles(evidence[half].fits.particles, set.particles);
  }
  if (rules.joins_halves) merge_halves(evidence);

  for (std::size_t half = 0; half < evidence.size(); ++half) {
    model::Model& model = models[half];
    const double old_norm = model.mean_norm;
    maximization::update_parameters(model, evidence[half], set, rules.model);
    if (rules.model.is_subset && rules.norms)
      rescale_unseen_norms(set.particles, evidence[half], model.mean_norm / old_norm);
    // For correlations RELION reports the mean.
    if (rules.are_correlations)
      model.log_likelihood /= static_cast<double>(evidence[half].fits.particles.size());
  }
}

void check_grey_scale(const std::vector<model::ParticleFit>& fits) {
  double cross = 0;
  double norm = 0;
  for (const model::ParticleFit& fit : fits) {
    cross += fit.band_cross[0] + fit.band_cross[1] + fit.band_cross[2];
    norm += fit.band_norm[0] + fit.band_norm[1] + fit.band_norm[2];
  }
  if (!(norm > 0) || (cross > norm / 3 && cross < 3 * norm)) return;
  warn(
      "the images hold {:.2g} times the signal that the reference predicts, so it is on another "
      "grey scale, or its contrast is inverted. For the first, add --firstiter_cc; for the second, "
      "multiply it by -1.",
      cross / norm);
}

}  // namespace verglas::refine
