#include "optics_charts.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>

#include "chart.hpp"
#include "gallery.hpp"
#include "verglas/io/star_file.hpp"
#include "verglas/model/optics_evidence.hpp"
#include "verglas/model/optics_groups.hpp"

namespace verglas::report {
namespace {

using model::Patches;

/// The whole disc, from the patches of its right half.
Picture disc_of(const std::vector<double>& phases, bool is_odd) {
  constexpr int kRadius = 48;
  Picture picture{2 * kRadius, 2 * kRadius, {}};
  for (int y = -kRadius; y < kRadius; ++y) {
    for (int x = -kRadius; x < kRadius; ++x) {
      const double side = x < 0 ? -1 : 1;
      const double phase = phases[Patches::index_of(side * (x + 0.5), side * (y + 0.5), kRadius)] *
                           (is_odd ? side : 1);
      const bool is_inside = std::hypot(x + 0.5, y + 0.5) < kRadius;
      picture.values.push_back(is_inside ? static_cast<float>(phase) : 0);
    }
  }
  return picture;
}

}  // namespace

void add_phases(Page& page, const Subject& subject) {
  constexpr Index kMostGroups = 24;
  constexpr double kLeastRange = 0.5;
  const std::string path = subject.root + "_phases.star";
  if (!std::filesystem::exists(path)) return;
  const io::StarFile file = io::read_star(path);
  const io::StarTable& table = file.require("phases");
  std::map<Index, std::array<std::vector<double>, 4>> groups;
  for (Index row = 0; row < table.rows() && table.integer("rlnOpticsGroup", row) <= kMostGroups;
       ++row) {
    auto& own = groups[table.integer("rlnOpticsGroup", row)];
    for (std::size_t i = 0; i < own.size(); ++i) {
      own[i].resize(Patches::kCount);
      own[i][static_cast<Index>(table.bounded("vglPatch", 0, Patches::kCount - 1, row))] =
          table.real(model::kPhaseLabels[i], row);
    }
  }
  for (const auto& [group, phases] : groups) {
    double range = kLeastRange;
    for (const double fitted : phases[1]) range = std::max(range, std::abs(fitted));
    for (const double fitted : phases[3]) range = std::max(range, std::abs(fitted));
    Gallery gallery{
        .caption = {fmt::format("aberrations{}", group),
                    fmt::format("Errors of phase in optics group {}", group),
                    "Each disc is Fourier space. Beam tilt and trefoil are odd, and errors of Cs "
                    "are even."},
        .columns = {"Largest error (radians)"},
        .scale = ColourScale{Palette::kSigned, -range, range, "Error of phase (radians)"}};
    for (std::size_t i = 0; i < phases.size(); ++i) {
      const auto [least, most] = std::ranges::minmax(phases[i]);
      gallery.panels.push_back(
          {data_url(disc_of(phases[i], i < 2), *gallery.scale),
           fmt::format("{} {} phase", i % 2 == 0 ? "Measured" : "Fitted", i < 2 ? "odd" : "even"),
           0,
           {std::max(-least, most)}});
    }
    page.add(draw(gallery));
  }
}

Figure defocus_chart(const Subject& subject) {
  constexpr Index kMicrographs = 3;
  const model::ParticleSet& set = subject.particles;
  const io::StarTable& table = set.particle_table;
  const io::StarColumn* input = table.find(model::kInputDefocusLabel);
  if (input == nullptr) return {};
  const io::StarColumn* places = table.find("rlnCoordinateX");
  Chart chart{{"defocus_changes", "Change of defocus across a micrograph",
               "A slope means that the ice is tilted."},
              {places != nullptr ? "x (pixels)" : "Particle"},
              {"Change of defocus (Å)"}};
  const std::vector<Index> starts = model::micrograph_starts(set);
  for (Index m = 0; m + 1 < std::ssize(starts);
       m += ceil_div(std::ssize(starts) - 1, kMicrographs)) {
    std::vector<std::pair<double, double>> points;
    for (Index row = starts[m]; row < starts[m + 1]; ++row) {
      points.emplace_back(
          places != nullptr ? table.real(*places, row) : static_cast<double>(row - starts[m] + 1),
          set.particles[row].defocus.mean_angstrom() - table.real(*input, row));
    }
    std::ranges::sort(points);
    Series& series = chart.series.emplace_back(Series{fmt::format("Micrograph {}", m + 1)});
    for (const auto& [x, change] : points) series.add(x, change);
  }
  return draw(chart);
}

}  // namespace verglas::report
