#include <cmath>

#include "recipe.hpp"
#include "src/refine/master/steps/half_maps.hpp"
#include "src/refine/master/steps/reconstruct.hpp"

namespace verglas::refine {
namespace {

/// For --low_resol_join_halves, which never reaches beyond the resolution.
int joined_shells(double angstrom, const Schedule& schedule, double box_angstrom) {
  if (angstrom <= 0) return 0;
  const double resolution = std::max(angstrom, box_angstrom / schedule.resolution_shell);
  return std::min(static_cast<int>(std::ceil(box_angstrom / resolution - 1e-9)),
                  schedule.image_size / 2);
}

}  // namespace

void RefinementRecipe::complete(IterationPlan& plan, const Schedule& schedule) const {
  using Source = maximization::SignalPrior::Source;
  const MapSettings& maps = settings_.maps;
  const model::Region* region = plan.part.region;
  const bool corrects_fsc =
      maps.correct_fsc && (region != nullptr || !maps.solvent_mask_path.empty());
  const Volume& mask = region != nullptr ? region->mask : masks().solvent();
  const int core =
      joined_shells(settings_.control.join_halves_angstrom, schedule, set_.box_angstrom());
  plan.pass.sums.split = Halves::kHalfSets;
  plan.maps.add(steps::symmetrise(core));
  if (schedule.converged || corrects_fsc)
    plan.maps.add(steps::write_unfiltered_halves(file_stem(settings_.files.output_root, schedule)));
  plan.maps.add(steps::compare_halves(core, set_.box, corrects_fsc ? &mask : nullptr));
  if (schedule.converged) plan.maps.add(steps::join_halves());
  add_reconstruction(plan, schedule.converged ? Source::kJoinedFsc : Source::kHalfSetFsc,
                     maps.tau2_fudge);
}

}  // namespace verglas::refine
