#pragma once

#include <functional>

#include "page.hpp"
#include "verglas/report/report.hpp"

namespace verglas::report {

/// The main figures, the warnings and the map.
void add_summary(Page& page, const Subject& subject);
void add_details(Page& page, const Subject& subject);

/// The subject lives as long as `use` runs.
void read_subject(const RunFiles& files, const std::function<void(const Subject&)>& use);

}  // namespace verglas::report
