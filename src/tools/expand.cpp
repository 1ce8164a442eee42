#include "verglas/tools/expand.hpp"

#include <algorithm>
#include <functional>

#include "verglas/base/log.hpp"
#include "verglas/geometry/point_group.hpp"
#include "verglas/io/output_files.hpp"
#include "verglas/io/star_file.hpp"
#include "verglas/model/particle_set.hpp"

namespace verglas::tools {
namespace {

using geometry::Pose;
using Copier = std::function<Pose(const Pose&)>;

std::vector<Copier> helical_copies(const Expansion& job) {
  if (job.screw.rise_angstrom <= 0)
    throw Error("--helix needs the rise of the helix.",
                "give it in A with --rise, and the twist in degrees with --twist.");
  if (job.subunits > 1 && job.fractions > 1)
    throw Error("--asu and --frac_sampling exclude each other.", "leave out one of the two.");
  std::vector<Copier> copies;
  const auto add = [&](double steps) {
    copies.emplace_back(
        [&job, steps](const Pose& pose) { return geometry::stepped(pose, job.screw, steps); });
  };
  for (int i = 0; job.fractions > 1 && i < 2 * job.fraction_range * job.fractions - 1e-6; ++i)
    add(static_cast<double>(i) / job.fractions - job.fraction_range);
  for (int step = -(job.subunits - 1) / 2; job.fractions == 1 && step <= job.subunits / 2; ++step)
    add(step);
  return copies;
}

std::vector<Copier> point_group_copies(const std::string& symmetry) {
  const geometry::PointGroup group(symmetry);
  std::vector turns(group.rotations().begin() + 1, group.rotations().end());
  // For Cn and Dn this is RELION's order, by which scripts pick out one copy.
  std::ranges::stable_sort(turns, {}, [](const geometry::Rotation& own) {
    return std::pair{own.z.z < 0,
                     std::fmod(geometry::degrees(std::atan2(-own.y.x, own.x.x)) + 360.001, 360)};
  });
  std::vector<Copier> copies{[](const Pose& pose) { return pose; }};
  for (const geometry::Rotation& turn : turns) {
    copies.emplace_back([turn](Pose pose) {
      pose.angles = geometry::to_angles(geometry::to_rotation(pose.angles) * turn);
      return pose;
    });
  }
  return copies;
}

}  // namespace

void expand(const Expansion& job) {
  if (job.is_helical && geometry::PointGroup(job.symmetry).rotations().size() > 1)
    throw Error("--helix and --sym exclude each other.",
                "expand by one, and then that file by the other.");
  const std::vector<Copier> copies =
      job.is_helical ? helical_copies(job) : point_group_copies(job.symmetry);
  if (copies.size() < 2)
    throw Error("there is nothing to expand by.",
                "give a point group with --sym, or --helix with --asu or --frac_sampling.");
  model::ParticleSet set = model::read_particles(job.input_path, false, {.keeps_order = true});
  io::StarTable& table = set.particle_table;
  for (const char* label : {"rlnAngleRot", "rlnAngleTilt", "rlnAnglePsi"})
    std::ignore = table.require(label);
  if (const Index lost = set.rejected_table.rows(); lost > 0) {
    model::write_rejected(job.output_path + ".rejected.star", set);
    warn("{} rows hold an unusable number; they are in {}.rejected.star.", lost, job.output_path);
  }
  std::vector<Index> rows;
  std::vector<model::Particle> particles;
  for (Index row = 0; row < table.rows(); ++row) {
    for (const Copier& copy : copies) {
      rows.push_back(row);
      particles.emplace_back(set.particles[row]).pose = copy(set.particles[row].pose);
    }
  }
  table.reorder(rows);
  set.particles = std::move(particles);
  const bool has_classes = table.find("rlnClassNumber") != nullptr;
  model::put_poses(table, set.particles);
  if (!has_classes) table.erase("rlnClassNumber");
  model::update_other_poses(set);
  io::warn_of_replacing(job.output_path);
  io::FileSet files;
  model::write_tables(files, job.output_path, set);
  files.publish();
  log_line(
      "Wrote {} rows to {}. Refine them with local searches and no symmetry, and keep their half "
      "sets.",
      rows.size(), job.output_path);
}

}  // namespace verglas::tools
