#include "resolution_charts.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "chart.hpp"
#include "surface.hpp"

namespace verglas::report {
namespace {

Chart fsc_chart(Caption caption, const Curves& curves, double box_angstrom) {
  Chart chart{std::move(caption),
              {.label = "Resolution (Å)",
               .tick_text =
                   [](double frequency) {
                     return frequency > 0 ? fmt::format("{:.3g}", 1 / frequency) : "∞";
                   },
               .column = "Spatial frequency (1/Å)"},
              {"Fourier shell correlation", {{0.143, "0.143"}, {0.5, "0.5"}}}};
  for (const auto& [name, fsc] : curves) {
    Series& series = chart.series.emplace_back(Series{name});
    for (int s = 0; s < std::ssize(fsc); ++s) series.add(s / box_angstrom, fsc[s]);
  }
  return chart;
}

Figure draw_guinier(const Sharpening& sharpening) {
  constexpr double kNoAmplitude = -98;
  const io::StarTable& table = sharpening.tables.require("guinier");
  const std::vector<double> squares = table.reals("rlnResolutionSquared");
  const io::StarTable& general = sharpening.general();
  const double limit = std::pow(general.real("rlnFinalResolution") * 0.999, -2);
  Chart chart{.caption = {"guinier", "Guinier plot",
                          fmt::format("The map was sharpened with a B-factor of {:.0f} Å².",
                                      general.real("rlnBfactorUsedForSharpening"))},
              .x = {"Spatial frequency squared (1/Å²)"},
              .y = {"Logarithm of the amplitude"},
              .starts_at_zero = false};
  for (const auto& [name, label] : {std::pair{"Sharpened", "rlnLogAmplitudesSharpened"},
                                    {"Weighted by the FSC", "rlnLogAmplitudesWeighted"},
                                    {"Original", "rlnLogAmplitudesOriginal"}}) {
    if (table.find(label) == nullptr) continue;
    Series& series = chart.series.emplace_back(Series{name});
    for (Index s = 1; s < table.rows(); ++s) {
      if (table.real(label, s) > kNoAmplitude) series.add(squares[s], table.real(label, s));
    }
  }
  if (general.find("rlnFittedSlopeGuinierPlot") != nullptr) {
    Series& line = chart.series.emplace_back(Series{"Fitted line"});
    for (const double square : {0.0, limit})
      line.add(square, general.real("rlnFittedInterceptGuinierPlot") +
                           square * general.real("rlnFittedSlopeGuinierPlot"));
    // Earlier releases stored r, which is negative.
    const double stored = general.real("rlnCorrelationFitGuinierPlot");
    chart.caption.note +=
        fmt::format(" That is four times the slope of the line, whose fit has r² = {:.3f}.",
                    stored < 0 ? stored * stored : stored);
  }
  return draw(chart);
}

}  // namespace

std::string angstrom_text(double angstrom) { return fmt::format("{:.2f} Å", angstrom); }

Figure draw_fsc(const Curves& curves, double box_angstrom, double resolution_angstrom) {
  Chart chart = fsc_chart({"fsc", "How well the two half maps agree"}, curves, box_angstrom);
  if (resolution_angstrom <= 0) return draw(chart);
  chart.x.marks.push_back({1 / resolution_angstrom, angstrom_text(resolution_angstrom)});
  const Spectrum& fsc = curves.front().second;
  chart.caption.note =
      fourier::last_shell_above(fsc, 0.143) + 1 >= std::ssize(fsc)
          ? "The curve never falls below 0.143, so the size of the pixels limits the resolution."
          : "The resolution is the last shell before the blue curve falls below 0.143.";
  if (curves.size() > 1)
    chart.caption.note += " The curve with random phases shows what the mask alone adds.";
  return draw(chart);
}

Curves curves_of(const fourier::MaskedFsc& fsc) {
  return {{"Mask-corrected", fsc.corrected},
          {"Masked", fsc.masked},
          {"Unmasked", fsc.unmasked},
          {"Random phases", fsc.randomised}};
}

Figure draw_directions(const Spectrum& best, const Spectrum& worst, double box_angstrom,
                       std::string note) {
  return draw(fsc_chart({"directional_fsc", "How that depends on the direction", std::move(note)},
                        {{"Best direction", best}, {"Worst direction", worst}}, box_angstrom));
}

void add_sharpening(Page& page, const Sharpening& sharpening) {
  const io::StarTable& fsc = sharpening.tables.require("fsc");
  const double box_angstrom = sharpening.map.box * sharpening.map.pixel_angstrom;
  page.add(
      draw_fsc(sharpening.has_mask()
                   ? curves_of({.unmasked = fsc.reals("rlnFourierShellCorrelationUnmaskedMaps"),
                                .masked = fsc.reals("rlnFourierShellCorrelationMaskedMaps"),
                                .randomised = fsc.reals(
                                    "rlnCorrectedFourierShellCorrelationPhaseRandomizedMaskedMaps"),
                                .corrected = fsc.reals("rlnFourierShellCorrelationCorrected")})
                   : Curves{{"", fsc.reals("rlnFourierShellCorrelation")}},
               box_angstrom, sharpening.general().real("rlnFinalResolution")));
  if (const io::StarTable* cones = sharpening.tables.find("directional_fsc")) {
    const io::StarTable& figures = sharpening.tables.require("anisotropy");
    page.add(draw_directions(
        cones->reals("vglBestFsc"), cones->reals("vglWorstFsc"), box_angstrom,
        fmt::format("The resolution is {:.2f} Å in the best direction, and {:.2f} Å in the worst.",
                    figures.real("vglBestResolution"), figures.real("vglWorstResolution"))));
  }
  page.add(draw_guinier(sharpening));
}

LocalResolutions::LocalResolutions(const Volume& map, const Volume& local_angstrom) {
  const float level = contour_level(map);
  for (std::size_t i = 0; i < local_angstrom.voxels.size(); ++i) {
    if (map.voxels[i] > level && local_angstrom.voxels[i] > 0)
      sorted_.push_back(local_angstrom.voxels[i]);
  }
  std::ranges::sort(sorted_);
}

std::string LocalResolutions::range() const {
  if (sorted_.empty()) return {};
  return fmt::format("{:.1f}–{:.1f}", sorted_[sorted_.size() / 20],
                     sorted_[sorted_.size() * 19 / 20]);
}

Figure LocalResolutions::histogram() const {
  if (sorted_.empty()) return {};
  return draw_histogram({{"local_resolution", "Local resolution inside the surface",
                          fmt::format("Nine tenths of the voxels lie at {} Å.", range())},
                         {"Local resolution (Å)"},
                         {"Voxels"}},
                        sorted_, Bins::around(sorted_, 30));
}

}  // namespace verglas::report
