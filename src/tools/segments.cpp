#include "segments.hpp"

#include "verglas/base/random.hpp"

namespace verglas::tools {
namespace {

constexpr Index kPerFilament = 20;
constexpr Index kFilamentsPerMicrograph = 5;
// Parts of the keys of Random, after those of the particles.
constexpr Index kFilamentDraws = 4;
constexpr Index kFilamentNoise = 5;

}  // namespace

Segment::Segment(const Simulation& simulation, Index row, double pixel_angstrom)
    : seed_(simulation.seed), filament_(row / kPerFilament) {
  const geometry::Screw& screw = simulation.screw;
  Random random{seed_, kFilamentDraws, filament_};
  const geometry::EulerAngles start{random.uniform(-180, 180), 90 + 4 * random.normal(),
                                    random.uniform(-180, 180)};
  // A picked line is a little off, and knows no polarity.
  const double way = random.uniform(0, 1) < 0.5 ? 1 : -1;
  picked_psi_ = std::remainder(start.psi + 2 * random.normal() + 90 * (1 - way), 360);
  const double aside = simulation.shift_sigma_pixels * random.normal();
  track_angstrom_ =
      static_cast<double>(row % kPerFilament * simulation.subunits) * screw.rise_angstrom;
  const geometry::FilamentFrame frame(start.psi);
  const auto [axis_x, axis_y] = frame.point(way * track_angstrom_ / pixel_angstrom, 0);
  const auto [x, y] = frame.point(way * track_angstrom_ / pixel_angstrom, aside);
  x_ = std::lround(x);
  y_ = std::lround(y);
  const double steps =
      way * track_angstrom_ / (screw.rise_angstrom * std::sin(geometry::radians(start.tilt)));
  pose_ = {{std::remainder(start.rot + steps * screw.twist_degrees, 360), start.tilt, start.psi},
           (static_cast<double>(x_) - axis_x) * pixel_angstrom,
           (static_cast<double>(y_) - axis_y) * pixel_angstrom};
}

void Segment::place(model::Particle& particle) const {
  particle.pose = pose_;
  particle.half = static_cast<int>(filament_ % 2);
}

void Segment::add_noise(std::span<float> image, int box) const {
  for (Index y = 0; y < box; ++y) {
    for (Index x = 0; x < box; ++x)
      image[y * box + x] +=
          static_cast<float>(Random{seed_, kFilamentNoise, filament_, x_ + x, y_ + y}.normal());
  }
}

void Segment::put_columns(const Simulation& simulation, double pixel_angstrom,
                          io::StarTable& table) {
  const auto put = [&](const char* label, auto&& value) {
    table.put_column(label, table.rows(),
                     [&](Index row) { return value(Segment(simulation, row, pixel_angstrom)); });
  };
  put("rlnHelicalTubeID",
      [](const Segment& own) { return own.filament_ % kFilamentsPerMicrograph + 1; });
  put("rlnHelicalTrackLengthAngst", [](const Segment& own) { return own.track_angstrom_; });
  put("rlnAngleTiltPrior", [](const Segment& /*own*/) { return 90.0; });
  put("rlnAnglePsiPrior", [](const Segment& own) { return own.picked_psi_; });
  put("rlnAnglePsiFlipRatio", [](const Segment& /*own*/) { return 0.5; });
}

}  // namespace verglas::tools
