#pragma once

#include <string>
#include <vector>

#include "verglas/geometry/rotation.hpp"
#include "verglas/report/report.hpp"

namespace verglas::report {

/// The viewing directions of an even sample of the aligned particles, with all their mates.
std::vector<geometry::Direction> sample_views(const Subject& subject);

/// Of all particles; empty if the run did not weigh them.
std::vector<double> weights_of(const Subject& subject);

/// The job's own warnings, and all else that a user should know before trusting the result.
std::vector<std::string> find_warnings(const Subject& subject);

}  // namespace verglas::report
