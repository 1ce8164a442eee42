#include "verglas/tools/mask.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "auto_mask.hpp"
#include "model_maps.hpp"
#include "verglas/base/log.hpp"
#include "verglas/fourier/maps.hpp"
#include "verglas/io/mrc.hpp"
#include "verglas/io/output_files.hpp"

namespace verglas::tools {
namespace {

void invert_mask(Volume& mask) {
  for (float& voxel : mask.voxels) voxel = 1 - voxel;
}

/// A raised cosine, or a step if it has no width.
float soft_step(double distance, double start, double width) {
  if (width > 0) return static_cast<float>(fourier::taper(distance, start, width));
  return distance <= start ? 1 : 0;
}

Volume shell_mask(const MaskRecipe& recipe) {
  Volume mask = Volume::zeros(recipe.box, std::max(0.0, recipe.pixel_angstrom));
  mask.for_each_voxel([&](float& voxel, int x, int y, int z) {
    const double radius =
        std::hypot(x - recipe.centre[0], y - recipe.centre[1], z - recipe.centre[2]);
    voxel = soft_step(radius, recipe.outer_radius, recipe.edge) *
            soft_step(-radius, -recipe.inner_radius, recipe.edge);
  });
  return mask;
}

Volume outline_of_chains(const MaskRecipe& recipe, const Volume& map) {
  std::vector<io::Atom> atoms = read_atoms_for(recipe.model_path, map, recipe.map_path, false);
  std::set<std::string> known;
  for (const io::Atom& atom : atoms) known.insert(atom.chain);
  for (const std::string& chain : recipe.chains) {
    if (known.contains(chain)) continue;
    throw Error(fmt::format("--chains: {} has no chain {}.", recipe.model_path, chain),
                fmt::format("choose among {}.", fmt::join(known, ",")));
  }
  if (!recipe.chains.empty())
    std::erase_if(atoms, [&](const io::Atom& atom) {
      return std::ranges::count(recipe.chains, atom.chain) == 0;
    });
  return outline_of_atoms(atoms, map.box, map.pixel_angstrom, recipe.atom_radius_angstrom);
}

/// Of zeros and ones.
Volume first_outline(const MaskRecipe& recipe) {
  Volume map = io::read_volume(recipe.map_path);
  if (recipe.pixel_angstrom > 0) map.pixel_angstrom = recipe.pixel_angstrom;
  if (!recipe.model_path.empty()) return outline_of_chains(recipe, map);
  if (recipe.low_pass_angstrom > 0) {
    if (map.pixel_angstrom <= 0)
      throw Error(fmt::format("{} has no pixel size, which --lowpass needs.", recipe.map_path),
                  "give it with --angpix.");
    const double side = map.box * map.pixel_angstrom;
    map = fourier::low_pass(map, side / std::max(1.0, std::round(side / recipe.low_pass_angstrom)));
  }
  const float highest = std::ranges::max(map.voxels);
  if (highest < recipe.threshold && !recipe.other) {
    throw Error(
        fmt::format("nothing in {} reaches {:g}, so the mask would be empty.", recipe.map_path,
                    recipe.threshold),
        fmt::format("give an --ini_threshold well below its highest value, {:g}.", highest));
  }
  for (float& voxel : map.voxels) voxel = voxel >= recipe.threshold ? 1 : 0;
  return map;
}

void combine(Volume& mask, const MaskRecipe::Other& other, double threshold) {
  const Volume map = io::read_volume(other.path);
  if (map.voxels.size() != mask.voxels.size())
    throw Error(fmt::format("{} has a box of {}, and --i of {}.", other.path, map.box, mask.box),
                "give two maps on one grid.");
  std::ranges::transform(mask.voxels, map.voxels, mask.voxels.begin(), [&](float own, float value) {
    const float second = (value >= threshold) != other.is_negated ? 1 : 0;
    return other.is_union ? std::max(own, second) : std::min(own, second);
  });
}

Volume mask_of_outline(const MaskRecipe& recipe) {
  Volume mask = first_outline(recipe);
  if (recipe.other) combine(mask, *recipe.other, recipe.threshold);
  if (const double reach = std::abs(recipe.extension); reach > 0) {
    if (recipe.extension < 0) invert_mask(mask);
    mask = squared_distances(std::move(mask), reach);
    for (float& voxel : mask.voxels) voxel = voxel < reach * reach ? 1 : 0;
    if (recipe.extension < 0) invert_mask(mask);
  }
  mask = squared_distances(std::move(mask), recipe.edge);
  mask.for_each_voxel([&](float& voxel, int /*x*/, int /*y*/, int z) {
    voxel = soft_step(std::sqrt(voxel), 0, recipe.edge) *
            (recipe.is_helical
                 ? soft_step(std::abs(z), mask.box * recipe.central_share / 2, recipe.edge)
                 : 1);
  });
  return mask;
}

}  // namespace

void write_mask(const MaskRecipe& recipe) {
  if (recipe.is_helical && recipe.edge <= 0)
    throw Error("--helix needs a soft edge.", "give --width_soft_edge.");
  Volume mask = recipe.box > 0 ? shell_mask(recipe) : mask_of_outline(recipe);
  if (recipe.inverts) invert_mask(mask);
  const auto inside = std::ranges::count_if(mask.voxels, [](float voxel) { return voxel >= 0.5; });
  if (inside == 0) warn("the mask is empty. Lower --ini_threshold, or shrink it by less.");
  io::warn_of_replacing(recipe.output_path);
  io::write_volume(recipe.output_path, mask);
  log_line("Wrote {}, which covers {:.1f}% of the box.", recipe.output_path,
           100.0 * static_cast<double>(inside) / static_cast<double>(mask.voxels.size()));
}

}  // namespace verglas::tools
