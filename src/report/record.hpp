#pragma once

#include <map>

#include "verglas/report/report.hpp"

namespace verglas::report {

/// What a `_run.json` says. It is empty for a run of RELION's, which has none.
struct Record {
  struct Iteration {
    double number;
    double peak_bytes;
  };

  /// Text that is no such record gives an empty one.
  explicit Record(const std::string& text);

  /// The value of a flag that differs from its default; empty otherwise.
  [[nodiscard]] std::string setting(const std::string& flag) const;

  std::string version;
  std::string job;
  std::vector<std::string> warnings;
  std::map<std::string, std::string> settings;
  int ewald_curvature = 0;
  double wall_seconds = 0;
  std::map<std::string, double> phase_seconds;
  double capacity_bytes = 0;
  std::vector<Iteration> iterations;
};

/// Such as "3D auto-refinement".
std::string kind_of(const Subject& subject);

struct Resolution {
  double angstrom;
  bool is_masked;
};

/// The one to quote: that of post-processing, or else that under the mask that was given.
Resolution resolution_of(const Subject& subject);

}  // namespace verglas::report
