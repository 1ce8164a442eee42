#pragma once

#include <string>
#include <vector>

#include "verglas/report/report.hpp"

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

/// Writes one page with the verdict, the warnings that have been given, the decisions and, unless
/// its root is empty, all that the report of the `run` shows.
void write_report(const std::string& path, const std::string& verdict,
                  const std::vector<Decision>& decisions, const RunFiles& run);

}  // namespace verglas::report
