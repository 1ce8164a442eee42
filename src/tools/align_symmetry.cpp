#include <algorithm>
#include <filesystem>

#include "symmetry_axes.hpp"
#include "verglas/base/log.hpp"
#include "verglas/io/mrc.hpp"
#include "verglas/io/output_files.hpp"
#include "verglas/io/star_file.hpp"
#include "verglas/model/particle_set.hpp"
#include "verglas/tools/symmetry.hpp"

namespace verglas::tools {
namespace {

std::vector<std::string> maps_to_try(const SymmetryAlignment& job) {
  if (!job.input_path.ends_with(".star")) return {job.input_path};
  const io::StarTable table = io::read_star(job.input_path).require("model_classes");
  std::vector<std::string> paths;
  paths.reserve(table.rows());
  for (Index row = 0; row < table.rows(); ++row)
    paths.push_back(table.text("rlnReferenceImage", row));
  if (paths.empty())
    throw Error(fmt::format("{} lists no classes.", job.input_path),
                "give the _model.star of a 3D run.");
  if (!job.takes_largest_class && !job.takes_finest_class) return paths;
  const std::vector values =
      table.reals(job.takes_largest_class ? "rlnClassDistribution" : "rlnEstimatedResolution");
  return {paths[(job.takes_largest_class ? std::ranges::max_element(values)
                                         : std::ranges::min_element(values)) -
                values.begin()]};
}

/// The poses at which the placed map gives the same images.
void write_placed_particles(const SymmetryAlignment& job, const Placement& placement,
                            double box_angstrom) {
  model::ParticleSet set = model::read_particles(job.particles_path, false, {.keeps_order = true});
  io::StarTable& table = set.particle_table;
  std::ignore = table.require("rlnAngleRot");
  if (set.has_tilts)
    throw Error(
        fmt::format("--particles {}: these are subtomograms, whose poses cannot be turned here.",
                    job.particles_path),
        "refine them against the aligned map.");
  if (const Index lost = set.rejected_table.rows(); lost > 0) {
    model::write_rejected(job.particles_output_path + ".rejected.star", set);
    warn("{} rows hold an unusable number; they are in {}.rejected.star.", lost,
         job.particles_output_path);
  }
  for (model::Particle& particle : set.particles) {
    geometry::Pose& pose = particle.pose;
    const geometry::Rotation old = geometry::to_rotation(pose.angles);
    const geometry::Direction centre = geometry::applied(old, scaled(placement.move, box_angstrom));
    geometry::Rotation turn = old * geometry::transposed(placement.turn);
    // An image does not show which way the beam went.
    if (placement.is_mirrored()) turn.z = scaled(turn.z, -1.0);
    pose = {geometry::to_angles(turn), pose.origin_x_angstrom - centre.x,
            pose.origin_y_angstrom - centre.y};
  }
  const bool has_classes = table.find("rlnClassNumber") != nullptr;
  model::put_poses(table, set.particles);
  if (!has_classes) table.erase("rlnClassNumber");
  for (const char* label : {"rlnAngleRotPrior", "rlnAngleTiltPrior", "rlnAnglePsiPrior",
                            "rlnOriginXPriorAngst", "rlnOriginYPriorAngst"}) {
    if (table.find(label) != nullptr)
      warn("{} is left out, since it belongs to the old axes.", label);
    table.erase(label);
  }
  model::update_other_poses(set);
  io::warn_of_replacing(job.particles_output_path);
  io::FileSet files;
  model::write_tables(files, job.particles_output_path, set);
  files.publish();
  log_line("Wrote {}, with the poses that go with it.", job.particles_output_path);
}

}  // namespace

double align_symmetry(const SymmetryAlignment& job) {
  const geometry::PointGroup group(job.symmetry);
  const bool has_axes = group.rotations().size() > 1;
  Volume map;
  std::string chosen;
  FoundAxes best{{}, -HUGE_VAL};
  for (const std::string& path : maps_to_try(job)) {
    Volume own = io::read_volume(path);
    if (own.is_planar() || own.box < 8)
      throw Error(fmt::format("{} is not a 3D map.", path),
                  "give a map, or the _model.star of a 3D run.");
    const FoundAxes axes = AxisFinder(own, job.keeps_centre).find(group, job.only_about_z);
    if (axes.correlation > best.correlation)
      std::tie(best, map, chosen) = std::tuple(axes, std::move(own), path);
  }
  if (job.pixel_angstrom > 0) map.pixel_angstrom = job.pixel_angstrom;
  if (job.flips_hand) best.placement.turn.z = scaled(best.placement.turn.z, -1.0);
  if (has_axes)
    log_line("On the axes of {}, {} agrees with its copies by {:.2f}.", job.symmetry, chosen,
             best.correlation);
  if (best.correlation < 0.5)
    warn("{} hardly has the symmetry {}, about any axes. Check --sym, and look at the map.", chosen,
         job.symmetry);
  if (!job.particles_path.empty()) {
    if (map.pixel_angstrom <= 0)
      throw Error(fmt::format("{} has no pixel size, which the particles' origins need.", chosen),
                  "give it with --angpix.");
    write_placed_particles(job, best.placement, map.box * map.pixel_angstrom);
  }
  if (has_axes || job.flips_hand)
    map = place(map, best.placement,
                std::span(group.rotations()).first(job.imposes ? group.rotations().size() : 1));
  io::warn_of_replacing(job.output_path);
  io::write_volume(job.output_path, map);
  log_line("Wrote {}", job.output_path);
  return best.correlation;
}

}  // namespace verglas::tools
