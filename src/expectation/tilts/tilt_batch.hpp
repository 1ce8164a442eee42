#pragma once

#include "src/expectation/batch.hpp"

namespace verglas::expectation {

struct Peak;

/// One batch of subtomograms on its way through the stages. To all but the search, each tilt is a
/// particle of its own.
class TiltBatch {
 public:
  TiltBatch(const Stages& stages, const device::Context& context,
            std::span<const ParticleTask> tasks);

  /// The block that it needs.
  [[nodiscard]] Index bytes() const;
  [[nodiscard]] BatchOutcome run(const ImageReader& reader, Index block_bytes,
                                 const MayCommit& may_commit) const;

 private:
  struct Arrays;
  struct Work;

  [[nodiscard]] Arrays take_arrays(memory::Frame& frame) const;
  [[nodiscard]] std::vector<std::vector<Peak>> search(Work& work) const;
  void insert(Work& work, const std::vector<std::vector<Peak>>& peaks) const;
  [[nodiscard]] model::ParticleFit fit_of(const ParticleTask& task,
                                          const std::vector<Peak>& peaks) const;
  [[nodiscard]] model::BatchFit collect(const Work& work,
                                        const std::vector<std::vector<Peak>>& peaks) const;
  [[nodiscard]] model::BatchFit compare_hands(const ImageReader& reader, Index block_bytes) const;

  const Stages& stages_;
  const device::Context& context_;
  std::span<const ParticleTask> tasks_;
  std::vector<ParticleTask> tilts_;
  std::vector<int> first_tilts_{0};
};

}  // namespace verglas::expectation
