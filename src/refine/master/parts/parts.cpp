#include "parts.hpp"

namespace verglas::refine {

std::unique_ptr<Parts> parts_of(const Run& run) {
  if (!run.settings.parts.bodies_path.empty()) return make_bodies(run);
  if (!run.settings.parts.focus_path.empty()) return make_focus(run);
  return std::make_unique<Parts>();
}

void plan_subtraction(IterationPlan& plan, std::function<std::vector<Volume>(int)> backgrounds) {
  MapChain steps;
  steps.add([](MapWork& work) {
    work.for_each_class([&](model::ClassModel& member) {
      member.map = fourier::masked(std::move(member.map), work.part.region->mask);
      work.part.move_to_middle(member.map);
    });
  });
  steps.add(plan.references);
  // The workers find them after the classes.
  steps.add([others = std::move(backgrounds)](MapWork& work) {
    for (int half = 0; half < std::ssize(work.models); ++half) {
      for (Volume& map : others(half)) work.models[half].classes.push_back({std::move(map), {}});
    }
  });
  plan.references = std::move(steps);
}

}  // namespace verglas::refine
