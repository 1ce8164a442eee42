#include "workload.hpp"

#include <cmath>

#include "src/expectation/image_stage.hpp"
#include "src/expectation/reference_energy.hpp"
#include "verglas/base/random.hpp"
#include "verglas/fourier/fftw_plan.hpp"
#include "verglas/fourier/maps.hpp"
#include "verglas/maximization/sums.hpp"
#include "verglas/tools/simulate.hpp"

namespace verglas::testing {
namespace {

constexpr double kBoxAngstrom = 200;

/// A transform is the same on any box of this width, so the smallest one that holds it will do.
Volume scaled_phantom(const Workload::Shape& shape, int class_index) {
  const int box = 2 * shape.shells;
  Volume map = tools::make_phantom(box, kBoxAngstrom / box,
                                   geometry::PointGroup(class_index == 0 ? shape.symmetry : "c2"));
  if (shape.low_pass_shell > 0) map = fourier::low_pass(map, kBoxAngstrom / shape.low_pass_shell);
  std::vector<double> projection(Index{box} * box);
  for (std::size_t i = 0; i < map.voxels.size(); ++i)
    projection[i % projection.size()] += map.voxels[i];
  double mean = 0;
  double square = 0;
  for (const double value : projection) {
    mean += value / box / box;
    square += value * value / box / box;
  }
  const double scale = std::sqrt(shape.energy / (square - mean * mean)) / shape.box;
  for (float& voxel : map.voxels) voxel *= static_cast<float>(scale);
  return map;
}

Index pool_bytes(const Workload::Shape& shape) {
  return (Index{768} << 20) + 40 * kernels::FourierGrid{shape.shells, 2}.voxels();
}

}  // namespace

Workload::Workload(device::Kind kind, Shape shape, const geometry::Sampling& sampling)
    : device(kind),
      stream(device.runtime().make_stream()),
      pool(device.runtime(), pool_bytes(shape)),
      context{device, pool, *stream},
      shape_(std::move(shape)),
      format_{shape_.box, kBoxAngstrom / shape_.box, 0.75 * kBoxAngstrom},
      grid_(geometry::PointGroup(shape_.symmetry), sampling.healpix_order) {
  const std::size_t shells = shape_.box / 2 + 1;
  const std::size_t directions = grid_.directions().size();
  settings.sampling = sampling;
  settings.coarse_size = 2 * shape_.shells;
  settings.offset_sigma_angstrom = 30;
  std::vector<Volume> maps;
  for (int c = 0; c < shape_.classes; ++c) {
    maps.push_back(scaled_phantom(shape_, c));
    settings.classes.push_back(
        {1, std::vector(directions, 1.0 / static_cast<double>(directions)), Spectrum(shells, 10)});
  }
  references = device::transform_references(context, maps, {shape_.shells, 2});
  for (Index i = 0; i < shape_.particles; ++i) add_particle(i);
}

void Workload::add_particle(Index index) {
  Random random{index};
  expectation::ParticleTask& task = tasks.emplace_back();
  task.particle = index;
  auto& [location, parameters] = task.observations.emplace_back();
  location.image = static_cast<int>(index);
  parameters.ctf = model::make_ctf(
      {}, {random.uniform(1e4, 2e4), random.uniform(1.4e4, 1.6e4), random.uniform(0, 180)},
      kBoxAngstrom);
  parameters.seed = static_cast<std::uint32_t>(random());
  do {
    task.angles = {random.uniform(-180, 180), geometry::degrees(std::acos(random.uniform(-1, 1))),
                   random.uniform(-180, 180)};
  } while (!grid_.symmetry().in_asymmetric_unit(task.angles.rot, task.angles.tilt));
  const double axis = random.uniform(0, 360);
  const double share = random.uniform(0, 2 * kernels::kPi);
  const geometry::Rotation truth =
      geometry::to_rotation({axis, shape_.start_error_degrees * std::cos(share),
                             shape_.start_error_degrees * std::sin(share) - axis}) *
      geometry::to_rotation(task.angles);
  true_rotations.push_back(truth);

  const expectation::DiscTable disc(shape_.shells - 1);
  const std::vector<kernels::Complex> slice =
      expectation::sample_references(context, references,
                                     {{kernels::SlicePlane::of(geometry::to_float(truth), 2),
                                       static_cast<int>(index % shape_.classes)}},
                                     disc.points());
  const kernels::ImageTransforms layout{{}, shape_.box};
  std::vector<kernels::Complex> transform(layout.area());
  for (std::size_t i = 0; i < slice.size(); ++i) {
    const kernels::Pixel pixel = disc.pixels[i];
    const float sign = (pixel.kx + pixel.ky) % 2 == 0 ? 1 : -1;
    transform[layout.index(pixel.kx, pixel.ky)] =
        slice[i] * (sign * parameters.ctf.at(pixel.kx, pixel.ky));
  }
  std::vector<float>& image = images_.emplace_back(Index{shape_.box} * shape_.box);
  fourier::FftwPlan(fourier::FftKind::kRealInverse, {shape_.box, shape_.box}, transform.data(),
                    image.data())
      .run(transform.data(), image.data());
  for (float& pixel : image) pixel += static_cast<float>(random.normal());
}

void Workload::blank_out(Index particle) {
  Random random{particle, 1};
  for (float& pixel : images_.at(particle)) pixel = static_cast<float>(random.normal());
}

model::BatchFit Workload::run() {
  sums = {};
  sums = maximization::zero_sums(context, references.grid, references.classes);
  const expectation::Pipeline search(
      context, format_,
      {.noise = {Spectrum(shape_.box / 2 + 1, 0.5 / shape_.box / shape_.box)}, .search = settings},
      &sums, {{&grid_, references}});
  const auto reader = [&](model::ImageLocation location, std::span<float> pixels) {
    std::copy_n(images_.at(location.image).begin(), pixels.size(), pixels.begin());
  };
  const Index bytes = search.suggested_bytes(context, std::ssize(tasks)) + (Index{16} << 20);
  return std::get<model::BatchFit>(search.process(context, tasks, {reader}, bytes));
}

}  // namespace verglas::testing
