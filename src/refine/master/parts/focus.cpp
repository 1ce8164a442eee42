// Focused refinement and classification. All but one region is subtracted, as the run that was
// focused had it.

#include "parts.hpp"
#include "start.hpp"

namespace verglas::refine {
namespace {

class Focus : public Parts {
 public:
  explicit Focus(const Run& run)
      : region_(read_mask(run.settings.parts.focus_path, run.particles)) {}

  std::vector<Part> begin_iteration(Run& run) override {
    // Only now, since particles may have been set aside.
    if (rests_.empty()) rests_ = read_rest_poses(run);
    return {first()};
  }

  void enter(Run& run, IterationPlan& plan) override {
    std::vector<model::Particle>& particles = run.particles.particles;
    for (std::size_t row = 0; row < particles.size(); ++row) {
      particles[row].pose = model::about(region_.centre_angstrom(), particles[row].pose);
      const geometry::Pose usual = model::about(region_.centre_angstrom(), rests_[row].pose);
      particles[row].prior_x_angstrom = usual.origin_x_angstrom;
      particles[row].prior_y_angstrom = usual.origin_y_angstrom;
    }
    plan.pass.subtraction = expectation::Subtraction::kThroughout;
    plan.pass.background_parts = 1;
    plan.pass.amend = [this, &set = run.particles,
                       before = plan.pass.amend](expectation::ParticleTask& task) {
      if (before) before(task);
      const RestPose& rest = rests_[task.particle];
      task.background = {
          probe_of(rest.class_index, rest.pose, set.optics[task.first_image().optics_group])};
    };
    const Index each = std::ssize(*run.rest.maps) / std::ssize(run.models);
    plan_subtraction(plan, [each, maps = run.rest.maps](int half) {
      return std::vector(maps->begin() + half * each, maps->begin() + (half + 1) * each);
    });
  }

  void leave(Run& run, Part /*part*/) override {
    for (model::Particle& particle : run.particles.particles)
      particle.pose = model::about(scaled(region_.centre_angstrom(), -1.0), particle.pose);
  }

  [[nodiscard]] Part first() const override { return {&region_}; }

 private:
  model::Region region_;
  std::vector<RestPose> rests_;
};

}  // namespace

std::unique_ptr<Parts> make_focus(const Run& run) { return std::make_unique<Focus>(run); }

}  // namespace verglas::refine
