#include "search_plan.hpp"

#include <algorithm>
#include <cmath>

namespace verglas::expectation {
namespace {

DiscTable disc_to_score(const device::Tuning& tuning, int radius) {
  return tuning.is_gpu() ? DiscTable::in_patches(radius) : DiscTable(radius);
}

std::optional<float> choose_frontier_margin(const device::Context& context,
                                            const SearchPlan& plan) {
  // A prior wider than this says that poses may be far off, where no slope leads to the peak.
  constexpr double kWidestSigmaInSteps = 1.5;
  const geometry::Sampling& sampling = plan.settings.sampling;
  const double step = geometry::angular_step_degrees(sampling.healpix_order);
  const auto [rot, tilt, psi] = sampling.sigmas_degrees();
  const bool has_one_peak = std::min({rot, tilt, psi}) > 0 && plan.settings.relaxed_mates.empty();
  if (!plan.energy || !has_one_peak || sampling.planar || sampling.keeps_angles() ||
      std::max({rot, tilt, psi}) >
          kWidestSigmaInSteps * std::min(step, sampling.psi_step_degrees)) {
    return std::nullopt;
  }
  // If a true peak stands L above its neighbours, one made by noise stands about 2 sqrt(L) above.
  const double loss = plan.energy->loss_on_turning(
      context, plan.references, geometry::radians(step), plan.coarse_disc.radius);
  return static_cast<float>(std::max(5.0, 3 * std::sqrt(loss)) * plan.energy->score_unit());
}

std::optional<Terrain> terrain_to_climb(const SearchPlan& plan) {
  // Noise makes peaks of such a height too, so that a posterior has many.
  constexpr double kLeastNats = 12;
  const SearchSettings& settings = plan.settings;
  if (!settings.may_leave_grid || !plan.frontier_margin || settings.correlate ||
      plan.classes() > 1 || plan.shifts.size() == 1) {
    return std::nullopt;
  }
  const Terrain terrain =
      plan.energy.value().terrain(settings.first_aligned_shell, plan.fine_disc.radius);
  return terrain.nats > kLeastNats ? std::optional(terrain) : std::nullopt;
}

/// Whether all particles can take their coarse scores from one bank of slices, which knows nothing
/// of their matrices. That serves for a strain that moves a slice less than the grid's own error.
bool shares_slices(const SearchPlan& plan) {
  const SearchSettings& settings = plan.settings;
  const double step = geometry::radians(settings.sampling.coarse_angular_step_degrees());
  return !settings.sampling.is_local() && plan.observations == 1 &&
         settings.strain <= (settings.exhaustive ? 0 : step / 2);
}

device::ReferenceVolumes crop_if_needed(const device::Context& context, const SearchPlan& plan) {
  const kernels::FourierGrid grid{plan.coarse_disc.radius, plan.references.grid.padding,
                                  plan.references.grid.planar};
  const Index bytes = plan.classes() * grid.voxels() * Index{sizeof(kernels::Complex)};
  if (!shares_slices(plan) || !plan.references.on_host() || bytes > context.pool.free_bytes() / 4) {
    return {};
  }
  return device::crop(context, plan.references, grid.shells);
}

std::unique_ptr<GlobalScorer> choose_global_scorer(const device::Context& context,
                                                   const SearchPlan& plan) {
  if (!shares_slices(plan) || plan.global_references().on_host()) return nullptr;
  std::unique_ptr<GlobalScorer> scorer;
  if (plan.energy) {
    scorer = plan.tuning.is_gpu() ? make_tensor_scorer(context, plan)
                                  : make_harmonic_scorer(context, plan);
  }
  return scorer ? std::move(scorer) : make_dense_scorer(plan);
}

}  // namespace

SearchPlan::SearchPlan(const device::Context& context, const ImageFormat& image_format,
                       const PassSettings& pass, SearchSpace space, bool has_exact_sums)
    : format(image_format),
      settings(pass.search.value()),
      noise(pass.noise),
      observations(pass.observations),
      is_exact(has_exact_sums),
      tuning(context.device.tuning()),
      grid(*space.grid),
      references(space.references),
      energy(settings.exhaustive ? std::nullopt
                                 : std::make_optional<ReferenceEnergy>(context, references, noise,
                                                                       settings.correlate)),
      occupied_radius(energy && !settings.correlate ? energy->occupied_radius() : shells()),
      fine_disc(disc_to_score(tuning, std::min(occupied_radius, settings.last_aligned_shell))),
      coarse_disc(disc_to_score(
          tuning,
          std::min(fine_disc.radius,
                   settings.sampling.oversampling > 0 ? settings.coarse_size / 2 : shells()))),
      shifts(settings.sampling.shifts()),
      frontier_margin(choose_frontier_margin(context, *this)),
      terrain(terrain_to_climb(*this)),
      cropped(crop_if_needed(context, *this)),
      global(choose_global_scorer(context, *this)) {
  VERGLAS_ASSERT(classes() == std::ssize(settings.classes));
  tables.upload(context, "the tables of a search", [this](memory::Frame& frame) {
    return Tables{.fine_disc = fine_disc.copy_to(frame),
                  .coarse_disc = coarse_disc.copy_to(frame),
                  .shifts = frame.copy_of(shifts),
                  .global_candidates =
                      global ? frame.copy_of(global->candidates()) : View<kernels::Candidate>{},
                  .direction_sums = frame.zeros<double>(classes() * std::ssize(grid.directions()))};
  });
}

kernels::AngularGrid<float> SearchPlan::angles(int oversampling) const {
  const kernels::AngularGrid<double> exact = settings.sampling.angular_grid();
  return {exact.order, exact.psi_count, oversampling, geometry::to_float(exact.perturbation),
          exact.layout};
}

float SearchPlan::depth() const {
  // It would take hundreds of such poses to weigh as much as the cut drops.
  const double below_cut = 6 - std::log1p(-settings.kept_fraction);
  const bool is_exact_cut = settings.exhaustive || settings.correlate;
  return is_exact_cut ? kernels::Selection::kDepth
                      : static_cast<float>(std::min<double>(kernels::Selection::kDepth, below_cut));
}

std::array<double, 2> SearchPlan::prepared_origin_angstrom(
    const kernels::ImageParameters& image) const {
  const model::ImageGrid own = format.grid_of(image.optics_group);
  const auto place = [&](int pixels, double turns) {
    return (pixels + turns * own.box) * own.pixel_angstrom +
           settings.sampling.perturbation * step_angstrom(image);
  };
  return {place(image.shift_x, image.rest_x), place(image.shift_y, image.rest_y)};
}

kernels::ShiftLattice SearchPlan::lattice(int oversampling) const {
  return {static_cast<float>(step_pixels() / format.box), oversampling};
}

}  // namespace verglas::expectation
