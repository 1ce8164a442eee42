#pragma once

#include <string>
#include <vector>

#include "verglas/base/volume.hpp"

namespace verglas::report {

/// What a chain of jobs chose between two of them. All text is plain.
struct Decision {
  struct Shown {
    Volume map;  ///< Or a class average.
    std::string caption;
  };

  std::string title;
  std::string reason;
  std::vector<Shown> pictures{};
};

/// One page with the verdict, the decisions and, unless `root` is empty, all that the report of
/// that run shows.
std::string render_decisions(const std::string& verdict, const std::vector<std::string>& warnings,
                             const std::vector<Decision>& decisions, const std::string& root,
                             const std::string& mask_path);

}  // namespace verglas::report
