#include <algorithm>
#include <cmath>

#include "priors.hpp"

namespace verglas::expectation {
namespace {

/// A row of the directions or a value of psi, with its prior.
struct Nearby {
  int index;
  double log_prior;
};

/// Keeps those within three sigma or else the nearest, given log priors of minus half the squared
/// sigmas; and divides the priors by their mean.
std::vector<Nearby> within_three_sigma(std::vector<Nearby> found) {
  const auto lighter = [](const Nearby& a, const Nearby& b) { return a.log_prior < b.log_prior; };
  const Nearby nearest = *std::max_element(found.begin(), found.end(), lighter);
  std::erase_if(found, [&](const Nearby& own) {
    return own.log_prior <= -4.5 && own.index != nearest.index;
  });
  double total = 0;
  for (const Nearby& own : found) total += std::exp(own.log_prior - nearest.log_prior);
  const double log_mean = nearest.log_prior + std::log(total / static_cast<double>(found.size()));
  for (Nearby& own : found) own.log_prior -= log_mean;
  return found;
}

double log_gaussian(double degrees, double sigma) {
  return sigma > 0 ? -std::pow(degrees / sigma, 2) / 2 : 0;
}

std::vector<Nearby> nearby_psis(int count, double centre_degrees, double sigma) {
  const double step = 360.0 / count;
  const double centre = std::fmod(std::fmod(centre_degrees, 360) + 360, 360);
  const auto nearest = static_cast<int>(std::lround(centre / step));
  const int reach = sigma > 0 ? static_cast<int>(3 * sigma / step) + 1 : count;
  std::vector<Nearby> found;
  for (int i = -std::min(reach, (count - 1) / 2); i <= std::min(reach, count / 2); ++i) {
    found.push_back({(nearest + i + count) % count,
                     log_gaussian(std::remainder((nearest + i) * step - centre, 360), sigma)});
  }
  return within_three_sigma(std::move(found));
}

std::vector<Nearby> nearby_directions(const geometry::DirectionGrid& grid,
                                      const geometry::EulerAngles& centre,
                                      const geometry::EulerAngles& sigmas, bool is_helical) {
  std::vector<Nearby> found;
  if (sigmas.rot > 0 && sigmas.tilt > 0 && (!is_helical || sigmas.rot == sigmas.tilt)) {
    const double sigma = std::max(sigmas.rot, sigmas.tilt);
    for (const geometry::Neighbour& near :
         grid.neighbours(geometry::to_rotation(centre).z, 3 * sigma)) {
      found.push_back({near.direction, log_gaussian(near.angle_degrees, sigma)});
    }
    return within_three_sigma(std::move(found));
  }
  // Each angle has a prior of its own, or none. A direction takes that of its nearest mate.
  for (const geometry::GridDirection& direction : grid.directions()) {
    double best = -HUGE_VAL;
    for (const geometry::Rotation& rotation : grid.symmetry().rotations()) {
      const geometry::Direction mate = direction.axis * rotation;
      const double rot = geometry::degrees(std::atan2(mate.y, mate.x));
      best = std::max(best, log_gaussian(std::remainder(rot - centre.rot, 360), sigmas.rot) +
                                log_gaussian(geometry::angle_between(mate, {0, 0, 1}) - centre.tilt,
                                             sigmas.tilt));
    }
    found.push_back({static_cast<int>(found.size()), best});
  }
  return within_three_sigma(std::move(found));
}

std::vector<kernels::Candidate> around(const SearchSettings& settings,
                                       const geometry::DirectionGrid& grid,
                                       const geometry::EulerAngles& centre, double share = 1) {
  const geometry::Sampling& sampling = settings.sampling;
  const double log_share = std::log(share);
  const geometry::EulerAngles sigmas = sampling.sigmas_degrees();
  const std::vector<Nearby> psis = nearby_psis(sampling.psi_count(), centre.psi, sigmas.psi);
  std::vector<kernels::Candidate> candidates;
  for (const auto [d, log_prior] : nearby_directions(grid, centre, sigmas, settings.is_helical)) {
    for (const Nearby& psi : psis) {
      candidates.push_back({grid.directions()[d].healpix_pixel, d, psi.index, 0,
                            static_cast<float>(log_prior + psi.log_prior + log_share)});
    }
  }
  return candidates;
}

/// Adds up the priors of those that are listed more than once.
std::vector<kernels::Candidate> merged(std::vector<kernels::Candidate> candidates) {
  const auto place = [](const kernels::Candidate& own) {
    return std::pair{own.direction, own.psi};
  };
  std::ranges::stable_sort(candidates, {}, place);
  std::vector<kernels::Candidate> distinct;
  for (const kernels::Candidate& own : candidates) {
    if (distinct.empty() || place(distinct.back()) != place(own)) {
      distinct.push_back(own);
    } else {
      float& log_prior = distinct.back().log_prior;
      log_prior = std::log(std::exp(log_prior) + std::exp(own.log_prior));
    }
  }
  return distinct;
}

/// As in RELION the anchor ends at three sigma, but here in a steep wall, so that some orientation
/// is always left.
void add_anchor(const SearchSettings& settings, const geometry::DirectionGrid& grid,
                const ParticleTask& task, std::vector<kernels::Candidate>& candidates) {
  const double wall = task.anchor.has_wall ? 50 : 0;
  const auto exact = [](const kernels::Vector3<float>& v) {
    return geometry::Direction{v.x, v.y, v.z};
  };
  const Anchor& anchor = task.anchor;
  const geometry::Rotation start = geometry::to_rotation(task.angles);
  const geometry::Rotation perturbation = settings.sampling.angular_grid().perturbation;
  const double psi_step = 2 * kernels::kPi / settings.sampling.psi_count();
  int direction = -1;
  geometry::Rotation unturned;
  for (kernels::Candidate& candidate : candidates) {
    if (std::exchange(direction, candidate.direction) != candidate.direction) {
      const geometry::GridDirection& row = grid.directions()[direction];
      unturned = geometry::to_rotation({row.rot_degrees, row.tilt_degrees, 0}) * perturbation;
    }
    const double cosine = std::cos(candidate.psi * psi_step);
    const double sine = std::sin(candidate.psi * psi_step);
    const geometry::Rotation own =
        geometry::Rotation{{cosine, sine, 0}, {-sine, cosine, 0}} * unturned;
    const geometry::Direction off =
        geometry::turn_of(grid.symmetry().mate_nearest(own, start) * geometry::transposed(start)) -
        exact(anchor.centre);
    const double about = std::pow(geometry::dot(off, exact(anchor.axis)), 2);
    for (const double squared : {about * anchor.precision_about_axis,
                                 (geometry::dot(off, off) - about) * anchor.precision_otherwise})
      candidate.log_prior -= static_cast<float>(squared / 2 + wall * std::max(0.0, squared - 9));
  }
}

/// The outline of a filament fixes its axis, whatever its rot and polarity.
void keep_near_axis(const SearchSettings& settings, const geometry::DirectionGrid& grid,
                    const ParticleTask& task, std::vector<kernels::Candidate>& candidates) {
  const geometry::Direction last =
      geometry::to_rotation({task.angles.psi, task.last_tilt_degrees, 0}).z;
  const double least = std::cos(geometry::radians(settings.most_bend_degrees));
  std::vector<double> along(settings.sampling.psi_count());
  for (int psi = 0; psi < std::ssize(along); ++psi) {
    const double angle = 2 * kernels::kPi * psi / settings.sampling.psi_count();
    along[psi] = last.x * std::cos(angle) + last.y * std::sin(angle);
  }
  const auto is_far = [&](const kernels::Candidate& own) {
    const double cosine = grid.directions()[own.direction].axis.z;
    return std::abs(along[own.psi] * std::sqrt(1 - cosine * cosine) + last.z * cosine) < least;
  };
  if (!std::ranges::all_of(candidates, is_far)) std::erase_if(candidates, is_far);
}

/// For one class.
std::vector<kernels::Candidate> orientations_of(const SearchSettings& settings,
                                                const geometry::DirectionGrid& grid,
                                                const ParticleTask& task) {
  const geometry::EulerAngles& angles = task.angles;
  if (settings.sampling.keeps_angles()) {
    const auto packed =
        kernels::PackedAngles::of(angles.rot / 360, angles.tilt / 360, angles.psi / 360);
    return {{packed.pixel, 0, packed.psi, 0, 0}};
  }
  std::vector<kernels::Candidate> candidates;
  const auto add = [&](const geometry::EulerAngles& centre, double share) {
    if (share > 0)
      std::ranges::copy(around(settings, grid, centre, share), back_inserter(candidates));
  };
  for (const geometry::Rotation& rotation : settings.relaxed_mates)
    add(geometry::to_angles(geometry::to_rotation(angles) * rotation), 1);
  if (candidates.empty() && task.reversed_share > 0) {
    add(angles, 1 - task.reversed_share);
    add({angles.rot, settings.sampling.planar ? 0 : 180 - angles.tilt, angles.psi + 180},
        task.reversed_share);
  }
  if (settings.most_bend_degrees > 0) keep_near_axis(settings, grid, task, candidates);
  candidates = candidates.empty() ? around(settings, grid, angles) : merged(std::move(candidates));
  if (task.anchor.holds()) add_anchor(settings, grid, task, candidates);
  return candidates;
}

}  // namespace

void append_local_candidates(const SearchSettings& settings, const geometry::DirectionGrid& grid,
                             const ParticleTask& task,
                             std::vector<kernels::Candidate>& candidates) {
  const std::vector<kernels::Candidate> orientations = orientations_of(settings, grid, task);
  for (int c = 0; c < std::ssize(settings.classes); ++c) {
    const double weight = settings.classes[c].weight;
    if (weight <= 0 || (task.only_class >= 0 && task.only_class != c)) continue;
    // As in RELION, a local search ignores the sizes of the classes.
    const auto by_class =
        static_cast<float>(settings.sampling.skips_angles
                               ? std::log(weight * static_cast<double>(settings.classes.size()))
                               : 0);
    for (kernels::Candidate candidate : orientations) {
      candidate.class_index = c;
      candidate.log_prior = settings.correlate ? 0 : candidate.log_prior + by_class;
      candidates.push_back(candidate);
    }
    fill_tile(candidates);
  }
}

}  // namespace verglas::expectation
