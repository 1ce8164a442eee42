// Atomic models on the grid of a map.

#pragma once

#include "verglas/base/volume.hpp"
#include "verglas/io/atomic_model.hpp"

namespace verglas::tools {

/// Measures the atoms from the centre of `map`, which was read from `map_path`. The model may be in
/// the frame of the map's header, or about the centre of its box. If it is in neither and not
/// `may_move`, this throws Error.
std::vector<io::Atom> read_atoms_for(const std::string& path, const Volume& map,
                                     const std::string& map_path, bool may_move);

/// Their potential, with their B-factors.
Volume map_of_atoms(const std::vector<io::Atom>& atoms, int box, double pixel_angstrom);

/// 1 in the voxel of each atom and within a radius of it, and 0 elsewhere.
Volume outline_of_atoms(const std::vector<io::Atom>& atoms, int box, double pixel_angstrom,
                        double radius_angstrom);

}  // namespace verglas::tools
