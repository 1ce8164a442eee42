#pragma once

#include <functional>
#include <future>

#include "verglas/io/file_set.hpp"
#include "verglas/refine/run.hpp"

namespace verglas::refine {

/// Writes a checkpoint from a copy of the run, beside the next iteration, so that no worker waits
/// for a file.
class CheckpointWriter {
 public:
  /// Waits for the last one. `run` is rounded as it is stored, and `files` are published with it.
  void start(Run& run, const geometry::DirectionGrid& grid, io::FileSet files);
  /// Has `more` done to the copy, once the checkpoint is on the disk. No later checkpoint waits for
  /// it, so it is dropped if the last such work is still going on. Throws if that failed.
  void follow_with(std::function<void(const Run&)> more);
  /// Waits for that work, and throws if it failed.
  void await_followers();

  /// Throws if the writing failed, and otherwise records the checkpoint in `run`.
  void await(Run& run);
  /// The same if the writing has ended. It frees the copy early, and shows a full disk early.
  void collect_if_done(Run& run);

 private:
  std::shared_future<Run> writing_;
  std::future<void> following_;
};

}  // namespace verglas::refine
