#pragma once

#include "verglas/refine/run.hpp"

namespace verglas::refine {

/// Bounds on what a sampling takes of a pool.
struct PoseBytes {
  Index tables = 0;    ///< For the whole search.
  Index particle = 0;  ///< For the coarse pass of one particle.
};

/// All that a job's memory depends on.
struct JobShape {
  int box = 0;
  int shells = 0;  ///< Of the largest iteration that it may come to.
  int padding = 2;
  int classes = 1;
  int halves = 1;
  int workers = 1;
  Index particles = 0;
  bool is_symmetric = false;
  bool exhaustive = false;

  PoseBytes poses{};  ///< Over every sampling that the run may come to.
  bool reproducible = false;
  bool reconstructs = true;
  bool planar = false;
  bool shares_model = false;  ///< Both halves are searched against one.
  Index table_bytes = 0;      ///< The text of the particle file.
  Index directions = 0;       ///< Of the first grid.
  bool runs_blush = false;
  bool filters_locally = false;
  bool measures_optics = false;
  int observations = 1;                  ///< Of each particle.
  int image_box = box;                   ///< The largest.
  Index image_areas = Index{box} * box;  ///< Of one image of each box, and one of the map's.
  int tilts = 1;                         ///< The most images that a particle has.
  int backgrounds = 0;           ///< The volumes of each model that are taken out of the images.
  int parts = 1;                 ///< The master holds so many maps in the place of each class's.
  bool fits_components = false;  ///< The classes are the mean map and its components.

  /// Those that the workers get of each model.
  [[nodiscard]] int maps() const { return classes + backgrounds; }
  [[nodiscard]] int models() const { return shares_model ? 1 : halves; }
  [[nodiscard]] Index map_voxels() const { return Index{box} * box * (planar ? 1 : box); }

  /// As one worker sees it: only the first few make maps. One that takes over from those has to do
  /// that in slabs, which would change the bytes of a reproducible job.
  [[nodiscard]] JobShape for_worker(int worker) const {
    JobShape own = *this;
    own.reconstructs = reproducible || worker < halves * classes;
    return own;
  }
};

/// For one pass over the particles at their given poses.
JobShape shape_of(const Settings& settings, const model::ParticleSet& set, int workers);

/// For a run that has come so far.
JobShape shape_of(const Run& run, int workers);

/// A bound on those of a grid at a HEALPix order.
Index count_directions(const SamplingSettings& given, bool planar, int order);

/// Over the sampling of an iteration, and so many automatic refinements of it.
PoseBytes pose_bytes(const Settings& settings, model::ImageGrid grid, geometry::Sampling sampling,
                     int iteration, int refinements);

}  // namespace verglas::refine
