// Multi-body refinement (Nakane et al. 2018). Each body sees the newest poses of the others, and
// their maps from the last iteration.

#include "parts.hpp"
#include "verglas/base/log.hpp"
#include "verglas/io/mrc.hpp"

namespace verglas::refine {
namespace {

using geometry::Pose;
using geometry::Rotation;

kernels::Vector3<float> to_float(const geometry::Direction& v) {
  return geometry::to_float(Rotation{v}).x;
}

float precision_of(double sigma_degrees) {
  return sigma_degrees > 0 ? static_cast<float>(std::pow(geometry::radians(sigma_degrees), -2)) : 0;
}

class Bodies : public Parts {
 public:
  explicit Bodies(const Run& run)
      : bodies_(bodies_of(run)), symmetry_(run.settings.sampling.symmetry) {}

  void describe(const std::string& root, io::FileSet& files) const override {
    for (int b = 0; b < count(); ++b)
      io::write_volume(files, fmt::format("{}_{}_mask.mrc", root, part(b).name(0)),
                       bodies_[b].region.mask);
    files.add(root + "_bodies.bild", {model::format_bodies(bodies_)});
  }

  /// RELION's rule: once the run has stalled, a body rests if the grid is finer than its accuracy.
  void review(Run& run) override {
    constexpr double kStepPerAccuracy = 0.9;
    Schedule& schedule = run.schedule;
    const ControlSettings& control = run.settings.control;
    if (schedule.stalled_resolutions < 1 || !poses_have_settled(schedule, control)) return;
    bool do_all_rest = true;
    for (int b = 0; b < count(); ++b) {
      const model::ClassModel& own = run.models.front().classes[b];
      const bool rests = own.is_body_fixed || run.sampling.fine_angular_step_degrees() <
                                                  kStepPerAccuracy * own.angle_accuracy_degrees;
      for (model::Model& model : run.models) model.classes[b].is_body_fixed = rests;
      do_all_rest = do_all_rest && rests;
    }
    schedule.sampling_is_fine_enough = do_all_rest;
    if (do_all_rest) return;
    refine_sampling(run.sampling, schedule, control,
                    {run.particles.box_angstrom(), run.settings.images.particle_diameter_angstrom});
  }

  std::vector<Part> begin_iteration(Run& run) override {
    std::vector<Part> due;
    for (int b = 0; b < count(); ++b) {
      for (model::Model& model : run.models) {
        bool& rests = model.classes[b].is_body_fixed;
        rests = bodies_[b].is_fixed() || (rests && !run.schedule.converged);
      }
      if (!run.models.front().classes[b].is_body_fixed) due.push_back(part(b));
    }
    old_ = std::exchange(run.models, {});
    made_.clear();
    return due;
  }

  void enter(Run& run, IterationPlan& plan) override {
    const int b = plan.part.body;
    log_line(" Body {} of {}", b + 1, count());
    for (model::Model& whole : old_) {
      std::vector<model::ClassModel> all = std::exchange(whole.classes, {whole.classes[b]});
      model::Model& own = run.models.emplace_back(whole);
      whole.classes = std::move(all);
      // The prior limits each step, and not their total. A width of 0 stands for none.
      const double sigma = bodies_[b].offset_sigma_angstrom;
      own.offset_sigma_angstrom = sigma > 0 ? sigma : run.particles.box_angstrom();
    }
    consensus_.clear();
    for (model::Particle& particle : run.particles.particles) {
      consensus_.push_back({particle.pose, particle.prior_x_angstrom, particle.prior_y_angstrom,
                            particle.max_probability});
      particle.pose = model::about(bodies_[b].region.centre_angstrom(),
                                   bodies_[b].pose(particle.pose, particle.bodies[b]));
      particle.prior_x_angstrom = particle.pose.origin_x_angstrom;
      particle.prior_y_angstrom = particle.pose.origin_y_angstrom;
    }
    plan.adapts_sampling = plan.estimates.model.offset_sigma = false;
    plan.pass.subtraction = run.settings.parts.subtracts_bodies
                                ? expectation::Subtraction::kThroughout
                                : expectation::Subtraction::kToAlign;
    plan.pass.background_parts = count() - 1;
    plan.pass.amend = [this, b, &set = run.particles](expectation::ParticleTask& task) {
      amend(task, b, set);
    };
    plan_subtraction(plan, [this, b, shares = run.settings.parts.shares_overlaps](int half) {
      return others_of(b, old_[half], shares);
    });
  }

  void leave(Run& run, Part part) override {
    const model::Body& body = bodies_[part.body];
    for (std::size_t row = 0; row < consensus_.size(); ++row) {
      model::Particle& particle = run.particles.particles[row];
      const Consensus& old = consensus_[row];
      Pose found = particle.pose;
      found.angles = geometry::to_angles(symmetry_.mate_nearest(
          geometry::to_rotation(found.angles), geometry::to_rotation(old.pose.angles)));
      particle.bodies[part.body] =
          body.entry(old.pose, model::about(scaled(body.region.centre_angstrom(), -1.0), found));
      particle.pose = old.pose;
      particle.prior_x_angstrom = old.prior_x_angstrom;
      particle.prior_y_angstrom = old.prior_y_angstrom;
      if (!made_.empty()) particle.max_probability = old.max_probability;
    }
    made_.emplace_back(part.body, std::exchange(run.models, {}));
  }

