#include "verglas/refine/run.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <ctime>
#include <map>
#include <numeric>

#include "checks/input_checks.hpp"
#include "checks/job_checks.hpp"
#include "map_inputs.hpp"
#include "src/refine/best.hpp"
#include "src/refine/helix_choices.hpp"
#include "src/refine/optics_choices.hpp"
#include "src/refine/tilt_choices.hpp"
#include "verglas/base/log.hpp"
#include "verglas/base/text.hpp"
#include "verglas/fourier/maps.hpp"
#include "verglas/model/filaments.hpp"
#include "verglas/model/optics_groups.hpp"
#include "verglas/model/tilt_series.hpp"

namespace verglas::refine {
namespace {

void settle_diameter(ImageSettings& images, const model::ImageGrid& particles) {
  double& diameter = images.particle_diameter_angstrom;
  if (diameter <= 0)
    diameter = (particles.box - images.mask_edge_pixels) * particles.pixel_angstrom;
  require(diameter > 0, "--maskedge is wider than the box.",
          "give it in pixels; the default is 5.");
  if (diameter > particles.box_angstrom()) {
    warn(
        "--particle_diameter {:g} is larger than the box of {:g} A, so little or nothing is "
        "masked.",
        diameter, particles.box_angstrom());
  }
}

void settle_classes(Run& run, const References& references) {
  Settings& settings = run.settings;
  const auto given = static_cast<int>(references.front().size());
  if (given > 1 && settings.control.classes != given)
    log_line(" --ref lists {0} references, so there are {0} classes", given);
  if (given > 1) settings.control.classes = given;
  settings.files.seed_classes = given == 1 && settings.control.classes > 1;
  require(settings.control.classes == 1 || !settings.control.split_halves,
          "--split_random_halves refines one class, but --ref lists more.", "give one map.");
  const bool planar = given > 0 ? references.front().front().is_planar() : !settings.files.denovo;
  if (planar && to_lower(settings.sampling.symmetry) != "c1")
    warn("--sym has no effect on 2D classes.");
  if (planar) settings.sampling.symmetry = "c1";
  require(!planar || !(settings.control.split_halves || settings.control.auto_sampling ||
                       settings.maps.blush || settings.maps.external_reconstruct),
          "half sets, automatic sampling and other programs' reconstructions need a 3D reference.",
          "give a map as --ref.");
  run.sampling =
      sampling_from(settings.sampling, settings.control, run.particles.pixel_angstrom, planar);

  if (given == 0 && settings.files.initial_low_pass_angstrom <= 0) {
    settings.files.initial_low_pass_angstrom =
        run.particles.box_angstrom() / std::max(2.0, std::round(0.07 * run.particles.box));
  }
  if (settings.gradient.is_on && settings.sampling.max_significant <= 0)
    settings.sampling.max_significant = (planar ? 5 : 100) * settings.control.classes;
}

/// As in RELION, --relax_sym without a prior tries only the mates of each given pose.
void settle_relaxation(SamplingSettings& given, geometry::Sampling& sampling,
                       const model::ParticleSet& set) {
  if (given.relaxed_symmetry.empty()) return;
  if (sampling.skips_angles) warn("--relax_sym has no effect while the angles are kept.");
  if (sampling.is_local()) return;
  const auto has_direction = [](const model::Particle& own) { return own.pose.angles.tilt != 0; };
  if (std::ranges::none_of(set.particles, has_direction)) {
    return warn(
        "--relax_sym tries the mates of given poses, but the particles have none. The search is "
        "global, and the flag acts only once it turns local.");
  }
  log_line(" --relax_sym without --sigma_ang: only the mates of each pose are tried");
  given.local_sigma_degrees = least_relaxed_sigma_degrees(sampling);
  set_priors(sampling, given);
}

void count_group_particles(const model::ParticleSet& set, std::span<model::Model> models) {
  for (int half = 0; half < std::ssize(models); ++half) {
    models[half].group_particles.assign(set.scale_groups.size(), 0);
    for (const model::Particle& particle : set.particles)
      models[half].group_particles[particle.scale_group] += particle.half == half ? 1 : 0;
  }
}

model::Model starting_model(const Settings& settings, const model::ParticleSet& set, int half,
                            const std::vector<Volume>& references) {
  model::Model model;
  for (int c = 0; c < settings.control.classes; ++c) {
    model.classes.push_back({references.empty() ? Volume{} : references[c % references.size()],
                             model::ClassSpectra::zeros(set.box), 1.0 / settings.control.classes});
    if (uses_rise(settings.helix))
      model.classes.back().screw = {settings.helix.twist_degrees, settings.helix.rise_angstrom};
  }
  model.group_scales.assign(set.scale_groups.size(), 1);

  model.offset_sigma_angstrom = settings.sampling.initial_offset_sigma_angstrom;
  // Starting from the mean of the input norms keeps refined particles on their own scale.
  double norms = 0;
  double count = 0;
  for (const model::Particle& particle : set.particles) {
    if (particle.half != half) continue;

    norms += particle.norm;
    ++count;
  }
  model.mean_norm = norms / count;
  return model;
}

}  // namespace

std::size_t count_directions(const geometry::Sampling& sampling, const SamplingSettings& given) {
  return sampling.directions(geometry::PointGroup(given.symmetry)).directions().size();
}

Run start_run(Settings settings) {
  if (settings.control.seed < 0)
    settings.control.seed = static_cast<int>(std::time(nullptr) % 2000000000);
  Run run{std::move(settings), {}, {}, {}, {}};
  run.particles =
      model::read_particles(run.settings.files.particles_path, run.settings.images.use_ctf,
                            {.missing_pixel_angstrom = run.settings.files.particle_pixel_angstrom,
                             .split_optics = run.settings.optics.split_by,
                             .tomograms_path = run.settings.tilts.tomograms_path});
  model::require_tomograms(run.particles, run.settings.tilts.tomograms_path);
  run.particles.optimisation_set = optimisation_set_in(run.settings.tilts.set_path);
  if (const std::string& path = run.settings.tilts.trajectories_path; !path.empty())
    model::check_trajectories(path, run.particles);
  run.particles.particle_table.erase(model::kInputDefocusLabel);
  if (!run.settings.optics.split_by.empty())
    log_line(" --split_optics gives {} optics groups", run.particles.optics.size());
  model::check_stacks(run.particles);
  check_given_pixel_size(run.settings.files, run.particles.pixel_angstrom);
  if (run.settings.control.split_halves) {
    (run.settings.helix.is_on ? model::split_filaments_into_halves : model::split_into_halves)(
        run.particles, run.settings.control.seed);
  }
  for (model::Particle& particle : run.particles.particles) {
    particle.class_index = -1;
    particle.weight = 1;
  }

  References references =
      read_references(run.settings.files, run.settings.control.split_halves, run.particles);
  settle_classes(run, references);
  settle_tilts(run.settings, run.particles, run.sampling.planar);
  settle_helix(run.settings, run.particles, run.sampling);
  run.sampling.keeps_tilt_sigma = run.settings.sampling.keeps_tilt_prior;
  if (has_filaments(run.settings.helix))
    model::start_from_priors(run.particles, run.sampling.planar);
  settle_diameter(run.settings.images, run.particles);
  settle_best(run.settings, run.particles, run.sampling.planar);
  check_optics_choices(run.settings, run.particles, run.sampling.planar);
  settle_relaxation(run.settings.sampling, run.sampling, run.particles);
  const Settings& own = run.settings;
  check_inputs(own, run.particles, run.sampling, references.front());
  check_contrast(own, run.particles, references.front());
  run.sampling.perturbation =
      next_perturbation(run.sampling, own.sampling.perturbation_factor, own.control.seed, 0);
  run.schedule.extra_shells = own.control.extra_shells;
  const std::size_t directions = count_directions(run.sampling, own.sampling);
  if (own.resources.dry_run) return run;

  prepare_references(references, own.files, run.particles);
  for (const std::vector<Volume>& maps : references) {
    run.models.push_back(
        starting_model(own, run.particles, static_cast<int>(run.models.size()), maps));
    run.models.back().make_directions_uniform(directions);
  }
  count_group_particles(run.particles, run.models);
  return run;
}

void set_aside(model::ParticleSet& particles, std::span<model::Model> models,
               const model::Rejections& rejections) {
  const std::vector<std::string> old_groups = particles.scale_groups;
  model::set_aside(particles, rejections);
  for (model::Model& model : models) {
    std::map<std::string_view, double> scales;
    for (std::size_t g = 0; g < old_groups.size(); ++g)
      scales[old_groups[g]] = model.group_scales[g];
    model.group_scales.clear();
    for (const std::string& name : particles.scale_groups)
      model.group_scales.push_back(scales.at(name));
  }
  count_group_particles(particles, models);
}

void complete_start(Run& run) {
  for (model::Model& model : run.models) {
    const double particles =
        std::accumulate(model.group_particles.begin(), model.group_particles.end(), 0.0);
    for (model::ClassModel& member : model.classes) {
      model::ClassSpectra& spectra = member.spectra;
      spectra.signal = fourier::mean_power(member.map);
      for (std::size_t s = 0; s < spectra.ssnr.size(); ++s) {
        double mean_noise = 0;
        for (const Spectrum& group : model.noise)
          mean_noise += group[s] / static_cast<double>(model.noise.size());
        const double particles_per_slice =
            run.sampling.planar ? 1 : std::max(1.0, 2.0 * static_cast<double>(s));
        spectra.signal[s] *= run.settings.maps.tau2_fudge / 2;
        spectra.ssnr[s] =
            particles * member.weight * spectra.signal[s] / (particles_per_slice * mean_noise);
      }
    }
  }
  Schedule& schedule = run.schedule;
  schedule.resolution_shell =
      initial_resolution_shell(run.settings.files, run.particles)
          .value_or(resolution_shell(run.models.front(), run.settings.control.auto_refine));
  schedule.best_resolution_shell = schedule.resolution_shell;
  schedule.image_size = next_image_size(schedule, run.particles.box, 0);
}

const char* kind_of_job(const Settings& settings, bool planar) {
  if (planar) return "2D classification";
  if (settings.helix.is_on)
    return settings.control.auto_refine ? "helical auto-refinement" : "helical 3D classification";
  if (!settings.parts.bodies_path.empty()) return "multi-body refinement";
  if (!settings.parts.focus_path.empty())
    return settings.control.classes > 1 ? "focused classification" : "focused refinement";
  if (settings.files.denovo) return "3D initial model";
  if (settings.control.auto_refine) return "3D auto-refinement";
  return settings.control.classes > 1 ? "3D classification" : "3D refinement";
}

void check_given_pixel_size(const FileSettings& files, double pixel_angstrom) {
  const double given = files.particle_pixel_angstrom;
  if (given <= 0 || std::abs(given / pixel_angstrom - 1) < 1e-4) return;
  warn(
      "--angpix {:g} is ignored, since the particles have a pixel size of their own, {:g} A. To "
      "change that, edit rlnImagePixelSize and start a new run.",
      given, pixel_angstrom);
}

void continue_run(Run& run, const Settings& stored) {
  run.checkpoint = {};
  run.settings.identity.images_checksum.clear();
  const Settings& settings = run.settings;
  if (run.rest.maps) run.rest.path = settings.files.output_root + "_rest.mrcs";
  check_job(settings);
  model::check_stacks(run.particles);
  count_group_particles(run.particles, run.models);
  settle_tilts(run.settings, run.particles, run.sampling.planar);
  settle_helix(run.settings, run.particles, run.sampling);
  settle_diameter(run.settings.images, run.particles);
  settle_best(run.settings, run.particles, run.sampling.planar);
  check_optics_choices(run.settings, run.particles, run.sampling.planar);
  const geometry::Sampling last = run.sampling;
  if (!samples_automatically(settings.control))
    run.sampling = sampling_from(settings.sampling, settings.control, run.particles.pixel_angstrom,
                                 last.planar);
  set_priors(run.sampling, settings.sampling);
  if (!run.sampling.skips_angles) run.sampling.perturbation = last.perturbation;
  if (settings.sampling.relaxed_symmetry != stored.sampling.relaxed_symmetry)
    settle_relaxation(run.settings.sampling, run.sampling, run.particles);
  check_inputs(settings, run.particles, run.sampling, {});
  if (run.schedule.iteration == 0) check_contrast(settings, run.particles, {});

  const std::size_t directions = count_directions(run.sampling, settings.sampling);
  for (model::Model& model : run.models) {
    if (model.classes.front().direction_weights.size() != directions) {
      model.make_directions_uniform(directions);
    }
  }
}

}  // namespace verglas::refine
