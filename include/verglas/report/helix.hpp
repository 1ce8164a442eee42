#pragma once

#include "verglas/model/screw_search.hpp"

namespace verglas::report {

/// One page, as for a run, about the search of a map.
std::string render(const std::string& map_path, const Volume& map,
                   const model::ScrewLandscape& landscape);

}  // namespace verglas::report
