#pragma once

// A job's standard output. The lines that start as RELION's do are matched by users' scripts.

#include "src/refine/protocol.hpp"
#include "verglas/base/stopwatch.hpp"
#include "verglas/refine/run.hpp"

namespace verglas::refine {

void log_job(const Settings& settings, const model::ParticleSet& set, bool planar);
void log_devices(const Resources& resources, const std::vector<DeviceOpened>& devices);

/// The lines about a run's progress. The run must outlive it.
class IterationLog {
 public:
  explicit IterationLog(const Run& run)
      : run_(run),
        control_(run.settings.control),
        schedule_(run.schedule),
        sampling_(run.sampling) {}

  void start() const;
  void accuracy() const;
  void expectation(int coarse_size, Index particles) const;
  void end(double seconds) const;
  /// It ends with the files to look at, and the likely next command.
  void end_of_job(const std::string& map_name, double seconds) const;

 private:
  [[nodiscard]] const char* unmet_criterion() const;
  [[nodiscard]] bool is_local() const;

  const Run& run_;
  const ControlSettings& control_;
  const Schedule& schedule_;
  const geometry::Sampling& sampling_;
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
