#pragma once

#include "page.hpp"
#include "verglas/report/report.hpp"

namespace verglas::report {

/// Pictures of each optics group's measured and fitted phases, from the run's `_phases.star`.
/// Nothing if it has none.
void add_phases(Page& page, const Subject& subject);

/// How the defoci of a few micrographs have changed. Nothing if they were not refined.
Figure defocus_chart(const Subject& subject);

}  // namespace verglas::report
