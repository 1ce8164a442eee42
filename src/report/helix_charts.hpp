#pragma once

#include "verglas/report/report.hpp"

namespace verglas::report {

/// The section of a run's page; empty unless it is a 3D run on filaments.
std::string helix_section(const Subject& subject);

/// What makes its symmetry or its poses doubtful.
std::vector<std::string> helix_flaws(const Subject& subject);

}  // namespace verglas::report
