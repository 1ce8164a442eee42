#pragma once

#include <functional>

#include "verglas/model/particle_set.hpp"
#include "verglas/report/components.hpp"

namespace verglas::refine {

/// The amounts of a component at which its series shows the map: the means of equal shares of the
/// particles, in their order along it.
std::vector<double> series_amounts(std::vector<double> amounts, int count);

/// Writes `map_at(amount)` for those of one component, as `<root>_componentKKK_binNNN.mrc`, and a
/// ChimeraX script that plays them.
void write_series(const std::string& root, int component, const std::vector<double>& amounts,
                  const std::function<Volume(double amount)>& map_at);

/// Writes `<root>_data.star`, with the amounts as vglComponent1 and on, and the report.
void write_components(model::ParticleSet& set, const report::Components& found);

}  // namespace verglas::refine
