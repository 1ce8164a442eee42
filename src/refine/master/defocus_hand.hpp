#pragma once

#include "node_setup.hpp"
#include "tasks.hpp"

namespace verglas::refine {

/// Compares a sample of subtomograms with the other half set's map, under both hands of the
/// defocus. The workers must have the maps. It warns if the other hand is better; otherwise it logs
/// what it found, and gives that.
std::string test_defocus_hand(Workers& workers, const Nodes& nodes, const Tasks& tasks);

}  // namespace verglas::refine
