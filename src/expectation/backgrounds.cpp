// The part of the first stage that predicts what is to be taken out of the images.

#include "prepare_stage.hpp"

namespace verglas::expectation {

View<float> PrepareStage::take_backgrounds(memory::Frame& frame,
                                           std::span<const ParticleTask> tasks) const {
  if (background_parts_ == 0) return {};
  Index pixels = 0;
  for (const Alike& own : group_by_box(tasks)) pixels += own.count * own.box * own.box;
  return frame.zeros<float>(pixels);
}

std::pair<View<const kernels::ImageParameters>, View<const kernels::Probe>>
PrepareStage::copy_background_poses(memory::Frame& frame,
                                    std::span<const ParticleTask> tasks) const {
  if (background_parts_ == 0) return {};
  std::vector<kernels::ImageParameters> parameters;
  std::vector<kernels::Probe> probes;
  for (const ParticleTask& task : tasks) {
    parameters.push_back(task.first_image());
    probes.insert(probes.end(), task.background.begin(), task.background.end());
  }
  // A batch that is only being measured has none.
  probes.resize(tasks.size() * background_parts_);
  return {frame.copy_of(parameters), frame.copy_of(probes)};
}

void PrepareStage::draw_backgrounds(const device::Context& context, const Tables& tables,
                                    memory::Frame& frame, std::span<const ParticleTask> tasks,
                                    const device::ReferenceVolumes& volumes,
                                    View<std::byte> slab_room, View<float> backgrounds) const {
  memory::Frame own_frame = frame.inner();
  const auto poses = copy_background_poses(own_frame, tasks);
  const auto for_each_group = [&](auto&& visit) {
    Index first = 0;
    for (const Alike& own : group_by_box(tasks)) {
      const Index pixels = own.count * own.box * own.box;
      visit(own, backgrounds.slice(std::exchange(first, first + pixels), pixels));
    }
  };
  device::sweep(context, volumes, slab_room, [&](const kernels::References& part) {
    for_each_group([&](const Alike& own, View<float> images) {
      context.launch(kernels::ProjectBackground{
          .volumes = part,
          .parameters = poses.first.slice(own.first, own.count),
          .probes =
              poses.second.slice(own.first * background_parts_, own.count * background_parts_),
          .image_box = own.box,
          .box = format_.box,
          .aberrations = tables.aberrations,
          .aberration_degree = aberration_degree_,
          .filters = tables.by_box.at(own.box).filters,
          .transforms = images});
    });
  });
  for_each_group([&](const Alike& own, View<float> images) {
    memory::Frame inner = own_frame.inner();
    const ImageStage::Scratch scratch = by_box_.at(own.box).take_scratch(context, inner, own.count);
    // FFTW wants the alignment that the pool gives.
    context.stream.copy(scratch.prepared.data, images.data, images.bytes());
    context.device.fft(context.stream, {device::FftShape::Type::kImages, own.box, 0, own.count},
                       scratch.prepared.data, scratch.transforms.data, scratch.fft_work);
    context.launch(kernels::FinishBackground{scratch.transforms, own.box, images});
  });
}

}  // namespace verglas::expectation
