#include <numeric>
#include <unordered_map>

#include "src/refine/checks/job_checks.hpp"
#include "src/refine/master/parts/parts.hpp"
#include "src/refine/master/posed_particles.hpp"
#include "src/refine/optics_choices.hpp"
#include "src/refine/tilt_choices.hpp"
#include "subtracted_files.hpp"
#include "verglas/refine/checkpoint.hpp"

namespace verglas::refine {
namespace {

using geometry::Pose;
using model::Particle;

/// The maps to take out, and where each particle has them.
class Remainder {
 public:
  Remainder(const Run& run, const Volume& kept, bool ignores_classes)
      : ignores_classes_(ignores_classes || run.settings.control.classes == 1) {
    if (run.models.front().has_bodies) bodies_ = bodies_of(run);
    const auto overlap = [&](const model::Body& body) {
      return std::inner_product(kept.voxels.begin(), kept.voxels.end(),
                                body.region.mask.voxels.begin(), 0.0);
    };
    kept_body_ = static_cast<int>(std::ranges::max_element(bodies_, {}, overlap) - bodies_.begin());
  }

  /// One model for each half set.
  [[nodiscard]] std::vector<model::Model> maps_of(std::vector<model::Model> models,
                                                  Volume kept) const {
    for (float& voxel : kept.voxels) voxel = 1 - voxel;
    const std::vector<Volume> masks =
        bodies_.empty() ? std::vector<Volume>() : model::masks_beside(bodies_, kept_body_);
    for (model::Model& model : models) {
      if (bodies_.empty() && ignores_classes_) model.classes.resize(1);
      for (std::size_t c = 0; c < model.classes.size(); ++c) {
        Volume& map = model.classes[c].map = fourier::masked(std::move(model.classes[c].map), kept);
        if (!masks.empty()) map = fourier::masked(std::move(map), masks[c]);
      }
    }
    return models;
  }

  void check(const model::ParticleSet& set, int classes) const {
    for (Index row = 0; row < std::ssize(set.particles); ++row) {
      const Particle& own = set.particles[row];
      if (own.bodies.size() != bodies_.size()) {
        throw Error(fmt::format("{} lacks the data_images_body blocks of this run.",
                                set.particle_table.path),
                    "leave out --data, and choose among the particles after the subtraction.");
      }
      if (ignores_classes_ || (own.class_index >= 0 && own.class_index < classes)) continue;
      throw Error(
          fmt::format("{}: rlnClassNumber is none of the run's {} classes.",
                      set.particle_table.place(row), classes),
          "give particles of this run, or add --ignore_class to subtract class 1 from all.");
    }
  }

  [[nodiscard]] bool has_bodies() const { return !bodies_.empty(); }
  [[nodiscard]] int parts() const { return std::max(1, static_cast<int>(bodies_.size())); }

  [[nodiscard]] std::vector<kernels::Probe> background(const Particle& own,
                                                       const model::OpticsGroup& optics) const {
    if (bodies_.empty())
      return {probe_of(ignores_classes_ ? 0 : own.class_index, own.pose, optics)};
    std::vector<kernels::Probe> probes;
    probes.reserve(bodies_.size());
    for (int b = 0; b < parts(); ++b)
      probes.push_back(probe_of(b, bodies_[b].pose(own.pose, own.bodies[b]), optics));
    return probes;
  }

  [[nodiscard]] Pose pose_of_kept_part(const Particle& own) const {
    return bodies_.empty() ? own.pose : bodies_[kept_body_].pose(own.pose, own.bodies[kept_body_]);
  }

