#pragma once

#include <mutex>

#include "prepare_stage.hpp"
#include "verglas/device/class_volumes.hpp"
#include "verglas/model/optics_evidence.hpp"

namespace verglas::expectation {

/// The stage that compares each image with the slice at its best pose, for the fits of the optics.
/// It keeps the totals of each optics group over its batches.
class OpticsStage {
 public:
  struct Arrays {
    View<kernels::Probe> probes;
    View<kernels::OpticsMoments<float>> moments;
  };

  /// All but the context must outlive the stage.
  OpticsStage(const device::Context& context, const ImageFormat& format,
              const OpticsSettings& settings, const device::ReferenceVolumes& references);
  OpticsStage(const OpticsStage&) = delete;
  OpticsStage& operator=(const OpticsStage&) = delete;

  static Arrays take_arrays(memory::Frame& frame, Index particles);

  /// `probes` has one for each task. Only a batch that has its commit may call this.
  std::vector<model::CtfEvidence> run(const device::Context& context, const PreparedImages& images,
                                      std::span<const ParticleTask> tasks,
                                      std::vector<kernels::Probe> probes, const Arrays& arrays,
                                      View<std::byte> slab_room) const;

  /// [optics group][patch].
  [[nodiscard]] std::vector<model::Moments> totals() const;

 private:
  struct Tables {
    View<const int> patch_starts;
    View<const int> patch_pixels;
    View<const float> shell_weights;
  };
  using ImageMoments = std::span<const kernels::OpticsMoments<float>>;

  [[nodiscard]] model::CtfEvidence weigh_ctf(const ParticleTask& task, ImageMoments moments) const;

  const ImageFormat& format_;
  const OpticsSettings& settings_;
  const device::ReferenceVolumes& references_;
  model::Patches patches_;
  std::vector<int> patch_starts_;
  std::vector<int> patch_pixels_;
  DeviceTables<Tables> tables_;
  mutable std::mutex mutex_;
  mutable std::vector<model::Moments> totals_;
};

}  // namespace verglas::expectation
