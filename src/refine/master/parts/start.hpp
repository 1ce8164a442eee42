#pragma once

// From a run on the whole molecule to one on its parts.

#include "verglas/refine/job_flags.hpp"
#include "verglas/refine/run.hpp"

namespace verglas::refine {

/// Applies the flags, which name bodies or a focus, and starts the run's iterations anew. Throws
/// Error if the run does not suit.
void start_parts(Run& run, JobFlags flags);

/// Throws Error if a focused run is continued with a mask of another name.
void require_same_focus(const PartSettings& stored, const PartSettings& parts, bool is_continued);

/// Whether the point group, put at `centre_voxels`, leaves the mask as it is.
bool has_symmetry(const Volume& mask, const std::string& symmetry,
                  const geometry::Direction& centre_voxels);

/// How a focused run subtracts the rest from one particle.
struct RestPose {
  geometry::Pose pose;
  int class_index;
};

std::vector<RestPose> read_rest_poses(const Run& run);

}  // namespace verglas::refine
