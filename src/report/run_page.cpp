#include "run_page.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <numbers>

#include "chart.hpp"
#include "findings.hpp"
#include "helix_charts.hpp"
#include "optics_charts.hpp"
#include "paper.hpp"
#include "record.hpp"
#include "resolution_charts.hpp"
#include "surface.hpp"
#include "verglas/base/text.hpp"
#include "verglas/model/tilt_series.hpp"

namespace verglas::report {
namespace {

struct ClassFigures {
  int number;
  const Volume* map;
  double percent;
  Index particles;  ///< That fit it best.
  double angstrom;  ///< 0 if it has none.

  [[nodiscard]] std::string resolution() const {
    return angstrom > 0 ? fmt::format("{:.3g} Å", angstrom) : "no detail";
  }
};

/// The largest first, without the empty ones.
std::vector<ClassFigures> ranked_classes(const Subject& subject) {
  std::vector<ClassFigures> classes;
  for (const model::ClassModel& own : subject.model.classes) {
    const int shell = own.spectra.resolved_shell();
    classes.push_back({static_cast<int>(classes.size()) + 1, &own.map, 100 * own.weight, 0,
                       shell > 0 ? subject.particles.box_angstrom() / shell : 0});
  }
  for (const model::Particle& own : subject.particles.particles) {
    if (own.class_index >= 0 && own.class_index < std::ssize(classes))
      ++classes[own.class_index].particles;
  }
  std::erase_if(classes, [](const ClassFigures& own) { return own.percent <= 0; });
  std::ranges::stable_sort(classes, std::greater(), &ClassFigures::percent);
  return classes;
}

Rows facts_of(const Subject& subject) {
  const model::ParticleSet& set = subject.particles;
  const auto [angstrom, is_masked] = resolution_of(subject);
  Rows facts;
  if (subject.has_converged) {
    facts.emplace_back(fmt::format("Resolution{} {}", subject.model.has_bodies ? " of body 1" : "",
                                   is_masked ? "under the mask" : "without a mask"),
                       angstrom_text(angstrom));
  } else if (const std::vector<ClassFigures> classes = ranked_classes(subject);
             subject.has_classes() && !classes.empty()) {
    const auto detail = [](const ClassFigures& own) {
      return own.angstrom > 0 ? 1 / own.angstrom : 0;
    };
    facts.emplace_back("Estimated resolution of the best class",
                       std::ranges::max(classes, {}, detail).resolution());
  } else {
    facts.emplace_back(subject.has_halves ? "Resolution so far, at FSC 0.5"
                                          : "Estimated resolution, without an FSC",
                       angstrom_text(subject.resolution_angstrom));
  }
  facts.emplace_back("Particles", std::to_string(set.particles.size()));
  if (set.particles.front().subtomogram) {
    double tilts = 0;
    for (const model::Particle& own : set.particles)
      tilts += static_cast<double>(own.subtomogram->visible.size());
    facts.emplace_back("Tilts of each, on average",
                       fmt::format("{:.1f}", tilts / static_cast<double>(set.particles.size())));
  }
  if (subject.model.classes.size() > 1)
    facts.emplace_back(subject.model.has_bodies ? "Bodies" : "Classes",
                       std::to_string(subject.model.classes.size()));
  if (!subject.is_planar()) facts.emplace_back("Symmetry", capitalised(subject.symmetry));
  facts.emplace_back("Box", fmt::format("{} pixels of {:g} Å", set.box, set.pixel_angstrom));
  const char* unconverged = subject.is_running ? "Not finished; at iteration" : "Iterations";
  facts.emplace_back(
      subject.has_converged ? "Converged in iteration" : unconverged,
      std::to_string(subject.history.empty() ? 0 : subject.history.back().iteration));
  return facts;
}

Figure class_averages(const Subject& subject) {
  Gallery gallery{
      .caption = {"classes", "Class averages, the largest first", "Empty classes are left out."},
      .columns = {"Class", "Particles", "Share (%)", "Resolution (Å)"}};
  for (const ClassFigures& own : ranked_classes(subject)) {
    Panel& panel = gallery.panels.emplace_back(grey_panel(
        central_slice(*own.map, 2), subject.particles.pixel_angstrom,
        fmt::format("Class {}, {}\n{} particles", own.number, own.resolution(), own.particles)));
    panel.numbers = {static_cast<double>(own.number), static_cast<double>(own.particles),
                     own.percent, own.angstrom};
  }
  return draw(gallery);
}

void add_maps(Page& page, const Subject& subject) {
  if (subject.is_planar()) return;
  if (subject.model.classes.size() == 1) {
    page.section("Inside the map");
    const Volume& map = subject.model.classes.front().map;
    Gallery gallery{{"slices", "Slices through the centre, and projections, before any sharpening"},
                    slices_of(map)};
    std::ranges::move(projections_of(map), std::back_inserter(gallery.panels));
    return page.add(draw(gallery));
  }
  const bool has_bodies = subject.model.has_bodies;
  page.section(has_bodies ? "The bodies" : "The classes, the largest first");
  for (const ClassFigures& own : ranked_classes(subject)) {
    page.add(draw_overview({fmt::format("{}{:03}", subject.model.member_word(), own.number),
                            has_bodies ? fmt::format("Body {}: {}", own.number, own.resolution())
                                       : fmt::format("Class {}: {} particles, {}", own.number,
                                                     own.particles, own.resolution())},
                           *own.map));
  }
}

const Volume& shown_map(const Subject& subject) {
  if (subject.sharpening) return subject.sharpening->map;
  return std::ranges::max_element(subject.model.classes, {}, &model::ClassModel::weight)->map;
}

void add_resolution(Page& page, const Subject& subject) {
  if (subject.sharpening) return add_sharpening(page, *subject.sharpening);
  if (!subject.has_halves) return;
  const double box_angstrom = subject.particles.box_angstrom();
  Curves curves;
  for (const model::ClassModel& own : subject.model.classes)
    curves.emplace_back(subject.model.has_bodies ? fmt::format("Body {}", curves.size() + 1) : "",
                        own.spectra.fsc);
  const bool is_final = subject.has_converged && !subject.model.has_bodies;
  page.add(draw_fsc(is_final && subject.halves.masked ? curves_of(*subject.halves.masked) : curves,
                    box_angstrom, is_final ? resolution_of(subject).angstrom : 0));
  if (const auto& cones = subject.halves.directions)
    page.add(
        draw_directions(cones->best().fsc, cones->worst().fsc, box_angstrom, cones->summary()));
}

void add_progress(Page& page, const Subject& subject) {
  // The changes of iteration 1 are from poses that may have been no more than zeros.
  const auto series = [&](const char* name, double Step::* member, int first, double factor = 1) {
    Series points{name};
    for (const Step& step : subject.history) {
      if (step.iteration >= first && step.*member >= 0 && step.*member < model::kUnknown)
        points.add(step.iteration, factor * step.*member);
    }
    return points;
  };
  page.add(draw(Chart{{"resolution_by_iteration", "Resolution in each iteration"},
                      counting("Iteration"),
                      {"Resolution (Å)"},
                      {series("", &Step::resolution_angstrom, 1)}}));
  page.add(draw(Chart{{"pose_changes", "How far the poses still move",
                       subject.has_halves ? "Both curves should fall, and then level off." : ""},
                      counting("Iteration"),
                      {"Mean change (° or Å)"},
                      {series("Angles (°)", &Step::angle_change_degrees, 2),
                       series("Shifts (Å)", &Step::offset_change_angstrom, 2)}}));
  if (!subject.has_classes()) return;
  page.add(draw(Chart{{"class_changes", "Particles that changed class"},
                      counting("Iteration"),
                      {"Share of the particles (%)"},
                      {series("", &Step::class_change_share, 2, 100)}}));
}

Figure views_chart(const std::vector<geometry::Direction>& views) {
  if (views.empty()) return {};
  const Bins tilts{0, 180, views.size() < 5000 ? 12 : 18};
  const Bins rots{-180, 180, 2 * tilts.count};
  std::vector<float> density(Index{rots.count} * tilts.count);
  for (const geometry::Direction& view : views) {
    const int row = tilts.of(geometry::angle_between(view, {0, 0, 1}));
    const double girth = std::sin(geometry::radians(tilts.centre(row)));
    const double share_of_sphere =
        girth * std::sin(geometry::radians(tilts.width() / 2)) / rots.count;
    // Near the poles the cells are narrow, so a view is spread over several.
    const auto reach = static_cast<int>(0.6 / girth);
    const int column = rots.of(std::atan2(view.y, view.x) * 180 / std::numbers::pi);
    for (int i = -reach; i <= reach; ++i) {
      density[row * rots.count + (column + i + rots.count) % rots.count] += static_cast<float>(
          1 / (share_of_sphere * (2 * reach + 1) * static_cast<double>(views.size())));
    }
  }
  return draw_cells({{"views", "From which directions the particles are seen",
                      "Each particle counts with all its symmetric copies."},
                     {"Rot (°)"},
                     {"Tilt (°)"}},
                    rots, tilts, density, "Density of views (1 is an even spread)");
}

void add_particles(Page& page, const Subject& subject) {
  page.add(views_chart(sample_views(subject)));
  if (subject.has_classes()) {
    Series sizes;
    for (const model::ClassModel& own : subject.model.classes)
      sizes.add(static_cast<double>(sizes.x.size() + 1), 100 * own.weight);
    page.add(draw(Chart{{"class_sizes", "Class sizes"},
                        counting("Class"),
                        {"Share of the particles (%)"},
                        {sizes},
                        1}));
  }
  page.add(draw_histogram(
      {{"weights", "Particle weights", "A weight is the chance that the particle is sound."},
       {"Weight"},
       {"Particles"}},
      weights_of(subject), {0, 1, 20}));
  page.add(defocus_chart(subject));
}

void add_machine(Page& page, const Record& record) {
  Series peaks{"Used"};
  Series capacity{"Reserved"};
  for (const auto& [number, peak_bytes] : record.iterations) {
    peaks.add(number, peak_bytes / 0x1p20);
    capacity.add(number, record.capacity_bytes / 0x1p20);
  }
  page.add(draw(Chart{{"memory", "Working memory of the fullest worker"},
                      counting("Iteration"),
                      {"Memory (MiB)"},
                      {peaks, capacity}}));
  Rows rows;
  for (const auto& [phase, words] : {std::pair{"setup", "Reading and checking the inputs"},
                                     {"references", "Preparing the references"},
                                     {"accuracy", "Estimating the accuracy of the poses"},
                                     {"expectation", "Finding the poses"},
                                     {"reduction", "Gathering the workers' results"},
                                     {"maximization", "Making the maps"},
                                     {"output", "Writing files"}}) {
    if (record.phase_seconds.contains(phase))
      rows.emplace_back(words, fmt::format("{:.1f}", record.phase_seconds.at(phase)));
  }
  page.add(draw_table(
      {"time", fmt::format("Where the {} went, in seconds", format_duration(record.wall_seconds))},
      {"Step", "Seconds"}, rows));
}

}  // namespace

void add_summary(Page& page, const Subject& subject) {
  page.facts(facts_of(subject));
  for (const std::string& warning : find_warnings(subject)) page.warning(warning);
  page.paragraph(subject.finding);
  if (subject.is_planar()) return page.add(class_averages(subject));
  const char* among_many = subject.model.has_bodies ? "The first body" : "The largest class";
  const char* plain =
      subject.model.classes.size() > 1 ? among_many : "The map, before any sharpening";
  page.add(draw_surface({"surface", subject.sharpening ? "The sharpened map" : plain},
                        shown_map(subject)));
}

void add_details(Page& page, const Subject& subject) {
  if (subject.has_classes()) add_maps(page, subject);
  page.section("Resolution");
  add_resolution(page, subject);
  std::string local_range;
  if (!subject.local_angstrom.voxels.empty()) {
    const LocalResolutions inside(shown_map(subject), subject.local_angstrom);
    local_range = inside.range();
    page.add(inside.histogram());
    page.add(draw_surface({"local_resolution_surface", "The map, coloured by its local resolution"},
                          shown_map(subject), &subject.local_angstrom));
  }
  if (!subject.has_classes()) add_maps(page, subject);
  page.section("The helix");
  add_helix(page, subject);
  page.section("The particles");
  add_particles(page, subject);
  page.section("Aberrations");
  add_phases(page, subject);
  page.section("Convergence");
  add_progress(page, subject);
  page.section("For the paper");
  if (!subject.is_running && (subject.has_converged || !subject.has_halves))
    add_paper(page, subject, local_range);
  page.section("Memory and time");
  add_machine(page, Record(subject.record));
}

void write_report(const std::string& path, const Subject& subject) {
  Page page(capitalised(kind_of(subject)), subject.root);
  add_summary(page, subject);
  add_details(page, subject);
  subject.is_running ? page.write(path, "") : page.write(path);
}

}  // namespace verglas::report
