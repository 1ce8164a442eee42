#pragma once

#include <functional>

#include "figure.hpp"

namespace verglas::report {

struct Series {
  std::string name;
  std::vector<double> x{};
  std::vector<double> y{};

  void add(double own_x, double own_y) {
    x.push_back(own_x);
    y.push_back(own_y);
  }
};

/// A dashed line across a chart.
struct Mark {
  double at;
  std::string label;
};

struct Axis {
  std::string label;
  std::vector<Mark> marks{};
  std::function<std::string(double)> tick_text{};  ///< If not the numbers themselves.
  std::string column{};  ///< What those numbers are, if the label does not say it.
};

struct Chart {
  Caption caption;
  Axis x;
  Axis y;
  std::vector<Series> series{};
  double bar_width = 0;  ///< In units of x; 0 for lines.
  bool starts_at_zero = true;
};

/// Nothing if there are no points.
Figure draw(const Chart& chart);

/// An axis that has only whole numbers.
Axis counting(std::string label);

/// Equal bins over a range. Values beyond it fall into the outer ones.
struct Bins {
  double low;
  double high;
  int count;

  /// From the least of the values to the greatest.
  static Bins around(const std::vector<double>& values, int count);
  [[nodiscard]] double width() const { return (high - low) / count; }
  [[nodiscard]] double centre(int bin) const { return low + (bin + 0.5) * width(); }
  [[nodiscard]] int of(double value) const;
};

/// Gives a chart the bars that count these values.
Figure draw_histogram(Chart chart, const std::vector<double>& values, const Bins& bins);

/// Fills a chart with coloured cells.
Figure draw_cells(const Chart& chart, const Bins& columns, const Bins& rows,
                  const std::vector<float>& values, const std::string& quantity);

}  // namespace verglas::report
