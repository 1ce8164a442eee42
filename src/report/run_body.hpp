#pragma once

// A run's report without the page around it.

#include "verglas/report/report.hpp"

namespace verglas::report {

std::string body_of(const Subject& subject);
std::string body_of_files(const std::string& root, const std::string& mask_path);

}  // namespace verglas::report
