#include "verglas/fourier/masked_fsc.hpp"

#include <numbers>

#include "verglas/base/c_random.hpp"
#include "verglas/fourier/half_transform.hpp"
#include "verglas/fourier/maps.hpp"

namespace verglas::fourier {
namespace {

/// Drawn in the order of storage, the phases are those of relion_postprocess, so the two programs'
/// curves can be compared shell by shell.
Volume with_random_phases(const Volume& map, int first_shell, CRandom& random) {
  HalfTransform transform(map);
  const auto frequency = [&](int index) { return index <= map.box / 2 ? index : index - map.box; };
  for (int row = 0; row < map.sections() * map.box; ++row) {
    for (int x = 0, y = frequency(row % map.box), z = frequency(row / map.box); x <= map.box / 2;
         ++x) {
      if (x * x + y * y + z * z < first_shell * first_shell) continue;
      transform.at(x, y, z) =
          std::polar(std::sqrt(std::norm(transform.at(x, y, z))),
                     static_cast<float>(2 * std::numbers::pi * random() / RAND_MAX));
    }
  }
  return std::move(transform).to_map(map.pixel_angstrom);
}

}  // namespace

Spectrum MaskedFsc::correct(Spectrum curve) const {
  // The mask spreads the sharp start of the random phases over two shells.
  for (int s = first_random_shell + 2; first_random_shell > 0 && s < std::ssize(curve); ++s)
    curve[s] = randomised[s] < 1 ? (curve[s] - randomised[s]) / (1 - randomised[s]) : 0;
  return curve;
}

std::pair<Volume, Volume> with_random_phases(const Volume& first, const Volume& second,
                                             int first_shell) {
  CRandom random;
  Volume own = with_random_phases(first, first_shell, random);
  return {std::move(own), with_random_phases(second, first_shell, random)};
}

int last_shell_above(const Spectrum& fsc, double threshold) {
  int shell = 1;
  while (shell < std::ssize(fsc) && fsc[shell] >= threshold) ++shell;
  return shell - 1;
}

MaskedFsc masked_fsc(const Volume& first, const Volume& second, const Volume& mask,
                     double threshold) {
  MaskedFsc fsc;
  fsc.unmasked = fourier_shell_correlation(first, second);
  fsc.masked = fourier_shell_correlation(masked(first, mask), masked(second, mask));
  fsc.unmasked[0] = fsc.masked[0] = 1;
  fsc.randomised = fsc.masked;
  fsc.corrected = fsc.unmasked;
  const int start = last_shell_above(fsc.unmasked, threshold) + 1;
  if (start == std::ssize(fsc.unmasked)) return fsc;

  fsc.first_random_shell = start;
  auto [random_first, random_second] = with_random_phases(first, second, start);
  fsc.randomised = fourier_shell_correlation(masked(std::move(random_first), mask),
                                             masked(std::move(random_second), mask));
  fsc.randomised[0] = 1;
  fsc.corrected = fsc.correct(fsc.masked);
  return fsc;
}

}  // namespace verglas::fourier
