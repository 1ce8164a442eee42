#include "tasks.hpp"

#include <algorithm>
#include <cmath>

#include "src/refine/optics_choices.hpp"
#include "src/refine/random_uses.hpp"
#include "verglas/base/random.hpp"
#include "verglas/model/tilt_series.hpp"

namespace verglas::refine {

using expectation::ParticleTask;

namespace {

kernels::Complex across_filament(const model::Particle& particle) {
  const auto [x, y] = geometry::FilamentFrame(particle.pose.angles.psi).point(0, 1);
  return {static_cast<float>(x), static_cast<float>(y)};
}

}  // namespace

OpenDevice describe_job(const Settings& settings, const model::ParticleSet& set, JobShape shape) {
  expectation::ImageFormat format{
      .box = set.box,
      .pixel_angstrom = set.pixel_angstrom,
      .mask_diameter_angstrom = settings.images.particle_diameter_angstrom,
      .mask_edge_pixels = settings.images.mask_edge_pixels,
      .fills_with_noise = !settings.images.zero_mask,
      .tube_diameter_angstrom = std::max(0.0, settings.helix.outer_angstrom)};
  for (const model::OpticsGroup& own : set.optics)
    format.groups.push_back({own.window, own.filter});
  return {.resources = settings.resources,
          .format = std::move(format),
          .stacks = set.stacks,
          .symmetry = settings.sampling.symmetry,
          .shape = shape};
}

kernels::Probe probe_of(int volume, const geometry::Pose& pose, const model::OpticsGroup& optics) {
  const double field = optics.window.box_angstrom();
  return {0,
          volume,
          geometry::to_float(geometry::to_rotation(pose.angles)),
          {static_cast<float>(pose.origin_x_angstrom / field),
           static_cast<float>(pose.origin_y_angstrom / field)}};
}

EstimateNoise noise_sample(const model::ParticleSet& set, int each) {
  EstimateNoise command{{}, static_cast<int>(set.optics.size())};
  std::vector<int> taken(command.optics_groups);
  for (const model::Particle& particle : set.particles) {
    if (taken[particle.optics_group] >= each) continue;
    expectation::Observation own{particle.location, {}};
    own.image.optics_group = particle.optics_group;
    own.image.across = across_filament(particle);
    ParticleTask& task = command.tasks.emplace_back();
    const std::size_t count = particle.subtomogram ? particle.subtomogram->visible.size() : 1;
    for (std::size_t i = 0; i < count; ++i) {
      if (particle.subtomogram) own.location.tilt = particle.subtomogram->section_of(i);
      task.observations.push_back(own);
    }
    taken[particle.optics_group] += static_cast<int>(count);
  }
  return command;
}

std::array<double, 2> Tasks::origin_of(const model::Particle& particle) const {
  const auto& [angles, x, y, z] = particle.pose;
  if (!plan.filaments.slides_back) return {x, y};
  const geometry::FilamentFrame frame(angles.psi);
  return frame.point(0, frame.across(x, y));
}

expectation::Observation Tasks::observation_of(Index row, const model::Defocus& defocus,
                                               const geometry::Rotation& turn,
                                               std::array<double, 2> origin) const {
  const model::Particle& particle = set.particles[row];
  const model::Model& model = models[particle.half];
  const model::OpticsGroup& optics = set.optics[particle.optics_group];
  kernels::ImageParameters image;
  image.optics_group = particle.optics_group;
  image.last_shell = optics.last_shell;
  image.set_geometry(optics.stretch, geometry::to_float(turn));
  if (images.use_ctf && !optics.ctf_corrected) {
    image.ctf = model::make_ctf(optics, defocus, set.box_angstrom());
    image.ctf.intact_first_peak = images.ctf_intact_first_peak;
    image.ctf.phase_flipped = images.ctf_phase_flipped;
    image.ctf.sign_only = images.only_flip_phases;
    image.premultiplied = optics.premultiplied;
    image.reference_has_ctf = plan.reference_has_ctf;
  }
  if (images.weigh_particles) image.weight = static_cast<float>(particle.weight);
  if (images.correct_norms) image.gain = static_cast<float>(model.mean_norm / particle.norm);
  if (images.correct_scales)
    image.scale = static_cast<float>(model.group_scales[particle.scale_group]);
  if (plan.filaments.is_on) image.across = across_filament(particle);
  const double x = origin[0] / optics.window.pixel_angstrom;
  const double y = origin[1] / optics.window.pixel_angstrom;
  image.shift_x = static_cast<int>(std::lround(x));
  image.shift_y = static_cast<int>(std::lround(y));
  if (sampling.skips_shifts) {
    image.rest_x = static_cast<float>((x - image.shift_x) / optics.window.box);
    image.rest_y = static_cast<float>((y - image.shift_y) / optics.window.box);
  }
  image.seed = static_cast<std::uint32_t>(Random{plan.seed, kThinning, plan.iteration, row}());
  return {particle.location, image};
}

std::vector<expectation::Observation> Tasks::observations_of(Index row) const {
  const model::Particle& particle = set.particles[row];
  if (!particle.subtomogram)
    return {observation_of(row, particle.defocus, {}, origin_of(particle))};
  const model::Subtomogram& own = *particle.subtomogram;
  const model::OpticsGroup& optics = set.optics[particle.optics_group];
  const auto& [angles, x, y, z] = particle.pose;
  std::vector<expectation::Observation> all;
  all.reserve(own.visible.size());
  for (const int index : own.visible) {
    const model::Tilt& tilt = own.tomogram->tilts[index];
    const geometry::Rotation turn = tilt.rotation * own.frame;
    const geometry::Direction seen = geometry::applied(turn, {x, y, z});
    const double gain = own.defocus_gain(tilt, particle.pose);
    model::Defocus defocus = tilt.defocus;
    defocus.u_angstrom += gain;
    defocus.v_angstrom += gain;
    auto& [location, image] =
        all.emplace_back(observation_of(row, defocus, turn, {seen.x, seen.y}));
    location.tilt = own.section_of(all.size() - 1);
    image.seed = kernels::stir(image.seed, index);
    image.dose = static_cast<float>(tilt.dose);
    if (!plan.tests_hand) continue;
    defocus.u_angstrom -= 2 * gain;
    defocus.v_angstrom -= 2 * gain;
    image.premultiplied_defocus =
        model::make_ctf(optics, defocus, set.box_angstrom()).xx - image.ctf.xx;
  }
  return all;
}

/// A prior in the file is the centre only while some angle is left free. A local search compares
/// psi as it stands, so the centre must be the mate that lies where the grid is.
geometry::EulerAngles Tasks::search_centre(const model::Particle& particle) const {
  geometry::EulerAngles angles = particle.pose.angles;
  const auto [rot, tilt, psi] = sampling.sigmas_degrees();
  const bool is_searched = sampling.is_local() && !sampling.keeps_angles();
  if (is_searched && (plan.filaments.is_on || std::min({rot, tilt, psi}) <= 0)) {
    const auto prior = [&](int i, double own) {
      return std::isnan(particle.prior_angles[i]) ? own : particle.prior_angles[i];
    };
    angles = {prior(0, angles.rot), prior(1, angles.tilt), prior(2, angles.psi)};
    if (plan.filaments.anchored_tilt_sigma_degrees > 0) {
      // A prior that follows the neighbours may have reversed the segment.
      const geometry::EulerAngles& last = particle.pose.angles;
      angles.tilt =
          std::abs(std::remainder(angles.psi - last.psi, 360)) > 90 ? 180 - last.tilt : last.tilt;
    }
  }
  if (sampling.planar) return {0, 0, angles.psi};
  return is_searched ? symmetry.mate_in_asymmetric_unit(angles) : angles;
}

void Tasks::split_into_caps(ParticleTask& task) const {
  kernels::ImageParameters& image = task.observations.front().image;
  const double bend =
      set.optics[image.optics_group].wavelength_angstrom() / (2 * set.box_angstrom());
  image.cap = 1;
  image.bend = static_cast<float>(plan.curvature * bend);
  image.parting = static_cast<float>(
      parting_of_caps(set.optics[image.optics_group], images.particle_diameter_angstrom) /
      std::pow(set.box_angstrom(), 2));
  expectation::Observation second = task.observations.front();
  second.image.cap = -1;
  second.image.bend = -second.image.bend;
  task.observations.push_back(second);
}

void Tasks::add_filament_priors(ParticleTask& task) const {
  const FilamentSearch& search = plan.filaments;
  const model::Particle& particle = set.particles[task.particle];
  task.reversed_share = search.reversed_share < 0 ? particle.reversed_share
                                                  : static_cast<float>(search.reversed_share);
  task.last_tilt_degrees = static_cast<float>(particle.pose.angles.tilt);
  // As in RELION.
  if (task.reversed_share <= 0.01) task.reversed_share = 0;
  if (search.anchored_tilt_sigma_degrees <= 0 || std::isnan(particle.prior_angles[1])) return;
  const geometry::EulerAngles& start = task.angles;
  // The start may be a mate with the other polarity.
  const double tilt = std::abs(particle.prior_angles[1] - 90) * (start.tilt < 90 ? -1.0 : 1.0) + 90;
  const auto [x, y] = geometry::FilamentFrame(start.psi).point(0, 1);
  const kernels::Vector3<float> axis{static_cast<float>(x), static_cast<float>(y), 0};
  task.anchor = {.centre = scaled(axis, static_cast<float>(geometry::radians(start.tilt - tilt))),
                 .axis = axis,
                 .precision_about_axis = static_cast<float>(
                     std::pow(geometry::radians(search.anchored_tilt_sigma_degrees), -2)),
                 .has_wall = false};
}

ParticleTask Tasks::task_for(Index row) const {
  const model::Particle& particle = set.particles[row];
  ParticleTask task{.particle = row,
                    .observations = observations_of(row),
                    .angles = search_centre(particle),
                    .prior_x_angstrom = particle.prior_x_angstrom,
                    .prior_y_angstrom = particle.prior_y_angstrom,
                    .origin_x_angstrom = origin_of(particle)[0],
                    .origin_y_angstrom = origin_of(particle)[1],
                    .prior_z_angstrom = particle.prior_z_angstrom,
                    .origin_z_angstrom = particle.pose.origin_z_angstrom};
  if (plan.filaments.is_on) add_filament_priors(task);
  if (plan.curvature != 0) split_into_caps(task);
  if (plan.amend) plan.amend(task);
  return task;
}

std::vector<Index> Tasks::rows_of(int model) const {
  std::vector<Index> rows;
  for (Index row = 0; row < std::ssize(set.particles); ++row) {
    if (set.particles[row].half == model) rows.push_back(row);
  }
  return rows;
}

/// One image without a CTF tells as much of a pose as all the tilts, if its noise is so much lower.
void Tasks::stand_in_for_tilts(EstimateAccuracy& command) const {
  double tilts = 0;
  for (ParticleTask& task : command.tasks) {
    tilts +=
        static_cast<double>(task.observations.size()) / static_cast<double>(command.tasks.size());
    task.observations.resize(1);
    task.observations.front().image.ctf = {};
  }
  for (std::size_t g = 0; g < set.optics.size(); ++g) {
    for (std::size_t s = 0; s < command.noise[g].size(); ++s)
      command.noise[g][s] /=
          tilts * std::pow(set.optics[g].mean_transfers[s], set.optics[g].premultiplied ? 2 : 1);
  }
}

EstimateAccuracy Tasks::accuracy_sample() const {
  Random random{plan.seed, kAccuracySample, plan.iteration};
  EstimateAccuracy command{.tasks = {}, .noise = noise(0), .seed = random.below(Index{1} << 62)};
  std::vector<Index> rows = rows_of(0);
  for (Index i = 0; i < std::min<Index>(sampling.planar ? 10 : 100, std::ssize(rows)); ++i) {
    std::swap(rows[i], rows[i + random.below(std::ssize(rows) - i)]);
    command.tasks.push_back(task_for(rows[i]));
  }
  if (set.has_tilts) stand_in_for_tilts(command);
  for (int c = 0; c < plan.sums.classes; ++c) {
    if (models.front().classes[c].weight < kLeastWeightForAccuracy)
      command.skipped_classes.push_back(c);
  }
  return command;
}

std::vector<Spectrum> Tasks::noise(int half) const {
  std::vector<Spectrum> groups = models[plan.sums.model_of(half)].noise;
  for (Spectrum& group : groups) {
    for (double& variance : group) variance *= images.noise_fudge;
  }
  return groups;
}

BeginHalf Tasks::begin(int half) const {
  BeginHalf command{half,
                    {.noise = noise(half),
                     .observations = plan.curvature != 0 ? 2 : 1,
                     .residuals = plan.residuals,
                     .search = plan.search,
                     .optics = plan.optics,
                     .subtraction = plan.subtraction,
                     .background_parts = plan.background_parts,
                     .components = plan.components}};
  if (set.has_tilts) {
    command.pass.tilts = {.mean_transfers = {},
                          .dose_rates = model::dose_rates(set),
                          .true_likelihood = plan.true_likelihood,
                          .tests_hand = plan.tests_hand};
    for (const model::OpticsGroup& own : set.optics)
      command.pass.tilts->mean_transfers.push_back(own.mean_transfers);
    for (const model::Particle& own : set.particles)
      command.pass.observations = std::max<int>(command.pass.observations, own.location.tilts);
  }
  command.mask_diameter_angstrom = plan.mask_diameter_angstrom;
  for (std::size_t g = 0; command.pass.optics && g < set.optics.size(); ++g)
    command.pass.optics->groups.push_back(
        {set.optics[g].wavelength_angstrom(), set.optics[g].has_plain_ctf()});
  for (std::size_t g = 0; g < set.optics.size(); ++g) {
    if (set.optics[g].aberrations.empty()) continue;
    command.pass.aberrations.resize(set.optics.size());
    command.pass.aberrations[g] = set.optics[g].aberrations;
  }
  if (!command.pass.search) return command;

  expectation::SearchSettings& search = *command.pass.search;
  const model::Model& model = models[plan.sums.model_of(half)];
  search.sampling = sampling;
  const FilamentSearch& filaments = plan.filaments;
  search.is_helical = filaments.is_on;
  search.most_slide_angstrom = filaments.most_slide_angstrom;
  search.most_bend_degrees = filaments.most_bend_degrees;
  if (filaments.shift_step_angstrom > 0)
    search.sampling.offset_step_angstrom = filaments.shift_step_angstrom;
  if (filaments.anchored_tilt_sigma_degrees > 0)
    search.sampling.own_sigmas_degrees.tilt = sampling.sigmas_degrees().rot;
  search.offset_sigma_angstrom = std::max(1e-3, model.offset_sigma_angstrom);
  for (const model::OpticsGroup& own : set.optics)
    search.strain = std::max<double>(search.strain, own.stretch.strain());
  for (const model::ClassModel& member : model.classes) {
    search.classes.push_back(
        {member.weight, sampling.is_local() ? std::vector<double>() : member.direction_weights,
         member.spectra.ssnr});
  }
  if (!plan.needs_pilot || set.has_tilts) return command;

  constexpr Index kPilotSize = 32;
  const std::vector<Index> rows = rows_of(plan.sums.model_of(half));
  const Index count = std::min(kPilotSize, std::ssize(rows));
  for (Index i = 0; i < count; ++i)
    command.pilot.push_back(task_for(rows[i * std::ssize(rows) / count]));
  return command;
}

}  // namespace verglas::refine
