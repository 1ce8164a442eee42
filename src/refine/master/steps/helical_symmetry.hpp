#pragma once

#include "map_step.hpp"

namespace verglas::refine::steps {

/// Refines each map's twist and rise, if the job asks for that, imposes them, and masks the tube.
/// Half sets then share the mean of their values. `settings` must outlive the step.
MapStep impose_helical_symmetry(const Settings& settings, model::ImageGrid grid);

/// RELION's last map is good only near its middle. This writes one that is good throughout.
MapStep write_symmetrised_map(const Settings& settings);

}  // namespace verglas::refine::steps
