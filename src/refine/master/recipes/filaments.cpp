#include "filaments.hpp"

#include "src/refine/helix_choices.hpp"
#include "verglas/model/filaments.hpp"

namespace verglas::refine {

void plan_for_filaments(IterationPlan& plan, const Settings& settings, const model::ImageGrid& grid,
                        const geometry::Sampling& sampling) {
  const HelixSettings& helix = settings.helix;
  FilamentSearch& search = plan.pass.filaments;
  const bool is_local = is_fully_local(sampling);
  const auto [rot, tilt, psi] = sampling.sigmas_degrees();
  search.is_on = true;
  if (!is_local && psi > 0)
    search.reversed_share = sampling.planar ? (helix.tries_both_ways ? 0.5 : 0) : -1;
  if (is_local && settings.control.auto_refine && settings.sampling.keeps_tilt_prior &&
      tilt > psi && !settings.sampling.exhaustive_search)
    search.anchored_tilt_sigma_degrees = tilt;
  // Two iterations find each axis. From then on, only rot and the polarity need the wide search.
  constexpr double kBendSteps = 1.2;
  if (search.reversed_share < 0 && plan.pass.iteration > 2 && !settings.sampling.exhaustive_search)
    search.most_bend_degrees = kBendSteps * sampling.coarse_angular_step_degrees();
  if (!uses_rise(helix) || sampling.skips_shifts) return;
  search.slides_back = !is_local;
  search.shift_step_angstrom =
      shift_step_angstrom(helix, sampling, grid.box_angstrom() / plan.pass.sums.grid.shells);
  // A narrower strip would miss too many points of a lattice that lies askew.
  constexpr double kLeastSteps = 0.75;
  search.most_slide_angstrom =
      std::max(helix.rise_angstrom / (is_local && settings.control.auto_refine ? 6 : 2),
               kLeastSteps * search.shift_step_angstrom);
}

void update_priors(const Settings& settings, const model::Model& model, model::ParticleSet& set) {
  const HelixSettings& helix = settings.helix;
  if (helix.smoothing_boxes < 0)
    return model::follow_angles(set, settings.sampling.keeps_tilt_prior);
  // As in RELION, a box counts as one Angstrom for each of its pixels here.
  model::smooth_priors(set, model,
                       {.sigma_angstrom = helix.smoothing_boxes * set.box,
                        .offset_sigma_angstrom = model.offset_sigma_angstrom,
                        .keeps_tilt = settings.sampling.keeps_tilt_prior,
                        .starts = std::max(1, helix.starts),
                        .fold = geometry::PointGroup(settings.sampling.symmetry).axial_fold()});
}

}  // namespace verglas::refine
