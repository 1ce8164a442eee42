#include "findings.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "helix_charts.hpp"
#include "kernels/formulas/healpix.hpp"
#include "record.hpp"
#include "verglas/geometry/point_group.hpp"

namespace verglas::report {
namespace {

/// Of the worst direction of Fourier space: the slices that pass near it, over their number for
/// even views.
double least_coverage(const std::vector<geometry::Direction>& views) {
  constexpr double kNear = 0.2;
  double least = 1;
  for (int pixel = 0; pixel < 128; ++pixel) {  // Of order 2, from the north to past the equator.
    const auto point = kernels::healpix_centre<double>(2, pixel);
    const geometry::Direction axis =
        kernels::euler_matrix(point.longitude, point.colatitude, 0.0).z;
    const auto passing = std::count_if(views.begin(), views.end(), [&](const auto& view) {
      return std::abs(geometry::dot(view, axis)) < kNear;
    });
    least =
        std::min(least, static_cast<double>(passing) / (kNear * static_cast<double>(views.size())));
  }
  return least;
}

}  // namespace

std::vector<geometry::Direction> sample_views(const Subject& subject) {
  constexpr Index kMostViews = 20000;
  std::vector<geometry::Direction> views;
  if (subject.is_planar() || subject.is_initial_model) return views;
  const geometry::PointGroup symmetry(subject.symmetry);
  const std::vector<model::Particle>& particles = subject.particles.particles;
  const Index stride =
      ceil_div(std::ssize(particles) * std::ssize(symmetry.rotations()), kMostViews);
  for (Index row = 0; row < std::ssize(particles); row += stride) {
    if (particles[row].class_index < 0) continue;
    const geometry::Direction view = geometry::to_rotation(particles[row].pose.angles).z;
    for (const geometry::Rotation& rotation : symmetry.rotations())
      views.push_back(view * rotation);
  }
  return views;
}

std::vector<double> weights_of(const Subject& subject) {
  std::vector<double> weights;
  if (subject.weighs_particles ||
      subject.particles.particle_table.find("rlnImageWeight") != nullptr)
    std::ranges::transform(subject.particles.particles, std::back_inserter(weights),
                           &model::Particle::weight);
  return weights;
}

std::vector<std::string> find_flaws(const Subject& subject) {
  const std::vector<geometry::Direction> views = sample_views(subject);
  std::vector<std::string> warnings = helix_flaws(subject);
  const model::ParticleSet& set = subject.particles;
  if (const double coverage = views.size() >= 200 ? least_coverage(views) : 1;
      coverage < 0.25 && !subject.helix.is_on && !set.has_tilts) {
    warnings.push_back(
        fmt::format("The particles have a preferred orientation: the worst direction gets {:.0f}% "
                    "of the data that even views would give it. "
                    "The map may be smeared along it, whatever the resolution says. Tilting the "
                    "stage may help.",
                    100 * coverage));
  }
  if (subject.halves.directions && subject.halves.directions->is_anisotropic())
    warnings.push_back(subject.halves.directions->warning());
  if (subject.halves.masked) {
    const int masked = fourier::last_shell_above(subject.halves.masked->masked, 0.143);
    const int corrected =
        std::max(1, fourier::last_shell_above(subject.halves.masked->corrected, 0.143));
    if (subject.halves.masked->first_random_shell > 0 && masked > corrected + 1) {
      warnings.push_back(
          fmt::format("The mask inflates the FSC: it gives {:.2f} Å, but only {:.2f} Å once the "
                      "mask's own share is taken out. Use a wider, softer mask.",
                      set.box_angstrom() / masked, set.box_angstrom() / corrected));
    }
  }
  return warnings;
}

std::vector<std::string> find_warnings(const Subject& subject) {
  std::vector<std::string> warnings = recorded_warnings(subject.record);
  const auto is_listed = [&](std::string_view words) {
    return std::ranges::any_of(
        warnings, [&](const std::string& own) { return own.find(words) != std::string::npos; });
  };
  for (const std::string& flaw : find_flaws(subject)) {
    if (!is_listed(flaw)) warnings.push_back(flaw);
  }
  const model::ParticleSet& set = subject.particles;
  if (set.box_angstrom() / resolution_of(subject).angstrom > set.box / 2.0 - 2.5) {
    warnings.push_back(
        fmt::format("The resolution is at the limit of these pixels, {:.2f} Å. The data may hold "
                    "more: extract the particles with smaller pixels.",
                    2 * set.pixel_angstrom));
  }
  if (subject.set_aside > 0 && !is_listed("set aside")) {
    warnings.push_back(
        fmt::format("{} unusable particle{} set aside. The run's _rejected.star gives the reasons.",
                    subject.set_aside, subject.set_aside > 1 ? "s were" : " was"));
  }
  return warnings;
}

}  // namespace verglas::report
