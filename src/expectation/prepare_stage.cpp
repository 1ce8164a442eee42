#include "prepare_stage.hpp"

#include <algorithm>
#include <limits>

namespace verglas::expectation {
namespace {

/// So many pixels stay in a CPU's cache through all the steps.
constexpr Index kCachedPixels = 8192;

PowerGroups power_groups_of(int image_box, int box, int radius, bool correlate) {
  PowerGroups groups{image_box};
  // Cropping drops the row ky = -radius, so the shells that are scored go without it.
  groups.add_shells(box, [&](int kx, int ky, int shell) {
    return (kx > 0 || ky >= 0) && (shell > radius || ky > -radius);
  });
  if (correlate) groups.add_cropped_plane(radius);
  return groups;
}

std::vector<float> coordinates_of(const DiscTable& disc) {
  std::vector<float> values;
  for (const auto axis : {&kernels::Pixel::kx, &kernels::Pixel::ky}) {
    for (const kernels::Pixel& pixel : disc.pixels) values.push_back(pixel.*axis);
  }
  return values;
}

/// Normalises the FFT, moves its origin from the corner of the box to the centre, and applies the
/// shift that perturbs the grid.
std::vector<kernels::Complex> common_factors(const ImageFormat& format,
                                             const PassSettings& settings, const DiscTable& disc) {
  const geometry::Sampling sampling =
      settings.search && !settings.tilts ? settings.search->sampling : geometry::Sampling{};
  const double step_pixels = sampling.offset_step_angstrom / format.pixel_angstrom;
  const auto turns = static_cast<float>(sampling.perturbation * step_pixels / format.box);
  const float normaliser = kernels::ImageTransforms{{}, format.box}.normaliser();
  std::vector<kernels::Complex> factors;
  factors.reserve(disc.pixels.size());
  for (const kernels::Pixel pixel : disc.pixels) {
    const int sum = pixel.kx + pixel.ky;
    factors.push_back(kernels::phasor(-turns * static_cast<float>(sum)) *
                      (sum % 2 == 0 ? normaliser : -normaliser));
  }
  return factors;
}

int highest_degree(const std::vector<std::vector<float>>& polynomials) {
  int degree = 0;
  for (const std::vector<float>& own : polynomials) {
    while (kernels::monomials_below(degree + 1) < std::ssize(own)) ++degree;
  }
  return degree;
}

std::vector<float> in_one_table(const std::vector<std::vector<float>>& polynomials, int degree) {
  std::vector<float> table;
  for (std::vector<float> own : polynomials) {
    own.resize(kernels::monomials_below(degree + 1));
    table.insert(table.end(), own.begin(), own.end());
  }
  return table;
}

/// One that the particle lacks is its first again, with no shell that counts.
Observation observation_of(const ParticleTask& task, int index) {
  if (index < std::ssize(task.observations)) return task.observations[index];
  Observation blank = task.observations.front();
  blank.image.last_shell = -1;
  return blank;
}

}  // namespace

PrepareStage::PrepareStage(const device::Context& context, const ImageFormat& format,
                           const PassSettings& settings, int shells)
    : format_(format),
      // Each tilt comes as a particle of its own.
      observations_(settings.tilts ? 1 : settings.observations),
      subtraction_(settings.subtraction),
      most_pixels_(context.device.tuning().is_gpu() ? std::numeric_limits<Index>::max()
                                                    : kCachedPixels),
      precision_(inverse_noise(settings.noise)),
      disc_(shells),
      coordinates_(coordinates_of(disc_)),
      factors_(common_factors(format, settings, disc_)),
      aberration_degree_(highest_degree(settings.aberrations)),
      aberrations_(in_one_table(settings.aberrations, aberration_degree_)) {
  const bool correlate = settings.search && settings.search->correlate;
  const auto add_box = [&](int box) {
    if (!by_box_.contains(box))
      by_box_.try_emplace(box, format, power_groups_of(box, format.box, shells, correlate));
  };
  if (const std::optional<TiltSettings>& tilts = settings.tilts) {
    dose_rates_.assign(tilts->dose_rates.begin(), tilts->dose_rates.end());
    for (const Spectrum& own : tilts->mean_transfers)
      mean_transfers_.insert(mean_transfers_.end(), own.begin(), own.end());
  }
  const bool true_likelihood =
      settings.tilts && (settings.tilts->true_likelihood || settings.tilts->tests_hand);
  add_box(format.box);
  for (const ImageFormat::Group& group : format.groups) add_box(group.grid.box);
  tables_.upload(
      context, "the tables of the images", [this, true_likelihood](memory::Frame& frame) {
        Tables tables{
            .by_box = {},
            .inverse_noise = frame.copy_of(precision_),
            .disc = disc_.copy_to(frame),
            .coordinates = frame.copy_of(coordinates_),
            .factors = frame.copy_of(factors_),
            .aberrations = frame.copy_of(aberrations_),
            .aberration_degree = aberration_degree_,
            .tilts = {frame.copy_of(dose_rates_), frame.copy_of(mean_transfers_), true_likelihood}};
        for (const auto& [box, stage] : by_box_) tables.by_box[box] = stage.copy_tables(frame);
        return tables;
      });
}

std::vector<PrepareStage::Alike> PrepareStage::group_by_box(
    std::span<const ParticleTask> tasks) const {
  std::vector<Alike> groups;
  for (Index i = 0; i < std::ssize(tasks); ++i) {
    const int box = format_.grid_of(tasks[i].first_image().optics_group).box;
    if (groups.empty() || groups.back().box != box ||
        (groups.back().count + 1) * box * box > most_pixels_)
      groups.push_back({box, i, 0});
    ++groups.back().count;
  }
  return groups;
}

PreparedImages PrepareStage::take_arrays(memory::Frame& frame,
                                         std::span<const ParticleTask> tasks) const {
  std::vector<kernels::ImageParameters> parameters;
  parameters.reserve(observations_ * tasks.size());
  for (int i = 0; i < observations_; ++i) {
    for (const ParticleTask& task : tasks) parameters.push_back(observation_of(task, i).image);
  }
  const Index images = std::ssize(parameters);
  return {.observations = observations_,
          .parameters = frame.copy_of(parameters),
          .power = frame.take<float>(images * power_groups().count()),
          .weighed = frame.take<kernels::SumPixel>(images * std::ssize(disc_.pixels))};
}

Index PrepareStage::scratch_bytes(const device::Context& context,
                                  std::span<const ParticleTask> tasks) const {
  Index most = 0;
  for (const Alike& own : group_by_box(tasks)) {
    most = std::max(most, memory::measure([&](memory::Frame& frame) {
                      return by_box_.at(own.box).take_scratch(context, frame, own.count);
                    }));
  }
  return most;
}

PreparedImages PrepareStage::run(const device::Context& context, const Tables& tables,
                                 memory::Frame& frame, std::span<const ParticleTask> tasks,
                                 const ImageReader& reader, View<const float> backgrounds) const {
  PreparedImages images = take_arrays(frame, tasks);
  images.disc = tables.disc;
  images.inverse_noise = tables.inverse_noise;
  images.aberrations = tables.aberrations;
  images.aberration_degree = aberration_degree_;
  const View<const float> noise_to_fill =
      format_.fills_with_noise ? tables.inverse_noise : View<const float>{};
  for (const Alike& own : group_by_box(tasks)) {
    const ImageStage& stage = by_box_.at(own.box);
    const Index pixels = backgrounds.size > 0 ? own.count * own.box * own.box : 0;
    const ImageStage::Background background{backgrounds.slice(0, pixels),
                                            subtraction_ == Subtraction::kThroughout};
    backgrounds = backgrounds.slice(pixels, backgrounds.size - pixels);
    for (int i = 0; i < observations_; ++i) {
      const auto part = [&](auto all) {
        const Index each = all.size / images.parameters.size;
        return images.part_of(all, i).slice(own.first * each, own.count * each);
      };
      std::vector<model::ImageLocation> locations;
      for (const ParticleTask& task : tasks.subspan(own.first, own.count))
        locations.push_back(observation_of(task, i).location);
      memory::Frame inner = frame.inner();
      const ImageStage::Scratch scratch = stage.take_scratch(context, inner, own.count);
      stage.upload(context, locations, reader, scratch);
      context.launch(kernels::WeighImages{
          .transforms =
              stage.run(context, tables.by_box.at(own.box), scratch, part(images.parameters),
                        part(images.power), noise_to_fill, background),
          .box = format_.box,
          .parameters = part(images.parameters),
          .inverse_noise = tables.inverse_noise,
          .disc = tables.disc,
          .coordinates = tables.coordinates,
          .factors = tables.factors,
          .weighed = part(images.weighed),
          .aberrations = tables.aberrations,
          .aberration_degree = aberration_degree_,
          .tilts = tables.tilts});
    }
  }
  return images;
}

}  // namespace verglas::expectation
