#include <algorithm>
#include <map>

#include "image_stage.hpp"
#include "verglas/expectation/estimates.hpp"

namespace verglas::expectation {
namespace {

constexpr Index kLeastImagesForOwnNoise = 10;

/// [image][shell]. Images are neither shifted nor scaled.
std::vector<float> shell_power(const device::Context& context, const ImageStage& stage,
                               const std::vector<float>& raw, std::span<const Observation> sample) {
  const Index images = std::ssize(sample);
  std::vector<kernels::ImageParameters> neutral(images);
  for (Index i = 0; i < images; ++i) {
    neutral[i].optics_group = sample[i].image.optics_group;
    neutral[i].across = sample[i].image.across;
  }
  const device::Arrays arrays(context, "the first noise estimate", [&](memory::Frame& frame) {
    return std::tuple{stage.copy_tables(frame), stage.take_scratch(context, frame, images),
                      frame.copy_of(neutral), frame.take<float>(images * stage.groups().count())};
  });
  const auto& [tables, scratch, parameters, power] = *arrays;
  memory::upload(context.stream, scratch.raw, raw);
  stage.run(context, tables, scratch, parameters, power);
  return memory::download(context.stream, power);
}

/// Sums over the images of an optics group, or of all.
struct PowerSums {
  Index images = 0;
  Spectrum own;
  Spectrum common;  ///< Of the average image of each one's box.
};

PowerGroups all_shells(int image_box, int box) {
  PowerGroups shells{image_box};
  shells.add_shells(box, [](int, int, int) { return true; });
  return shells;
}

/// Adds images of one box to their groups' sums, and to the last.
void add_images(const device::Context& context, const ImageStage& stage,
                std::span<const Observation> sample, const ImageReader& reader,
                std::vector<PowerSums>& sums) {
  const Index area = Index{stage.groups().image_box} * stage.groups().image_box;
  const Index shells = stage.groups().count();
  const Index per_batch = std::clamp<Index>(context.pool.free_bytes() / (64 * area), 1, 16);
  std::vector<float> average(area);
  for (Index first = 0; first < std::ssize(sample); first += per_batch) {
    const auto batch = sample.subspan(first, std::min(per_batch, std::ssize(sample) - first));
    std::vector<float> raw(batch.size() * area);
    for (Index i = 0; i < std::ssize(batch); ++i)
      reader.read(batch[i].location, std::span(raw).subspan(i * area, area));
    const std::vector<float> power = shell_power(context, stage, raw, batch);
    for (Index i = 0; i < std::ssize(batch); ++i) {
      for (Index p = 0; p < area; ++p)
        average[p] += raw[i * area + p] / static_cast<float>(sample.size());
      for (PowerSums* own : {&sums[batch[i].image.optics_group], &sums.back()}) {
        ++own->images;
        for (Index s = 0; s < shells; ++s) own->own[s] += power[i * shells + s];
      }
    }
  }
  const std::vector<float> common = shell_power(context, stage, average, sample.first(1));
  for (const Observation& image : sample) {
    for (PowerSums* own : {&sums[image.image.optics_group], &sums.back()}) {
      for (Index s = 0; s < shells; ++s) own->common[s] += common[s];
    }
  }
}

/// An entry that is not positive copies the shell below it, or else the next positive one.
void fill_gaps(Spectrum& noise) {
  const auto positive = std::find_if(noise.begin(), noise.end(), [](double v) { return v > 0; });
  if (positive == noise.end()) {
    throw Error(
        "the particle images do not differ from each other, so they have no noise to model.",
        "check that the stacks hold real images, and that rlnImageName differs between rows.");
  }
  double last = *positive;
  for (double& value : noise) last = value = value > 0 ? value : last;
}

}  // namespace

std::vector<Spectrum> estimate_noise(const device::Context& context, const ImageFormat& format,
                                     std::span<const ParticleTask> tasks, int optics_groups,
                                     const ImageReader& reader) {
  ImageFormat masking = format;
  // There is no noise to fill with yet, so such images go unmasked.
  if (format.fills_with_noise) {
    masking.mask_diameter_angstrom = 2 * format.box * format.pixel_angstrom;
    masking.tube_diameter_angstrom = 0;
  }
  std::map<int, std::vector<Observation>> by_box;
  for (const ParticleTask& task : tasks) {
    std::ranges::copy(
        task.observations,
        std::back_inserter(by_box[format.grid_of(task.first_image().optics_group).box]));
  }
  const PowerGroups shells = all_shells(format.box, format.box);
  const Spectrum zeros(shells.count());
  std::vector<PowerSums> sums(optics_groups + 1, {0, zeros, zeros});
  for (const auto& [box, sample] : by_box)
    add_images(context, ImageStage(masking, all_shells(box, format.box)), sample, reader, sums);

  std::vector<Spectrum> noise(optics_groups, zeros);
  for (int group = 0; group < optics_groups; ++group) {
    const PowerSums& own = sums[group].images < kLeastImagesForOwnNoise ? sums.back() : sums[group];
    for (Index s = 0; s < shells.count(); ++s) {
      const double mean = own.own[s] / static_cast<double>(own.images);
      const double excess = mean - own.common[s] / static_cast<double>(own.images);
      // What is left of identical images is rounding, not noise.
      noise[group][s] =
          excess > 1e-4 * mean ? excess / (2 * (shells.starts[s + 1] - shells.starts[s])) : 0;
    }
    fill_gaps(noise[group]);
  }
  return noise;
}

}  // namespace verglas::expectation
