#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "name_index.hpp"
#include "optics_table.hpp"
#include "particle_tables.hpp"
#include "verglas/base/text.hpp"
#include "verglas/model/tilt_series.hpp"

namespace verglas::model {
namespace {

/// The rows of the bodies go with those of the particles.
void sort_by_micrograph(io::StarTable& table, std::vector<io::StarTable>& bodies) {
  const io::StarColumn* names = table.find("rlnMicrographName");
  if (names == nullptr) return;
  std::vector<Index> order(table.rows());
  std::iota(order.begin(), order.end(), 0);
  const auto before = [&](Index a, Index b) { return (*names)[a] < (*names)[b]; };
  if (std::is_sorted(order.begin(), order.end(), before)) return;
  std::stable_sort(order.begin(), order.end(), before);
  table.reorder(order);
  for (io::StarTable& body : bodies) body.reorder(order);
}

/// "MotionCorr/job002/Movies/a.mrc" gives "Movies/a.mrc".
std::string_view after_job_folder(std::string_view name) {
  for (auto at = name.find("/job"); at != std::string::npos; at = name.find("/job", at + 1)) {
    const auto end = name.find_first_not_of("0123456789", at + 4);
    if (end != std::string::npos && end >= at + 7 && name[end] == '/') return name.substr(end + 1);
  }
  return name;
}

void read_images_and_groups(ParticleSet& set) {
  const io::StarTable& table = set.particle_table;
  const io::StarColumn& names = table.require("rlnImageName");
  const io::StarColumn& optics = table.require("rlnOpticsGroup");
  const io::StarColumn* named = table.find("rlnGroupName");
  if (named == nullptr && set.has_tilts) named = &table.require("rlnTomoName");
  const io::StarColumn* micrographs = table.find("rlnMicrographName");
  NameIndex stacks(set.stacks);
  NameIndex groups(set.scale_groups);
  for (Index row = 0; row < table.rows(); ++row) {
    const std::string_view name = names[row];
    const std::size_t at = name.find('@');
    const Index image = at == std::string::npos ? 1 : parse_integer(name.substr(0, at)).value_or(0);
    if (image < 1 || image > std::numeric_limits<int>::max()) {
      throw Error(
          fmt::format("{}: rlnImageName is \"{}\", which names no image.", table.place(row), name),
          "write it as 12@stack.mrcs, counting images from 1.");
    }
    Particle& particle = set.particles[row];
    particle.optics_group = static_cast<int>(table.integer(optics, row)) - 1;
    const OpticsGroup& own = set.optics[particle.optics_group];
    particle.location = {.stack = stacks(stack_in(name)),
                         .image = static_cast<int>(image - 1),
                         .box = static_cast<std::int16_t>(own.box),
                         .window = static_cast<std::int16_t>(own.window.box)};
    const std::string_view group =
        micrographs != nullptr ? after_job_folder((*micrographs)[row]) : "group_1";
    particle.scale_group = groups(named != nullptr ? (*named)[row] : group);
  }
}

/// A prior that is missing or is RELION's placeholder leaves the particle without one.
void read_priors(ParticleSet& set) {
  const io::StarTable& table = set.particle_table;
  const auto read = [&](std::string_view label, auto&& store) {
    const io::StarColumn* column = table.find(label);
    for (Index row = 0; column != nullptr && row < table.rows(); ++row) {
      if (is_missing((*column)[row]) || is_not_finite((*column)[row])) continue;
      if (const double value = table.real(*column, row); std::abs(value) < kUnknown - 0.01)
        store(set.particles[row], value);
    }
  };
  read("rlnAngleRotPrior",
       [](Particle& p, double v) { p.prior_angles[0] = static_cast<float>(v); });
  read("rlnAngleTiltPrior",
       [](Particle& p, double v) { p.prior_angles[1] = static_cast<float>(v); });
  read("rlnAnglePsiPrior",
       [](Particle& p, double v) { p.prior_angles[2] = static_cast<float>(v); });
  if (set.has_tilts)
    read("rlnOriginZPriorAngst", [](Particle& p, double v) { p.prior_z_angstrom = v; });
  read("rlnAnglePsiFlipRatio", [](Particle& p, double v) {
    p.reversed_share = static_cast<float>(std::clamp(v, 0.0, 1.0));
  });
  read("rlnOriginXPriorAngst", [](Particle& p, double v) { p.prior_x_angstrom = v; });
  read("rlnOriginYPriorAngst", [](Particle& p, double v) { p.prior_y_angstrom = v; });
}

void read_numbers(ParticleSet& set, bool needs_ctf, Rejections& rejections) {
  constexpr double kLargestValue = 1e12;
  const io::StarTable& table = set.particle_table;
  const auto read = [&](std::string_view label, bool required, auto&& store) {
    const io::StarColumn* column = required ? &table.require(label) : table.find(label);
    for (Index row = 0; column != nullptr && row < table.rows(); ++row) {
      const std::optional<double> value = parse_real((*column)[row]);
      if (value ? std::abs(*value) > kLargestValue : is_not_finite((*column)[row])) {
        rejections.emplace(row, fmt::format("{} is {}", label, (*column)[row]));
      } else {
        store(set.particles[row], value ? *value : table.real(*column, row));
      }
    }
  };
  read("rlnDefocusU", needs_ctf, [](Particle& p, double v) { p.defocus.u_angstrom = v; });
  read("rlnDefocusV", needs_ctf, [](Particle& p, double v) { p.defocus.v_angstrom = v; });
  read("rlnDefocusAngle", needs_ctf, [](Particle& p, double v) { p.defocus.angle_degrees = v; });
  read("rlnPhaseShift", false, [](Particle& p, double v) { p.defocus.phase_shift_degrees = v; });
  read("rlnCtfBfactor", false, [](Particle& p, double v) { p.defocus.b_factor = v; });
  read("rlnCtfScalefactor", false, [](Particle& p, double v) { p.defocus.scale = v; });
  read("rlnAngleRot", false, [](Particle& p, double v) { p.pose.angles.rot = v; });
  read("rlnAngleTilt", false, [](Particle& p, double v) { p.pose.angles.tilt = v; });
  read("rlnAnglePsi", false, [](Particle& p, double v) { p.pose.angles.psi = v; });
  read("rlnOriginXAngst", false, [](Particle& p, double v) { p.pose.origin_x_angstrom = v; });
  read("rlnOriginYAngst", false, [](Particle& p, double v) { p.pose.origin_y_angstrom = v; });
  if (set.has_tilts)
    read("rlnOriginZAngst", false, [](Particle& p, double v) { p.pose.origin_z_angstrom = v; });
  read("rlnNormCorrection", false, [](Particle& p, double v) { p.norm = v; });
  read("rlnImageWeight", false, [](Particle& p, double v) { p.weight = std::clamp(v, 0.0, 1.0); });
  read("rlnLogLikeliContribution", false, [](Particle& p, double v) { p.log_likelihood = v; });
  read("rlnMaxValueProbDistribution", false, [](Particle& p, double v) { p.max_probability = v; });
  const auto count = [](double value) { return static_cast<int>(std::clamp(value, 0.0, 1e9)); };
  read("rlnClassNumber", false, [&](Particle& p, double v) { p.class_index = count(v) - 1; });
  read("rlnNrOfSignificantSamples", false,
       [&](Particle& p, double v) { p.significant_samples = count(v); });
}

void check_values(const ParticleSet& set, Rejections& rejections) {
  for (Index row = 0; row < std::ssize(set.particles); ++row) {
    const Particle& particle = set.particles[row];
    if (particle.norm <= 0) rejections.emplace(row, "rlnNormCorrection is not positive");
    if (std::max({std::abs(particle.pose.origin_x_angstrom),
                  std::abs(particle.pose.origin_y_angstrom),
                  std::abs(particle.pose.origin_z_angstrom)}) >= set.box_angstrom()) {
      rejections.emplace(row, "its origin moves the whole image out of the box");
    }
  }
}

void check_rows_of_bodies(const io::StarTable& particles,
                          const std::vector<io::StarTable>& bodies) {
  for (const io::StarTable& body : bodies) {
    if (body.rows() == particles.rows()) continue;
    throw Error(fmt::format("{}: data_{} has {} rows, but there are {} particles.", body.path,
                            body.name, body.rows(), particles.rows()),
                "the blocks are matched row by row, so remove the same rows from each.");
  }
}

void read_bodies(const std::vector<io::StarTable>& bodies, ParticleSet& set) {
  for (const io::StarTable& body : bodies) {
    const auto rot = body.reals("rlnAngleRot");
    const auto tilt = body.reals("rlnAngleTilt");
    const auto psi = body.reals("rlnAnglePsi");
    const auto x = body.reals("rlnOriginXAngst");
    const auto y = body.reals("rlnOriginYAngst");
    for (Index row = 0; row < body.rows(); ++row)
      set.particles[row].bodies.push_back({{rot[row], tilt[row], psi[row]}, x[row], y[row]});
  }
}

void keep_only(io::StarTable& table, const char* label, int wanted) {
  if (wanted == 0) return;
  const io::StarColumn& column = table.require(label);
  std::vector<Index> rows;
  for (Index row = 0; row < table.rows(); ++row) {
    if (table.integer(column, row) == wanted) rows.push_back(row);
  }
  if (rows.empty()) {
    throw Error(fmt::format("{}: no particle is left that has {} {}.", table.path, label, wanted),
                "choose a class or subset that the file has.");
  }
  table.reorder(rows);
}

}  // namespace

ParticleSet read_particles(const std::string& path, bool needs_ctf, const ReadingOptions& options) {
  ParticleSet set;
  std::vector<io::StarTable> bodies =
      read_tables(path, needs_ctf, options.missing_pixel_angstrom, set);
  if (!options.with_bodies) bodies.clear();
  keep_only(set.particle_table, "rlnClassNumber", options.only_class);
  keep_only(set.particle_table, "rlnRandomSubset", options.only_half);
  if (!options.split_optics.empty()) split_optics_groups(set, options.split_optics);
  read_optics(set, needs_ctf, options);
  check_rows_of_bodies(set.particle_table, bodies);
  if (!options.keeps_order) sort_by_micrograph(set.particle_table, bodies);
  set.particles.resize(set.particle_table.rows());
  read_images_and_groups(set);
  Rejections rejections;
  read_numbers(set, needs_ctf && !set.has_tilts, rejections);
  read_priors(set);
  read_bodies(bodies, set);
  if (set.has_tilts && !options.tomograms_path.empty())
    read_tilt_series(options.tomograms_path, needs_ctf, set);
  check_values(set, rejections);
  set_aside(set, rejections);
  return set;
}

}  // namespace verglas::model
