#pragma once

#include <optional>

#include "figure.hpp"

namespace verglas::report {

/// A square picture with a line or two below it.
struct Panel {
  std::string url;
  std::string label;
  double width_angstrom = 0;  ///< It gets a scale bar unless this is 0, or that of the one before.
  std::vector<double> numbers{};
};

struct Gallery {
  Caption caption;
  std::vector<Panel> panels{};
  std::vector<std::string> columns{};  ///< What the panels' numbers are.
  std::optional<ColourScale> scale{};
  bool is_large = false;
};

/// On the page the panels flow to fit its width, and in the file they stand in a grid.
Figure draw(const Gallery& gallery);

/// From black at its least value to white at its greatest.
Panel grey_panel(const Picture& picture, double pixel_angstrom, std::string label);

/// Through the centre, along x, y and z.
std::vector<Panel> slices_of(const Volume& map);
std::vector<Panel> projections_of(const Volume& map);

}  // namespace verglas::report
