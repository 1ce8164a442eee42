#include "starting_models.hpp"

#include <fmt/core.h>

#include <numeric>

#include "pass.hpp"
#include "src/refine/helix_choices.hpp"
#include "src/refine/map_inputs.hpp"
#include "src/refine/random_uses.hpp"
#include "verglas/base/random.hpp"
#include "verglas/fourier/maps.hpp"

namespace verglas::refine {
namespace {

/// Averages of randomly turned images are all alike. Blobs of their heights tell the classes apart.
Volume replace_by_blobs(const Volume& average, double diameter_pixels, Random random) {
  constexpr int kBlobsOfEachSign = 40;
  Volume blobs = Volume::zeros(average.box, average.pixel_angstrom, average.is_planar());
  const int half = average.box / 2;
  for (int blob = 0; blob < 2 * kBlobsOfEachSign; ++blob) {
    std::array<int, 3> centre{};
    std::array<std::vector<float>, 3> profiles;
    for (int axis = 0; axis < 3; ++axis) {
      const double place =
          axis == 2 && average.is_planar() ? 0 : random.normal() * diameter_pixels / 6;
      centre[axis] = std::clamp(static_cast<int>(std::lround(place)), -half, half - 1);
      for (int i = -half; i < half; ++i) {
        profiles[axis].push_back(static_cast<float>(
            std::exp(-std::min(20.0, std::pow(10 * (i - place) / diameter_pixels, 2)))));
      }
    }
    const float height = std::abs(average.voxels[average.index(centre[0], centre[1], centre[2])]) *
                         (blob % 2 == 0 ? 1 : -0.5F);
    blobs.for_each_voxel([&](float& voxel, int x, int y, int z) {
      voxel += height * profiles[0][x + half] * profiles[1][y + half] * profiles[2][z + half];
    });
  }
  const auto power = [](const Volume& map) {
    return std::inner_product(map.voxels.begin(), map.voxels.end(), map.voxels.begin(), 1e-30);
  };
  const auto gain = static_cast<float>(std::sqrt(power(average) / power(blobs)));
  for (float& voxel : blobs.voxels) voxel *= gain;
  return blobs;
}

/// Gradient steps add only what has the symmetry, so they would never remove what lacks it.
Volume symmetrise_start(const Volume& map, const geometry::PointGroup& symmetry) {
  constexpr int kAmpleBox = 64;
  const std::vector<geometry::Rotation>& turns = symmetry.rotations();
  if (turns.size() == 1 || map.is_planar()) return map;
  const Volume small = fourier::resample(map, std::min(map.box, kAmpleBox));
  Volume mean = Volume::zeros(small.box, small.pixel_angstrom);
  mean.for_each_voxel([&](float& voxel, double x, double y, double z) {
    for (const geometry::Rotation& turn : turns) {
      const geometry::Direction at = geometry::Direction{x, y, z} * turn;
      voxel += fourier::value_at(small, {at.x, at.y, at.z}) / static_cast<float>(turns.size());
    }
  });
  return {map.box, map.pixel_angstrom, fourier::resample(mean, map.box).voxels};
}

/// Deals a sample of the particles out to the classes, at random angles.
PassPlan plan_random_insertion(const Settings& settings, const model::ParticleSet& set,
                               bool planar) {
  const int classes = settings.control.classes;
  const int seed = settings.control.seed;
  const Index all = std::ssize(set.particles);
  std::vector<Index> rows(std::min(
      all, std::max<Index>(settings.images.noise_sample_size / set.particles.front().location.tilts,
                           Index{10} * classes)));
  if (std::ssize(rows) < classes) {
    throw Error(fmt::format("--K asks for {} classes, but there are {} particles.", classes, all),
                "ask for fewer.");
  }
  for (Index i = 0; i < std::ssize(rows); ++i) rows[i] = i * all / std::ssize(rows);
  const int shells =
      std::min(set.box / 2, initial_resolution_shell(settings.files, set).value() + 2);
  const bool has_axes = has_filaments(settings.helix);
  const auto scatter = [=, &set](expectation::ParticleTask& task) {
    Random random{seed, kStartingAngles, task.particle};
    task.angles = {random.uniform(-180, 180), geometry::degrees(std::acos(random.uniform(-1, 1))),
                   random.uniform(-180, 180)};
    if (const geometry::EulerAngles& own = set.particles[task.particle].pose.angles; has_axes)
      task.angles = {task.angles.rot, own.tilt, own.psi};
    if (planar) task.angles.rot = task.angles.tilt = 0;
    task.only_class =
        static_cast<int>((std::ranges::lower_bound(rows, task.particle) - rows.begin()) % classes);
  };
  return {.seed = seed,
          .rows = rows,
          .sums = {.classes = classes,
                   .grid = {shells, settings.maps.padding, planar},
                   .exact = settings.control.reproducible},
          .amend = scatter,
          .filaments = {.is_on = has_axes}};
}

}  // namespace

void start_models(Workers& workers, const Nodes& nodes, const Settings& settings,
                  const model::ParticleSet& set, bool planar, std::span<model::Model> models) {
  const ImageSettings& images = settings.images;
  std::vector<Spectrum> noise =
      workers.ask<Spectra>(workers.owner_of(0), noise_sample(set, images.noise_sample_size)).values;
  maximization::extend_noise(noise, set.optics);
  for (model::Model& model : models) model.noise = noise;
  if (!settings.files.reference_path.empty()) return;

  geometry::Sampling given;
  given.skips_shifts = settings.sampling.skip_align;
  const auto averages = insert_at_given_poses(workers, nodes,
                                              {.plan = plan_random_insertion(settings, set, planar),
                                               .images = images,
                                               .set = set,
                                               .models = models,
                                               .sampling = given,
                                               .symmetry = geometry::PointGroup("c1")})
                            .unfiltered_maps();
  workers.reset();

  const double resolution = settings.files.initial_low_pass_angstrom;
  const double diameter = images.particle_diameter_angstrom / set.pixel_angstrom;
  const Volume mask = fourier::spherical_mask(set.box, set.pixel_angstrom, diameter / 2,
                                              images.mask_edge_pixels, planar);
  for (int c = 0; c < settings.control.classes; ++c) {
    Volume& map = models.front().classes[c].map = fourier::low_pass(averages[c].map, resolution);
    if (settings.files.plain_start || has_filaments(settings.helix)) continue;
    const Volume blobs = replace_by_blobs(map, diameter, {settings.control.seed, kBlobs, c});
    map = fourier::masked(symmetrise_start(fourier::low_pass(blobs, resolution),
                                           geometry::PointGroup(settings.sampling.symmetry)),
                          mask);
  }
}

}  // namespace verglas::refine
