#include "outcome.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace verglas::expectation {
namespace {

/// Shells count towards a group's scale when the map's SSNR there is above this.
constexpr double kStrongSignal = 3;

/// The last shell of each of a fit's bands. Beyond the map's resolution, a particle's own
/// noise is much of what it is compared with.
std::array<Index, 3> band_ends(const Spectrum& ssnr) {
  constexpr Index kOutlineShells = 4;
  // From outside, since the signal may dip at a zero of the CTF.
  Index last = std::ssize(ssnr) - 1;
  while (last > 1 && ssnr[last] < 1) --last;
  return {kOutlineShells, std::lround(std::sqrt(kOutlineShells * last)), last};
}

/// Scores leave out the terms that are the same for every pose; this puts them back.
double log_likelihood(const PassSettings& pass, int shells, double value, const Spectrum& noise,
                      double observations, const ParticleOutcome& outcome) {
  if (pass.search.value().correlate) return value / std::sqrt(outcome.power.back() + 1e-30);
  const std::span<const int> starts = outcome.power_starts;
  for (int s = 1; s < std::ssize(noise); ++s) {
    value -= s > shells ? outcome.power[s] / 2.0
                        : outcome.power[s] / (2 * noise[s]) +
                              observations * (starts[s + 1] - starts[s]) *
                                  std::log(2 * std::numbers::pi * noise[s]);
  }
  return value;
}

}  // namespace

model::ParticleFit fit_on_grid(const SearchPlan& plan, const ParticleTask& task,
                               const kernels::Selection& coarse, const kernels::Selection& fine,
                               const kernels::PosteriorSummary& summary) {
  const geometry::Sampling& sampling = plan.settings.sampling;
  const double unit = plan.step_angstrom(task.first_image()) /
                      plan.lattice(sampling.oversampling).points_per_step();
  const auto [x, y] = plan.prepared_origin_angstrom(task.first_image());
  model::ParticleFit fit;
  fit.pose = {geometry::to_angles(sampling.angular_grid().matrix(
                  summary.best.healpix_pixel, summary.best.psi, summary.best_child)),
              x + unit * summary.best_shift.x, y + unit * summary.best_shift.y};
  fit.class_index = summary.best.class_index;
  fit.weight = summary.weight;
  const double dx = x - task.prior_x_angstrom;
  const double dy = y - task.prior_y_angstrom;
  fit.offset_squared_angstrom = summary.weight * (dx * dx + dy * dy) +
                                2 * unit * (dx * summary.shift_x + dy * summary.shift_y) +
                                unit * unit * summary.shift_squared;
  fit.significant_samples = coarse.samples + coarse.thinned_out;
  fit.max_probability =
      std::exp(static_cast<double>(summary.best_score - fine.best) - fine.log_total);
  fit.log_likelihood = static_cast<double>(fine.best) + fine.log_total;
  return fit;
}

void interpret(const PassSettings& pass, int shells, const ParticleTask& task,
               const model::ParticleFit& found, const ParticleOutcome& outcome,
               model::BatchFit& fit) {
  model::ParticleFit& particle = fit.particles.emplace_back(found);
  particle.particle = task.particle;
  const Spectrum& noise = pass.noise[task.first_image().optics_group];
  const auto observations = static_cast<double>(
      std::ranges::count(task.observations, false, &Observation::is_second_cap));
  particle.log_likelihood =
      log_likelihood(pass, shells, found.log_likelihood, noise, observations, outcome);

  const Spectrum& ssnr = pass.search.value().classes[particle.class_index].ssnr;
  const double scale = task.first_image().scale;
  const std::array<Index, 3> ends = band_ends(ssnr);
  std::array<double, 3> band_power{};
  std::array<double, 3> band_pixels{};
  for (Index s = 0; s < std::ssize(noise); ++s) {
    double residual = outcome.power[s];
    if (s <= shells) {
      const double cross = outcome.shell_fits[2 * s] * noise[s];
      const double norm = outcome.shell_fits[2 * s + 1] * noise[s];
      residual = std::max(0.0, particle.weight * residual - 2 * cross + norm);
      const int band = s <= ends[0] ? 0 : (s <= ends[1] ? 1 : 2);
      if (s > 0 && s <= ends[band]) {
        band_power[band] += particle.weight * outcome.power[s] / noise[s];
        band_pixels[band] += observations * (outcome.power_starts[s + 1] - outcome.power_starts[s]);
        particle.band_cross[band] += outcome.shell_fits[2 * s];
        particle.band_norm[band] += outcome.shell_fits[2 * s + 1];
      }
      if (ssnr[s] > kStrongSignal) {
        particle.scale_cross += cross / scale;
        particle.scale_norm += norm / (scale * scale);
      }
    }
    residual /= observations;  // The noise is that of one image.
    particle.residual += residual;
    fit.residuals[task.first_image().optics_group][s] +=
        kernels::Rounding::below(0x1p-14 * noise[s]).round(residual);
  }
  for (std::size_t band = 0; band < particle.band_residual.size(); ++band) {
    if (!(particle.band_norm[band] > 0)) continue;
    const double explained = std::pow(particle.band_cross[band], 2) / particle.band_norm[band];
    particle.band_residual[band] =
        static_cast<float>((band_power[band] - explained) / (2 * band_pixels[band]));
  }
}

}  // namespace verglas::expectation
