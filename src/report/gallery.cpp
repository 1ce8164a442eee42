#include "gallery.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace verglas::report {
namespace {

constexpr double kLineHeight = 20;

std::string draw_scale_bar(double side, double width_angstrom) {
  const std::vector<double> lengths = round_numbers(0, width_angstrom);
  if (lengths.size() < 2) return {};
  const double length = side * lengths[1] / width_angstrom;
  const double backing = std::max(length, 50.0) + 10;
  return fmt::format(
      R"(<path fill="#fff" fill-opacity=".8" d="M0 {0:g}v-33h{1:.1f}v33z"/><path stroke="#222" stroke-width="4" d="M{2:.1f} {3:g}h{4:.1f}"/>{5})",
      side, backing, (backing - length) / 2, side - 7, length,
      svg_text(backing / 2, side - 15, fmt::format("{:g} Å", lengths[1])));
}

std::string draw_panel(const Panel& panel, double side, bool has_bar) {
  std::string svg = svg_image({0, 0, side, side}, panel.url, true);
  const std::size_t end = panel.label.find('\n');
  svg += svg_text(side / 2, side + kLineHeight - 1, panel.label.substr(0, end));
  if (end != std::string::npos)
    svg += svg_text(side / 2, side + 2 * kLineHeight - 1, panel.label.substr(end + 1));
  return has_bar ? svg + draw_scale_bar(side, panel.width_angstrom) : svg;
}

std::string numbers_of(const Gallery& gallery) {
  std::vector<std::string> cells{"Picture", "Width (Å)"};
  cells.insert(cells.end(), gallery.columns.begin(), gallery.columns.end());
  std::string csv = csv_line(cells);
  for (const Panel& panel : gallery.panels) {
    cells = {panel.label.substr(0, panel.label.find('\n')),
             panel.width_angstrom > 0 ? csv_number(panel.width_angstrom) : ""};
    for (const double number : panel.numbers) cells.push_back(csv_number(number));
    cells.resize(2 + gallery.columns.size());
    csv += csv_line(cells);
  }
  return csv;
}

std::vector<Panel> along_axes(const Volume& map, Picture (*picture_of)(const Volume&, int),
                              const char* word) {
  std::vector<Panel> panels(3);
  for (int axis = 0; axis < 3; ++axis)
    panels[axis] = grey_panel(picture_of(map, axis), map.pixel_angstrom,
                              fmt::format("{}, {}", word, "xyz"[axis]));
  return panels;
}

}  // namespace

Figure draw(const Gallery& gallery) {
  constexpr double kGap = 8;
  constexpr double kBarWidth = 380;
  const std::vector<Panel>& panels = gallery.panels;
  if (panels.empty()) return {};
  const double side = gallery.is_large ? 380 : 180;
  const bool has_two_lines = std::ranges::any_of(
      panels, [](const Panel& own) { return own.label.find('\n') != std::string::npos; });
  const double height = side + (has_two_lines ? 2 : 1) * kLineHeight + 5;
  const Index columns = std::min<Index>(std::ssize(panels), panels.size() > 36 ? 10 : 6);

  Figure figure{
      .caption = gallery.caption,
      .html = gallery.is_large ? R"(<div class="panels large">)" : R"(<div class="panels">)",
      .csv = numbers_of(gallery),
      .is_wide = true};
  std::string grid;
  for (Index i = 0; i < std::ssize(panels); ++i) {
    const std::string body = draw_panel(
        panels[i], side, i == 0 || panels[i].width_angstrom != panels[i - 1].width_angstrom);
    figure.html += svg_document(side, height, panels[i].label, body);
    const Index row = i / columns;
    grid += fmt::format(R"svg(<g transform="translate({:g} {:g})">{}</g>)svg",
                        static_cast<double>(i % columns) * (side + kGap),
                        static_cast<double>(row) * (height + kGap), body);
  }
  figure.html += "</div>";
  double bottom = static_cast<double>(ceil_div(std::ssize(panels), columns)) * (height + kGap);
  if (gallery.scale) {
    figure.html += R"(<div class="scale">)" +
                   svg_document(kBarWidth, kColourBarHeight, gallery.scale->label,
                                svg_colour_bar(*gallery.scale, 20, 0, kBarWidth - 40)) +
                   "</div>";
    grid += svg_colour_bar(*gallery.scale, 20, bottom, kBarWidth - 40);
    bottom += kColourBarHeight;
  }
  figure.svg =
      svg_document(std::max(kBarWidth, static_cast<double>(columns) * (side + kGap) - kGap), bottom,
                   gallery.caption.title, grid);
  return figure;
}

Panel grey_panel(const Picture& picture, double pixel_angstrom, std::string label) {
  return {data_url(picture, scale_of(picture, Palette::kGrey)), std::move(label),
          picture.width * pixel_angstrom};
}

std::vector<Panel> slices_of(const Volume& map) { return along_axes(map, central_slice, "Slice"); }

std::vector<Panel> projections_of(const Volume& map) {
  return along_axes(map, projection, "Projection");
}

}  // namespace verglas::report
