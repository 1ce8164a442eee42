#include "image_stage.hpp"

#include <algorithm>
#include <cmath>

#include "verglas/fourier/maps.hpp"

namespace verglas::expectation {
namespace {

int stored_index(int box, int kx, int ky) {
  return static_cast<int>(kernels::ImageTransforms{{}, box}.index(kx, ky));
}

}  // namespace

bool PowerGroups::has(int kx, int ky) const {
  return kx <= image_box / 2 && ky <= image_box / 2 && ky > -image_box / 2;
}

void PowerGroups::add_shells(int box, const std::function<bool(int, int, int)>& accept) {
  std::vector<std::vector<int>> shells(box / 2 + 1);
  for (int ky = 1 - box / 2; ky <= box / 2; ++ky) {
    for (int kx = 0; kx <= box / 2; ++kx) {
      const int shell = shell_of(kx, ky);
      if (shell <= box / 2 && has(kx, ky) && accept(kx, ky, shell))
        shells[shell].push_back(stored_index(image_box, kx, ky));
    }
  }
  for (const std::vector<int>& shell : shells) {
    members.insert(members.end(), shell.begin(), shell.end());
    starts.push_back(static_cast<int>(members.size()));
  }
}

void PowerGroups::add_cropped_plane(int radius) {
  for (int ky = 1 - radius; ky <= radius; ++ky) {
    for (int kx = 0; kx <= radius; ++kx) {
      if (has(kx, ky)) members.push_back(stored_index(image_box, kx, ky));
    }
  }
  starts.push_back(static_cast<int>(members.size()));
}

std::vector<float> inverse_noise(const std::vector<Spectrum>& noise) {
  std::vector<float> values;
  for (const Spectrum& spectrum : noise) {
    for (const double variance : spectrum) values.push_back(static_cast<float>(1 / variance));
  }
  return values;
}

ImageStage::ImageStage(const ImageFormat& format, PowerGroups groups)
    : box_(groups.image_box),
      shells_(format.box / 2 + 1),
      tube_radius_(static_cast<float>(format.tube_diameter_angstrom * box_ /
                                      (2 * format.box * format.pixel_angstrom))),
      edge_(std::max(1e-3F, static_cast<float>(format.mask_edge_pixels * box_) /
                                static_cast<float>(format.box))),
      groups_(std::move(groups)) {
  for (const ImageFormat::Group& group : format.groups)
    filters_.insert(filters_.end(), group.filter.begin(), group.filter.end());
  const double pixels_per_voxel = static_cast<double>(box_) / format.box;
  const double radius =
      pixels_per_voxel * format.mask_diameter_angstrom / (2 * format.pixel_angstrom);
  double outside = 0;
  for (int y = -box_ / 2; y < box_ / 2; ++y) {
    for (int x = -box_ / 2; x < box_ / 2; ++x) {
      const double weight =
          fourier::taper(std::hypot(x, y), radius, pixels_per_voxel * format.mask_edge_pixels);
      mask_.push_back(static_cast<float>(weight));
      outside += 1 - weight;
    }
  }
  background_area_ = static_cast<float>(outside);
}

ImageStage::Tables ImageStage::copy_tables(memory::Frame& frame) const {
  return {.mask = frame.copy_of(mask_),
          .power_members = frame.copy_of(groups_.members),
          .power_starts = frame.copy_of(groups_.starts),
          .filters = frame.copy_of(filters_)};
}

ImageStage::Scratch ImageStage::take_scratch(const device::Context& context, memory::Frame& frame,
                                             Index images) const {
  const Index area = Index{box_} * box_;
  return {frame.take<float>(images * area), frame.take<float>(2 * images * area),
          frame.take<kernels::Complex>(2 * images * kernels::ImageTransforms{{}, box_}.area()),
          frame.take<std::byte>(context.device.fft_work_bytes(context.stream, fft_shape(images)))};
}

void ImageStage::upload(const device::Context& context,
                        std::span<const model::ImageLocation> images, const ImageReader& reader,
                        const Scratch& scratch) const {
  const Index area = std::ssize(mask_);
  const Index bytes = area * Index{sizeof(float)};
  const auto pinned = [&](Index i) {
    return reader.find_pinned ? reader.find_pinned(images[i]) : nullptr;
  };
  for (Index start = 0, end = 0; start < std::ssize(images); start = end) {
    float* target = scratch.raw.data + start * area;
    if (const float* image = pinned(end++)) {
      context.stream.upload_pinned(target, image, bytes);
      continue;
    }
    while (end < std::ssize(images) && pinned(end) == nullptr) ++end;
    context.stream.upload_items(
        target, end - start, bytes, [&](Index first, Index count, void* staged) {
          for (Index i = 0; i < count; ++i) {
            reader.read(images[start + first + i],
                        {static_cast<float*>(staged) + i * area, mask_.size()});
          }
        });
  }
}

kernels::ImageTransforms ImageStage::run(const device::Context& context, const Tables& tables,
                                         const Scratch& scratch,
                                         View<const kernels::ImageParameters> parameters,
                                         View<float> power, View<const float> inverse_noise,
                                         Background background) const {
  View<const kernels::Complex> noise;
  if (inverse_noise.size > 0) {
    context.launch(kernels::DrawNoise{.parameters = parameters,
                                      .inverse_noise = inverse_noise,
                                      .shells = shells_,
                                      .box = box_,
                                      .draws = scratch.prepared});
    context.device.fft(context.stream, {device::FftShape::Type::kImages, box_, 0, parameters.size},
                       scratch.prepared.data, scratch.transforms.data, scratch.fft_work);
    noise = scratch.transforms;
  }
  context.launch(kernels::PrepareImages{.raw = scratch.raw,
                                        .parameters = parameters,
                                        .mask = tables.mask,
                                        .background_area = background_area_,
                                        .box = box_,
                                        .prepared = scratch.prepared,
                                        .noise = noise,
                                        .background = background.images,
                                        .subtracts_both = background.leaves_sums,
                                        .tube_radius = tube_radius_,
                                        .tube_edge = edge_});
  context.device.fft(context.stream, fft_shape(parameters.size), scratch.prepared.data,
                     scratch.transforms.data, scratch.fft_work);
  if (tables.filters.size > 0) {
    context.launch(kernels::FilterImages{.parameters = parameters,
                                         .gains = tables.filters,
                                         .shells = shells_,
                                         .box = box_,
                                         .transforms = scratch.transforms});
  }
  const kernels::ImageTransforms transforms{scratch.transforms, box_};
  context.launch(kernels::MeasurePower{.transforms = transforms,
                                       .members = tables.power_members,
                                       .group_starts = tables.power_starts,
                                       .sums = power});
  return transforms;
}

}  // namespace verglas::expectation
