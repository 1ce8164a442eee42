#include "helix_charts.hpp"

#include <fmt/core.h>

#include "chart.hpp"
#include "surface.hpp"
#include "verglas/geometry/point_group.hpp"
#include "verglas/model/filaments.hpp"
#include "verglas/report/helix.hpp"

namespace verglas::report {
namespace {

using model::ScrewLandscape;

std::string describe(const geometry::Screw& screw) {
  return fmt::format("twist {:.3f}°, rise {:.3f} Å", screw.twist_degrees, screw.rise_angstrom);
}

void add_landscape(Page& page, const ScrewLandscape& landscape) {
  const auto& [least, most, steps] = landscape.range;
  page.add(draw_cells(
      {{"helical_symmetries", "How well each symmetry fits the map"}, {"Twist (°)"}, {"Rise (Å)"}},
      {least.twist_degrees, most.twist_degrees, ScrewLandscape::kColumns},
      {least.rise_angstrom, most.rise_angstrom, ScrewLandscape::kRows}, landscape.scores, "Score"));
  Rows rows;
  for (const auto& [screw, score] : landscape.candidates)
    rows.emplace_back(describe(screw), fmt::format("{:.2f}", score));
  page.add(draw_table(
      {"helical_candidates", "The best candidates, with their scores",
       fmt::format(
           "A perfect helix scores 1. Multiples of a candidate fit too, and are not listed.{}",
           landscape.fold > 1
               ? fmt::format(" The map also seems to have the symmetry C{}.", landscape.fold)
               : "")},
      {"Symmetry", "Score"}, rows));
}

Figure draw_neighbours(Caption caption, const std::vector<double>& degrees, double most) {
  return draw_histogram(
      {std::move(caption), {"Degrees (the last bar has all beyond)"}, {"Pairs of neighbours"}},
      degrees, {0, most, 30});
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

void add_helix(Page& page, const Subject& subject) {
  if (!subject.helix.is_on) return;
  Gallery sections{.caption = {"cross_section", "Cross-section through the middle"},
                   .columns = {"Twist (°)", "Rise (Å)"}};
  for (const model::ClassModel& own : subject.model.classes) {
    const auto [twist, rise] = own.screw;
    std::string label =
        subject.has_classes() ? fmt::format("Class {}\n", sections.panels.size() + 1) : "";
    label += rise > 0 ? fmt::format("{:.2f}°, {:.2f} Å", twist, rise) : "No symmetry";
    sections.panels
        .emplace_back(grey_panel(central_slice(own.map, 2), own.map.pixel_angstrom, label))
        .numbers = {twist, rise};
  }
  page.add(draw(sections));
  if (subject.halves.screws) add_landscape(page, *subject.halves.screws);
  const model::NeighbourAgreement found = neighbours_of(subject);
  if (found.pairs == 0) return;
  page.add(draw_neighbours({"neighbour_axes", "Angle between the axes of neighbouring segments",
                            fmt::format("{:.0f}% of the {} pairs of neighbouring segments agree in "
                                        "polarity. Chance would give 50%.",
                                        polarity_percent(found), found.pairs)},
                           found.bends_degrees, 15));
  page.add(draw_neighbours(
      {"neighbour_rot", "How far neighbours disagree about the turn around the axis"},
      found.rot_errors_degrees, 60));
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

void write_report(const std::string& path, const std::string& map_path, const Volume& map,
                  const ScrewLandscape& landscape) {
  Page page("Helical symmetry: " + describe(landscape.candidates.front().screw), map_path);
  for (const std::string& doubt : landscape.doubts()) page.warning(doubt);
  page.add(draw_overview({"map", "The map"}, map));
  page.section("Twist and rise");
  add_landscape(page, landscape);
  page.write(path);
}

}  // namespace verglas::report
