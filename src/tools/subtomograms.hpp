#pragma once

// Simulated subtomograms. Each micrograph of the simulation becomes a tomogram, with a
// dose-symmetric series from -60 to 60 degrees and 120 electrons per square Angstrom in all.

#include "image_maker.hpp"
#include "verglas/io/star_table.hpp"
#include "verglas/tools/simulate.hpp"

namespace verglas::tools {

/// Gives the particle a place in its tomogram, and an origin along z.
void make_subtomogram(const Simulation& simulation, Index row, double pixel_angstrom,
                      model::Particle& particle);

void write_tilts(const Simulation& simulation, const model::Particle& particle, Index row,
                 ImageMaker& maker, const Volume& map, double gain);

/// The particles, their truth, the tomogram set and the optimisation set.
void write_subtomogram_tables(const Simulation& simulation,
                              const std::vector<model::Particle>& particles, io::StarTable optics);

}  // namespace verglas::tools
