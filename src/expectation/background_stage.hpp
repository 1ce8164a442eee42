#pragma once

#include "prepare_stage.hpp"
#include "verglas/device/class_volumes.hpp"

namespace verglas::expectation {

/// Predicts what is to be taken out of each raw image, before the images are prepared.
class BackgroundStage {
 public:
  /// `format` and `volumes` must outlive the stage.
  BackgroundStage(const ImageFormat& format, const PassSettings& settings,
                  const device::ReferenceVolumes& volumes);

  /// Room for the tasks' images, one after another.
  [[nodiscard]] View<float> take_images(memory::Frame& frame,
                                        std::span<const ParticleTask> tasks) const;
  /// What `run` needs of its frame for a while.
  [[nodiscard]] Index scratch_bytes(const device::Context& context,
                                    std::span<const ParticleTask> tasks) const;
  /// Quickest if the tasks of each optics group are together.
  void run(const device::Context& context, const PrepareStage::Tables& tables, memory::Frame& frame,
           std::span<const ParticleTask> tasks, View<std::byte> slab_room,
           View<float> images) const;

 private:
  struct Scratch;

  [[nodiscard]] int box_of(const ParticleTask& task) const {
    return format_.grid_of(task.first_image().optics_group).box;
  }
  /// Neighbours whose images have one box and reach.
  [[nodiscard]] std::vector<std::span<const ParticleTask>> runs_of(
      std::span<const ParticleTask> tasks) const;
  [[nodiscard]] int radius_of(const ParticleTask& task) const;
  [[nodiscard]] Scratch take_scratch(const device::Context& context, memory::Frame& frame,
                                     std::span<const ParticleTask> tasks) const;

  const ImageFormat& format_;
  const device::ReferenceVolumes& volumes_;
  int parts_;
  int caps_;
};

}  // namespace verglas::expectation
