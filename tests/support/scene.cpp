#include "scene.hpp"

#include <fmt/core.h>

#include <cmath>

#include "verglas/base/random.hpp"
#include "verglas/maximization/sums.hpp"
#include "verglas/tools/simulate.hpp"

namespace verglas::testing {
namespace {

constexpr int kBox = 24;
constexpr double kPixel = 4;

std::vector<float> noisy_view(const oracle::Cube& transform, const oracle::Grid& grid,
                              const oracle::Observation& seen, const oracle::Matrix& turn,
                              Random& random) {
  const model::Particle& truth = seen.particle;
  std::vector<float> image(Index{kBox} * kBox);
  const oracle::Matrix a = oracle::multiply(turn, oracle::rotation(truth.pose.angles));
  const double box_angstrom = kBox * kPixel;
  for (int ky = -grid.shells; ky <= grid.shells; ++ky) {
    for (int kx = 0; kx * kx + ky * ky < grid.shells * grid.shells; ++kx) {
      const auto [fx, fy] = seen.frequency(kx, ky);
      if (std::hypot(fx, fy) > grid.shells) continue;
      const oracle::Number value =
          oracle::slice(transform, grid, a, fx, fy) * (kx > 0 ? 2.0 : 1.0) *
          oracle::ctf({}, truth.defocus, fx / box_angstrom, fy / box_angstrom);
      for (int i = 0; i < kBox * kBox; ++i) {
        const auto [row, column] = std::div(i, kBox);
        const double x = column - kBox / 2.0 + truth.pose.origin_x_angstrom / kPixel;
        const double y = row - kBox / 2.0 + truth.pose.origin_y_angstrom / kPixel;
        image[i] += static_cast<float>(
            (value * std::polar(1.0, 2 * kernels::kPi * (kx * x + ky * y) / kBox)).real());
      }
    }
  }
  for (float& pixel : image) pixel += static_cast<float>(0.2 + random.normal());
  return image;
}

template <typename Visit>
void for_each_stored_voxel(int radius, Visit&& visit) {
  for (int z = -radius; z <= radius; ++z) {
    for (int y = -radius; y <= radius; ++y) {
      for (int x = 0; x * x + y * y + z * z <= radius * radius; ++x) visit(x, y, z);
    }
  }
}

}  // namespace

Bench::Bench(device::Kind kind, Index pool_bytes)
    : device(device::open_device(kind)),
      stream(device->runtime().make_stream(2)),
      pool(device->runtime(), pool_bytes),
      context{*device, pool, *stream} {}

Scene::Scene()
    : problem{
          {kBox, kPixel, 10, 2}, 6, 9, {1, 30, 6, 6, 1, 0.3, 0}, "c1", false, 0, 30, {}, {}, {}} {
  for (int s = 0; s <= kBox / 2; ++s)
    problem.noise.push_back((1 + 2.0 / (1 + s)) / (2 * kBox * kBox));
  add_class();
}

void Scene::add_class() {
  Volume map =
      tools::make_phantom(kBox, kPixel, geometry::PointGroup(fmt::format("c{}", maps.size() + 1)));
  for (float& voxel : map.voxels)
    voxel *= 0.012F;  // Posteriors then have tens of significant poses.
  maps.push_back(std::move(map));
}

void Scene::make_planar() {
  problem.sampling.planar = true;
  problem.sampling.psi_step_degrees = 15;
  for (Volume& map : maps) {
    // From the side, where no class has a twofold axis.
    Volume projection = Volume::zeros(kBox, kPixel, true);
    map.for_each_voxel([&](float voxel, int /*x*/, int y, int z) {
      projection.voxels[projection.index(y, z, 0)] += voxel;
    });
    map = std::move(projection);
  }
}

void Scene::observe(int particles) {
  Random random{particles, std::ssize(maps)};
  const geometry::DirectionGrid directions =
      problem.sampling.directions(geometry::PointGroup(problem.symmetry));
  const auto entries = static_cast<double>(maps.size() * directions.directions().size());
  for (const Volume& map : maps) {
    problem.references.push_back(oracle::transform(map, problem.grid));
    std::vector<double>& weights = problem.direction_weights.emplace_back();
    for (std::size_t d = 0; d < directions.directions().size(); ++d)
      weights.push_back((problem.sampling.planar ? 1 : 0.5 + static_cast<double>(d % 2)) / entries);
  }
  for (int i = 0; i < particles; ++i) {
    model::Particle stored;
    stored.location.image = i;
    stored.defocus = {
        random.uniform(2e4, 3e4), random.uniform(2e4, 3e4), random.uniform(0, 180), 20, 50, 0.9};
    stored.pose = {{random.uniform(-180, 180), random.uniform(10, 170), random.uniform(-180, 180)},
                   random.uniform(-8, 8),
                   random.uniform(-8, 8)};
    oracle::Observation seen{{}, stored, 1, 1, stretch};
    geometry::Pose& truth = seen.particle.pose;
    truth.angles.tilt += 5 * random.normal();
    truth.origin_x_angstrom += 2 * random.normal();
    if (problem.sampling.planar) truth.angles.rot = truth.angles.tilt = 0;
    for (const double tilt : tilts_degrees) {
      const oracle::Matrix turn = oracle::rotation({0, tilt, 0});
      seen.images.push_back(
          {noisy_view(problem.references[i % maps.size()], problem.grid, seen, turn, random),
           turn});
    }
    seen.particle = stored;
    seen.gain = random.uniform(0.9, 1.1);
    seen.scale = random.uniform(0.8, 1.2);
    observations.push_back(std::move(seen));
  }
}

expectation::ImageFormat Scene::format() const {
  return {problem.grid.box, problem.grid.pixel_angstrom,
          2 * problem.mask_radius_pixels * problem.grid.pixel_angstrom, 5};
}

expectation::PassSettings Scene::settings() const {
  expectation::SearchSettings search{.sampling = problem.sampling,
                                     .coarse_size = 2 * problem.coarse_shells,
                                     .correlate = problem.correlate,
                                     .max_significant = problem.max_significant,
                                     .offset_sigma_angstrom = problem.offset_sigma_angstrom,
                                     .exhaustive = is_exhaustive,
                                     .dispatch = dispatch,
                                     .strain = stretch.strain(),
                                     .may_leave_grid = may_leave_grid};
  for (const std::vector<double>& weights : problem.direction_weights) {
    search.classes.push_back({1, weights, Spectrum(problem.noise.size(), 10)});
  }
  if (tilts_degrees.size() > 1) search.strain = 1;
  return {.noise = {problem.noise},
          .observations = static_cast<int>(tilts_degrees.size()),
          .residuals = problem.residuals,
          .search = search};
}

std::vector<expectation::ParticleTask> Scene::tasks() const {
  std::vector<expectation::ParticleTask> result;
  const double pixel = problem.grid.pixel_angstrom;
  for (const oracle::Observation& own : observations) {
    const geometry::Pose& pose = own.particle.pose;
    expectation::ParticleTask task{.particle = std::ssize(result),
                                   .observations = {},
                                   .angles = pose.angles,
                                   .origin_x_angstrom = pose.origin_x_angstrom,
                                   .origin_y_angstrom = pose.origin_y_angstrom};
    kernels::ImageParameters image{
        .ctf = model::make_ctf({}, own.particle.defocus, problem.grid.box * pixel),
        .gain = static_cast<float>(own.gain),
        .scale = static_cast<float>(own.scale),
        .shift_x = static_cast<int>(std::lround(pose.origin_x_angstrom / pixel)),
        .shift_y = static_cast<int>(std::lround(pose.origin_y_angstrom / pixel))};
    for (int i = 0; i < std::ssize(own.images); ++i) {
      image.set_geometry(own.stretch,
                         geometry::to_float(geometry::to_rotation({0, tilts_degrees[i], 0})));
      task.observations.push_back({{.stack = i, .image = own.particle.location.image}, image});
    }
    result.push_back(std::move(task));
  }
  return result;
}

expectation::ImageReader Scene::reader() const {
  return {[this](model::ImageLocation location, std::span<float> pixels) {
    std::ranges::copy(observations.at(location.image).images.at(location.stack).pixels,
                      pixels.begin());
  }};
}

Searched search(const Bench& bench, const Scene& scene, bool tight) {
  const device::Context& context = bench.context;
  const device::ReferenceVolumes references =
      device::transform_references(context, scene.maps, scene.grid(), scene.home);
  device::SumVolumes sums =
      maximization::zero_sums(context, scene.grid(), references.classes, scene.home);
  const geometry::DirectionGrid grid =
      scene.problem.sampling.directions(geometry::PointGroup(scene.problem.symmetry));
  const expectation::Pipeline step(context, scene.format(), scene.settings(), &sums,
                                   {{&grid, references}});
  for (Index bytes = tight ? 1 : Index{64} << 20;;) {
    auto outcome = step.process(context, scene.tasks(), scene.reader(), bytes);
    if (auto* fit = std::get_if<model::BatchFit>(&outcome)) {
      return {std::move(*fit), step.direction_sums(context), std::move(sums)};
    }
    bytes = std::get<expectation::NeedsMoreMemory>(outcome).bytes;
  }
}

std::vector<double> flatten(const oracle::Sums& sums, const oracle::Grid& grid) {
  std::vector<double> values;
  for_each_stored_voxel(grid.radius(), [&](int x, int y, int z) {
    const oracle::Number data = sums.data.at(x, y, z);
    // D is about this much smaller than W, and would otherwise hide behind it.
    values.insert(values.end(),
                  {30 * data.real(), 30 * data.imag(), sums.weights.at(x, y, z).real()});
  });
  return values;
}

std::vector<double> flatten(const Bench& bench, const device::SumVolumes& sums, int class_index) {
  const std::vector<kernels::Sum> voxels =
      sums.read(bench.context, class_index * sums.grid.voxels(), sums.grid.voxels());
  const oracle::Grid grid{0, 0, sums.grid.shells, sums.grid.padding};
  oracle::Sums copy(grid);
  for_each_stored_voxel(grid.radius(), [&](int x, int y, int z) {
    if (sums.grid.planar && z != 0) return;
    const kernels::Sum sum = voxels[sums.grid.index(x, y, z)];
    copy.data.at(x, y, z) = {sum.re, sum.im};
    copy.weights.at(x, y, z) = sum.weight;
  });
  return flatten(copy, grid);
}

}  // namespace verglas::testing
