#include "optics_table.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "kernels/formulas/limits.hpp"
#include "verglas/base/text.hpp"
#include "verglas/model/aberrations.hpp"
#include "verglas/model/mtf.hpp"
#include "verglas/model/optics_groups.hpp"

namespace verglas::model {
namespace {

constexpr int kLeastBox = 16;
constexpr double kLargestGridRatio = 16;
constexpr std::size_t kMostZernikeTerms = 49;

/// One row of the optics table.
struct OpticsRow {
  const io::StarTable& table;
  Index row;

  [[nodiscard]] double in_range(std::string_view label, double low, double high) const {
    return table.bounded(label, low, high, row);
  }

  [[nodiscard]] double optional(std::string_view label, double absent, double most_apart) const {
    return table.find(label) != nullptr ? in_range(label, absent - most_apart, absent + most_apart)
                                        : absent;
  }

  /// Of a vector such as [1,2.5,3].
  [[nodiscard]] std::vector<double> terms(std::string_view label) const {
    const std::string cell = table.find(label) != nullptr ? table.text(label, row) : "";
    std::string_view rest = cell;
    if (rest.starts_with('[') && rest.ends_with(']')) rest = rest.substr(1, rest.size() - 2);
    std::vector<double> values;
    while (!rest.empty()) {
      const std::size_t comma = std::min(rest.find(','), rest.size());
      const std::optional<double> value = parse_real(rest.substr(0, comma));
      if (!value || std::abs(*value) > 1e9 || values.size() == kMostZernikeTerms) {
        throw Error(fmt::format("{}: {} is \"{}\", which is not a list of at most {} numbers.",
                                table.place(row), label, cell, kMostZernikeTerms),
                    "write it as [1,2.5,3], without blanks.");
      }
      values.push_back(*value);
      rest.remove_prefix(std::min(comma + 1, rest.size()));
    }
    return values;
  }
};

Aberrations aberrations_in(const OpticsRow& own) {
  return {own.terms("rlnOddZernike"), own.terms("rlnEvenZernike"),
          own.optional("rlnBeamTiltX", 0, 1000), own.optional("rlnBeamTiltY", 0, 1000)};
}

void read_microscope(const OpticsRow& own, double pixel_angstrom, OpticsGroup& optics) {
  optics.voltage_kv = own.in_range("rlnVoltage", 10, 5000);
  optics.spherical_aberration_mm = own.in_range("rlnSphericalAberration", -20, 20);
  optics.amplitude_contrast = own.in_range("rlnAmplitudeContrast", 0, 1);
  optics.premultiplied = own.optional("rlnCtfDataAreCtfPremultiplied", 0, 1) != 0;
  optics.ctf_corrected = own.optional("rlnCtfDataAreCtfCorrected", 0, 1) != 0;
  optics.aberrations = aberration_polynomial(aberrations_in(own), optics, pixel_angstrom);
}

ImageGrid grid_of(const OpticsRow& own) {
  const ImageGrid grid{static_cast<int>(own.in_range("rlnImageSize", kLeastBox, kernels::kMaxBox)),
                       own.in_range("rlnImagePixelSize", 0.01, 1000)};
  if (own.table.integer("rlnImageSize", own.row) % 2 == 0) return grid;
  throw Error(fmt::format("{}: rlnImageSize is {}, but boxes must be even.",
                          own.table.place(own.row), grid.box),
              "extract the particles again with an even box.");
}

ImageGrid choose_grid(const ParticleSet& set, const ReadingOptions& options) {
  const io::StarTable& particles = set.particle_table;
  const io::StarColumn& numbers = particles.require("rlnOpticsGroup");
  Index first_used = set.optics_table.rows();
  for (Index row = 0; row < particles.rows() && first_used > 0; ++row)
    first_used = std::min(first_used, particles.integer(numbers, row) - 1);
  ImageGrid chosen = grid_of({set.optics_table, first_used});
  const auto distance = [&](const ImageGrid& grid) {
    return grid.box == options.earlier_grid.box
               ? std::abs(grid.pixel_angstrom - options.earlier_grid.pixel_angstrom)
               : HUGE_VAL;
  };
  for (Index row = 0; row < set.optics_table.rows(); ++row) {
    if (const ImageGrid own = grid_of({set.optics_table, row}); distance(own) < distance(chosen))
      chosen = own;
  }
  if (options.wanted_pixel_angstrom > 0) chosen.pixel_angstrom = options.wanted_pixel_angstrom;
  return chosen;
}

/// With the map's field of view, an image's shells are the map's. Its own box will do if it is the
/// map's, and its pixels nearly are.
int window_for(ImageGrid grid, const ParticleSet& set) {
  constexpr double kNearRatio = 0.02;
  const double ratio = set.pixel_angstrom / grid.pixel_angstrom;
  if (grid.box == set.box && std::abs(ratio - 1) < kNearRatio) return grid.box;
  return std::clamp(2 * static_cast<int>(std::lround(ratio * set.box / 2)), kLeastBox,
                    kernels::kMaxBox);
}

void read_grid(const OpticsRow& own, const ParticleSet& set, OpticsGroup& optics) {
  constexpr double kNegligiblePixels = 0.005;
  optics.box = grid_of(own).box;
  optics.pixel_angstrom = own.in_range("rlnImagePixelSize", set.pixel_angstrom / kLargestGridRatio,
                                       set.pixel_angstrom * kLargestGridRatio);
  const int window = window_for({optics.box, optics.pixel_angstrom}, set);
  optics.last_shell = window < set.box ? window / 2 - 1 : set.box / 2;
  const double ratio = set.box_angstrom() / (window * optics.pixel_angstrom);
  const auto entry = [&](std::string_view label, double absent) {
    return static_cast<float>(ratio * own.optional(label, absent, 0.3));
  };
  const kernels::Stretch stretch{.xx = entry("rlnMagMat00", 1),
                                 .xy = entry("rlnMagMat01", 0),
                                 .yx = entry("rlnMagMat10", 0),
                                 .yy = entry("rlnMagMat11", 1)};
  const bool is_negligible = 0.5 * set.box * stretch.strain() <= kNegligiblePixels;
  if (!is_negligible) optics.stretch = stretch;
  optics.window = {window,
                   is_negligible && window == set.box ? set.pixel_angstrom : optics.pixel_angstrom};
}

/// Detectors that differ are brought to their mean; post-processing removes that.
void level_detectors(ParticleSet& set) {
  const io::StarTable& table = set.optics_table;
  const io::StarColumn* names = table.find("rlnMtfFileName");
  std::map<std::string, Mtf> detectors;
  for (Index row = 0; names != nullptr && row < table.rows(); ++row)
    detectors[std::string((*names)[row])];
  if (detectors.size() < 2) return;
  for (auto& [name, mtf] : detectors) mtf = name.empty() ? Mtf() : Mtf(name);

  std::vector<std::pair<const Mtf*, double>> groups;
  groups.reserve(table.rows());
  for (Index row = 0; row < table.rows(); ++row) {
    groups.emplace_back(
        &detectors.at(std::string((*names)[row])),
        OpticsRow{table, row}.in_range("rlnMicrographOriginalPixelSize", 0.01, 1000));
  }
  for (std::size_t g = 0; g < groups.size(); ++g) {
    OpticsGroup& optics = set.optics[g];
    for (int shell = 0; shell <= set.box / 2; ++shell) {
      const double frequency = shell / (optics.window.box * optics.window.pixel_angstrom);
      double mean = 0;
      for (const auto& [mtf, pixel] : groups)
        mean += mtf->at(frequency * pixel) / static_cast<double>(groups.size());
      optics.filter.push_back(
          static_cast<float>(mean / groups[g].first->at(frequency * groups[g].second)));
    }
  }
}

}  // namespace

std::vector<FittedOptics> fitted_optics(const ParticleSet& set) {
  std::vector<FittedOptics> groups;
  for (Index row = 0; row < set.optics_table.rows(); ++row) {
    const OpticsRow own{set.optics_table, row};
    FittedOptics& group = groups.emplace_back(FittedOptics{aberrations_in(own)});
    for (int i = 0; i < 4; ++i)
      group.magnification[i] = own.optional(kMagnificationLabels[i], group.magnification[i], 0.3);
  }
  return groups;
}

void read_optics(ParticleSet& set, bool needs_ctf, const ReadingOptions& options) {
  const ImageGrid grid = choose_grid(set, options);
  set.box = grid.box;
  set.pixel_angstrom = grid.pixel_angstrom;
  read_optics_groups(set, needs_ctf);
}

void shrink_grid(ParticleSet& set, int box, bool needs_ctf) {
  // Half of what is allowed, which leaves room for groups with finer pixels.
  const int least = 2 * static_cast<int>(set.box / kLargestGridRatio) + 2;
  box = std::min(set.box, std::max({box, least, kLeastBox}));
  set.pixel_angstrom = set.box_angstrom() / box;
  set.box = box;
  read_optics_groups(set, needs_ctf);
  for (Particle& own : set.particles)
    own.location.window = static_cast<std::int16_t>(set.optics[own.optics_group].window.box);
}

void read_optics_groups(ParticleSet& set, bool needs_ctf) {
  set.optics.clear();
  for (Index row = 0; row < set.optics_table.rows(); ++row) {
    const OpticsRow own{set.optics_table, row};
    OpticsGroup& optics = set.optics.emplace_back();
    read_grid(own, set, optics);
    if (needs_ctf) read_microscope(own, set.pixel_angstrom, optics);
  }
  if (needs_ctf) level_detectors(set);
}

}  // namespace verglas::model
