#pragma once

// What all kinds of figure share. Text goes in plain, and is escaped here.

#include <string>
#include <vector>

#include "pictures.hpp"

namespace verglas::report {

struct Caption {
  std::string name;  ///< Of its files, without an ending.
  std::string title;
  std::string note{};
};

/// One that has no `html` is left out.
struct Figure {
  Caption caption{};
  std::string html{};
  std::string svg{};  ///< A document that stands alone. A table has none.
  std::string csv{};
  bool is_wide = false;
};

/// Rows of a name and its value.
using Rows = std::vector<std::pair<std::string, std::string>>;

Figure draw_table(Caption caption, const std::vector<std::string>& header, const Rows& rows);

/// A spreadsheet takes none of the cells for a formula.
std::string csv_line(const std::vector<std::string>& cells);
std::string csv_number(double value);

// SVG is styled by attributes alone, which drawing programs keep.

std::string svg_document(double width, double height, const std::string& title,
                         const std::string& body);
/// `anchor` is start, middle or end.
std::string svg_text(double x, double y, const std::string& text, const char* anchor = "middle");

struct Rectangle {
  double x;
  double y;
  double width;
  double height;
};

std::string svg_image(const Rectangle& place, const std::string& url, bool is_smooth);

inline constexpr double kColourBarHeight = 62;
/// With its numbers and its label, below the point `x`, `y`.
std::string svg_colour_bar(const ColourScale& scale, double x, double y, double width);

/// Round numbers within a range, which they cut into at most so many steps.
std::vector<double> round_numbers(double low, double high, int most_steps = 6);

}  // namespace verglas::report