 private:
  bool ignores_classes_;
  std::vector<model::Body> bodies_;
  int kept_body_ = 0;
};

model::ParticleSet other_particles(const std::string& path, const Run& run) {
  model::ParticleSet set = model::read_particles(
      path, run.settings.images.use_ctf,
      {.earlier_grid = run.particles, .with_bodies = run.models.front().has_bodies});
  require(
      set.box == run.particles.box &&
          std::abs(set.pixel_angstrom / run.particles.pixel_angstrom - 1) < 1e-3,
      fmt::format("--data {}: these particles have another box or pixel size than the run.", path),
      "give particles of this run.");
  for (const char* label : {"rlnAngleRot", "rlnAngleTilt", "rlnAnglePsi"})
    std::ignore = set.particle_table.require(label);
  if (run.models.size() == 1) return set;
  const io::StarColumn& halves = set.particle_table.require("rlnRandomSubset");
  for (Index row = 0; row < std::ssize(set.particles); ++row)
    set.particles[row].half = set.particle_table.integer(halves, row) == 2 ? 1 : 0;
  return set;
}

/// By the groups' names, since other particles number them in another way.
void take_scales(const std::vector<model::Model>& models, const std::vector<std::string>& names,
                 PosedParticles& job) {
  std::unordered_map<std::string_view, std::size_t> numbers;
  for (const std::string& name : names) numbers.emplace(name, numbers.size());
  for (std::size_t half = 0; half < models.size(); ++half) {
    job.models[half].mean_norm = models[half].mean_norm;
    for (const std::string& name : job.set.scale_groups)
      job.models[half].group_scales.push_back(
          numbers.contains(name) ? models[half].group_scales[numbers[name]] : 1);
  }
  const auto unknown = std::ranges::find_if(
      job.set.scale_groups, [&](const std::string& name) { return !numbers.contains(name); });
  if (job.settings.images.correct_scales && unknown != job.set.scale_groups.end())
    warn("the run has no scale for some groups of --data, such as {}, so theirs is taken as 1.",
         *unknown);
}

}  // namespace

void run_subtraction(comm::Transport& transport, const Settings& given,
                     const SubtractionChoices& choices) {
  Run run = read_any_checkpoint(choices.optimiser_path);
  require(
      !run.sampling.planar && run.settings.parts.focus_path.empty(),
      fmt::format("--i {}: this run has no 3D map of the whole molecule.", choices.optimiser_path),
      "give a 3D refinement or classification without --focus, or a multi-body run.");
  refuse_tilts(run.particles, "subtraction");
  const Volume kept = choices.mask_path.empty()
                          ? Volume::zeros(run.particles.box, run.particles.pixel_angstrom)
                          : read_mask(choices.mask_path, run.particles);
  if (!run.settings.maps.solvent_mask_path.empty() && run.settings.maps.flatten_solvent &&
      !run.schedule.converged) {
    warn("the run's maps were masked with {}, so what lies outside that stays in the images.",
         run.settings.maps.solvent_mask_path);
  }
  const Remainder remainder(run, kept, choices.ignores_classes);
  const std::vector<std::string> groups = run.particles.scale_groups;
  model::ParticleSet set = choices.particles_path.empty()
                               ? std::move(run.particles)
                               : other_particles(choices.particles_path, run);
  remainder.check(set, run.settings.control.classes);
  model::check_stacks(set);
  std::optional<std::array<double, 3>> centre = choices.centre_voxels;
  if (choices.centres_on_mask) centre = fourier::centre_of_mass(kept);
  if (!centre && remainder.has_bodies()) centre.emplace();
  const std::vector<model::Model> maps = remainder.maps_of(std::move(run.models), kept);

  Settings settings = given;
  settings.files.output_root = choices.folder + "particles";
  settings.images = run.settings.images;
  settings.maps.padding = run.settings.maps.padding;
  settings.control.split_halves = maps.size() == 2;
  JobShape shape = shape_of(settings, set, transport.size() - 1);
  shape.classes = static_cast<int>(maps.front().classes.size());
  shape.shells = std::clamp(run.schedule.image_size / 2, 1, set.box / 2);
  PosedParticles job(transport, std::move(settings), std::move(set), shape);
  transport.set_phase("the subtraction");
  take_scales(maps, groups, job);
  share_maps(job.workers, maps, job.nodes.map);

  PassPlan plan = job.plan_pass(maps.size() == 2 ? Halves::kHalfSets : Halves::kNone, shape.shells);
  plan.knows_views = false;
  plan.curvature = curvature_of(run.settings.optics);
  plan.background_parts = remainder.parts();
  plan.amend = [&](expectation::ParticleTask& task) {
    const Particle& own = job.set.particles[task.particle];
    task.background = remainder.background(own, job.set.optics[own.optics_group]);
  };
  const auto pass_into = [&](auto& output, expectation::Subtraction subtraction) {
    plan.subtraction = subtraction;
    plan.take_values = [&](const model::BatchFit& fit) { output.take(fit); };
    pass_at_given_poses(job.workers, job.nodes, job.tasks_for(plan));
    job.workers.reset();
    output.finish();
  };
  if (choices.only_measures) {
    SubtractedSpectra spectra(job.set, choices.folder);
    return pass_into(spectra, expectation::Subtraction::kAloneWithBackground);
  }
  std::vector<Pose> poses;
  for (Index row = 0; centre && row < std::ssize(job.set.particles); ++row) {
    const auto [x, y, z] = *centre;
    poses.push_back(model::about(scaled(geometry::Direction{x, y, z}, job.set.pixel_angstrom),
                                 remainder.pose_of_kept_part(job.set.particles[row])));
  }
  if (centre) {
    log_line(" The new centre lies at {:.1f}, {:.1f}, {:.1f} voxels from the old one", (*centre)[0],
             (*centre)[1], (*centre)[2]);
  }
  SubtractedStacks stacks(job.set, choices, std::move(poses));
  pass_into(stacks, expectation::Subtraction::kAlone);
}

}  // namespace verglas::refine
