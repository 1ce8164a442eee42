#pragma once

// Simulated segments of straight filaments, five to a micrograph.

#include <span>

#include "verglas/io/star_table.hpp"
#include "verglas/model/particle.hpp"
#include "verglas/tools/simulate.hpp"

namespace verglas::tools {

class Segment {
 public:
  Segment(const Simulation& simulation, Index row, double pixel_angstrom);

  /// Gives the particle its pose and half set.
  void place(model::Particle& particle) const;
  /// Adds the part of its filament's noise that its box covers.
  void add_noise(std::span<float> image, int box) const;

  /// Those that the extraction of segments writes.
  static void put_columns(const Simulation& simulation, double pixel_angstrom,
                          io::StarTable& table);

 private:
  int seed_;
  Index filament_;
  double track_angstrom_;
  double picked_psi_;
  geometry::Pose pose_;
  Index x_ = 0;  ///< Of the box's centre, in pixels from the start of the filament.
  Index y_ = 0;
};

}  // namespace verglas::tools
