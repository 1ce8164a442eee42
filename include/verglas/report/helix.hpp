#pragma once

#include "verglas/model/screw_search.hpp"

namespace verglas::report {

/// Writes a page about the search of a map, and its figures.
void write_report(const std::string& path, const std::string& map_path, const Volume& map,
                  const model::ScrewLandscape& landscape);

}  // namespace verglas::report
