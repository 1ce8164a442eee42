#pragma once

#include <memory>
#include <variant>

#include "verglas/device/volume_fft.hpp"
#include "verglas/expectation/settings.hpp"
#include "verglas/model/fit.hpp"

namespace verglas::expectation {

/// A batch did not fit its block, and has added nothing to any sum.
struct NeedsMoreMemory {
  Index bytes;
};

/// A batch was refused its commit, and has added nothing to any sum.
struct Withdrawn {};

using BatchOutcome = std::variant<model::BatchFit, NeedsMoreMemory, Withdrawn>;

/// Asked once, when a batch has all its memory and its first sparse weights, and before it adds
/// anything. It may wait.
using MayCommit = std::function<bool()>;

/// No pose of a particle has a finite score.
struct UnscorableParticle : std::runtime_error {
  explicit UnscorableParticle(Index row)
      : std::runtime_error("unscorable particle"), particle(row) {}

  Index particle;
};

/// What a search compares the particles with.
struct SearchSpace {
  const geometry::DirectionGrid* grid;  ///< Null for a pass at given poses.
  const device::ReferenceVolumes& references;
  const device::ReferenceVolumes* background = nullptr;  ///< What the tasks' backgrounds name.
};

struct Stages;

/// One pass over the particles of a set of sums, on one device. Each batch goes through a row of
/// stages: its images are prepared, a search finds their poses unless those are given, and the
/// images are inserted at those poses. The host waits for the device only between stages.
class Pipeline {
 public:
  /// `space` is for a pass that has references. What it names, and `sums`, must
  /// outlive the pipeline. On return, any stream may use it. With exact sums, no result depends on
  /// the batches or, while the volumes are whole, on the pool.
  Pipeline(const device::Context& context, ImageFormat format, PassSettings settings,
           device::SumTarget sums, std::optional<SearchSpace> space = {});
  ~Pipeline();
  Pipeline(const Pipeline&) = delete;
  Pipeline& operator=(const Pipeline&) = delete;

  /// True if the volumes live on the host. Every batch then sweeps them through its block, so
  /// batches should be large, and must come one at a time.
  [[nodiscard]] bool sweeps_volumes() const;

  /// A block in which a batch of this size is likely to fit.
  [[nodiscard]] Index suggested_bytes(const device::Context& context, Index particles) const;

  /// Takes one block of the pool for the whole batch. Several streams may call this at once.
  [[nodiscard]] BatchOutcome process(
      const device::Context& context, std::span<const ParticleTask> tasks,
      const ImageReader& reader, Index block_bytes,
      const MayCommit& may_commit = [] { return true; }) const;

  /// How many child grids `particles` particles at once are likely to need, with room to spare,
  /// judged by the coarse pass of a sample.
  [[nodiscard]] Index child_grids_for(const device::Context& context,
                                      std::span<const ParticleTask> sample,
                                      const ImageReader& reader, Index particles) const;

  /// The posterior weight of each [class][direction] over the batches so far, if there is a search.
  [[nodiscard]] std::vector<double> direction_sums(const device::Context& context) const;

  /// For each [optics group][patch] over the batches so far, if the pass measures the optics.
  [[nodiscard]] std::vector<model::Moments> optics_totals() const;

 private:
  std::unique_ptr<const Stages> stages_;
};

}  // namespace verglas::expectation
