#pragma once

// From sums to maps.

#include "map_step.hpp"

namespace verglas::refine::steps {

inline MapStep symmetrise(int core_shells = 0) {
  return [=](MapWork& work) { work.cores = work.sums.symmetrise(work.models, core_shells); };
}

/// Gives the models their new maps, under a prior whose spectrum comes from its source.
inline MapStep reconstruct(const maximization::SignalPrior& prior) {
  return [=](MapWork& work) {
    const bool from_power = prior.source == maximization::SignalPrior::Source::kPower;
    auto maps = work.sums.ask_owners<maximization::Reconstruction>([&](VolumeId id) {
      work.priors.emplace_back(prior).spectrum =
          from_power ? work.signals[id.class_index] : work.fsc;
      return Reconstruct{id.half, id.class_index, work.priors.back()};
    });
    auto made = maps.begin();
    work.for_each_class([&](model::ClassModel& member) {
      member.map = std::move(made->map);
      work.part.move_back(member.map);
      member.spectra = std::move(made++->spectra);
    });
  };
}

}  // namespace verglas::refine::steps
