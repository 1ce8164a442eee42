#pragma once

#include "map_step.hpp"
#include "src/refine/masks.hpp"

namespace verglas::refine::steps {

/// For --local_symmetry: gives all copies of each masked subunit their mean. Throws Error, with the
/// row, for a bad file.
MapStep average_subunits(const MapSettings& maps, Masks& masks);

}  // namespace verglas::refine::steps
