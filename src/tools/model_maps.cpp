#include "model_maps.hpp"

#include <algorithm>
#include <numbers>

#include "verglas/base/log.hpp"
#include "verglas/fourier/maps.hpp"

namespace verglas::tools {
namespace {

/// Calls `visit(voxel, squared distance)` near an atom. Lengths are in voxels.
template <typename Visit>
void visit_near(Volume& map, const io::Atom& atom, double radius, Visit&& visit) {
  std::array<double, 3> at{};
  std::array<int, 3> first{};
  std::array<int, 3> last{};
  const double half = map.box / 2.0;
  for (int axis = 0; axis < 3; ++axis) {
    at[axis] = atom.place_angstrom[axis] / map.pixel_angstrom;
    first[axis] = static_cast<int>(std::clamp(std::ceil(at[axis] - radius), -half, half));
    last[axis] = static_cast<int>(std::clamp(std::floor(at[axis] + radius), -half - 1, half - 1));
  }
  const auto square = [&](int index, int axis) { return (index - at[axis]) * (index - at[axis]); };
  for (int z = first[2]; z <= last[2]; ++z) {
    for (int y = first[1]; y <= last[1]; ++y) {
      for (int x = first[0]; x <= last[0]; ++x)
        visit(map.voxels[map.index(x, y, z)], square(x, 0) + square(y, 1) + square(z, 2));
    }
  }
}

}  // namespace

std::vector<io::Atom> read_atoms_for(const std::string& path, const Volume& map,
                                     const std::string& map_path, bool may_move) {
  if (map.is_planar() || map.pixel_angstrom <= 0) {
    throw Error(fmt::format("{} is no 3D map with a pixel size, so {} cannot be put on its grid.",
                            map_path, path),
                "give a map whose header has its pixel size.");
  }
  std::vector<io::Atom> atoms = io::read_atoms(path);
  const auto count = static_cast<double>(atoms.size());
  const auto share_inside = [&](const fourier::Offset& centre) {
    const auto is_inside = [&](const io::Atom& atom) {
      const auto& [x, y, z] = atom.place_angstrom;
      return 2 * std::max(
                     {std::abs(x - centre[0]), std::abs(y - centre[1]), std::abs(z - centre[2])}) <
             map.box * map.pixel_angstrom;
    };
    return static_cast<double>(std::ranges::count_if(atoms, is_inside)) / count;
  };
  fourier::Offset centre = io::read_centre_angstrom(map_path);
  if (may_move) {
    centre = {};
    for (const io::Atom& atom : atoms) {
      for (int axis = 0; axis < 3; ++axis) centre[axis] += atom.place_angstrom[axis] / count;
    }
  } else if (share_inside(centre) < 0.5 && share_inside({}) > 0.9) {
    log_line("The coordinates of {} are taken from the centre of the box, since they lie around 0.",
             path);
    centre = {};
  }
  const double inside = share_inside(centre);
  if (inside < 0.5) {
    throw Error(fmt::format("most of the model {} lies outside the box of {}.", path, map_path),
                "fit the model into that map first. verglas compare does so with --align.");
  }
  if (inside < 0.99)
    warn("{:.0f}% of the atoms of {} lie outside the box, and are left out.", 100 * (1 - inside),
         path);
  for (io::Atom& atom : atoms) {
    for (int axis = 0; axis < 3; ++axis) atom.place_angstrom[axis] -= centre[axis];
  }
  return atoms;
}

Volume map_of_atoms(const std::vector<io::Atom>& atoms, int box, double pixel_angstrom) {
  constexpr double kBPerVariance = 8 * std::numbers::pi * std::numbers::pi;
  constexpr double kOwnB = 15;  ///< Of a light atom at rest.
  // Atoms are drawn on a finer grid and a voxel wider than they are, so that nothing aliases.
  const int fine_box = fourier::quick_box(box * 3 / 2);
  Volume fine = Volume::zeros(fine_box, pixel_angstrom * box / fine_box);
  for (const io::Atom& atom : atoms) {
    const double variance = 1 + (kOwnB + std::clamp(atom.b_factor, 0.0, 1000.0)) / kBPerVariance /
                                    std::pow(fine.pixel_angstrom, 2);
    const double height = atom.strength / std::pow(2 * std::numbers::pi * variance, 1.5);
    visit_near(fine, atom, 4 * std::sqrt(variance), [&](float& voxel, double squared) {
      voxel += static_cast<float>(height) * std::exp(static_cast<float>(-squared / (2 * variance)));
    });
  }
  Spectrum sharpening;
  for (double shell = 0; 2 * shell <= box; ++shell)
    sharpening.push_back(std::exp(kBPerVariance / 4 * std::pow(shell / fine_box, 2)));
  return fourier::weigh_shells(fourier::resample(fine, box), sharpening);
}

Volume outline_of_atoms(const std::vector<io::Atom>& atoms, int box, double pixel_angstrom,
                        double radius_angstrom) {
  Volume outline = Volume::zeros(box, pixel_angstrom);
  const double radius = std::max(std::numbers::sqrt3 / 2, radius_angstrom / pixel_angstrom);
  for (const io::Atom& atom : atoms) {
    visit_near(outline, atom, radius, [&](float& voxel, double squared) {
      voxel = squared <= radius * radius ? 1 : voxel;
    });
  }
  return outline;
}

}  // namespace verglas::tools
