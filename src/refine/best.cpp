#include "best.hpp"

#include <fmt/format.h>

#include "verglas/refine/setting_table.hpp"

namespace verglas::refine {
namespace {

bool regularises_own_maps(const MapSettings& maps) {
  return !(maps.unregularised || maps.blush || maps.external_reconstruct);
}

std::vector<std::string_view> best_flags(const Settings& settings, bool planar) {
  std::vector<std::string_view> flags;
  // The filter did not help to tell 3D classes apart.
  if ((settings.control.split_halves || planar) && !settings.gradient.is_on &&
      regularises_own_maps(settings.maps))
    flags.emplace_back("--local_filter");
  // In a classification, junk is meant to gather in classes of its own.
  if (settings.control.split_halves) flags.emplace_back("--particle_weights");
  return flags;
}

}  // namespace

bool filters_locally(const MapSettings& maps) {
  return maps.local_filter && regularises_own_maps(maps);
}

void settle_best(Settings& settings, bool planar) {
  if (!settings.control.best) return;
  for (const std::string_view flag : best_flags(settings, planar))
    find_flag(flag)->set(settings, "");
}

std::string describe_best(const Settings& settings, bool planar) {
  const std::vector<std::string_view> flags = best_flags(settings, planar);
  return flags.empty() ? "--best turns on nothing, since nothing has been shown to help such a job"
                       : fmt::format("--best turns on {}", fmt::join(flags, " and "));
}

}  // namespace verglas::refine
