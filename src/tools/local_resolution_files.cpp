#include <fmt/core.h>

#include <algorithm>

#include "fsc_table.hpp"
#include "local_resolution.hpp"
#include "verglas/base/log.hpp"
#include "verglas/base/text.hpp"
#include "verglas/io/mrc.hpp"
#include "verglas/io/output_files.hpp"
#include "verglas/io/star_file.hpp"

namespace verglas::tools {
namespace {

/// Sorted. ChimeraX's first contour encloses a hundredth of the box.
std::vector<float> resolutions_in_molecule(const LocalResolution& local, const Volume& mask) {
  const bool has_mask = !mask.voxels.empty();
  const std::vector<float>& judge = has_mask ? mask.voxels : local.filtered.voxels;
  float level = 0.5;
  if (!has_mask) {
    std::vector<float> values = judge;
    const auto place = values.begin() + std::ssize(values) / 100;
    std::nth_element(values.begin(), place, values.end(), std::greater());
    level = *place;
  }
  std::vector<float> inside;
  for (std::size_t i = 0; i < judge.size(); ++i) {
    if (judge[i] >= level && local.angstrom.voxels[i] > 0)
      inside.push_back(local.angstrom.voxels[i]);
  }
  std::ranges::sort(inside);
  return inside;
}

std::string chimerax_script(const std::string& root, double best, double worst) {
  return fmt::format(
      "# Colours the filtered map by local resolution in Angstroms. Open it in an empty session.\n"
      "open {0} id 1\n"
      "open {1} id 2\n"
      "volume #2 hide\n"
      "color sample #1 map #2 palette blue:cyan:green:yellow:red range {2:.2f},{3:.2f} key true\n",
      chimerax_name(root + "_locres_filtered.mrc"), chimerax_name(root + "_locres.mrc"), best,
      std::max(worst, best + 0.1));
}

}  // namespace

void write_local_resolution(const LocalResolution& local, const Spectrum& whole_fsc,
                            const Volume& mask, const std::string& root, io::FileSet& files) {
  const std::vector<float> inside = resolutions_in_molecule(local, mask);
  if (inside.empty()) {
    throw Error("no sphere of the local resolution reaches the inside of the mask.",
                "give the molecule's mask, or none.");
  }
  const auto percentile = [&](Index percent) { return inside[std::ssize(inside) * percent / 100]; };
  std::vector<io::StarTable> tables;
  const io::StarTable shells = table_of_shells("", local.angstrom);
  for (const auto& [centre, fsc] : local.samples) {
    io::StarTable& table = tables.emplace_back(shells);
    table.name = fmt::format("fsc_{:05}_{:05}_{:05}", centre[2], centre[1], centre[0]);
    put_masked_curves(table, fsc, whole_fsc);
  }
  io::warn_of_replacing(root + "_locres.mrc");
  io::write_volume(files, root + "_locres.mrc", local.angstrom);
  io::write_volume(files, root + "_locres_filtered.mrc", local.filtered);
  files.add(root + "_locres_fscs.star", {io::format_star_file(tables, {})});
  files.add(root + "_locres.cxc", {chimerax_script(root, percentile(2), percentile(98))});
  log_line(
      "The median local resolution is {:.2f} A. Nine tenths of the {} lie between {:.2f} and "
      "{:.2f} A.",
      percentile(50), mask.voxels.empty() ? "densest voxels" : "mask", percentile(5),
      percentile(95));
}

}  // namespace verglas::tools
