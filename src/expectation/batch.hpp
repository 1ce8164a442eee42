#pragma once

#include <mutex>

#include "background_stage.hpp"
#include "climb.hpp"
#include "coarse_pass.hpp"
#include "component_stage.hpp"
#include "optics_stage.hpp"
#include "tilts/tilt_search.hpp"

namespace verglas::expectation {

/// What all batches of a Pipeline share.
struct Stages {
  Stages(const device::Context& context, ImageFormat image_format, PassSettings pass,
         device::SumTarget sums, std::optional<SearchSpace> space);

  ImageFormat format;
  PassSettings settings;
  int shells;
  std::unique_ptr<const SearchPlan> search;  ///< Null if the poses are given.
  PrepareStage prepare;
  InsertStage insert;
  std::unique_ptr<const OpticsStage> optics;  ///< Null if they are not measured.
  std::optional<BackgroundStage> background;
  std::optional<ComponentStage> components;
  std::unique_ptr<const TiltSearch> tilt_search;  ///< In the place of `search`, for subtomograms.
  Index slab_bytes;  ///< The room that a batch gives to volumes from the host.
  /// The particles that have left the grid, by their nearest [class][direction].
  mutable std::map<Index, double> settled_directions;
  mutable std::mutex mutex;
};

/// One batch on its way through the stages, on one stream.
class Batch {
 public:
  Batch(const Stages& stages, const device::Context& context, std::span<const ParticleTask> tasks);

  /// The block that everything but the fine pass needs, if every particle takes the grid.
  [[nodiscard]] Index least_bytes() const { return bytes_with(coarse_for_all()); }

  [[nodiscard]] BatchOutcome run(const ImageReader& reader, Index block_bytes,
                                 const MayCommit& may_commit) const;

  /// The work items that each particle's fine pass would have. Adds nothing to any sum.
  [[nodiscard]] std::vector<Index> survey(const ImageReader& reader) const;

 private:
  struct Arrays;
  struct Work;

  [[nodiscard]] Index size() const { return std::ssize(tasks_); }
  [[nodiscard]] Arrays take_arrays(memory::Frame& frame) const;
  [[nodiscard]] std::vector<kernels::WeightedPose> given_poses() const;
  [[nodiscard]] BatchOutcome finish_as_given(Work& work, const ImageReader& reader,
                                             const MayCommit& may_commit) const;
  [[nodiscard]] std::vector<float> subtracted_images(const Work& work,
                                                     const ImageReader& reader) const;
  /// At the poses that were `found` or, if that is empty, given.
  [[nodiscard]] std::vector<model::CtfEvidence> measure_optics(
      const Work& work, std::span<const model::ParticleFit> found) const;
  [[nodiscard]] std::optional<CoarsePass> coarse_for_all() const;
  [[nodiscard]] Index bytes_with(const std::optional<CoarsePass>& coarse) const;
  [[nodiscard]] BatchOutcome search_and_insert(Work& work, std::optional<CoarsePass> coarse,
                                               Index block_bytes,
                                               const MayCommit& may_commit) const;
  /// Gives a fit for each particle, which is blank for those that `pass` leaves out.
  [[nodiscard]] BatchOutcome search_grids(Work& work, const CoarsePass& pass, Index block_bytes,
                                          const MayCommit& may_commit) const;
  void insert_summits(Work& work, std::span<const std::optional<Summit>> summits) const;
  [[nodiscard]] model::BatchFit collect(const Work& work,
                                        std::span<const model::ParticleFit> found) const;

  const Stages& stages_;
  const device::Context& context_;
  std::vector<ParticleTask> tasks_;  ///< With those of each box together.
};

}  // namespace verglas::expectation
