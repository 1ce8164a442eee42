#include "figure.hpp"

#include <fmt/core.h>

#include <cmath>

#include "verglas/base/text.hpp"

namespace verglas::report {

Figure draw_table(Caption caption, const std::vector<std::string>& header, const Rows& rows) {
  if (rows.empty()) return {};
  Figure figure{.caption = std::move(caption), .html = "<table>", .csv = csv_line(header)};
  for (const auto& [name, value] : rows) {
    figure.html += fmt::format("<tr><th>{}<td>{}", escape_markup(name), escape_markup(value));
    figure.csv += csv_line({name, value});
  }
  figure.html += "</table>";
  return figure;
}

std::string csv_line(const std::vector<std::string>& cells) {
  std::string line;
  for (const std::string& cell : cells) {
    if (&cell != &cells.front()) line += ',';
    if (cell.empty() || parse_real(cell)) {
      line += cell;
      continue;
    }
    line += cell.find_first_of("=+-@\t\r") == 0 ? "\"'" : "\"";
    for (const char letter : cell) line.append(letter == '"' ? 2 : 1, letter);
    line += '"';
  }
  return line + '\n';
}

std::string csv_number(double value) { return fmt::format("{:.7g}", value); }

std::string svg_document(double width, double height, const std::string& title,
                         const std::string& body) {
  return fmt::format(
      R"(<svg xmlns="http://www.w3.org/2000/svg" xmlns:xlink="http://www.w3.org/1999/xlink" )"
      R"(viewBox="0 0 {0:g} {1:g}" width="{0:g}" height="{1:g}" role="img" aria-label="{2}" )"
      R"(font-family="Helvetica,Arial,sans-serif" font-size="17" fill="#222">{3}</svg>)",
      width, height, escape_markup(title), body);
}

std::string svg_text(double x, double y, const std::string& text, const char* anchor) {
  return fmt::format(R"(<text x="{:.1f}" y="{:.1f}" text-anchor="{}">{}</text>)", x, y, anchor,
                     escape_markup(text));
}

std::string svg_image(const Rectangle& place, const std::string& url, bool is_smooth) {
  return fmt::format(
      R"(<image x="{:g}" y="{:g}" width="{:g}" height="{:g}" preserveAspectRatio="none"{} xlink:href="{}"/>)",
      place.x, place.y, place.width, place.height,
      is_smooth ? "" : R"( style="image-rendering:pixelated")", url);
}

std::string svg_colour_bar(const ColourScale& scale, double x, double y, double width) {
  constexpr int kSteps = 128;
  Picture ramp{kSteps, 1, {}};
  for (int i = 0; i < kSteps; ++i)
    ramp.values.push_back(static_cast<float>(std::lerp(scale.low, scale.high, (i + 0.5) / kSteps)));
  std::string svg = svg_image({x, y, width, 14}, data_url(ramp, scale), false);
  for (const double tick : round_numbers(scale.low, scale.high)) {
    const double place = x + width * (tick - scale.low) / (scale.high - scale.low);
    svg += fmt::format(R"(<path stroke="#222" d="M{:.1f} {:g}v5"/>)", place, y + 14) +
           svg_text(place, y + 35, fmt::format("{:g}", tick));
  }
  return svg + svg_text(x + width / 2, y + 56, scale.label);
}

std::vector<double> round_numbers(double low, double high, int most_steps) {
  const double span = high - low;
  std::vector<double> values;
  if (!std::isnormal(span) || span <= 1e-9 * std::abs(high)) return values;
  double step = std::pow(10, std::floor(std::log10(span / most_steps)));
  for (const double factor : {2.0, 2.5, 2.0}) step *= span / step > most_steps ? factor : 1;
  for (auto i = std::llround(std::ceil(low / step));
       static_cast<double>(i) * step <= low + span * 1.0001; ++i)
    values.push_back(static_cast<double>(i) * step);
  return values;
}

}  // namespace verglas::report
