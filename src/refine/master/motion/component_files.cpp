#include "component_files.hpp"

#include <algorithm>
#include <numeric>

#include "verglas/base/log.hpp"
#include "verglas/base/text.hpp"
#include "verglas/io/mrc.hpp"

namespace verglas::refine {

std::vector<double> series_amounts(std::vector<double> amounts, int count) {
  std::ranges::sort(amounts);
  std::vector<double> means;
  for (Index bin = 0; bin < count; ++bin) {
    const Index first = bin * std::ssize(amounts) / count;
    const Index end = std::max(first + 1, (bin + 1) * std::ssize(amounts) / count);
    means.push_back(std::accumulate(amounts.begin() + first, amounts.begin() + end, 0.0) /
                    static_cast<double>(end - first));
  }
  return means;
}

void write_series(const std::string& root, int component, const std::vector<double>& amounts,
                  const std::function<Volume(double)>& map_at) {
  const std::string stem = fmt::format("{}_component{:03}", root, component + 1);
  io::FileSet files;
  std::string names;
  for (std::size_t bin = 0; bin < amounts.size(); ++bin) {
    const std::string path = fmt::format("{}_bin{:03}.mrc", stem, bin + 1);
    io::write_volume(files, path, map_at(amounts[bin]));
    names += fmt::format(" {}", chimerax_name(path));
  }
  files.add(stem + ".cxc",
            {fmt::format("# Plays the maps along component {}. Open it in an empty session.\n"
                         "open{} vseries true\n"
                         "vseries play #1 direction oscillate loop true maxFrameRate 10\n",
                         component + 1, names)});
  files.publish();
}

void write_components(model::ParticleSet& set, const report::Components& found) {
  const auto label = [](std::size_t k) { return fmt::format("vglComponent{}", k + 1); };
  io::StarTable& table = set.particle_table;
  for (std::size_t k = found.components.size(); table.find(label(k)) != nullptr; ++k)
    table.erase(label(k));
  for (std::size_t k = 0; k < found.components.size(); ++k)
    table.put_column(label(k), table.rows(),
                     [&](Index row) { return found.components[k].amounts[row]; });
  io::FileSet files;
  model::write_tables(files, found.root + "_data.star", set);
  files.publish();
  report::write_report(found);
  for (std::size_t k = 0; k < found.components.size(); ++k)
    log_line(" Component {} {}", k + 1, found.components[k].verdict);
  log_line(" {}", found.summary);
  log_line(" Look at {0}_report.html. Each particle's coordinates are in {0}_data.star.",
           found.root);
}

}  // namespace verglas::refine
