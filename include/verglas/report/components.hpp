#pragma once

#include <string>
#include <vector>

#include "verglas/base/volume.hpp"

namespace verglas::report {

/// One way in which a molecule varies.
struct Component {
  Volume map{};                   ///< What one standard deviation of it adds to the mean map.
  std::vector<double> amounts{};  ///< Of each particle.
  std::string verdict{};          ///< A sentence that goes on from "Component 1".
  bool is_real = true;
};

struct Components {
  std::string root{};
  std::string title{};
  std::string summary{};
  std::vector<Component> components{};
};

/// Writes `<root>_report.html` and its figures.
void write_report(const Components& found);

}  // namespace verglas::report
