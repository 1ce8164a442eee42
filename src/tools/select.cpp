#include "verglas/tools/select.hpp"

#include <algorithm>
#include <map>
#include <numeric>
#include <set>

#include "verglas/base/log.hpp"
#include "verglas/io/output_files.hpp"
#include "verglas/io/star_file.hpp"
#include "verglas/model/particle_set.hpp"

namespace verglas::tools {
namespace {

/// The file of a run's iteration that has another ending.
std::string file_beside(const std::string& path, const char* ending) {
  for (const std::string_view own : {"_optimiser.star", "_model.star", "_data.star"}) {
    if (path.ends_with(own)) return path.substr(0, path.size() - own.size()) + ending;
  }
  return path;
}

std::set<int> classes_that_score(const Selection& selection) {
  const std::string model_path = file_beside(selection.input_path, "_model.star");
  if (!model_path.ends_with("_model.star"))
    throw Error("--min_score needs the classes of a run.",
                "give --i the _optimiser.star of a classification.");
  std::set<int> kept;
  log_line("class  score  particles  resolution_A");
  for (const RankedClass& own : rank_classes(model_path)) {
    if (own.score >= selection.least_class_score) kept.insert(own.number);
    log_line("{:5}  {:5.2f}  {:8.1f}%  {:12.1f}{}", own.number, own.score, 100 * own.share,
             own.resolution_angstrom, kept.contains(own.number) ? "  kept" : "");
  }
  return kept;
}

/// Of picks that lie close together once their origins are applied, keeps the first.
void drop_duplicates(const model::ParticleSet& set, const Selection& selection,
                     std::vector<Index>& rows) {
  const io::StarTable& table = set.particle_table;
  if (set.has_tilts)
    throw Error("--remove_duplicates does not take subtomograms.",
                "use RELION's Select job for those.");
  const char* label = set.optics_table.find("rlnMicrographPixelSize") != nullptr
                          ? "rlnMicrographPixelSize"
                          : "rlnMicrographOriginalPixelSize";
  if (selection.micrograph_pixel_angstrom <= 0 && set.optics_table.find(label) == nullptr) {
    throw Error(
        fmt::format(
            "{} does not give the pixel size of the micrographs, in which the coordinates are.",
            table.path),
        "give it with --image_angpix.");
  }
  if (selection.micrograph_pixel_angstrom <= 0)
    log_line("The coordinates are taken to be in pixels of {}.", label);
  // By micrograph, and then by x.
  std::map<std::string, std::multimap<double, double>> kept;
  const double reach = selection.duplicate_angstrom;
  std::vector<Index> lone;
  for (const Index row : rows) {
    const model::Particle& particle = set.particles[row];
    const double pixel = selection.micrograph_pixel_angstrom > 0
                             ? selection.micrograph_pixel_angstrom
                             : set.optics_table.real(label, particle.optics_group);
    const double x = table.real("rlnCoordinateX", row) * pixel - particle.pose.origin_x_angstrom;
    const double y = table.real("rlnCoordinateY", row) * pixel - particle.pose.origin_y_angstrom;
    auto& others = kept[table.text("rlnMicrographName", row)];
    if (std::any_of(others.lower_bound(x - reach), others.upper_bound(x + reach),
                    [&](const auto& other) {
                      return std::hypot(other.first - x, other.second - y) < reach;
                    }))
      continue;
    others.emplace(x, y);
    lone.push_back(row);
  }
  rows = std::move(lone);
}

}  // namespace

Index select_particles(const Selection& selection) {
  model::ParticleSet set = model::read_particles(file_beside(selection.input_path, "_data.star"),
                                                 false, {.keeps_order = true, .with_bodies = true});
  io::StarTable& table = set.particle_table;
  const Index all = table.rows();
  std::vector<Index> rows(all);
  std::iota(rows.begin(), rows.end(), 0);
  const auto keep = [&](const std::string& label, const auto& passes) {
    const io::StarColumn& column = table.require(label);
    std::erase_if(rows, [&](Index row) { return !passes(table.real(column, row)); });
  };
  const auto keep_classes = [&](const std::set<int>& wanted) {
    keep("rlnClassNumber",
         [&](double own) { return wanted.contains(static_cast<int>(std::clamp(own, 0.0, 1e9))); });
  };
  if (!selection.classes.empty())
    keep_classes({selection.classes.begin(), selection.classes.end()});
  if (selection.least_class_score > 0) keep_classes(classes_that_score(selection));
  if (!selection.label.empty())
    keep(selection.label.substr(selection.label.starts_with('_') ? 1 : 0),
         [&](double own) { return own >= selection.least && own <= selection.most; });
  if (selection.least_weight > 0)
    keep("rlnImageWeight", [&](double own) { return own >= selection.least_weight; });
  if (selection.duplicate_angstrom > 0) drop_duplicates(set, selection, rows);
  if (rows.empty())
    throw Error(fmt::format("none of the {} particles of {} passes, so nothing was written.", all,
                            table.path),
                "ask for less.");

  if (const Index lost = set.rejected_table.rows(); lost > 0) {
    model::write_rejected(selection.output_path + ".rejected.star", set);
    warn("{} rows hold an unusable number; they are in {}.rejected.star.", lost,
         selection.output_path);
  }
  table.reorder(rows);
  std::vector<model::Particle> particles;
  particles.reserve(rows.size());
  for (const Index row : rows) particles.push_back(std::move(set.particles[row]));
  set.particles = std::move(particles);
  io::warn_of_replacing(selection.output_path);
  io::FileSet files;
  model::write_tables(files, selection.output_path, set);
  files.publish();
  log_line("Wrote {} of the {} particles to {}.", rows.size(), all, selection.output_path);
  return std::ssize(rows);
}

}  // namespace verglas::tools
