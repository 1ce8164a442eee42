#pragma once

#include <string>

#include "verglas/model/particle_set.hpp"

namespace verglas::model {

/// Reads the set's two tables, and brings any layout to RELION 5's: optics groups that are named,
/// sized and numbered from 1, and origins in Angstrom.
/// Gives the blocks of a multi-body run, if there are any.
std::vector<io::StarTable> read_tables(const std::string& path, bool needs_ctf,
                                       double missing_pixel_angstrom, ParticleSet& set);

/// The stack in "12@stack.mrcs"; a name without an @ is a file of one image.
inline std::string_view stack_in(std::string_view image_name) {
  return image_name.substr(image_name.find('@') + 1);
}

/// Throws Unsupported if a name without an @ stands for a file of as many sections as columns.
void refuse_subtomogram(const io::StarTable& table, Index row, std::array<int, 3> size);

/// As pandas, CIF and RELION write a value that is not there.
bool is_missing(std::string_view cell);

}  // namespace verglas::model
