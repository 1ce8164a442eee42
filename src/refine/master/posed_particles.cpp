#include "posed_particles.hpp"

#include <numeric>

#include "screening.hpp"
#include "src/refine/checks/input_checks.hpp"
#include "src/refine/tilt_choices.hpp"
#include "verglas/model/tilt_series.hpp"

namespace verglas::refine {
namespace {

/// Any would do; it only deals out the halves of a file that has none.
constexpr int kSplittingSeed = 3;

geometry::Sampling given_poses() {
  geometry::Sampling given;
  given.skips_shifts = given.skips_angles = true;
  return given;
}

/// The whole shift goes into the phases, so that no pixel leaves the box.
void shift_by_phases(expectation::ParticleTask& task) {
  for (auto& [location, image] : task.observations) {
    const auto box = static_cast<float>(location.window);
    image.rest_x += static_cast<float>(std::exchange(image.shift_x, 0)) / box;
    image.rest_y += static_cast<float>(std::exchange(image.shift_y, 0)) / box;
  }
}

}  // namespace

model::ParticleSet PosedParticles::read(const Settings& settings,
                                        const model::ReadingOptions& reading, bool takes_tilts) {
  model::ReadingOptions options = reading;
  options.tomograms_path = settings.tilts.tomograms_path;
  model::ParticleSet set =
      model::read_particles(settings.files.particles_path, settings.images.use_ctf, options);
  if (takes_tilts) {
    model::require_tomograms(set, options.tomograms_path);
  } else {
    refuse_tilts(set, "this command");
  }
  for (const char* label : {"rlnAngleRot", "rlnAngleTilt", "rlnAnglePsi"})
    std::ignore = set.particle_table.require(label);
  model::check_stacks(set);
  if (settings.control.split_halves) model::split_into_halves(set, kSplittingSeed);
  check_rows(set, settings.images, settings.control.split_halves);
  check_poses(set, given_poses());
  return set;
}

PosedParticles::PosedParticles(comm::Transport& transport, Settings given,
                               model::ParticleSet particles, JobShape shape)
    : settings(std::move(given)),
      set(std::move(particles)),
      workers(transport),
      models(2),
      sampling_(given_poses()) {
  fit_to_process(settings.resources, transport);
  settings.images.zero_mask = settings.images.allows_unnormalised = true;
  ImageSettings unmasked = settings.images;
  unmasked.particle_diameter_angstrom = set.box_angstrom();
  if (settings.images.particle_diameter_angstrom <= 0) settings.images = unmasked;
  const std::string& root = settings.files.output_root;
  Settings for_workers = settings;
  for_workers.images = unmasked;
  for_workers.helix.outer_angstrom = 0;
  const OpenDevice job = describe_job(for_workers, set, shape);
  nodes = set_up_nodes(workers, job, workers.ask_all<DeviceOpened>(job), set.particles, root);
  screen_particles(set, {}, nodes, unmasked, settings.control.split_halves);
  report_rejections(set, root, 0, true);
  // Every image has the same white noise.
  for (model::Model& model : models)
    model.noise.assign(set.optics.size(), Spectrum(set.box / 2 + 1, 0.5 / set.box / set.box));
  for (std::size_t g = 0; set.has_tilts && g < set.optics.size(); ++g) {
    for (std::size_t s = 0; set.optics[g].premultiplied && s < set.optics[g].mean_transfers.size();
         ++s)
      models.back().noise[g][s] = models.front().noise[g][s] *= set.optics[g].mean_transfers[s];
  }
}

PassPlan PosedParticles::plan_pass(Halves split, int shells) const {
  PassPlan plan{.rows = std::vector<Index>(set.particles.size()),
                .sums = {.split = split,
                         .grid = {shells, settings.maps.padding, false},
                         .exact = settings.control.reproducible},
                .knows_views = true,
                .amend = shift_by_phases};
  std::iota(plan.rows.begin(), plan.rows.end(), 0);
  return plan;
}

Tasks PosedParticles::tasks_for(const PassPlan& plan) const {
  return {.plan = plan,
          .images = settings.images,
          .set = set,
          .models = models,
          .sampling = sampling_,
          .symmetry = no_symmetry_};
}

}  // namespace verglas::refine
