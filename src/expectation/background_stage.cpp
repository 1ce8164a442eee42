#include "background_stage.hpp"

namespace verglas::expectation {
namespace {

using Slice = kernels::SampleReferences::Slice;

std::vector<kernels::Complex> half_disc(int radius) {
  std::vector<kernels::Complex> points;
  points.reserve(Index{radius + 1} * (2 * radius + 1));
  for (int ky = -radius; ky <= radius; ++ky) {
    for (int kx = ky < 0 ? 1 : 0; kx * kx + ky * ky <= radius * radius; ++kx)
      points.push_back({static_cast<float>(kx), static_cast<float>(ky)});
  }
  return points;
}

}  // namespace

/// For one run of tasks.
struct BackgroundStage::Scratch {
  View<const kernels::ImageParameters> parameters;
  View<const kernels::Complex> points;
  View<const Slice> planes;
  View<const kernels::Complex> origins;
  View<kernels::Complex> slices;
  /// These three serve so many images at a time, which on a CPU is one, to stay in its cache.
  View<float> hartley;
  View<kernels::Complex> halves;
  View<std::byte> fft_work;
  Index at_once;
};

BackgroundStage::BackgroundStage(const ImageFormat& format, const PassSettings& settings,
                                 const device::ReferenceVolumes& volumes)
    : format_(format),
      volumes_(volumes),
      parts_(settings.background_parts),
      caps_(settings.observations) {}

/// A stretched pixel must not reach beyond the volumes.
int BackgroundStage::radius_of(const ParticleTask& task) const {
  const kernels::ImageParameters& image = task.first_image();
  const auto within =
      static_cast<int>(static_cast<float>(volumes_.grid.shells) / (1 + 2 * image.stretch.strain()));
  return std::min({within, image.last_shell, box_of(task) / 2 - 1});
}

std::vector<std::span<const ParticleTask>> BackgroundStage::runs_of(
    std::span<const ParticleTask> tasks) const {
  std::vector<std::span<const ParticleTask>> runs;
  while (!tasks.empty()) {
    const auto end = std::ranges::find_if(tasks, [&](const ParticleTask& own) {
      return box_of(own) != box_of(tasks.front()) || radius_of(own) != radius_of(tasks.front());
    });
    runs.emplace_back(tasks.begin(), end);
    tasks = {end, tasks.end()};
  }
  return runs;
}

View<float> BackgroundStage::take_images(memory::Frame& frame,
                                         std::span<const ParticleTask> tasks) const {
  Index pixels = 0;
  for (const ParticleTask& task : tasks) pixels += Index{box_of(task)} * box_of(task);
  return frame.take<float>(pixels);
}

BackgroundStage::Scratch BackgroundStage::take_scratch(const device::Context& context,
                                                       memory::Frame& frame,
                                                       std::span<const ParticleTask> tasks) const {
  std::vector<kernels::ImageParameters> parameters;
  std::vector<Slice> planes;
  std::vector<kernels::Complex> origins;
  for (const ParticleTask& task : tasks) {
    parameters.push_back(task.first_image());
    for (const kernels::Probe& probe : task.background) origins.push_back(probe.turns);
    for (const Observation& cap : task.observations) {
      for (const kernels::Probe& probe : task.background)
        planes.push_back(
            {cap.image.plane(probe.rotation, volumes_.grid.padding), probe.class_index});
    }
  }
  // A batch that is only being measured has no backgrounds.
  origins.resize(tasks.size() * parts_);
  planes.resize(origins.size() * caps_);
  const std::vector points = half_disc(radius_of(tasks.front()));
  const int box = box_of(tasks.front());
  const Index at_once = context.device.tuning().is_gpu() ? std::ssize(tasks) : 1;
  return {.parameters = frame.copy_of(parameters),
          .points = frame.copy_of(points),
          .planes = frame.copy_of(planes),
          .origins = frame.copy_of(origins),
          .slices = frame.take<kernels::Complex>(std::ssize(planes) * std::ssize(points)),
          .hartley = frame.take<float>(at_once * box * box),
          .halves = frame.take<kernels::Complex>(at_once * box * (box / 2 + 1)),
          .fft_work = frame.take<std::byte>(context.device.fft_work_bytes(
              context.stream, {device::FftShape::Type::kImages, box, 0, at_once})),
          .at_once = at_once};
}

Index BackgroundStage::scratch_bytes(const device::Context& context,
                                     std::span<const ParticleTask> tasks) const {
  Index most = 0;
  for (const std::span<const ParticleTask> own : runs_of(tasks))
    most = std::max(most, memory::measure([&](memory::Frame& frame) {
                      return take_scratch(context, frame, own);
                    }));
  return most;
}

void BackgroundStage::run(const device::Context& context, const PrepareStage::Tables& tables,
                          memory::Frame& frame, std::span<const ParticleTask> tasks,
                          View<std::byte> slab_room, View<float> images) const {
  Index filled = 0;
  for (const std::span<const ParticleTask> own : runs_of(tasks)) {
    memory::Frame inner = frame.inner();
    const Scratch scratch = take_scratch(context, inner, own);
    device::sweep(context, volumes_, slab_room, [&](const kernels::References& part) {
      context.launch(
          kernels::SampleReferences{part, scratch.planes, scratch.points, scratch.slices});
    });
    const int box = box_of(own.front());
    for (Index first = 0; first < std::ssize(own); first += scratch.at_once) {
      const auto share_of = [&](auto all) {
        const Index each = all.size / std::ssize(own);
        return all.slice(first * each, scratch.at_once * each);
      };
      context.launch(kernels::DrawBackground{.parameters = share_of(scratch.parameters),
                                             .points = scratch.points,
                                             .parts = parts_,
                                             .caps = caps_,
                                             .slices = share_of(scratch.slices),
                                             .origins = share_of(scratch.origins),
                                             .image_box = box,
                                             .box = format_.box,
                                             .aberrations = tables.aberrations,
                                             .aberration_degree = tables.aberration_degree,
                                             .filters = tables.by_box.at(box).filters,
                                             .transforms = scratch.hartley});
      context.device.fft(context.stream, {device::FftShape::Type::kImages, box, 0, scratch.at_once},
                         scratch.hartley.data, scratch.halves.data, scratch.fft_work);
      context.launch(kernels::FinishBackground{scratch.halves, box,
                                               images.slice(filled, scratch.hartley.size)});
      filled += scratch.hartley.size;
    }
  }
}

}  // namespace verglas::expectation
