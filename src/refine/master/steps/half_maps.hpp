#pragma once

// The gold standard (Scheres and Chen 2012): each half is regularised by the FSC between them.

#include <fmt/core.h>

#include "map_step.hpp"
#include "verglas/fourier/masked_fsc.hpp"
#include "verglas/io/mrc.hpp"

namespace verglas::refine::steps {

inline MapStep write_unfiltered_halves(const std::string& stem) {
  return [=](MapWork& work) {
    work.unfiltered = work.sums.unfiltered_maps();
    for (int half = 0; half < 2; ++half) {
      work.part.move_back(work.unfiltered[half].map);
      io::write_volume(work.files,
                       fmt::format("{}_half{}_{}_unfil.mrc", stem, half + 1, work.part.name(0)),
                       work.unfiltered[half].map);
    }
  };
}

/// Gives both halves the mean of their cores, which keeps them from drifting into different
/// orientations, and then takes their FSC. With a `mask`, that is the unfiltered maps' under it.
inline MapStep compare_halves(int core_shells, int box, const Volume* mask) {
  return [=](MapWork& work) {
    std::vector<kernels::Sum> core(work.cores[0].voxels.size());
    for (std::size_t i = 0; i < core.size(); ++i)
      core[i] = (work.cores[0].voxels[i] + work.cores[1].voxels[i]) * 0.5F;
    const auto averages = work.sums.ask_owners<Average>(
        [&](VolumeId id) { return JoinAndAverage{id.half, core_shells, core}; });
    const int last_shell = work.sums.layout().grid.shells;
    if (mask == nullptr) {
      work.fsc =
          maximization::gold_standard_fsc(averages[0].voxels, averages[1].voxels, last_shell, box);
    } else {
      work.fsc =
          fourier::masked_fsc(work.unfiltered[0].map, work.unfiltered[1].map, *mask).corrected;
      for (int s = 1; s < std::ssize(work.fsc); ++s)
        work.fsc[s] = s <= last_shell ? std::max(0.0, work.fsc[s]) : 0;
    }
    work.unfiltered.clear();
    note_fsc(work.schedule, work.fsc);
  };
}

/// Leaves one model, with the sums of all particles.
inline MapStep join_halves() {
  return [](MapWork& work) {
    work.sums.join_halves();
    work.models.pop_back();
  };
}

}  // namespace verglas::refine::steps