  void end_iteration(Run& run) override {
    run.models = std::exchange(old_, {});
    if (run.schedule.converged) join_halves(run.models);
    const auto share = 1 / static_cast<double>(made_.size());
    Schedule& schedule = run.schedule;
    for (std::size_t half = 0; half < run.models.size(); ++half) {
      model::Model& model = run.models[half];
      for (Spectrum& noise : model.noise) std::ranges::fill(noise, 0);
      model.log_likelihood = model.mean_max_probability = 0;
      for (auto& [b, models] : made_) {
        model::Model& own = models[half];
        model.classes[b] = std::move(own.classes.front());
        model.classes[b].weight = 1;
        model.group_particles = own.group_particles;
        model.log_likelihood += share * own.log_likelihood;
        model.mean_max_probability += share * own.mean_max_probability;
        for (std::size_t g = 0; g < model.noise.size(); ++g) {
          for (std::size_t s = 0; s < model.noise[g].size(); ++s)
            model.noise[g][s] += share * own.noise[g][s];
        }
        const model::ClassModel& member = model.classes[b];
        schedule.angle_accuracy_degrees =
            std::min(schedule.angle_accuracy_degrees, member.angle_accuracy_degrees);
        schedule.shift_accuracy_angstrom =
            std::min(schedule.shift_accuracy_angstrom, member.shift_accuracy_angstrom);
      }
    }
    made_.clear();
  }

  [[nodiscard]] Part first() const override {
    return part(static_cast<int>(std::ranges::find(bodies_, false, &model::Body::is_fixed) -
                                 bodies_.begin()));
  }

 private:
  /// What a particle keeps while a body takes its place.
  struct Consensus {
    Pose pose;
    double prior_x_angstrom;
    double prior_y_angstrom;
    double max_probability;  ///< It ends as the first body's.
  };

  [[nodiscard]] int count() const { return static_cast<int>(bodies_.size()); }
  [[nodiscard]] Part part(int b) const { return {&bodies_[b].region, b}; }

  [[nodiscard]] std::vector<Volume> others_of(int b, const model::Model& model,
                                              bool shares_overlaps) const {
    std::vector<Volume> maps = model::masks_beside(bodies_, b);
    for (int other = 0; other < count(); ++other) {
      if (shares_overlaps) maps[other] = bodies_[other].region.mask;
      maps[other] = fourier::masked(std::move(maps[other]), model.classes[other].map);
    }
    maps.erase(maps.begin() + b);
    return maps;
  }

  void amend(expectation::ParticleTask& task, int b, const model::ParticleSet& set) const {
    const model::Particle& particle = set.particles[task.particle];
    const Pose& consensus = consensus_[task.particle].pose;
    for (int other = 0; other < count(); ++other) {
      if (other == b) continue;
      task.background.push_back(probe_of(static_cast<int>(task.background.size()),
                                         bodies_[other].pose(consensus, particle.bodies[other]),
                                         set.optics[particle.optics_group]));
    }
    const model::Body& body = bodies_[b];
    const Rotation whole = geometry::to_rotation(consensus.angles);
    task.anchor = {.centre = to_float(geometry::turn_of(
                       whole * geometry::transposed(geometry::to_rotation(particle.pose.angles)))),
                   .axis = to_float(geometry::applied(whole, body.axes.x)),
                   .precision_about_axis = precision_of(body.psi_sigma_degrees),
                   .precision_otherwise = precision_of(body.direction_sigma_degrees)};
  }

  /// A body that is never refined ends as the mean of its two maps.
  static void join_halves(std::vector<model::Model>& models) {
    for (std::size_t b = 0; b < models.front().classes.size(); ++b) {
      std::vector<float>& voxels = models.front().classes[b].map.voxels;
      std::ranges::transform(voxels, models.back().classes[b].map.voxels, voxels.begin(),
                             [](float first, float second) { return (first + second) / 2; });
    }
    models.pop_back();
  }

  std::vector<model::Body> bodies_;
  geometry::PointGroup symmetry_;
  std::vector<model::Model> old_;
  std::vector<std::pair<int, std::vector<model::Model>>> made_;  ///< By body.
  std::vector<Consensus> consensus_;
};

}  // namespace

std::vector<model::Body> bodies_of(const Run& run) {
  const PartSettings& parts = run.settings.parts;
  std::vector<model::Body> bodies = model::read_bodies(
      parts.bodies_path, [&](const std::string& path) { return read_mask(path, run.particles); });
  if (const model::Model& model = run.models.front();
      model.has_bodies && model.classes.size() != bodies.size()) {
    throw Error(fmt::format("{} lists {} bodies, but the run has {}.", parts.bodies_path,
                            bodies.size(), model.classes.size()),
                "restore that file, or start again from the consensus run.");
  }
  if (parts.shares_overlaps) model::share_overlaps(bodies);
  return bodies;
}

std::unique_ptr<Parts> make_bodies(const Run& run) { return std::make_unique<Bodies>(run); }

}  // namespace verglas::refine
