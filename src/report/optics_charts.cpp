#include "optics_charts.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>

#include "chart.hpp"
#include "pictures.hpp"
#include "verglas/io/star_file.hpp"
#include "verglas/model/optics_evidence.hpp"
#include "verglas/model/optics_groups.hpp"

namespace verglas::report {
namespace {

using model::Patches;

/// The whole disc, from the patches of its right half. Its greys span `range` either way.
Picture disc_of(const std::vector<double>& phases, bool is_odd, double range) {
  constexpr int kRadius = 48;
  Picture picture{2 * kRadius, 2 * kRadius, {}};
  for (int y = -kRadius; y < kRadius; ++y) {
    for (int x = -kRadius; x < kRadius; ++x) {
      const double side = x < 0 ? -1 : 1;
      const double phase = phases[Patches::index_of(side * (x + 0.5), side * (y + 0.5), kRadius)] *
                           (is_odd ? side : 1);
      const bool is_inside = std::hypot(x + 0.5, y + 0.5) < kRadius;
      picture.values.push_back(is_inside ? static_cast<float>(std::clamp(phase, -range, range))
                                         : 0);
    }
  }
  // Two corners, which also fix the scale.
  picture.values.front() = static_cast<float>(-range);
  picture.values.back() = static_cast<float>(range);
  return picture;
}

}  // namespace

std::string phase_pictures(const Subject& subject) {
  constexpr Index kMostGroups = 24;
  constexpr double kLeastRange = 0.5;
  const std::string path = subject.root + "_phases.star";
  if (!std::filesystem::exists(path)) return {};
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
  std::string html;
  for (const auto& [group, phases] : groups) {
    html += fmt::format("<h3>Optics group {}</h3><div class=\"tiles views\">", group);
    for (std::size_t i = 0; i < phases.size(); ++i) {
      const auto [least, most] = std::ranges::minmax(phases[i | 1U]);
      const double range = std::max({kLeastRange, -least, most});
      html +=
          fmt::format(R"(<figure><img alt="{1}" src="{0}"><figcaption>{1}</figcaption></figure>)",
                      data_url(disc_of(phases[i], i < 2, range)),
                      fmt::format("{} {} phase, ±{:.1f} rad", i % 2 == 0 ? "Measured" : "Fitted",
                                  i < 2 ? "odd" : "even", range));
    }
    html += "</div>";
  }
  return html;
}

std::string defocus_chart(const Subject& subject) {
  constexpr Index kMicrographs = 3;
  const model::ParticleSet& set = subject.particles;
  const io::StarTable& table = set.particle_table;
  const io::StarColumn* input = table.find(model::kInputDefocusLabel);
  if (input == nullptr) return {};
  const io::StarColumn* places = table.find("rlnCoordinateX");
  Chart chart{"Change of defocus across a micrograph",
              places != nullptr ? "x (pixels)" : "Particle", "Å"};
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
