#include "gathered_sums.hpp"

#include <map>

#include "verglas/base/log.hpp"

namespace verglas::refine {

std::vector<VolumeId> GatheredSums::ids() const {
  std::vector<VolumeId> all;
  for (int half = 0; half < layout_.halves(); ++half) {
    for (int c = 0; c < layout_.classes; ++c)
      all.push_back({half, c, workers_.owner_of(c * layout_.halves() + half)});
  }
  return all;
}

void GatheredSums::reduce(std::vector<Transfer> transfers) {
  const Index voxel_bytes = layout_.exact ? sizeof(kernels::ExactSum) : sizeof(kernels::Sum);
  workers_.ask_all<Done>(ReduceSums{.round = workers_.next_round(),
                                    .volume_bytes = layout_.grid.voxels() * voxel_bytes,
                                    .exact = layout_.exact,
                                    .transfers = std::move(transfers)});
}

void GatheredSums::gather(const std::vector<HalfOutcome>& outcomes,
                          const std::vector<SumsFile>& saved) {
  std::vector<Transfer> transfers;
  for (const VolumeId id : ids()) {
    transfers.push_back({.half = id.half,
                         .class_index = id.class_index,
                         .holders = outcomes[id.half].holders,
                         .destination = id.owner,
                         .into_half = id.half});
  }
  reduce(std::move(transfers));
  if (saved.empty()) return;
  ask_owners<Done>(
      [&](VolumeId id) { return AddSavedSums{id.half, id.class_index, saved[place_of(id)]}; });
}

std::vector<SumsFile> GatheredSums::save(const PassName& name, int part) {
  return ask_owners<SumsFile>([&](VolumeId id) {
    return SaveSums{id.half, id.class_index, sums_path(name, part, place_of(id))};
  });
}

void GatheredSums::narrow(const Tasks& tasks) {
  if (!std::exchange(layout_.exact, false)) return;
  std::map<std::pair<int, int>, std::vector<int>> classes;  // By owner and half.
  for (const VolumeId id : ids()) classes[{id.owner, id.half}].push_back(id.class_index);
  for (const auto& [key, own] : classes) {
    const auto [owner, half] = key;
    workers_.send(
        owner,
        NarrowSums{half, own, expectation::sum_rounding(tasks.noise(half), layout_.grid.shells)});
  }
  bool were_exact = true;
  for (const auto& [key, own] : classes)
    were_exact &= workers_.await<SumsNarrowed>(key.first).were_exact;
  if (were_exact) return;
  warn(
      "--reproducible: the sums of iteration {} span too wide a range to be exact. The maps are "
      "sound, but another run may differ in its last bits.",
      tasks.plan.iteration);
}

std::vector<Core> GatheredSums::symmetrise(std::span<const model::Model> models, int core_shells) {
  return ask_owners<Core>([&](VolumeId id) {
    Symmetrise command{id.half, id.class_index, core_shells};
    if (layout_.helical_subunits > 1)
      command.helix = {models.front().classes[id.class_index].screw, layout_.helical_subunits};
    return command;
  });
}

std::vector<maximization::Reconstruction> GatheredSums::unfiltered_maps() {
  return ask_owners<maximization::Reconstruction>(
      [](VolumeId id) { return Reconstruct{id.half, id.class_index, {}}; });
}

void GatheredSums::join_halves() {
  VERGLAS_ASSERT(layout_.volumes() == 2 && layout_.halves() == 2);
  reduce({{.half = 1, .holders = {workers_.owner_of(1)}, .destination = workers_.owner_of(0)}});
  layout_.split = Halves::kNone;
}

}  // namespace verglas::refine
