#pragma once

#include "page.hpp"
#include "verglas/report/report.hpp"

namespace verglas::report {

/// Nothing unless it is a 3D run on filaments.
void add_helix(Page& page, const Subject& subject);

/// What makes its symmetry or its poses doubtful.
std::vector<std::string> helix_flaws(const Subject& subject);

}  // namespace verglas::report
