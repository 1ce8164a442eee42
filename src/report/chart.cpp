#include "chart.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

namespace verglas::report {
namespace {

constexpr double kViewWidth = 540;
constexpr double kViewHeight = 372;  ///< Without a legend.
constexpr double kLeft = 76;
constexpr double kRight = 516;
constexpr double kTop = 14;
constexpr double kBottom = 314;

/// People who confuse red and green can tell these apart.
const char* colour_of(std::size_t series) {
  return std::array{"#1565b8", "#e07b00", "#14956b", "#c23b7d", "#7b5fd0", "#777"}[series % 6];
}

struct Scale {
  double start;  ///< In the view.
  double end;
  double low = HUGE_VAL;
  double high = -HUGE_VAL;

  void cover(double value) {
    low = std::min(low, value);
    high = std::max(high, value);
  }
  void widen_if_empty() {
    if (low != high) return;
    low -= low == 0 ? 0 : 1;
    high += 1;
  }
  [[nodiscard]] double place(double value) const {
    return std::lerp(start, end, (value - low) / (high - low));
  }
};

std::string tick_text(const Axis& axis, double tick) {
  return axis.tick_text ? axis.tick_text(tick) : fmt::format("{:g}", tick);
}

std::string draw_axes(const Chart& chart, const Scale& across, const Scale& up) {
  std::string lines = fmt::format("M{} {}V{}H{}", kLeft, kTop, kBottom, kRight);
  std::string grid;
  std::string text;
  for (const double tick : round_numbers(up.low, up.high)) {
    lines += fmt::format("M{} {:.1f}h-5", kLeft, up.place(tick));
    grid += fmt::format("M{} {:.1f}H{}", kLeft, up.place(tick), kRight);
    text += svg_text(kLeft - 8, up.place(tick) + 6, tick_text(chart.y, tick), "end");
  }
  for (const double tick : round_numbers(across.low, across.high, 8)) {
    if (tick_text(chart.x, tick).empty()) continue;
    lines += fmt::format("M{:.1f} {}v5", across.place(tick), kBottom);
    text += svg_text(across.place(tick), kBottom + 23, tick_text(chart.x, tick));
  }
  return fmt::format(
      R"svg(<path stroke="#e4e7eb" d="{}"/><path fill="none" stroke="#222" d="{}"/>{}{}<g transform="rotate(-90)">{}</g>)svg",
      grid, lines, text, svg_text((kLeft + kRight) / 2, kBottom + 48, chart.x.label),
      svg_text(-(kTop + kBottom) / 2, 16, chart.y.label));
}

std::string draw_marks(const Chart& chart, const Scale& across, const Scale& up) {
  std::string lines;
  std::string text;
  for (const auto& [at, label] : chart.y.marks) {
    lines += fmt::format("M{} {:.1f}H{}", kLeft, up.place(at), kRight);
    text += svg_text(kLeft + 6, up.place(at) - 5, label, "start");
  }
  for (const auto& [at, label] : chart.x.marks) {
    lines += fmt::format("M{:.1f} {}V{}", across.place(at), kTop, kBottom);
    const bool has_room = across.place(at) < kRight - 60;
    text += svg_text(across.place(at) + (has_room ? 5 : -5), kTop + 34, label,
                     has_room ? "start" : "end");
  }
  return fmt::format(R"(<path stroke="#555" stroke-dasharray="5" d="{}"/>{})", lines, text);
}

std::string draw_line(const std::string& path, std::size_t colour) {
  return fmt::format(
      R"(<path fill="none" stroke="{}" stroke-width="2.5" stroke-linejoin="round" stroke-linecap="round" d="{}"/>)",
      colour_of(colour), path);
}

std::string draw_series(const Chart& chart, std::size_t number, const Scale& across,
                        const Scale& up) {
  const Series& series = chart.series[number];
  const double half = 0.43 * chart.bar_width;
  std::string path;
  for (std::size_t i = 0; i < series.x.size(); ++i) {
    const double x = series.x[i];
    const double y = up.place(series.y[i]);
    path += half > 0 ? fmt::format("M{:.1f} {}V{:.1f}H{:.1f}V{}z", across.place(x - half), kBottom,
                                   y, across.place(x + half), kBottom)
                     : fmt::format("{}{:.1f} {:.1f}h0", i == 0 ? 'M' : 'L', across.place(x), y);
  }
  return half > 0 ? fmt::format(R"(<path fill="{}" d="{}"/>)", colour_of(number), path)
                  : draw_line(path, number);
}

const std::string& column_of(const Axis& axis) {
  return axis.column.empty() ? axis.label : axis.column;
}

/// The series stand side by side if they share their x, or else below one another.
std::string numbers_of(const Chart& chart) {
  const Series& first = chart.series.front();
  if (!std::ranges::all_of(chart.series, [&](const Series& own) { return own.x == first.x; })) {
    std::string csv = csv_line({"Curve", column_of(chart.x), column_of(chart.y)});
    for (const auto& [name, x, y] : chart.series) {
      for (std::size_t i = 0; i < x.size(); ++i)
        csv += csv_line({name, csv_number(x[i]), csv_number(y[i])});
    }
    return csv;
  }
  std::vector cells{column_of(chart.x)};
  for (const Series& own : chart.series)
    cells.push_back(own.name.empty() ? column_of(chart.y) : own.name);
  std::string csv = csv_line(cells);
  for (std::size_t i = 0; i < first.x.size(); ++i) {
    cells = {csv_number(first.x[i])};
    for (const Series& own : chart.series) cells.push_back(csv_number(own.y[i]));
    csv += csv_line(cells);
  }
  return csv;
}

Figure finish(const Chart& chart, double height, const std::string& body, std::string csv) {
  const std::string svg = svg_document(kViewWidth, height, chart.caption.title, body);
  return {chart.caption, svg, svg, std::move(csv)};
}

}  // namespace

Figure draw(const Chart& chart) {
  Scale across{kLeft, kRight};
  Scale up{kBottom, kTop};
  if (chart.starts_at_zero) up.cover(0);
  for (const Series& series : chart.series) {
    for (const double x : series.x) {
      across.cover(x - chart.bar_width / 2);
      across.cover(x + chart.bar_width / 2);
    }
    for (const double y : series.y) up.cover(y);
  }
  if (!std::isfinite(across.high - across.low + up.high - up.low)) return {};
  across.widen_if_empty();
  up.widen_if_empty();

  std::string svg = draw_axes(chart, across, up);
  // The first is the one that matters, so it lies on top.
  for (std::size_t i = chart.series.size(); i-- > 0;) svg += draw_series(chart, i, across, up);
  double height = kViewHeight;
  for (std::size_t i = 0; chart.series.size() > 1 && i < chart.series.size(); ++i) {
    height += i % 2 == 0 ? 23 : 0;
    const double x = i % 2 == 0 ? kLeft : (kLeft + kRight) / 2;
    svg += draw_line(fmt::format("M{} {}h22", x, height - 12), i) +
           svg_text(x + 30, height - 6, chart.series[i].name, "start");
  }
  return finish(chart, height, svg + draw_marks(chart, across, up), numbers_of(chart));
}

Axis counting(std::string label) {
  return {.label = std::move(label), .tick_text = [](double tick) {
            return tick == std::round(tick) ? fmt::format("{:g}", tick) : "";
          }};
}

Bins Bins::around(const std::vector<double>& values, int count) {
  const auto [least, most] = std::ranges::minmax(values);
  return {least, most > least ? most : least + 1, count};
}

int Bins::of(double value) const {
  return value > low ? static_cast<int>(std::min(count - 1.0, (value - low) / width())) : 0;
}

Figure draw_histogram(Chart chart, const std::vector<double>& values, const Bins& bins) {
  if (values.empty()) return {};
  Series& bars = chart.series.emplace_back();
  for (int bin = 0; bin < bins.count; ++bin) bars.add(bins.centre(bin), 0);
  for (const double value : values) ++bars.y[bins.of(value)];
  chart.bar_width = bins.width();
  return draw(chart);
}

Figure draw_cells(const Chart& chart, const Bins& columns, const Bins& rows,
                  const std::vector<float>& values, const std::string& quantity) {
  const Picture cells{columns.count, rows.count, values};
  ColourScale scale = scale_of(cells, Palette::kAmount, quantity);
  scale.low = 0;
  std::string csv = csv_line({chart.x.label, chart.y.label, quantity});
  for (int i = 0; i < std::ssize(values); ++i)
    csv += fmt::format("{:.7g},{:.7g},{:.5g}\n", columns.centre(i % columns.count),
                       rows.centre(i / columns.count), values[i]);
  return finish(
      chart, kViewHeight + 6 + kColourBarHeight,
      draw_axes(chart, {kLeft, kRight, columns.low, columns.high},
                {kBottom, kTop, rows.low, rows.high}) +
          svg_image({kLeft, kTop, kRight - kLeft, kBottom - kTop}, data_url(cells, scale), false) +
          svg_colour_bar(scale, kLeft, kViewHeight + 6, kRight - kLeft),
      std::move(csv));
}

}  // namespace verglas::report
