// Poses are not known yet, so this compares what does not depend on them: the lowest frequencies of
// the images and of the reference, each averaged over all directions.

#include <cmath>
#include <numbers>
#include <numeric>

#include "input_checks.hpp"
#include "verglas/base/log.hpp"
#include "verglas/model/image_check.hpp"

namespace verglas::refine {
namespace {

/// Finer detail is lost when the particles are not centred.
constexpr int kContrastShells = 6;
using LowShells = std::array<double, kContrastShells>;

double wave_number(const model::ImageGrid& set, int index) {
  return 2 * std::numbers::pi * (index + 1) / set.box_angstrom();
}

/// Adds a ring or a spherical shell of this mass and radius.
void add_ring(const model::ImageGrid& set, double mass, double radius_angstrom, bool planar,
              LowShells& shells) {
  for (int s = 0; s < kContrastShells; ++s) {
    const double phase = std::max(1e-9, wave_number(set, s) * radius_angstrom);
    shells[s] += mass * (planar ? ::j0(phase) : std::sin(phase) / phase);
  }
}

LowShells shells_of(const model::ImageGrid& set, const std::vector<Volume>& references) {
  constexpr std::size_t kMostReferences = 16;
  LowShells shells{};
  for (std::size_t i = 0; i < std::min(references.size(), kMostReferences); ++i) {
    const Volume small = miniature_of(references[i]);
    std::vector<double> masses(small.box * small.box / 4);
    small.for_each_voxel([&](float voxel, int x, int y, int z) {
      if (const int square = x * x + y * y + z * z; square < std::ssize(masses))
        masses[square] += voxel;
    });
    for (int square = 0; square < std::ssize(masses); ++square) {
      add_ring(set, masses[square], std::sqrt(square) * small.pixel_angstrom, small.is_planar(),
               shells);
    }
  }
  return shells;
}

/// A Gaussian that fills the mask's diameter. Any particle is like it at the lowest frequencies.
LowShells white_blob(const model::ImageGrid& set, double diameter_angstrom) {
  const double sigma = std::max(diameter_angstrom, set.box_angstrom() / 3) / 5;
  LowShells shells{};
  for (int s = 0; s < kContrastShells; ++s)
    shells[s] = std::exp(-std::pow(sigma * wave_number(set, s), 2) / 2);
  return shells;
}

/// Times the CTF, so that it is positive where the particle's density is. Nothing for a bad image.
std::optional<LowShells> shells_of(const model::ParticleSet& set, const ImageSettings& images,
                                   Index row) {
  const model::Particle& particle = set.particles[row];
  const model::OpticsGroup& optics = set.optics[particle.optics_group];
  Volume image{optics.box, optics.pixel_angstrom, read_image(set, row)};
  if (!model::fault_of(model::check_and_mend(image.voxels, image.box)).empty()) return std::nullopt;

  std::vector<double> sums(image.box / 2);
  std::vector<double> counts(sums.size());
  const double dx = particle.pose.origin_x_angstrom / image.pixel_angstrom;
  const double dy = particle.pose.origin_y_angstrom / image.pixel_angstrom;
  image.for_each_voxel([&](float pixel, int x, int y, int /*z*/) {
    const auto ring = std::lrint(std::sqrt((x + dx) * (x + dx) + (y + dy) * (y + dy)));
    if (ring >= std::ssize(sums)) return;
    sums[ring] += pixel;
    ++counts[ring];
  });
  const Index rim = std::ssize(sums) * 4 / 5;
  const double solvent = std::accumulate(sums.begin() + rim, sums.end(), 0.0) /
                         std::accumulate(counts.begin() + rim, counts.end(), 1e-9);
  const double strength = model::strength_of(image.voxels);
  LowShells shells{};
  for (int ring = 0; ring < std::ssize(sums); ++ring) {
    add_ring(set, (sums[ring] - solvent * counts[ring]) / strength, ring * image.pixel_angstrom,
             true, shells);
  }
  if (!images.use_ctf || optics.ctf_corrected || optics.premultiplied || images.ctf_phase_flipped)
    return shells;
  const kernels::Ctf ctf = model::make_ctf(optics, particle.defocus, set.box_angstrom());
  for (int s = 0; s < kContrastShells; ++s) shells[s] *= std::clamp(ctf.at(s + 1, 0), -1.F, 1.F);
  return shells;
}

/// Each shell counts by its length.
double overlap(const LowShells& a, const LowShells& b) {
  double sum = 0;
  for (int s = 0; s < kContrastShells; ++s) sum += (s + 1) * a[s] * b[s];
  return sum;
}

/// Whether their mean overlap with `model` is negative beyond doubt, and a large part of both.
bool are_opposed(const std::vector<LowShells>& images, const LowShells& model) {
  constexpr double kStandardErrors = 5;
  constexpr double kLeastCosine = 0.3;
  const auto count = static_cast<double>(images.size());
  LowShells mean{};
  double squares = 0;
  for (const LowShells& image : images) {
    for (int s = 0; s < kContrastShells; ++s) mean[s] += image[s] / count;
    squares += std::pow(overlap(image, model), 2) / count;
  }
  const double shared = overlap(mean, model);
  return shared < -kStandardErrors * std::sqrt(std::max(0.0, squares - shared * shared) / count) &&
         shared < -kLeastCosine * std::sqrt(overlap(mean, mean) * overlap(model, model));
}

}  // namespace

void check_contrast(const Settings& settings, const model::ParticleSet& set,
                    const std::vector<Volume>& references) {
  constexpr Index kMostImages = 256;
  constexpr std::size_t kLeastImages = 16;
  if (set.has_tilts) return;
  std::vector<LowShells> images;
  for (const Index row : sample_rows(set, kMostImages, Index{64} << 20)) {
    if (const std::optional<LowShells> own = shells_of(set, settings.images, row))
      images.push_back(*own);
  }
  if (images.size() < kLeastImages) return;
  const bool are_dark =
      are_opposed(images, white_blob(set, settings.images.particle_diameter_angstrom));
  constexpr const char* kInvertParticles =
      "Extract them again with the other choice for inverting the contrast, and check the sign of "
      "the defoci.";
  if (references.empty()) {
    if (are_dark && settings.files.reference_path.empty()) {
      warn("the particles' contrast is inverted: they are dark, and should be white. {}",
           kInvertParticles);
    }
  } else if (are_opposed(images, shells_of(set, references))) {
    warn("the particles and --ref {} have opposite contrast, so the poses will be wrong. {}{}",
         settings.files.reference_path,
         are_dark ? "The particles are dark, and should be white. " : "",
         are_dark ? kInvertParticles
                  : "Invert the map, with relion_image_handler --multiply_constant -1.");
  }
}

}  // namespace verglas::refine
