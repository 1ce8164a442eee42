#pragma once

#include "verglas/base/error.hpp"
#include "verglas/refine/settings.hpp"

namespace verglas::refine {

/// Throws Error unless it `holds`.
inline void require(bool holds, const std::string& problem, std::string hint) {
  if (!holds) throw Error(problem, std::move(hint));
}

/// What new and continued jobs share of `check_new_job`. Warns of flags that have no effect.
void check_job(const Settings& settings);

}  // namespace verglas::refine
