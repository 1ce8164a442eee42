#pragma once

#include <array>
#include <string>
#include <vector>

namespace verglas::io {

struct Atom {
  std::array<double, 3> place_angstrom;
  double strength;  ///< With which it scatters electrons, times its occupancy.
  double b_factor;
  std::string chain;
};

/// By its ending: PDB or mmCIF, gzipped or not.
bool names_atomic_model(const std::string& path);

/// Those of the file's first model. Throws Error if there are none.
std::vector<Atom> read_atoms(const std::string& path);

/// Where the central voxel of a map lies for a model that was fitted into it, by the origin or
/// the first indices in the map's header.
std::array<double, 3> read_centre_angstrom(const std::string& map_name);

}  // namespace verglas::io
