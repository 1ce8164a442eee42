#include "best.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "optics_choices.hpp"
#include "verglas/refine/setting_table.hpp"

namespace verglas::refine {
namespace {

bool regularises_own_maps(const MapSettings& maps) {
  return !(maps.unregularised || maps.blush || maps.external_reconstruct);
}

/// Whether the two caps would correlate at under 0.8 at the limit of the pixels.
bool sphere_may_matter(const ImageSettings& images, const model::ParticleSet& set) {
  const double apart = parting_of_caps(set.optics.front(), images.particle_diameter_angstrom) /
                       std::pow(2 * set.pixel_angstrom, 2);
  return std::exp(-apart * apart) < 0.8 && !images.ctf_intact_first_peak &&
         std::ranges::all_of(set.optics, &model::OpticsGroup::has_plain_ctf);
}

std::vector<std::string_view> best_flags(const Settings& settings, const model::ParticleSet& set,
                                         bool planar) {
  std::vector<std::string_view> flags;
  // The filter did not help to tell 3D classes apart.
  if ((settings.control.split_halves || planar) && !settings.gradient.is_on &&
      regularises_own_maps(settings.maps))
    flags.emplace_back("--local_filter");
  if (set.has_tilts && std::ranges::any_of(set.optics, &model::OpticsGroup::premultiplied))
    flags.emplace_back("--true_likelihood");
  // The optics and the weights stay as the whole molecule gave them.
  if (refines_parts(settings.parts)) return flags;
  // In a classification, junk is meant to gather in classes of its own.
  if (settings.control.split_halves) flags.emplace_back("--particle_weights");
  if (!settings.control.split_halves || !keeps_ctf(settings.images, set)) return flags;
  if (settings.optics.fits != "none") flags.emplace_back("--refine_optics");
  if (settings.optics.ewald != "none" && sphere_may_matter(settings.images, set))
    flags.emplace_back("--ewald");
  return flags;
}

}  // namespace

bool filters_locally(const MapSettings& maps) {
  return maps.local_filter && regularises_own_maps(maps);
}

void settle_best(Settings& settings, const model::ParticleSet& set, bool planar) {
  if (!settings.control.best) return;
  for (const std::string_view flag : best_flags(settings, set, planar)) {
    const Setting& own = *find_flag(flag);
    // A list or a curvature that the user has given stays.
    if (own.value_name.empty() || own.get(settings).empty())
      own.set(settings, flag == "--ewald" ? "auto" : "all");
  }
}

std::string describe_best(const Settings& settings, const model::ParticleSet& set, bool planar) {
  const std::vector<std::string_view> flags = best_flags(settings, set, planar);
  return flags.empty() ? "--best turns on nothing, since nothing has been shown to help such a job"
                       : fmt::format("--best turns on {}", fmt::join(flags, " "));
}

}  // namespace verglas::refine
