#include "recipe.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "filaments.hpp"
#include "src/refine/best.hpp"
#include "src/refine/helix_choices.hpp"
#include "src/refine/map_inputs.hpp"
#include "src/refine/master/optics_update.hpp"
#include "src/refine/master/steps/centre_classes.hpp"
#include "src/refine/master/steps/external_maps.hpp"
#include "src/refine/master/steps/fourier_mask.hpp"
#include "src/refine/master/steps/grey_scale.hpp"
#include "src/refine/master/steps/helical_symmetry.hpp"
#include "src/refine/master/steps/local_symmetry.hpp"
#include "src/refine/master/steps/low_pass_mask.hpp"
#include "src/refine/master/steps/reconstruct.hpp"
#include "src/refine/master/steps/solvent.hpp"
#include "src/refine/optics_choices.hpp"
#include "src/refine/random_uses.hpp"
#include "verglas/base/random.hpp"

namespace verglas::refine {

namespace {

/// A sample of n orientations gives a map about 1 / n of the noise that a particle with one sure
/// pose does. That must be small beside what a usual particle gives, which goes with its best
/// pose's weight.
int most_orientations(double mean_max_probability) {
  constexpr double kMargin = 8;
  constexpr double kFewest = 32;
  constexpr double kMost = 128;
  return static_cast<int>(
      std::clamp(kMargin / std::max(mean_max_probability, 1e-3), kFewest, kMost));
}

}  // namespace

Recipe::Recipe(const Settings& settings, const model::ParticleSet& set, bool planar)
    : settings_(settings), set_(set), masks_(settings, set, planar) {
  const MapSettings& maps = settings.maps;
  averaging_.add(steps::average_subunits(maps, masks_));
  const bool is_helix = imposes_symmetry(settings.helix) && !planar;
  if (is_helix) averaging_.add(steps::impose_helical_symmetry(settings, set));
  // A helix has been masked already.
  const MapStep flatten = is_helix && maps.solvent_mask_path.empty()
                              ? [](MapWork& /*work*/) {}
                              : steps::flatten_solvent(masks_);
  masking_.add(steps::keep_low_passed_region(maps, masks_, flatten));
  masking_.add(steps::level_region(maps, masks_));
  reference_steps_.add(steps::mask_transforms(settings, masks_));
  signal_steps_.add(steps::measure_signal_within_mask(settings, masks_));
}

bool Recipe::has_finished(const Schedule& schedule) const {
  return schedule.converged || schedule.iteration >= last_iteration(settings_.control) ||
         (schedule.iteration > 0 && set_.box_angstrom() / schedule.resolution_shell <
                                        settings_.control.stop_resolution_angstrom);
}

expectation::SearchSettings Recipe::search_for(const Schedule& schedule,
                                               const geometry::Sampling& sampling) const {
  const SamplingSettings& given = settings_.sampling;
  expectation::SearchSettings search{
      .sampling = sampling,
      .coarse_size = coarse_image_size(schedule.image_size, sampling, given, extent()),
      .correlate =
          finds_grey_scale(settings_.files, schedule.iteration) || settings_.files.always_correlate,
      .kept_fraction = given.kept_fraction,
      .max_significant = std::max(0, given.max_significant),
      .exhaustive = given.exhaustive_search,
      .dispatch = settings_.resources.dispatch,
      .may_leave_grid = settings_.control.auto_refine && !given.exhaustive_search,
      .spreads_peaks = schedule.converged};
  if (given.highest_aligned_angstrom > 0) search.last_aligned_shell = search.coarse_size / 2;
  if (given.lowest_aligned_angstrom > 0) {
    const double skipped = std::round(set_.box_angstrom() / given.lowest_aligned_angstrom);
    if (skipped > 0)
      search.first_aligned_shell = 1 + static_cast<int>(std::min<double>(skipped, set_.box));
  }
  if (!given.relaxed_symmetry.empty())
    search.relaxed_mates = geometry::PointGroup(given.relaxed_symmetry).rotations();
  return search;
}

void Recipe::advance(Schedule& schedule, geometry::Sampling& sampling,
                     double mean_max_probability) const {
  const ControlSettings& control = settings_.control;
  const int iteration = ++schedule.iteration;
  schedule.converged = has_converged(schedule, control);
  schedule.image_size =
      control.use_all_data ? set_.box : next_image_size(schedule, set_.box, mean_max_probability);
  sampling.perturbation =
      next_perturbation(sampling, settings_.sampling.perturbation_factor, control.seed, iteration);
}

IterationPlan Recipe::plan(const Schedule& schedule, const geometry::Sampling& sampling,
                           double mean_max_probability, Part part) const {
  const ControlSettings& control = settings_.control;
  const FileSettings& files = settings_.files;
  const ImageSettings& images = settings_.images;
  const int iteration = schedule.iteration;
  expectation::SearchSettings search = search_for(schedule, sampling);
  if (iteration > 1) search.most_orientations = most_orientations(mean_max_probability);
  const bool finds_scale = finds_grey_scale(files, iteration);
  IterationPlan plan{
      .part = part,
      .references = reference_steps_,
      .estimates_accuracy = !finds_scale,
      .pass = {.seed = control.seed,
               .iteration = iteration,
               .rows = std::vector<Index>(set_.particles.size()),
               .sums = {.classes = control.classes,
                        .grid = {schedule.image_size / 2, settings_.maps.padding, sampling.planar},
                        .exact = control.reproducible,
                        .helical_subunits = uses_rise(settings_.helix) && !sampling.planar
                                                ? settings_.helix.subunits
                                                : 1},
               .search = search,
               .reference_has_ctf = files.uncorrected_reference && iteration == 1,
               .knows_views = !sampling.planar && (iteration > 1 || sampling.keeps_angles()),
               .needs_pilot = launches_children(settings_.resources),
               .true_likelihood = settings_.tilts.true_likelihood},
      .doubts_grey_scale = iteration == 1 && !search.correlate && !files.reference_path.empty(),
      .estimates = {.model = {.noise = !search.correlate && !images.fix_noise,
                              .scales = !search.correlate && images.correct_scales,
                              .offset_sigma = !settings_.sampling.fix_offset_sigma,
                              .least_offset_variance = settings_.sampling.least_offset_variance},
                    .norms = images.correct_norms,
                    .particle_weights = images.weigh_particles && !search.correlate,
                    .are_correlations = search.correlate,
                    .joins_halves = schedule.converged},
      .maps = signal_steps_};
  std::iota(plan.pass.rows.begin(), plan.pass.rows.end(), 0);
  if (control.center_classes && iteration > 1)
    plan.before.add(steps::centre_classes(sampling.offset_range_angstrom / set_.pixel_angstrom));

  if (part.region != nullptr) {
    plan.pass.mask_diameter_angstrom =
        std::min(2 * (part.region->reach_angstrom + sampling.offset_range_angstrom),
                 (set_.box - images.mask_edge_pixels) * set_.pixel_angstrom);
    // A part is too small a sample for these, and what is subtracted relies on them.
    plan.estimates.model.scales = plan.estimates.norms = plan.estimates.particle_weights = false;
  }

  plan.tests_hand = set_.has_tilts && images.use_ctf && schedule.converged;
  complete(plan, schedule);

  if (schedule.converged) {
    if (imposes_symmetry(settings_.helix)) plan.maps.add(steps::write_symmetrised_map(settings_));
    return plan;
  }
  plan.maps.add(averaging_);
  if (settings_.maps.flatten_solvent && part.region == nullptr) plan.maps.add(masking_);
  return plan;
}

void Recipe::conclude(Schedule& schedule, const geometry::Sampling& sampling,
                      const model::Model& model, model::ParticleSet& set) const {
  if (settings_.helix.is_on && !sampling.planar && !sampling.skips_shifts)
    update_priors(settings_, model, set);
  const std::optional<int> known_shell = finds_grey_scale(settings_.files, schedule.iteration)
                                             ? initial_resolution_shell(settings_.files, set_)
                                             : std::nullopt;
  note_resolution(schedule,
                  known_shell.value_or(resolution_shell(model, settings_.control.auto_refine)),
                  set_.box_angstrom());
}

void Recipe::adapt_sampling(Schedule& schedule, geometry::Sampling& sampling) const {
  const ControlSettings& control = settings_.control;
  if (schedule.iteration == 1) return;
  if (samples_automatically(control)) {
    const bool has_left_grid =
        search_for(schedule, sampling).may_leave_grid && has_outrun_grid(schedule, sampling);
    has_left_grid ? skip_to_last_sampling(sampling, schedule, control, extent())
                  : refine_sampling(sampling, schedule, control, extent());
  } else if (control.allow_coarser_sampling && control.classes > 1) {
    coarsen_sampling(
        sampling, schedule,
        sampling_from(settings_.sampling, control, set_.pixel_angstrom, sampling.planar),
        std::ssize(geometry::PointGroup(settings_.sampling.symmetry).rotations()));
  }
}

void Recipe::settle(IterationPlan& plan, const Schedule& schedule,
                    const geometry::Sampling& sampling) const {
  plan_optics(plan.pass, settings_, set_, schedule, sampling);
  if (has_filaments(settings_.helix)) plan_for_filaments(plan, settings_, set_, sampling);
}

void Recipe::take_subset(IterationPlan& plan, double size) const {
  const Index all = std::ssize(set_.particles);
  const Index wanted = std::llround(std::min(size, static_cast<double>(all)));
  if (wanted == all) return;
  Random random{plan.pass.seed, kSubset, plan.pass.iteration};
  std::vector<Index>& rows = plan.pass.rows;
  rows.clear();
  for (Index row = 0; row < all; ++row) {
    if (random.below(all - row) < wanted - std::ssize(rows)) rows.push_back(row);
  }
  plan.estimates.model.is_subset = true;
  plan.estimates.model.inertia = settings_.gradient.inertia;
}

void Recipe::add_reconstruction(IterationPlan& plan, maximization::SignalPrior::Source source,
                                double tau2_fudge) const {
  const MapSettings& maps = settings_.maps;
  const double diameter = plan.pass.mask_diameter_angstrom > 0
                              ? plan.pass.mask_diameter_angstrom
                              : settings_.images.particle_diameter_angstrom;
  plan.maps.add(steps::reconstruct(
      {.source = source,
       .tau2_fudge = tau2_fudge,
       .first_regularised_shell = maps.unregularised ? set_.box : maps.first_regularised_shell,
       .is_local = filters_locally(maps) &&
                   source != maximization::SignalPrior::Source::kJoinedFsc &&
                   !finds_grey_scale(settings_.files, plan.pass.iteration),
       .unmasked_share = unmasked_share(settings_, set_, diameter)}));
  plan.maps.add(steps::replace_by_external_maps(settings_));
  if (finds_grey_scale(settings_.files, plan.pass.iteration))
    plan.maps.add(steps::restore_low_pass(settings_.files.initial_low_pass_angstrom));
}

std::unique_ptr<Recipe> recipe_for(const Settings& settings, const model::ParticleSet& set,
                                   bool planar) {
  if (settings.control.split_halves)
    return std::make_unique<RefinementRecipe>(settings, set, planar);
  if (settings.gradient.is_on) return std::make_unique<GradientRecipe>(settings, set, planar);
  return std::make_unique<ClassificationRecipe>(settings, set, planar);
}

}  // namespace verglas::refine
