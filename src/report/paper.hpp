#pragma once

#include "page.hpp"
#include "verglas/report/report.hpp"

namespace verglas::report {

/// The processing rows of "Table 1", and a methods paragraph with its references. They say only
/// what the run's files bear out. `local_range` is that of the local resolution, or empty.
void add_paper(Page& page, const Subject& subject, const std::string& local_range);

}  // namespace verglas::report
