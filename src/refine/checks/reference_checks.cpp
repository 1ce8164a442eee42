#include <algorithm>
#include <cmath>

#include "input_checks.hpp"
#include "verglas/base/log.hpp"
#include "verglas/base/text.hpp"
#include "verglas/fourier/maps.hpp"

namespace verglas::refine {
namespace {

/// The sum of the squared changes when a map is turned about the centre of its box.
double change_under(const geometry::Rotation& turn, const Volume& map) {
  double sum = 0;
  map.for_each_voxel([&](float voxel, double x, double y, double z) {
    if (x * x + y * y + z * z > 0.2 * map.box * map.box) return;
    const geometry::Direction to = geometry::Direction{x, y, z} * turn;
    sum += std::pow(fourier::value_at(map, {to.x, to.y, to.z}) - voxel, 2);
  });
  return sum;
}

/// Over the group's first rotations, among which are its generators. Its axes are first turned by
/// `spin_degrees` about z.
double largest_change(const geometry::PointGroup& group, double spin_degrees, const Volume& map) {
  constexpr std::size_t kMostRotations = 8;
  const geometry::Rotation there = geometry::to_rotation({spin_degrees, 0, 0});
  const geometry::Rotation back = geometry::to_rotation({-spin_degrees, 0, 0});
  double largest = 0;
  for (std::size_t i = 1; i < std::min(group.rotations().size(), kMostRotations); ++i)
    largest = std::max(largest, change_under(back * group.rotations()[i] * there, map));
  return largest;
}

/// A symmetry's changes are weighed against those of turns that belong to no group.
bool is_off_axes(const std::string& name, const Volume& map) {
  const geometry::PointGroup group(name);
  if (group.rotations().size() == 1) return false;
  constexpr double kLargestShare = 0.35;
  constexpr double kLeastShare = 0.05;
  constexpr std::array<geometry::EulerAngles, 4> kAnyTurns{
      {{17, 52, 101}, {133, 77, 23}, {-64, 108, 155}, {98, 139, -41}}};
  double typical = 0;
  for (const geometry::EulerAngles& angles : kAnyTurns)
    typical += change_under(geometry::to_rotation(angles), map) / kAnyTurns.size();
  double power = 0;
  for (const float voxel : map.voxels) power += voxel * voxel;
  const double own = largest_change(group, 0, map);
  // A ball has no axes, and interpolation changes any map a little.
  if (own < 0.02 * power || own < kLeastShare * typical) return false;
  if (own > kLargestShare * typical) return true;
  // A ring looks much the same about any two-fold axis, but the right one stands out.
  if (!to_lower(name).starts_with('d')) return false;
  constexpr int kSpins = 8;
  const double period = 360.0 / static_cast<double>(group.rotations().size());
  for (int spin = 1; spin < kSpins; ++spin) {
    if (largest_change(group, spin * period / kSpins, map) < own / 4) return true;
  }
  return false;
}

/// Of the voxels above a quarter of the highest, in either contrast.
double share_within(const Volume& map, double radius_angstrom) {
  const auto [lowest, highest] = std::ranges::minmax(map.voxels);
  const float peak = highest > -lowest ? highest : lowest;
  double inside = 0;
  double all = 0;
  map.for_each_voxel([&](float voxel, int x, int y, int z) {
    if (!(voxel / peak > 0.25F)) return;
    ++all;
    inside += std::hypot(x, y, z) * map.pixel_angstrom <= radius_angstrom ? 1 : 0;
  });
  return all > 0 ? inside / all : 1;
}

}  // namespace

void check_reference(const Settings& settings, double box_angstrom, const Volume& reference) {
  const double diameter = settings.images.particle_diameter_angstrom;
  const double low_pass = settings.files.initial_low_pass_angstrom;
  Volume map = miniature_of(reference);
  // Three voxels to a wave keep interpolation accurate.
  map = fourier::low_pass(map, std::max(low_pass, 3.2 * map.pixel_angstrom));
  if (low_pass > box_angstrom / 1.5) {
    warn(
        "--ini_high {:g} leaves nothing of the reference's shape in a box of {:.0f} A. Give it in "
        "Angstroms; 30 to 60 is usual.",
        low_pass, box_angstrom);
    return;
  }
  if (const double share = share_within(map, diameter / 2); share < 0.5 && !settings.helix.is_on) {
    warn(
        "--particle_diameter {:g} holds only {:.0f}% of the reference, and cuts the rest of the "
        "particle away. Give the whole diameter, in Angstroms; and check that the map is centred.",
        diameter, 100 * share);
  }
  if (is_off_axes(settings.sampling.symmetry, map)) {
    warn(
        "--ref {0} does not have the symmetry of --sym {1} about RELION's axes, so the map may "
        "come out wrong. Put it on those axes with relion_align_symmetry --sym {1}, or refine in "
        "C1.",
        settings.files.reference_path, settings.sampling.symmetry);
  }
}

}  // namespace verglas::refine
