#pragma once

#include <string>
#include <vector>

#include "steps/map_step.hpp"
#include "verglas/refine/run.hpp"
#include "verglas/report/report.hpp"

namespace verglas::refine {

/// Keeps `<root>_report.html` up to date, from memory.
class LiveReport {
 public:
  LiveReport() = default;
  /// Takes up the history that the run's files hold.
  explicit LiveReport(const Run& run);

  void note_iteration(const Run& run);
  /// A sentence for the top of the page.
  void note_finding(std::string text) { finding_ = std::move(text); }

  /// For a run that has ended and published its files: warns of what is amiss with its result. If
  /// it has converged, it compares the half maps, under the `mask` if that is the user's.
  [[nodiscard]] report::HalfMaps judge_result(const Run& run, Part part,
                                              const Volume& solvent) const;

  /// Whether a running job should write its page now, so many seconds in. It is then noted as
  /// written. Iterations may be far quicker than anyone reads.
  [[nodiscard]] bool is_due(double seconds);

  /// `record` is the text of `_run.json`. Without `halves` the job is still running.
  void write(const Run& run, const std::string& record,
             const std::optional<report::HalfMaps>& halves) const;

 private:
  [[nodiscard]] report::Subject subject_of(const Run& run) const;

  std::vector<report::Step> history_;
  Index set_aside_ = 0;
  std::string finding_;
  double due_seconds_ = 0;
};

}  // namespace verglas::refine
