#pragma once

#include <vector>

#include "dispatcher.hpp"
#include "src/refine/checkpoint/saved_pass.hpp"
#include "tasks.hpp"
#include "workers.hpp"

namespace verglas::refine {

struct VolumeId {
  int half;
  int class_index;
  int owner;
};

/// The master's hold on the sums of a pass. Each volume is gathered on one worker, its owner.
class GatheredSums {
 public:
  GatheredSums(Workers& workers, SumsLayout layout) : workers_(workers), layout_(layout) {}

  [[nodiscard]] const SumsLayout& layout() const { return layout_; }
  /// Half by half, so that an owner of both need not swap them to and fro.
  [[nodiscard]] std::vector<VolumeId> ids() const;

  /// Sends `command(id)` to each volume's owner, and gives the answers in that order.
  template <typename Answer, typename MakeCommand>
  std::vector<Answer> ask_owners(MakeCommand&& command) {
    const std::vector<VolumeId> all = ids();
    return workers_.ask_each<Answer>(
        layout_.volumes(), [&](int i) { return all[i].owner; },
        [&](int i) { return command(all[i]); });
  }

  /// Adds each volume's sums on its owner, with those that were `saved`.
  void gather(const std::vector<HalfOutcome>& outcomes, const std::vector<SumsFile>& saved);
  /// Has the owners write the gathered sums, as that part of the pass.
  std::vector<SumsFile> save(const PassName& name, int part);
  /// Rounds exact sums to single precision. The models must still have the noise of the pass.
  void narrow(const Tasks& tasks);

  /// The models have the screws of a helix. Gives each volume's shells out to `core_shells`, too.
  std::vector<Core> symmetrise(std::span<const model::Model> models, int core_shells = 0);
  std::vector<maximization::Reconstruction> unfiltered_maps();
  /// Adds the second half's sums to the first's, which are then the only ones.
  void join_halves();

 private:
  void reduce(std::vector<Transfer> transfers);
  [[nodiscard]] int place_of(VolumeId id) const {
    return id.half * layout_.classes + id.class_index;
  }

  Workers& workers_;
  SumsLayout layout_;
};

}  // namespace verglas::refine
