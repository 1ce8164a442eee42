#include "masks.hpp"

#include <algorithm>

#include "helix_choices.hpp"
#include "map_grids.hpp"
#include "verglas/base/log.hpp"
#include "verglas/fourier/maps.hpp"
#include "verglas/model/mask_check.hpp"

namespace verglas::refine {
namespace {

/// A mask with the particles' box was most likely made for them, whatever its header says.
void check_mask_header(const std::string& path, Volume& mask, const model::ImageGrid& particles) {
  if (mask.box != particles.box || is_near_grid(mask, particles)) return;
  // What programs write when they have no pixel size.
  const bool is_unset = mask.pixel_angstrom == 1;
  warn(
      "the mask {}. {} If that is wrong, correct its header with relion_image_handler "
      "--force_header_angpix.",
      describe_grids(path, mask, particles),
      is_unset ? "Its pixel size is taken to be unset, and its voxels to be the particles'."
               : "It is scaled by its own pixel size.");
  if (is_unset) mask.pixel_angstrom = particles.pixel_angstrom;
}

}  // namespace

Masks::Masks(const Settings& settings, model::ImageGrid grid, bool planar)
    : grid_(grid), planar_(planar), is_dry_run_(settings.resources.dry_run) {
  if (!settings.maps.solvent_mask_path.empty()) {
    solvent_ = read_mask(settings.maps.solvent_mask_path, true);
  } else if (settings.maps.flatten_solvent && !is_dry_run_ && settings.helix.is_on && !planar) {
    solvent_ = model::tube_mask(grid.box, grid.pixel_angstrom, tube_of(settings));
  } else if (settings.maps.flatten_solvent && !is_dry_run_) {
    solvent_ = fourier::spherical_mask(
        grid.box, grid.pixel_angstrom,
        settings.images.particle_diameter_angstrom / (2 * grid.pixel_angstrom),
        settings.images.mask_edge_pixels, planar);
  }
}

const Volume& Masks::get(const std::string& path) {
  return get(path, [&] { return read_mask(path, false); });
}

const Volume& Masks::get(const std::string& path, const std::function<Volume()>& read) {
  if (!others_.contains(path)) others_.emplace(path, read());
  return others_.at(path);
}

Volume Masks::read_mask(const std::string& path, bool is_solvent, bool needs_grid) const {
  Volume mask = read_with_pixel_size(path, 0, grid_);
  if (mask.is_planar() != planar_) {
    throw Error(
        fmt::format("the mask {} is {}D, but the classes are not.", path, mask.is_planar() ? 2 : 3),
        "give a mask like them.");
  }
  check_mask_header(path, mask, grid_);
  require_resamplable(path, mask, grid_);
  // A sound mask that has been resampled has small ripples.
  if (const auto [least, most] = std::ranges::minmax(mask.voxels);
      most > 0 && (least < -0.02 * most || most > 1.02 || most < 0.9)) {
    warn(
        "the mask {} runs from {:.3g} to {:.3g}, and not from 0 to 1; values beyond those are cut "
        "off. Check that it is a mask, and not a map.",
        path, least, most);
  } else if (is_solvent) {
    model::check_mask_shape(mask, path);
  }
  if (!is_dry_run_ || needs_grid) mask = onto_grid(std::move(mask), grid_);
  for (float& value : mask.voxels) value = std::clamp(value, 0.F, 1.F);
  if (*std::max_element(mask.voxels.begin(), mask.voxels.end()) == 0) {
    throw Error(fmt::format("the mask {} is 0 everywhere.", path),
                "make it again with a lower threshold.");
  }
  return mask;
}

Volume read_mask(const std::string& path, model::ImageGrid grid) {
  return Masks({}, grid, false).read(path);
}

}  // namespace verglas::refine
