#include "checkpoint_writer.hpp"

#include <utility>

#include "src/refine/checkpoint/saved_pass.hpp"
#include "src/refine/checkpoint/stored_precision.hpp"
#include "verglas/refine/checkpoint.hpp"

namespace verglas::refine {
namespace {

bool is_ready(const auto& work) {
  return work.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
}

}  // namespace

void CheckpointWriter::start(Run& run, const geometry::DirectionGrid& grid, io::FileSet files) {
  await(run);
  round_as_stored(run);
  writing_ = std::async(std::launch::async, [copy = run, grid, own = std::move(files)]() mutable {
    // The files go out of scope here, so that a failure leaves no temporary ones.
    io::FileSet all = std::move(own);
    write_checkpoint(copy, grid, all);
    all.publish();
    remove_saved_passes(copy.settings.files.output_root, copy.schedule.iteration);
    return std::move(copy);
  });
}

void CheckpointWriter::follow_with(std::function<void(const Run&)> more) {
  if (following_.valid() && !is_ready(following_)) return;
  await_followers();
  following_ =
      std::async(std::launch::async, [earlier = writing_, then = std::move(more)]() mutable {
        // The copy goes as soon as this is done with it.
        then(std::exchange(earlier, {}).get());
      });
}

void CheckpointWriter::await_followers() {
  if (following_.valid()) following_.get();
}

void CheckpointWriter::await(Run& run) {
  if (writing_.valid()) run.checkpoint = std::exchange(writing_, {}).get().checkpoint;
}

void CheckpointWriter::collect_if_done(Run& run) {
  if (writing_.valid() && is_ready(writing_)) await(run);
}

}  // namespace verglas::refine
