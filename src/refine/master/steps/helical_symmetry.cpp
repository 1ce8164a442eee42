#include "helical_symmetry.hpp"

#include "src/refine/helix_choices.hpp"
#include "verglas/base/log.hpp"
#include "verglas/io/mrc.hpp"

namespace verglas::refine::steps {
namespace {

/// Scripts match these lines.
void report_and_share(std::vector<model::Model>& models) {
  const auto say = [](const std::string& start, const geometry::Screw& screw) {
    log_line(" {} helical twist = {:g} degrees, rise = {:g} Angstroms.", start, screw.twist_degrees,
             screw.rise_angstrom);
  };
  if (models.size() == 1) {
    for (std::size_t c = 0; c < models.front().classes.size(); ++c)
      say(fmt::format("(Class {}) Refined", c + 1), models.front().classes[c].screw);
    return;
  }
  geometry::Screw& first = models.front().classes.front().screw;
  geometry::Screw& second = models.back().classes.front().screw;
  say("(Half 1) Refined", first);
  say("(Half 2) Refined", second);
  first = second = {(first.twist_degrees + second.twist_degrees) / 2,
                    (first.rise_angstrom + second.rise_angstrom) / 2};
  say("Averaged", first);
}

}  // namespace

MapStep impose_helical_symmetry(const Settings& settings, model::ImageGrid grid) {
  if (settings.resources.dry_run) return {};
  const model::Tube tube = tube_of(settings);
  const auto mask = std::make_shared<Volume>(fourier::spherical_mask(
      grid.box, grid.pixel_angstrom,
      settings.images.particle_diameter_angstrom / (2 * grid.pixel_angstrom), tube.edge_pixels));
  std::ranges::transform(mask->voxels, model::tube_mask(grid.box, grid.pixel_angstrom, tube).voxels,
                         mask->voxels.begin(), std::ranges::min);
  return [&helix = settings.helix, tube, mask](MapWork& work) {
    const bool searches = helix.searches && work.schedule.iteration > 1;
    work.for_each_class_by_halves([&](model::ClassModel& member) {
      if (member.weight <= 0) return;
      if (searches)
        member.screw = model::ScrewScorer(member.map, tube).best_within(search_range(helix)).screw;
      member.map = fourier::masked(model::impose_symmetry(member.map, member.screw, tube), *mask);
    });
    if (searches) report_and_share(work.models);
  };
}

MapStep write_symmetrised_map(const Settings& settings) {
  return [&settings](MapWork& work) {
    const model::Tube tube = tube_of(settings);
    const model::ClassModel& own = work.models.front().classes.front();
    io::write_volume(work.files, settings.files.output_root + "_class001_symmetrised.mrc",
                     fourier::masked(model::impose_symmetry(own.map, own.screw, tube),
                                     model::tube_mask(own.map.box, own.map.pixel_angstrom, tube)));
  };
}

}  // namespace verglas::refine::steps
