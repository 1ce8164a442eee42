#include "helix_charts.hpp"

#include <fmt/core.h>

#include "chart.hpp"
#include "layout.hpp"
#include "verglas/base/text.hpp"
#include "verglas/geometry/point_group.hpp"
#include "verglas/model/filaments.hpp"
#include "verglas/report/helix.hpp"

namespace verglas::report {
namespace {

using model::ScrewLandscape;

std::string describe(const geometry::Screw& screw) {
  return fmt::format("twist {:.3f}°, rise {:.3f} Å", screw.twist_degrees, screw.rise_angstrom);
}

std::string landscape_figures(const ScrewLandscape& landscape) {
  Picture picture{ScrewLandscape::kColumns, ScrewLandscape::kRows, landscape.scores};
  for (float& value : picture.values) value = -std::max(0.F, value);
  const auto& [least, most, steps] = landscape.range;
  std::string rows;
  for (const auto& [screw, score] : landscape.candidates)
    rows += fmt::format("<li>{}: {:.2f}</li>", describe(screw), score);
  return draw({.title = "How well each symmetry fits the map; darker is better",
               .x_label = "Twist (°)",
               .y_label = "Rise (Å)",
               .series = {{"",
                           {least.twist_degrees, most.twist_degrees},
                           {least.rise_angstrom, most.rise_angstrom}}},
               .backdrop = data_url(picture)}) +
         fmt::format(
             "<figure><figcaption>The best candidates, with their scores</figcaption><ol>{}</ol><p "
             "class=\"soft\">A perfect "
             "helix scores 1. Multiples of a candidate fit too, and are not listed.{}</p></figure>",
             rows,
             landscape.fold > 1
                 ? fmt::format(" The map also seems to have the symmetry C{}.", landscape.fold)
                 : "");
}

std::string histogram(const char* title, const std::vector<double>& degrees, double width) {
  constexpr int kBins = 30;
  if (degrees.empty()) return {};
  Series bars{""};
  for (int bin = 0; bin < kBins; ++bin) bars.add((bin + 0.5) * width, 0);
  for (const double own : degrees) ++bars.y[std::min(kBins - 1, static_cast<int>(own / width))];
  return draw(
      {title, "Degrees; the last bar has all beyond", "Pairs of neighbours", {bars}, width});
}

model::NeighbourAgreement neighbours_of(const Subject& subject) {
  if (subject.history.empty()) return {};
  return model::compare_neighbours(subject.particles, subject.model,
                                   geometry::PointGroup(subject.symmetry).axial_fold());
}

double polarity_percent(const model::NeighbourAgreement& found) {
  return 100 * static_cast<double>(found.same_polarity) / static_cast<double>(found.pairs);
}

}  // namespace

std::string helix_section(const Subject& subject) {
  if (!subject.helix.is_on) return {};
  std::string html;
  for (std::size_t c = 0; c < subject.model.classes.size(); ++c) {
    const model::ClassModel& own = subject.model.classes[c];
    html +=
        tile(central_slice(own.map, 2),
             fmt::format("Cross-section{}{}",
                         subject.model.classes.size() > 1 ? fmt::format(" of class {}", c + 1) : "",
                         own.screw.rise_angstrom > 0 ? ": " + describe(own.screw) : ""));
  }
  if (subject.halves.screws) html += landscape_figures(*subject.halves.screws);
  if (const model::NeighbourAgreement found = neighbours_of(subject); found.pairs > 0) {
    html += fmt::format(
                "<div>{}<p>{:.0f}% of the {} pairs of neighbouring segments agree in polarity. "
                "Chance would give 50%.</p></div>",
                histogram("Angle between the axes of neighbours", found.bends_degrees, 0.5),
                polarity_percent(found), found.pairs) +
            histogram("Error in rot between neighbours, given the symmetry",
                      found.rot_errors_degrees, 2);
  }
  return section("Helix", html);
}

std::vector<std::string> helix_flaws(const Subject& subject) {
  constexpr double kLeastPercent = 70;
  constexpr Index kLeastPairs = 100;
  const Subject::Helix& helix = subject.helix;
  std::vector<std::string> flaws;
  if (!helix.is_on) return flaws;
  for (const model::ClassModel& own : subject.model.classes) {
    if (!helix.searched || !helix.searched->is_at_limit(own.screw) || subject.history.size() < 2)
      continue;
    flaws.push_back(fmt::format(
        "The symmetry ended at a limit of its search: {}. Widen the limits, and run the job again.",
        describe(own.screw)));
  }
  if (!subject.has_converged) return flaws;
  if (subject.halves.screws) {
    const geometry::Screw& used = subject.model.classes.front().screw;
    const geometry::Screw& best = subject.halves.screws->candidates.front().screw;
    const double period = 360.0 / subject.halves.screws->fold;
    // Where the strands outweigh their subunits, as in an amyloid, any small step along them fits.
    if (used.rise_angstrom > 0 && best.rise_angstrom < 2 * subject.particles.pixel_angstrom &&
        std::abs(best.twist_degrees * used.rise_angstrom / best.rise_angstrom -
                 used.twist_degrees) < 0.2 * std::abs(used.twist_degrees)) {
      flaws.emplace_back(
          "The map confirms the pitch of the helix, but is too smooth along its strands to confirm "
          "the rise. Check in a side view that its layers have parted.");
    } else {
      std::ranges::copy(subject.halves.screws->doubts(), std::back_inserter(flaws));
    }
    if (flaws.empty() && used.rise_angstrom > 0 &&
        (std::abs(best.rise_angstrom / used.rise_angstrom - 1) > 0.03 ||
         std::abs(std::remainder(best.twist_degrees - used.twist_degrees, period)) > 1)) {
      flaws.push_back(
          fmt::format("The map itself suggests another symmetry than was imposed: {}. Try a "
                      "refinement with that.",
                      describe(best)));
    }
  }
  const geometry::PointGroup group(subject.symmetry);
  const model::NeighbourAgreement found = neighbours_of(subject);
  if (found.pairs >= kLeastPairs && polarity_percent(found) < kLeastPercent &&
      group.axial_fold() == std::ssize(group.rotations())) {
    flaws.push_back(
        fmt::format("Only {:.0f}% of neighbouring segments agree in polarity. Unless the filament "
                    "has none, its symmetry "
                    "or the map may be wrong, whatever the resolution says.",
                    polarity_percent(found)));
  }
  return flaws;
}

std::string render(const std::string& map_path, const Volume& map,
                   const ScrewLandscape& landscape) {
  std::string html =
      fmt::format("<h1>Helical symmetry: {}</h1><p class=\"soft\">{}</p>\n",
                  describe(landscape.candidates.front().screw), escape_markup(map_path));
  for (const std::string& doubt : landscape.doubts())
    html += fmt::format("<p class=\"warning\">{}</p>\n", escape_markup(doubt));
  return page(map_path, html + section("Twist and rise", landscape_figures(landscape)) +
                            section("Map", views_of(map), "maps"));
}

}  // namespace verglas::report
