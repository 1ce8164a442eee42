#pragma once

// A job's standard output. The lines that start as RELION's do are matched by users' scripts.

#include "src/refine/protocol.hpp"
#include "verglas/base/stopwatch.hpp"
#include "verglas/refine/run.hpp"

namespace verglas::refine {

void log_job(const Settings& settings, const model::ParticleSet& set, bool planar);
void log_devices(const Resources& resources, const std::vector<DeviceOpened>& devices);

/// The lines about a run's progress. All that it names must outlive it.
struct IterationLog {
  const ControlSettings& control;
  const Schedule& schedule;
  const geometry::Sampling& sampling;
  const model::ImageGrid& grid;
  bool is_helix;

  void start() const;
  void accuracy() const;
  void expectation(int coarse_size) const;
  void end(double seconds) const;
  void end_of_job(const Settings& settings, const std::string& map_name, double seconds) const;

 private:
  [[nodiscard]] const char* unmet_criterion() const;
  [[nodiscard]] double resolution_angstrom() const {
    return grid.box_angstrom() / schedule.resolution_shell;
  }
};

/// Reports on a long pass now and then, in whole lines, since logs are mostly files.
class PassProgress {
 public:
  explicit PassProgress(Index particles) : particles_(particles) {}

  void update(Index finished);

 private:
  Index particles_;
  Index reported_ = 0;
  double reported_at_seconds_ = 0;
  Stopwatch stopwatch_;
};

}  // namespace verglas::refine
