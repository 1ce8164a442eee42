#pragma once

#include <memory>
#include <string>
#include <vector>

#include "verglas/geometry/direction_grid.hpp"
#include "verglas/model/particle_set.hpp"
#include "verglas/refine/schedule.hpp"

namespace verglas::refine {

/// All that the master knows of a refinement between two iterations: what a checkpoint holds.
/// Only what makes, stores, reports on or owns a run takes the whole of it.
struct Run {
  Settings settings;
  model::ParticleSet particles;
  std::vector<model::Model> models;  ///< One for each half set, or a single one.
  geometry::Sampling sampling;
  Schedule schedule;
  /// The `_optimiser.star` of this job that holds all the above, once there is one.
  struct {
    std::string path;
    std::string checksum;
  } checkpoint{};
  /// What a focused run subtracts: [model][class] of the run that it started from.
  struct Rest {
    std::string path;
    std::shared_ptr<const std::vector<Volume>> maps;
  } rest{};

  [[nodiscard]] double resolution_angstrom() const {
    return particles.box_angstrom() / schedule.resolution_shell;
  }
};

/// For the log: "3D classification".
const char* kind_of_job(const Settings& settings, bool planar);

/// Throws Unsupported for flags that Verglas has, but not together.
void check_combination(const Settings& settings);

/// Throws Error if flags are missing or contradict each other.
void check_new_job(const Settings& settings);

/// Reads and checks the inputs of a new job. Its models have no noise spectra yet, and without a
/// reference their maps are empty. A dry run has no models.
Run start_run(Settings settings);

/// Takes particles out of a run that has not begun, or is being continued, and counts the groups
/// anew.
void set_aside(model::ParticleSet& particles, std::span<model::Model> models,
               const model::Rejections& rejections);

/// Fills in what follows from the starting maps and the first estimate of the noise.
void complete_start(Run& run);

/// Brings a run that was read from a checkpoint into line with its settings, which may differ
/// from the `stored` ones, and checks its inputs.
void continue_run(Run& run, const Settings& stored);

/// The coarse directions of that sampling.
std::size_t count_directions(const geometry::Sampling& sampling, const SamplingSettings& given);

/// Warns if --angpix is given, but the particles have another pixel size.
void check_given_pixel_size(const FileSettings& files, double pixel_angstrom);

}  // namespace verglas::refine
