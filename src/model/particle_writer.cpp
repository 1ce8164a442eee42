
#include "verglas/io/star_file.hpp"
#include "verglas/model/particle_set.hpp"

namespace verglas::model {

void update_other_poses(ParticleSet& set) {
  io::StarTable& table = set.particle_table;
  for (const auto& [label, member] : {std::pair{"rlnOriginX", &geometry::Pose::origin_x_angstrom},
                                      {"rlnOriginY", &geometry::Pose::origin_y_angstrom}}) {
    if (table.find(label) == nullptr) continue;
    column_writer(table, set.particles)(label, [&set, origin = member](const Particle& p) {
      return p.pose.*origin / set.optics[p.optics_group].pixel_angstrom;
    });
  }
  for (const char* label :
       {"cisTEMAnglePhi", "cisTEMAngleTheta", "cisTEMAnglePsi", "cisTEMXShift", "cisTEMYShift",
        "angleRot", "angleTilt", "anglePsi", "shiftX", "shiftY"})
    table.erase(label);
}

void put_poses(io::StarTable& table, const std::vector<Particle>& particles) {
  const auto put = column_writer(table, particles);
  put("rlnAngleRot", [](const Particle& p) { return p.pose.angles.rot; });
  put("rlnAngleTilt", [](const Particle& p) { return p.pose.angles.tilt; });
  put("rlnAnglePsi", [](const Particle& p) { return p.pose.angles.psi; });
  put("rlnOriginXAngst", [](const Particle& p) { return p.pose.origin_x_angstrom; });
  put("rlnOriginYAngst", [](const Particle& p) { return p.pose.origin_y_angstrom; });
  put("rlnClassNumber", [](const Particle& p) { return p.class_index + 1; });
}

void write_particles(io::FileSet& files, const std::string& path, ParticleSet& set,
                     ParticleColumns columns) {
  const auto put = column_writer(set.particle_table, set.particles);
  put("rlnGroupNumber", [](const Particle& p) { return p.scale_group + 1; });
  put_poses(set.particle_table, set.particles);
  if (set.has_tilts)
    put("rlnOriginZAngst", [](const Particle& p) { return p.pose.origin_z_angstrom; });
  update_other_poses(set);
  put("rlnNormCorrection", [](const Particle& p) { return p.norm; });
  if (columns.halves) put("rlnRandomSubset", [](const Particle& p) { return p.half + 1; });
  if (columns.weights) put("rlnImageWeight", [](const Particle& p) { return p.weight; });
  if (columns.posteriors) {
    put("rlnLogLikeliContribution", [](const Particle& p) { return p.log_likelihood; });
    put("rlnMaxValueProbDistribution", [](const Particle& p) { return p.max_probability; });
    put("rlnNrOfSignificantSamples", [](const Particle& p) { return p.significant_samples; });
  }
  write_tables(files, path, set);
}

void write_tables(io::FileSet& files, const std::string& path, const ParticleSet& set) {
  io::PendingFile& file = files.open(path);
  if (set.has_tilts) {
    io::StarTable general = io::StarTable::pairs("general");
    general.put_value("rlnTomoSubTomosAre2DStacks", true);
    io::append_star(file, general);
  }
  io::append_star(file, set.optics_table);
  io::append_star(file, set.particle_table);
  for (std::size_t b = 0; !set.particles.empty() && b < set.particles.front().bodies.size(); ++b) {
    io::StarTable table{"images_body_" + std::to_string(b + 1)};
    const auto put = column_writer(table, set.particles);
    put("rlnOriginXAngst", [&](const Particle& p) { return p.bodies[b].origin_x_angstrom; });
    put("rlnOriginYAngst", [&](const Particle& p) { return p.bodies[b].origin_y_angstrom; });
    put("rlnAngleRot", [&](const Particle& p) { return p.bodies[b].angles.rot; });
    put("rlnAngleTilt", [&](const Particle& p) { return p.bodies[b].angles.tilt; });
    put("rlnAnglePsi", [&](const Particle& p) { return p.bodies[b].angles.psi; });
    put("rlnNormCorrection", [&](const Particle& p) { return p.norm; });
    io::append_star(file, table);
  }
  file.close();
}

}  // namespace verglas::model
