#include "subtomograms.hpp"

#include <fmt/format.h>

#include "verglas/io/mrc.hpp"
#include "verglas/io/star_file.hpp"
#include "verglas/model/tilt_series.hpp"

namespace verglas::tools {
namespace {

using model::Particle;

constexpr double kHand = -1;
constexpr double kAxisDegrees = 85;
constexpr double kLastTiltDegrees = 60;
constexpr double kWholeDose = 120;
constexpr std::array kTomogramAngstrom{8000.0, 8000.0, 2000.0};
// Parts of the keys of Random, after those of particles and segments.
constexpr Index kTomogramDraws = 6;
constexpr Index kPlaceDraws = 7;
constexpr Index kTiltNoise = 8;

double stage_degrees(int index, int count) {
  return count > 1 ? kLastTiltDegrees * (2.0 * index / (count - 1) - 1) : 0;
}

model::Tomogram draw_tomogram(const Simulation& simulation, int index) {
  Random random{simulation.seed, kTomogramDraws, index};
  const double defocus = random.uniform(15000, 35000);
  model::Tomogram tomogram{kHand, {}};
  for (int i = 0; i < simulation.tilts; ++i) {
    const double degrees = stage_degrees(i, simulation.tilts);
    const double own = defocus + 300 * random.normal();
    const int from_middle = 2 * i + 1 - simulation.tilts;
    const int turn = std::abs(from_middle) - (from_middle > 0 ? 1 : 0);
    tomogram.tilts.push_back({geometry::to_rotation({0, -degrees, -kAxisDegrees}),
                              {.u_angstrom = own + 150,
                               .v_angstrom = own - 150,
                               .angle_degrees = 30,
                               .scale = std::cos(geometry::radians(degrees))},
                              kWholeDose * turn / simulation.tilts});
  }
  return tomogram;
}

std::string tomogram_name(const Particle& particle) {
  return fmt::format("TS_{:03}", particle.location.stack + 1);
}
std::string tilts_name(const Particle& particle) {
  return fmt::format("stacks/{}_{:03}_stack2d.mrcs", tomogram_name(particle),
                     particle.location.image + 1);
}

io::StarTable tilt_table(const Particle& particle) {
  const std::vector<model::Tilt>& tilts = particle.subtomogram->tomogram->tilts;
  io::StarTable table{tomogram_name(particle)};
  const auto put = io::column_writer(table, tilts);
  const auto count = static_cast<int>(tilts.size());
  table.put_column("rlnTomoYTilt", count,
                   [&](Index i) { return stage_degrees(static_cast<int>(i), count); });
  put("rlnTomoZRot", [](const model::Tilt& /*own*/) { return kAxisDegrees; });
  for (const char* label : {"rlnTomoXShiftAngst", "rlnTomoYShiftAngst"})
    put(label, [](const model::Tilt& /*own*/) { return 0.0; });
  put("rlnDefocusU", [](const model::Tilt& own) { return own.defocus.u_angstrom; });
  put("rlnDefocusV", [](const model::Tilt& own) { return own.defocus.v_angstrom; });
  put("rlnDefocusAngle", [](const model::Tilt& own) { return own.defocus.angle_degrees; });
  put("rlnCtfScalefactor", [](const model::Tilt& own) { return own.defocus.scale; });
  put("rlnMicrographPreExposure", [](const model::Tilt& own) { return own.dose; });
  return table;
}

void write_tomograms(const std::string& folder, const std::vector<Particle>& particles,
                     const io::StarTable& optics) {
  std::vector<io::StarTable> tables{{"global"}};
  for (const Particle& particle : particles) {
    if (particle.location.image == 0) tables.push_back(tilt_table(particle));
  }
  const auto put = [&](const std::string& label, auto&& value) {
    tables.front().put_column(label, std::ssize(tables) - 1, value);
  };
  put("rlnTomoName", [&](Index row) { return tables[row + 1].name; });
  for (const char* label : {"rlnVoltage", "rlnSphericalAberration", "rlnAmplitudeContrast",
                            "rlnTomoTiltSeriesPixelSize"})
    put(label, [&](Index /*row*/) { return optics.real(label); });
  for (int axis = 0; axis < 3; ++axis)
    put(fmt::format("rlnTomoSize{}", "XYZ"[axis]), [&](Index /*row*/) {
      return static_cast<int>(kTomogramAngstrom.at(axis) / optics.real("rlnImagePixelSize"));
    });
  put("rlnTomoHand", [](Index /*row*/) { return kHand; });
  io::write_star(folder + "/tomograms.star", tables);
  io::StarTable set = io::StarTable::pairs("");
  set.put_value("rlnTomoParticlesFile", "particles.star");
  set.put_value("rlnTomoTomogramsFile", "tomograms.star");
  io::write_star(folder + "/optimisation_set.star", {set});
}

}  // namespace

void make_subtomogram(const Simulation& simulation, Index row, double pixel_angstrom,
                      Particle& particle) {
  Random random{simulation.seed, kPlaceDraws, row};
  const auto place = [&](int axis) {
    return random.uniform(-0.45, 0.45) * kTomogramAngstrom.at(axis);
  };
  particle.pose.origin_z_angstrom =
      simulation.shift_sigma_pixels * pixel_angstrom * random.normal();
  particle.subtomogram = std::make_shared<const model::Subtomogram>(
      model::Subtomogram{.tomogram = std::make_shared<const model::Tomogram>(
                             draw_tomogram(simulation, particle.location.stack)),
                         .frame = {},
                         .position_angstrom = {place(0), place(1), place(2)},
                         .visible = {}});
}

void write_tilts(const Simulation& simulation, const Particle& particle, Index row,
                 ImageMaker& maker, const Volume& map, double gain) {
  const model::ImageGrid grid{map.box, map.pixel_angstrom};
  const Spectrum rates = model::dose_rates(grid);
  const std::size_t area = static_cast<std::size_t>(map.box) * map.box;
  const auto& [angles, x, y, z] = particle.pose;
  std::vector<float> images;
  for (const model::Tilt& tilt : particle.subtomogram->tomogram->tilts) {
    model::Defocus defocus = tilt.defocus;
    defocus.u_angstrom += particle.subtomogram->defocus_gain(tilt, particle.pose);
    defocus.v_angstrom += particle.subtomogram->defocus_gain(tilt, particle.pose);
    Spectrum fading = rates;
    for (double& value : fading) value = std::exp(-tilt.dose * value);
    images.resize(images.size() + area);
    maker.make_tilt(
        model::make_ctf({}, defocus, grid.box_angstrom()), fading,
        tilt.rotation * geometry::to_rotation(angles), geometry::applied(tilt.rotation, {x, y, z}),
        gain, {simulation.seed, kTiltNoise, row, std::ssize(images)}, std::span(images).last(area));
  }
  io::write_stack(simulation.folder + "/" + tilts_name(particle), images, map.box,
                  map.pixel_angstrom,
                  simulation.float16 ? io::MrcPrecision::kFloat16 : io::MrcPrecision::kFloat32);
}

void write_subtomogram_tables(const Simulation& simulation, const std::vector<Particle>& particles,
                              io::StarTable optics) {
  optics.put_value("rlnTomoTiltSeriesPixelSize", optics.real("rlnImagePixelSize"));
  optics.put_value("rlnCtfDataAreCtfPremultiplied", true);
  io::StarTable general = io::StarTable::pairs("general");
  general.put_value("rlnTomoSubTomosAre2DStacks", true);
  io::StarTable table{"particles"};
  const auto put = io::column_writer(table, particles);
  const std::string visible = fmt::format("[{}]", fmt::join(std::vector(simulation.tilts, 1), ","));
  put("rlnTomoName", tomogram_name);
  put("rlnTomoParticleName", [](const Particle& p) {
    return fmt::format("{}/{}", tomogram_name(p), p.location.image + 1);
  });
  put("rlnImageName", tilts_name);
  put("rlnTomoVisibleFrames", [&](const Particle& /*p*/) { return std::string_view(visible); });
  put("rlnOpticsGroup", [](const Particle& /*p*/) { return 1; });
  put("rlnRandomSubset", [](const Particle& p) { return p.half + 1; });
  put("rlnCenteredCoordinateXAngst",
      [](const Particle& p) { return p.subtomogram->position_angstrom.x; });
  put("rlnCenteredCoordinateYAngst",
      [](const Particle& p) { return p.subtomogram->position_angstrom.y; });
  put("rlnCenteredCoordinateZAngst",
      [](const Particle& p) { return p.subtomogram->position_angstrom.z; });
  io::write_star(simulation.folder + "/particles.star", {general, optics, table});
  model::put_poses(table, particles);
  put("rlnOriginZAngst", [](const Particle& p) { return p.pose.origin_z_angstrom; });
  io::write_star(simulation.folder + "/truth.star", {general, optics, table});
  write_tomograms(simulation.folder, particles, optics);
}

}  // namespace verglas::tools
