#include "input_checks.hpp"

#include <algorithm>

#include "image_checks.hpp"
#include "src/refine/helix_choices.hpp"
#include "verglas/base/log.hpp"
#include "verglas/fourier/maps.hpp"
#include "verglas/io/mrc.hpp"

namespace verglas::refine {
namespace {

void check_diameter_against_box(double diameter, double box_angstrom) {
  if (diameter >= box_angstrom / 6) return;
  warn(
      "--particle_diameter {:g} is under a sixth of the box, which is {:.0f} A wide, so it may cut "
      "the particle away. Give the diameter in Angstroms, not in nanometres or pixels.",
      diameter, box_angstrom);
}

void screen_sample(const model::ParticleSet& set, const Settings& settings) {
  constexpr Index kMostRows = 2000;
  constexpr Index kMostBytes = Index{256} << 20;
  std::vector<model::ScreenedImage> images;
  for (const Index row : sample_rows(set, kMostRows, kMostBytes)) {
    const model::Particle& particle = set.particles[row];
    std::vector<float> pixels = read_image(set, row);
    const std::uint64_t fingerprint = model::fingerprint_of(pixels);
    const model::ImageState state = (set.has_tilts ? model::check_tilts : model::check_and_mend)(
        pixels, set.optics[particle.optics_group].box);
    images.push_back({particle.location, state, model::strength_of(pixels), fingerprint});
  }
  const std::size_t sampled = images.size();
  const ImageScreening screening(set, std::move(images));
  if (const model::Rejections unusable = screening.judge(settings.images); !unusable.empty()) {
    const auto& [row, reason] = *unusable.begin();
    warn(
        "{} of {} sampled particles are unusable, such as {}: {}. The job sets such particles "
        "aside, and is refused if they are over a tenth.",
        unusable.size(), sampled, set.particle_table.place(row), reason);
  }
  if (settings.control.split_halves) std::ignore = screening.find_parted_copies();
  if (const Index count = set.rejected_table.rows(); count > 0) {
    warn("{} row{} an unusable number, and will be set aside. The job's _rejected.star lists them.",
         count, count > 1 ? "s hold" : " holds");
  }
}

}  // namespace

void check_inputs(const Settings& settings, const model::ParticleSet& set,
                  const geometry::Sampling& sampling, const std::vector<Volume>& references) {
  check_rows(set, settings.images, settings.control.split_halves);
  // Filaments have been given their priors as angles.
  if (!has_filaments(settings.helix) || is_fully_local(sampling)) check_poses(set, sampling);
  if (references.empty() || references.front().is_planar()) {
    check_diameter_against_box(settings.images.particle_diameter_angstrom, set.box_angstrom());
  } else {
    check_reference(settings, set.box_angstrom(), references.front());
  }
  if (settings.resources.dry_run) screen_sample(set, settings);
}

std::vector<Index> sample_rows(const model::ParticleSet& set, Index most_rows, Index most_bytes) {
  const Index all = std::ssize(set.particles);
  std::vector<Index> rows(std::min(
      {all, most_rows, most_bytes / 4 / set.box / set.box / set.particles.front().location.tilts}));
  for (Index i = 0; i < std::ssize(rows); ++i) rows[i] = i * all / std::ssize(rows);
  return rows;
}

std::vector<float> read_image(const model::ParticleSet& set, Index row) {
  const model::ImageLocation& location = set.particles[row].location;
  const io::MrcReader stack(set.stacks[location.stack]);
  std::vector<float> pixels(Index{stack.width()} * stack.height() * location.tilts);
  stack.read(location.image, pixels);
  return pixels;
}

Volume miniature_of(const Volume& map) {
  constexpr int kBox = 32;
  const int side = map.box / (kBox * 3 / 2) | 1;
  Volume small = side > 1 ? fourier::bin(map, side) : map;
  small = fourier::resample(small, std::min(small.box, kBox));
  double solvent = 0;
  double count = 0;
  small.for_each_voxel([&](float voxel, int x, int y, int z) {
    if (std::hypot(x, y, z) < 0.45 * small.box) return;
    solvent += voxel;
    ++count;
  });
  for (float& voxel : small.voxels) voxel -= static_cast<float>(solvent / count);
  return small;
}

}  // namespace verglas::refine
