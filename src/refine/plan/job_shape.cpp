#include "job_shape.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <set>

#include "kernels/rescoring.hpp"
#include "src/refine/best.hpp"
#include "src/refine/helix_choices.hpp"
#include "src/refine/map_inputs.hpp"
#include "src/refine/optics_choices.hpp"
#include "verglas/expectation/settings.hpp"

namespace verglas::refine {
namespace {

/// An automatic refinement keeps the shifts, or makes at most this many.
constexpr Index kMostRefinedShifts = 49;

PoseBytes of_sampling(const Settings& settings, model::ImageGrid grid,
                      const geometry::Sampling& sampling, Index shifts, bool correlates) {
  const auto directions = static_cast<double>(
      count_directions(settings.sampling, sampling.planar, sampling.healpix_order));
  double orientations =
      (directions + (sampling.planar ? 0 : 2 * kernels::kTile)) * sampling.psi_count();
  if (const auto [rot, tilt, psi] = sampling.sigmas_degrees(); std::min({rot, tilt, psi}) > 0) {
    const double steps =
        3 * std::max(rot, tilt) / geometry::angular_step_degrees(sampling.healpix_order) + 1;
    const auto peaks = static_cast<double>(
        settings.sampling.relaxed_symmetry.empty()
            ? 1
            : geometry::PointGroup(settings.sampling.relaxed_symmetry).rotations().size());
    orientations = std::min(orientations, peaks * kernels::kPi * steps * steps *
                                              (6 * psi / sampling.psi_step_degrees + 2));
  }
  if (sampling.keeps_angles()) orientations = 1;
  const auto candidates =
      settings.control.classes * (static_cast<Index>(orientations) + kernels::kTile);
  // Beside its scores a candidate has entries in lists; a correlation in slabs has two tables.
  const Index score_bytes = 4 * shifts * (correlates ? 2 : 1);
  PoseBytes bytes{static_cast<Index>(directions) * settings.control.classes * 8,
                  candidates * (score_bytes + 80)};
  if (sampling.is_local()) return bytes;
  const int size =
      sampling.oversampling == 0
          ? grid.box
          : coarse_image_size(grid.box, sampling, settings.sampling,
                              {grid.box_angstrom(), settings.images.particle_diameter_angstrom});
  // The least bank of slices, with the shifted images of one particle; or else the shortlist.
  const Index pixels = Index{size + 4} * (size + 4) * 2 / 5;
  const Index bank =
      settings.resources.device == device::Kind::kCpu ? 64 : 900 + 4 * round_up(shifts, 64);
  bytes.particle = candidates * (score_bytes + 28) +
                   std::max(pixels * bank,
                            Index{kernels::Shortlist::kTiles} * kernels::kTile * (4 * shifts + 28));
  bytes.tables += candidates * Index{sizeof(kernels::Candidate)};
  if (settings.control.reproducible && !settings.sampling.exhaustive_search &&
      settings.resources.device == device::Kind::kCpu) {
    bytes.tables += expectation::harmonics_allowance(candidates);
  }
  return bytes;
}

/// Its grid is no larger for any finer sampling.
PoseBytes of_tilt_search(const Settings& settings, const geometry::Sampling& sampling,
                         int refinements) {
  const int order =
      std::min(expectation::kFinestTiltOrder,
               std::max(sampling.healpix_order + refinements, settings.sampling.healpix_order));
  const Index orientations =
      sampling.keeps_angles()
          ? 0
          : settings.control.classes *
                (count_directions(settings.sampling, false, order) * (6 << order) + kernels::kTile);
  return {orientations * expectation::kBytesPerTiltOrientation, orientations * 16};
}

}  // namespace

PoseBytes pose_bytes(const Settings& settings, model::ImageGrid grid, geometry::Sampling sampling,
                     int iteration, int refinements) {
  if (!settings.tilts.tomograms_path.empty())
    return of_tilt_search(settings, sampling, refinements);
  // Coarser grids may go back to those of the flags.
  if (settings.control.allow_coarser_sampling && !samples_automatically(settings.control)) {
    sampling =
        sampling_from(settings.sampling, settings.control, grid.pixel_angstrom, sampling.planar);
  }
  geometry::Sampling finest = sampling;
  if (uses_rise(settings.helix))
    finest.offset_step_angstrom = shift_step_angstrom(settings.helix, sampling, 0);
  Index shifts = std::ssize(finest.shifts());
  PoseBytes most = of_sampling(
      settings, grid, sampling, shifts,
      settings.files.always_correlate || (settings.files.correlate_first && iteration <= 1));
  const int last_order =
      settings.control.auto_refine
          ? geometry::kMaxHealpixOrder
          : std::min(geometry::kMaxHealpixOrder, settings.control.local_healpix_order - 1);
  for (int i = 0; samples_automatically(settings.control) && i < refinements &&
                  sampling.healpix_order < last_order;
       ++i) {
    refine_angles(sampling, settings.control);
    shifts = std::max(shifts, kMostRefinedShifts);
    const PoseBytes own = of_sampling(settings, grid, sampling, shifts, false);
    most = {std::max(most.tables, own.tables), std::max(most.particle, own.particle)};
  }
  return most;
}

JobShape shape_of(const Settings& settings, const model::ParticleSet& set, int workers) {
  JobShape shape{
      .box = set.box,
      .shells = set.box / 2,
      .padding = settings.maps.padding,
      .classes = settings.control.classes,
      .halves = settings.control.split_halves || settings.gradient.is_on ? 2 : 1,
      .workers = workers,
      .particles = std::ssize(set.particles),
      .is_symmetric =
          !geometry::PointGroup(settings.sampling.symmetry).summation_stages().empty() ||
          settings.helix.subunits > 1,
      .exhaustive = settings.sampling.exhaustive_search,
      .reproducible = settings.control.reproducible,
      .shares_model = !settings.control.split_halves,
      .runs_blush = settings.maps.blush,
      .filters_locally = filters_locally(settings.maps),
      .measures_optics = fits_named(settings.optics.fits).any() || uses_ewald(settings.optics),
      .observations = uses_ewald(settings.optics) ? 2 : 1};
  for (const io::StarColumn& column : set.particle_table.columns)
    shape.table_bytes += column.bytes();
  std::set boxes{set.box};
  for (const model::OpticsGroup& own : set.optics) {
    if (boxes.insert(own.window.box).second)
      shape.image_areas += Index{own.window.box} * own.window.box;
  }
  shape.image_box = *boxes.rbegin();
  for (const model::Particle& own : set.particles)
    shape.tilts = std::max<int>(shape.tilts, own.location.tilts);
  if (set.has_tilts) shape.observations = shape.tilts;
  return shape;
}

JobShape shape_of(const Run& run, int workers) {
  const auto& [settings, set, models, sampling, schedule, checkpoint, rest] = run;
  JobShape shape = shape_of(settings, set, workers);
  if (rest.maps) shape.backgrounds = static_cast<int>(rest.maps->size() / models.size());
  if (!settings.parts.bodies_path.empty()) {
    shape.parts = static_cast<int>(models.front().classes.size());
    shape.backgrounds = shape.parts - 1;
  }
  const ControlSettings& control = settings.control;
  // At this order a fine step moves the edge of the box by a quarter of a pixel.
  const auto last_order = static_cast<int>(std::bit_width(static_cast<unsigned>(set.box)));
  const int last = last_iteration(control);
  // Only the first iteration's size is known beforehand.
  const std::optional<int> first_shell = initial_resolution_shell(settings.files, set);
  if (last <= 1 && first_shell && !control.force_convergence && !control.use_all_data)
    shape.shells = std::min(shape.shells, *first_shell + schedule.extra_shells);
  shape.poses = pose_bytes(settings, set, sampling, schedule.iteration,
                           std::min(last - 1, std::max(1, last_order - sampling.healpix_order)));
  shape.planar = sampling.planar;
  shape.directions = count_directions(settings.sampling, sampling.planar, sampling.healpix_order);
  return shape;
}

Index count_directions(const SamplingSettings& given, bool planar, int order) {
  const double sphere = 12 * std::pow(4, order);
  const auto mates = static_cast<double>(geometry::PointGroup(given.symmetry).rotations().size());
  // Directions on the edges of an asymmetric unit can count twice.
  return planar ? 1 : static_cast<Index>(std::min(sphere, sphere / mates + 2 * std::sqrt(sphere)));
}

}  // namespace verglas::refine
