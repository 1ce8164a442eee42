#include "start.hpp"

#include "parts.hpp"
#include "src/refine/checks/job_checks.hpp"
#include "src/refine/map_inputs.hpp"
#include "src/refine/optics_choices.hpp"
#include "src/refine/tilt_choices.hpp"
#include "verglas/base/log.hpp"

namespace verglas::refine {
namespace {

using model::Particle;

/// Sums that are symmetrised about a region's centre suit only a region that has that symmetry, and
/// lies on its axes.
void keep_symmetry_if_shared(Settings& settings, const model::Region& region) {
  std::string& symmetry = settings.sampling.symmetry;
  if (has_symmetry(region.mask, symmetry, region.centre) &&
      has_symmetry(region.mask, symmetry, {0, 0, 0}))
    return;
  warn(
      "a mask does not have the run's symmetry, {0}, so this job is in C1. To use all copies of "
      "that part, run verglas expand --sym {0}, and refine its particles in C1 first.",
      symmetry);
  symmetry = SamplingSettings().symmetry;
}

/// What held for the start of the earlier run, or for the whole molecule only.
void leave_whole_molecule(Run& run, const JobFlags& flags) {
  Settings& settings = run.settings;
  FileSettings& files = settings.files;
  files.correlate_first = files.uncorrected_reference = files.denovo = files.seed_classes = false;
  settings.control.center_classes = false;
  for (const char* flag : {"--refine_optics", "--solvent_mask", "--solvent_mask2", "--lowpass_mask",
                           "--center_classes"}) {
    if (flags.has(flag)) warn("{} has no effect on a part of the molecule.", flag);
  }
  if (flags.has("--particle_weights") &&
      run.particles.particle_table.find("rlnImageWeight") == nullptr)
    warn("--particle_weights has no effect here, since the consensus run gave no weights.");
  settings.optics.fits = "none";
  if (uses_ewald(settings.optics) && curvature_of(settings.optics) == 0) {
    if (flags.has("--ewald")) warn("--ewald has no effect here unless it is normal or reversed.");
    settings.optics.ewald = "none";
  }
  MapSettings& maps = settings.maps;
  for (std::string* path :
       {&maps.solvent_mask_path, &maps.second_mask_path, &maps.low_pass_mask_path})
    path->clear();
  run.schedule = {.image_size = run.schedule.image_size,
                  .resolution_shell = run.schedule.resolution_shell,
                  .best_resolution_shell = run.schedule.resolution_shell,
                  .extra_shells = run.schedule.extra_shells,
                  .changes = {},
                  .smallest_changes = {}};
}

/// Always local, since a part is only subtracted well near its place.
void start_sampling(Run& run, const JobFlags& flags) {
  SamplingSettings& given = run.settings.sampling;
  given.psi_step_degrees = flags.has("--psi_step") ? given.psi_step_degrees : 0;
  run.sampling = sampling_from(given, run.settings.control, run.particles.pixel_angstrom, false);
  if (given.local_sigma_degrees <= 0)
    given.local_sigma_degrees = 2 * run.sampling.fine_angular_step_degrees();
  int& local_order = run.settings.control.local_healpix_order;
  local_order = std::min(local_order, given.healpix_order);
  set_priors(run.sampling, given);
}

void start_bodies(Run& run) {
  Settings& settings = run.settings;
  require(settings.control.auto_refine && run.models.size() == 2,
          "--multibody_masks needs the checkpoint of an auto-refinement.",
          "refine the whole molecule with --auto_refine --split_random_halves first.");
  const std::vector<model::Body> bodies = bodies_of(run);
  for (model::Model& model : run.models) {
    model.has_bodies = true;
    model.classes.resize(bodies.size(), model::ClassModel(model.classes.front()));
  }
  for (std::size_t b = 0; b < bodies.size(); ++b) {
    const model::Body& body = bodies[b];
    if (!body.is_fixed()) keep_symmetry_if_shared(settings, body.region);
    References own;
    if (!body.reference_path.empty()) {
      const FileSettings files{.reference_path = body.reference_path};
      prepare_references(own = read_references(files, true, run.particles), files, run.particles);
      require(!own.front().front().is_planar(), body.reference_path + " is not a 3D map.",
              "give a map, or None, as rlnBodyReferenceName.");
    }
    for (std::size_t half = 0; half < 2; ++half) {
      model::ClassModel& member = run.models[half].classes[b];
      if (!own.empty()) member.map = std::move(own[half].front());
      member.weight = 1;
      member.body_direction = scaled(body.axes.z, -1.0);
      member.is_body_fixed = body.is_fixed();
    }
  }
  for (Particle& particle : run.particles.particles)
    particle.bodies.assign(bodies.size(), model::kUnmovedBody);
}

void put_rest_poses(model::ParticleSet& set, int classes) {
  for (Index row = 0; row < std::ssize(set.particles); ++row) {
    const int own = set.particles[row].class_index;
    require(classes == 1 || (own >= 0 && own < classes),
            set.particle_table.place(row) + ": this particle is in none of the run's classes.",
            "focus a later iteration, in which all particles have been classified.");
  }
  const auto put = io::column_writer(set.particle_table, set.particles);
  put("vglRestAngleRot", [](const Particle& p) { return p.pose.angles.rot; });
  put("vglRestAngleTilt", [](const Particle& p) { return p.pose.angles.tilt; });
  put("vglRestAnglePsi", [](const Particle& p) { return p.pose.angles.psi; });
  put("vglRestOriginXAngst", [](const Particle& p) { return p.pose.origin_x_angstrom; });
  put("vglRestOriginYAngst", [](const Particle& p) { return p.pose.origin_y_angstrom; });
  put("vglRestClassNumber",
      [&](const Particle& p) { return classes == 1 ? 1 : p.class_index + 1; });
}

/// The mean of all the run's maps.
model::ClassModel mean_class(const std::vector<model::Model>& models) {
  model::ClassModel mean = models.front().classes.front();
  std::ranges::fill(mean.map.voxels, 0);
  for (const model::Model& model : models) {
    for (const model::ClassModel& member : model.classes) {
      const auto share = static_cast<float>(member.weight / static_cast<double>(models.size()));
      for (std::size_t i = 0; i < mean.map.voxels.size(); ++i)
        mean.map.voxels[i] += share * member.map.voxels[i];
    }
  }
  return mean;
}

void start_focus(Run& run) {
  Settings& settings = run.settings;
  const model::Region region(read_mask(settings.parts.focus_path, run.particles));
  keep_symmetry_if_shared(settings, region);
  // Without the mask, nearly all of the box would be noise.
  settings.maps.correct_fsc = settings.control.split_halves;
  if (run.models.size() == 2 && !settings.control.split_halves) {
    run.models.front().classes = {mean_class(run.models)};
    run.models.pop_back();
    for (Particle& particle : run.particles.particles) particle.half = 0;
  }
  const auto classes = static_cast<int>(run.models.front().classes.size());
  put_rest_poses(run.particles, classes);
  Volume outside = region.mask;
  for (float& voxel : outside.voxels) voxel = 1 - voxel;
  std::vector<Volume> rest;
  for (model::Model& model : run.models) {
    for (const model::ClassModel& member : model.classes)
      rest.push_back(fourier::masked(member.map, outside));
    // The shifts of a part vary in their own way.
    model.offset_sigma_angstrom = settings.sampling.initial_offset_sigma_angstrom;
  }
  run.rest.maps = std::make_shared<const std::vector<Volume>>(std::move(rest));
  if (settings.control.classes == classes) return;
  model::ClassModel seed = mean_class(run.models);
  seed.weight = 1.0 / settings.control.classes;
  seed.direction_weights.clear();
  run.models.front().classes.assign(settings.control.classes, seed);
  settings.files.seed_classes = settings.control.classes > 1;
}

}  // namespace

void start_parts(Run& run, JobFlags flags) {
  Settings& settings = run.settings;
  require(!run.sampling.planar && !settings.gradient.is_on,
          "--multibody_masks and --focus need a 3D refinement or classification, without --grad.",
          "continue from such a run.");
  refuse_tilts(run.particles, "--multibody_masks or --focus");
  // The defaults are those of RELION's GUI for multi-body refinement.
  SamplingSettings& given = settings.sampling;
  given.healpix_order = 4;
  given.offset_range_pixels = 3;
  given.offset_step_pixels = 1.5;
  given.local_sigma_degrees = settings.files.initial_low_pass_angstrom = 0;
  given.rot_sigma_degrees = given.tilt_sigma_degrees = given.psi_sigma_degrees = -1;
  const JobFlags all = flags;
  const bool is_focus = !flags.value_of("--focus").empty();
  if (is_focus) flags.take("--K", settings);
  if (settings.control.split_halves && settings.control.classes > 1) {
    settings.control.auto_refine = settings.control.split_halves = false;
    settings.control.iterations = 25;
    settings.maps.tau2_fudge = 4;
  }
  for (const char* flag :
       {"--healpix_order", "--psi_step", "--offset_range", "--offset_step", "--ini_high", "--sym"})
    flags.take(flag, settings);
  flags.apply(settings, true);
  check_job(settings);
  leave_whole_molecule(run, all);
  start_sampling(run, all);
  is_focus ? start_focus(run) : start_bodies(run);
  const std::optional<int> shell = initial_resolution_shell(settings.files, run.particles);
  if (!shell) return;
  run.schedule.resolution_shell = run.schedule.best_resolution_shell = *shell;
  for (model::Model& model : run.models) {
    for (model::ClassModel& member : model.classes)
      member.map = fourier::low_pass(member.map, settings.files.initial_low_pass_angstrom);
  }
}

void require_same_focus(const PartSettings& stored, const PartSettings& parts, bool is_continued) {
  require(
      !is_continued || parts.focus_path == stored.focus_path,
      "--focus: this run has another focus, or has bodies, and has subtracted the rest already.",
      "give the new mask with the checkpoint of the whole molecule.");
}

bool has_symmetry(const Volume& mask, const std::string& symmetry,
                  const geometry::Direction& centre) {
  constexpr double kLeastOverlap = 0.9;
  const geometry::PointGroup group(symmetry);
  return std::all_of(
      group.rotations().begin() + 1, group.rotations().end(), [&](const geometry::Rotation& turn) {
        double shared = 0;
        double all = 0;
        mask.for_each_voxel([&](float own, int x, int y, int z) {
          // An eighth of the voxels is enough to tell.
          if (own == 0 || ((x | y | z) & 1) != 0) return;
          const geometry::Direction at =
              geometry::Direction{x - centre.x, y - centre.y, z - centre.z} * turn + centre;
          shared += std::min(own, fourier::value_at(mask, {at.x, at.y, at.z}));
          all += own;
        });
        return shared >= kLeastOverlap * all;
      });
}

std::vector<RestPose> read_rest_poses(const Run& run) {
  const io::StarTable& table = run.particles.particle_table;
  require(run.rest.maps != nullptr, "the checkpoint of this focused run has no vglRestFile.",
          "continue from the unedited files of one iteration.");
  const auto classes =
      static_cast<double>(run.rest.maps->size()) / static_cast<double>(run.models.size());
  const auto rot = table.reals("vglRestAngleRot");
  const auto tilt = table.reals("vglRestAngleTilt");
  const auto psi = table.reals("vglRestAnglePsi");
  const auto x = table.reals("vglRestOriginXAngst");
  const auto y = table.reals("vglRestOriginYAngst");
  std::vector<RestPose> poses;
  poses.reserve(table.rows());
  for (Index row = 0; row < table.rows(); ++row) {
    poses.push_back({{{rot[row], tilt[row], psi[row]}, x[row], y[row]},
                     static_cast<int>(table.bounded("vglRestClassNumber", 1, classes, row)) - 1});
  }
  return poses;
}

}  // namespace verglas::refine
