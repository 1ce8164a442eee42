#include "priors.hpp"

#include <algorithm>
#include <cmath>

namespace verglas::expectation {
namespace {

using kernels::Candidate;

/// Not impossible, which in a first shift would mark an orientation as a filler.
constexpr double kOutOfReach = -1e20;

void divide_by_mean(std::vector<double>& log_values) {
  const double largest = *std::max_element(log_values.begin(), log_values.end());
  double total = 0;
  for (const double value : log_values) total += std::exp(value - largest);
  const double log_mean = largest + std::log(total / static_cast<double>(log_values.size()));
  for (double& value : log_values) value -= log_mean;
}

}  // namespace

void fill_tile(std::vector<Candidate>& candidates) {
  while (candidates.size() % kernels::kTile != 0) {
    candidates.push_back(candidates.back());
    candidates.back().log_prior = kernels::kImpossible;
  }
}

std::vector<Candidate> global_directions(const SearchSettings& settings,
                                         const geometry::DirectionGrid& grid, int class_index) {
  const auto& directions = grid.directions();
  const auto entries = static_cast<double>(settings.classes.size() * directions.size());
  std::vector<Candidate> candidates;
  for (int d = 0; d < std::ssize(directions); ++d) {
    const double weight = settings.classes[class_index].direction_weights.at(d);
    if (weight <= 0) continue;
    const float log_prior = settings.correlate ? 0 : static_cast<float>(std::log(weight * entries));
    candidates.push_back({directions[d].healpix_pixel, d, 0, class_index, log_prior});
  }
  return candidates;
}

std::vector<Candidate> global_candidates(const SearchSettings& settings,
                                         const geometry::DirectionGrid& grid) {
  const int psi_count = settings.sampling.psi_count();
  std::vector<Candidate> candidates;
  for (int c = 0; c < std::ssize(settings.classes); ++c) {
    for (Candidate candidate : global_directions(settings, grid, c)) {
      for (; candidate.psi < psi_count; ++candidate.psi) candidates.push_back(candidate);
    }
    fill_tile(candidates);
  }
  return candidates;
}

void append_shift_log_priors(const SearchSettings& settings, const ImageFormat& format,
                             const std::vector<kernels::LatticePoint>& shifts,
                             const ParticleTask& task, std::vector<float>& log_priors) {
  // As in RELION, the grid offset enters in Angstrom beside an origin in pixels. That makes the
  // prior narrower than its sigma by the pixel size, and RELION's results depend on it.
  const double step = settings.sampling.offset_step_angstrom;
  const kernels::ImageParameters& image = task.first_image();
  const double pixel_angstrom = format.pixel_angstrom;
  const double own_pixels = format.grid_of(image.optics_group).pixel_angstrom / pixel_angstrom;
  const double x = own_pixels * image.shift_x - task.prior_x_angstrom / pixel_angstrom;
  const double y = own_pixels * image.shift_y - task.prior_y_angstrom / pixel_angstrom;
  const double sharpness = std::pow(pixel_angstrom / settings.offset_sigma_angstrom, 2) / 2;
  std::vector<double> values;
  values.reserve(shifts.size());
  for (const kernels::LatticePoint shift : shifts) {
    const double own_x = x + shift.x * step;
    const double own_y = y + shift.y * step;
    double squared = std::pow(own_x, 2) + std::pow(own_y, 2);
    bool is_tried = true;
    if (settings.most_slide_angstrom > 0) {
      const double sine = image.across.re;
      const double cosine = image.across.im;
      squared = std::pow(own_x * sine + own_y * cosine, 2);
      is_tried = step * std::abs(shift.x * cosine - shift.y * sine) <= settings.most_slide_angstrom;
    }
    const double value = settings.correlate ? 0 : -sharpness * squared;
    values.push_back(is_tried ? value : kOutOfReach);
  }
  divide_by_mean(values);
  for (int c = 0; c < std::ssize(settings.classes); ++c) {
    const bool allowed = task.only_class < 0 || task.only_class == c;
    for (const double value : values) {
      log_priors.push_back(allowed ? static_cast<float>(value) : kernels::kImpossible);
    }
  }
}

}  // namespace verglas::expectation
