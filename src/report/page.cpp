#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <numeric>

#include "chart.hpp"
#include "findings.hpp"
#include "helix_charts.hpp"
#include "layout.hpp"
#include "optics_charts.hpp"
#include "run_body.hpp"
#include "verglas/base/text.hpp"
#include "verglas/model/tilt_series.hpp"

namespace verglas::report {
namespace {

std::string summary(const Subject& subject, const std::vector<std::string>& warnings) {
  const model::ParticleSet& set = subject.particles;
  const std::size_t classes = subject.model.classes.size();
  const bool planar = subject.model.classes.front().map.is_planar();
  std::string facts;
  const auto fact = [&](const char* name, const std::string& value) {
    facts += fmt::format("<div><dt>{}</dt><dd>{}</dd></div>", name, escape_markup(value));
  };
  const char* by_halves =
      subject.has_converged ? "Resolution, FSC 0.143" : "Resolution so far, FSC 0.5";
  fact(subject.has_halves ? by_halves : "Best class's resolution",
       fmt::format("{:.2f} Å", subject.resolution_angstrom));
  fact(subject.has_converged ? "Converged in iteration" : "Iteration",
       std::to_string(subject.history.empty() ? 0 : subject.history.back().iteration));
  fact("Particles", std::to_string(set.particles.size()));
  double tilts = 0;
  for (const model::Particle& own : set.particles)
    tilts += own.subtomogram ? static_cast<double>(own.subtomogram->visible.size()) : 0;
  if (set.particles.front().subtomogram)
    fact("Tilts of each, on average",
         fmt::format("{:.1f}", tilts / static_cast<double>(set.particles.size())));
  if (classes > 1) fact(subject.model.has_bodies ? "Bodies" : "Classes", std::to_string(classes));
  if (!planar) fact("Symmetry", subject.symmetry);
  fact("Box", fmt::format("{} × {:g} Å", set.box, set.pixel_angstrom));

  const char* without_halves =
      planar ? "2D classification" : (classes > 1 ? "3D classification" : "3D model");
  std::string html = fmt::format("<h1>{}</h1><p class=\"soft\">{}</p><dl class=\"facts\">{}</dl>\n",
                                 subject.has_halves ? "3D refinement" : without_halves,
                                 escape_markup(subject.root), facts);
  if (!subject.finding.empty()) html += fmt::format("<p>{}</p>\n", escape_markup(subject.finding));
  for (const std::string& warning : warnings)
    html += fmt::format("<p class=\"warning\">{}</p>\n", escape_markup(warning));
  return html;
}

std::string draw_fsc(const char* title, const Subject& subject,
                     const std::vector<std::pair<std::string, Spectrum>>& curves) {
  Chart chart{title, "Resolution (Å)", "FSC"};
  for (const auto& [name, fsc] : curves) {
    Series& series = chart.series.emplace_back(Series{name});
    for (int s = 0; s < std::ssize(fsc); ++s)
      series.add(s / subject.particles.box_angstrom(), fsc[s]);
  }
  chart.level = 0.143;
  chart.x_text = [](double frequency) {
    return frequency > 0 ? fmt::format("{:.3g}", 1 / frequency) : "∞";
  };
  return draw(chart);
}

std::string fsc_chart(const Subject& subject) {
  if (!subject.has_halves) return {};
  constexpr const char* kTitle = "Fourier shell correlation of the half maps";
  const std::optional<fourier::MaskedFsc>& masked = subject.halves.masked;
  if (subject.model.has_bodies) {
    std::vector<std::pair<std::string, Spectrum>> curves;
    curves.reserve(subject.model.classes.size());
    for (const model::ClassModel& body : subject.model.classes)
      curves.emplace_back(fmt::format("Body {}", curves.size() + 1), body.spectra.fsc);
    return draw_fsc(kTitle, subject, curves);
  }
  if (!masked)
    return draw_fsc(kTitle, subject, {{"FSC", subject.model.classes.front().spectra.fsc}});
  return draw_fsc(kTitle, subject,
                  {{"Corrected", masked->corrected},
                   {"Masked", masked->masked},
                   {"Unmasked", masked->unmasked},
                   {"Random phases", masked->randomised}});
}

std::string directions_chart(const Subject& subject) {
  const std::optional<fourier::DirectionalFsc>& directions = subject.halves.directions;
  if (!directions) return {};
  return fmt::format(
      "<div>{}<p class=\"soft\">{}</p></div>",
      draw_fsc("The same by direction", subject,
               {{"Best", directions->best().fsc}, {"Worst", directions->worst().fsc}}),
      escape_markup(directions->summary()));
}

std::string whole_only(double tick) {
  return tick == std::round(tick) ? fmt::format("{:g}", tick) : "";
}

std::string draw_by_iteration(const char* title, const char* unit, std::vector<Series> series) {
  return draw({title, "Iteration", unit, std::move(series), 0, {}, whole_only});
}

std::string progress_charts(const Subject& subject) {
  // The changes of iteration 1 are from poses that may have been no more than zeros.
  const auto series = [&](const char* name, double Step::* member, int first, double factor = 1) {
    Series points{name};
    for (const Step& step : subject.history) {
      if (step.iteration >= first && step.*member >= 0 && step.*member < model::kUnknown)
        points.add(step.iteration, factor * step.*member);
    }
    return points;
  };
  std::string html =
      draw_by_iteration("Resolution", "Å", {series("", &Step::resolution_angstrom, 1)}) +
      draw_by_iteration("Mean change of pose", "Degrees, Å",
                        {series("Angles (°)", &Step::angle_change_degrees, 2),
                         series("Shifts (Å)", &Step::offset_change_angstrom, 2)});
  if (subject.model.classes.size() == 1 || subject.model.has_bodies) return html;
  return html + draw_by_iteration("Particles that changed class", "%",
                                  {series("", &Step::class_change_share, 2, 100)});
}

/// The largest first.
std::string class_pictures(const Subject& subject) {
  const std::vector<model::ClassModel>& classes = subject.model.classes;
  std::vector<std::size_t> order(classes.size());
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(), [&](std::size_t a, std::size_t b) {
    return classes[a].weight > classes[b].weight;
  });
  const bool planar = classes.front().map.is_planar();
  std::string html;
  for (const std::size_t c : order) {
    const model::ClassModel& member = classes[c];
    if (member.weight <= 0) continue;
    const int shell = member.spectra.resolved_shell();
    const std::string caption = fmt::format(
        "{}{}{}", c + 1,
        subject.model.has_bodies ? "" : fmt::format(": {:.1f}%", 100 * member.weight),
        shell > 0 ? fmt::format(", {:.3g}\u00a0Å", subject.particles.box_angstrom() / shell) : "");
    if (planar) {
      html += tile(central_slice(member.map, 2), caption);
      continue;
    }
    const char* word = subject.model.has_bodies ? "Body" : "Class";
    html += (classes.size() > 1 ? fmt::format("<h3>{} {}</h3>", word, caption) : "") +
            views_of(member.map);
  }
  return planar ? section("Class averages", html, "tiles")
                : section(classes.size() > 1 ? "Maps" : "Map", html, "maps");
}

std::string views_chart(const std::vector<geometry::Direction>& views) {
  if (views.empty()) return {};
  const int rows = views.size() < 5000 ? 12 : 18;
  Picture density{2 * rows, rows, std::vector<float>(Index{2} * rows * rows)};
  for (const geometry::Direction& view : views) {
    const auto bin = [](double share, int count) {
      return std::min(count - 1, static_cast<int>(share * count));
    };
    ++density.values[bin(geometry::angle_between(view, {0, 0, 1}) / 180, rows) * density.width +
                     bin(std::atan2(view.y, view.x) / (2 * std::numbers::pi) + 0.5, density.width)];
  }
  for (Index i = 0; i < std::ssize(density.values); ++i) {
    const Index row = i / density.width;
    density.values[i] /=
        static_cast<float>(-std::sin(std::numbers::pi * (static_cast<double>(row) + 0.5) / rows));
  }
  return draw({"Density of views; darker is more",
               "Rot (°)",
               "Tilt (°)",
               {{"", {-180, 180}, {0, 180}}},
               0,
               {},
               {},
               data_url(density)});
}

std::string particle_charts(const Subject& subject, const std::vector<geometry::Direction>& views) {
  std::string html = views_chart(views);
  if (const std::vector<model::ClassModel>& classes = subject.model.classes;
      classes.size() > 1 && !subject.model.has_bodies) {
    Series sizes{""};
    for (int c = 0; c < std::ssize(classes); ++c) sizes.add(c + 1, 100 * classes[c].weight);
    html += draw({"Class sizes", "Class", "% of the particles", {sizes}, 1, {}, whole_only});
  }
  if (!subject.weighs_particles &&
      subject.particles.particle_table.find("rlnImageWeight") == nullptr)
    return html;
  constexpr int kBins = 20;
  Series weights{""};
  for (int bin = 0; bin < kBins; ++bin) weights.add((bin + 0.5) / kBins, 0);
  for (const model::Particle& particle : subject.particles.particles)
    ++weights.y[std::min(kBins - 1, static_cast<int>(particle.weight * kBins))];
  return html + draw({"Particle weights", "Weight", "Particles", {weights}, 1.0 / kBins});
}

std::string machine_charts(const std::string& text) {
  const nlohmann::json record = nlohmann::json::parse(text, nullptr, false);
  if (!record.is_object()) return {};
  Series peaks{"Peak in use"};
  Series capacity{"Capacity"};
  for (const nlohmann::json& iteration : record.value("iterations", nlohmann::json::array())) {
    peaks.add(iteration.value("iteration", 0.0), iteration.value("pool_peak_bytes", 0.0) / 0x1p20);
    capacity.add(peaks.x.back(), record.value("/memory/capacity_bytes"_json_pointer, 0.0) / 0x1p20);
  }

  std::string rows;
  const nlohmann::json times = record.value("phase_seconds", nlohmann::json::object());
  for (const auto& [phase, time] : times.items()) {
    rows += fmt::format(R"(<tr><td>{}<td><progress max="{:g}" value="{:g}"></progress><td>{})",
                        escape_markup(phase), record.value("wall_seconds", 1.0), time.get<double>(),
                        format_duration(time.get<double>()));
  }
  return draw_by_iteration("The fullest worker's memory pool", "MiB", {peaks, capacity}) +
         fmt::format("<figure><figcaption>Where the {} went</figcaption><table>{}</table></figure>",
                     format_duration(record.value("wall_seconds", 0.0)), rows);
}

}  // namespace

std::string render(const Subject& subject) { return page(subject.root, body_of(subject)); }

std::string body_of(const Subject& subject) {
  const std::vector<geometry::Direction> views = sample_views(subject);
  return summary(subject, find_warnings(subject)) +
         section("Resolution and convergence",
                 fsc_chart(subject) + directions_chart(subject) + progress_charts(subject)) +
         class_pictures(subject) + helix_section(subject) +
         section("Particles", particle_charts(subject, views) + defocus_chart(subject)) +
         section("Aberrations", phase_pictures(subject), "maps") +
         section("Memory and time", machine_charts(subject.record));
}

}  // namespace verglas::report
