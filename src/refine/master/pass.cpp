#include "pass.hpp"

#include <algorithm>
#include <cmath>

#include "verglas/base/stopwatch.hpp"

namespace verglas::refine {
namespace {

constexpr double kTickSeconds = 0.02;

LoadReferences references_for(const Workers& workers, const PassPlan& plan, int worker, int half,
                              PoseBytes poses) {
  const Index place = std::ranges::find(workers.active(), worker) - workers.active().begin();
  return {
      .model = plan.needs_maps() ? plan.sums.model_of(plan.swaps_references ? 1 - half : half) : -1,
      .shells = plan.sums.grid.shells,
      .poses = poses,
      .reconstructs = plan.sums.exact || place < plan.sums.volumes()};
}

/// [half][node].
std::vector<std::vector<std::deque<Index>>> queue_rows(
    const PassPlan& plan, const std::vector<model::Particle>& particles, const Nodes& nodes,
    const std::vector<maximization::Evidence>& done) {
  std::vector<bool> is_done(particles.size());
  for (const maximization::Evidence& half : done) {
    for (const model::ParticleFit& fit : half.fits.particles) is_done[fit.particle] = true;
  }
  // Neighbouring views share cache lines of the volumes. Images on disk are better read in file
  // order.
  const bool by_view = nodes.images.in_memory() == nodes.images.images && plan.knows_views;
  std::vector<std::pair<float, Index>> order;
  for (const Index row : plan.rows) {
    const geometry::EulerAngles& angles = particles[row].pose.angles;
    const long band = std::lround(angles.tilt / 8);
    const double place =
        360.0 * static_cast<double>(band) + (band % 2 == 0 ? angles.rot : -angles.rot);
    if (!is_done[row]) order.emplace_back(place, row);
  }
  if (by_view) std::sort(order.begin(), order.end());
  std::vector queues(plan.sums.halves(), std::vector<std::deque<Index>>(nodes.map.nodes()));
  for (const auto& [place, row] : order)
    queues[plan.sums.half_of(row, particles[row])][nodes.images.row_nodes[row]].push_back(row);
  return queues;
}

}  // namespace

void share_maps(Workers& workers, std::span<const model::Model> models, const NodeMap& nodes) {
  Index index = 0;
  for (const model::Model& model : models) {
    for (const model::ClassModel& member : model.classes)
      workers.send(0, ShareMap{index++, member.map.voxels});
  }
  for (; index > 0; --index) {
    for (const std::vector<int>& node : nodes.members) workers.await<Done>(node.front());
  }
}

Loaded load_references(Workers& workers, const PassPlan& plan, PoseBytes poses) {
  const std::vector<int> active = workers.active();
  const int halves = plan.sums.halves();
  double slowest = 0;
  for (const ReferencesLoaded& loaded : workers.ask_each<ReferencesLoaded>(
           static_cast<int>(active.size()), [&](int i) { return active[i]; },
           [&](int i) { return references_for(workers, plan, active[i], i % halves, poses); })) {
    slowest = std::max(slowest, loaded.seconds);
  }
  return {slowest, poses};
}

PartOfPass run_part_of_pass(Workers& workers, const Nodes& nodes, const Tasks& tasks, Loaded loaded,
                            const std::vector<maximization::Evidence>& done,
                            const std::function<Pause(const Dispatcher&)>& watch) {
  Dispatcher::Plan plan{.rows = queue_rows(tasks.plan, tasks.set.particles, nodes, done),
                        .nodes = nodes.map,
                        .workers = workers.active(),
                        .load_seconds = loaded.seconds};
  std::vector<BeginHalf> beginnings(tasks.plan.sums.halves());
  for (int half = 0; half < std::ssize(beginnings); ++half) beginnings[half] = tasks.begin(half);
  const Stopwatch clock;
  Dispatcher dispatcher(
      std::move(plan),
      {.send = [&](int worker, const Command& command) { workers.send(worker, command); },
       .load =
           [&](int worker, int half) {
             return references_for(workers, tasks.plan, worker, half, loaded.poses);
           },
       .begin = [&](int half) { return beginnings[half]; },
       .task = [&](Index row) { return tasks.task_for(row); }});
  Pause pause = Pause::kNo;
  for (double next_tick = 0, heard_at = 0; !dispatcher.has_ended();) {
    if (clock.seconds() >= next_tick) {
      next_tick = clock.seconds() + kTickSeconds;
      dispatcher.help_stragglers(clock.seconds());
      if (const Pause wanted = watch(dispatcher); wanted > pause) {
        pause = wanted;
        dispatcher.wind_down(pause == Pause::kAtOnce, clock.seconds());
      }
    }
    try {
      if (auto reply = workers.next_within(kTickSeconds)) {
        heard_at = clock.seconds();
        if (auto* batch = std::get_if<BatchDone>(&reply->second);
            batch != nullptr && tasks.plan.take_values) {
          tasks.plan.take_values(batch->fit);
          batch->fit.values = std::vector<float>();
        }
        dispatcher.take(reply->first, std::move(reply->second), heard_at);
      } else if (clock.seconds() > heard_at + kSecondsBeforeWarning) {
        heard_at = clock.seconds();
        warn_of_long_wait(dispatcher.slowest_worker());
      }
    } catch (const WorkerLost& loss) {
      dispatcher.lose(loss.worker, clock.seconds());
    }
  }
  std::ignore = watch(dispatcher);
  return {dispatcher.outcomes(), dispatcher.counts()};
}

std::vector<HalfOutcome> pass_at_given_poses(Workers& workers, const Nodes& nodes,
                                             const Tasks& tasks) {
  const Loaded loaded = load_references(workers, tasks.plan, {});
  const auto never_pause = [](const Dispatcher&) { return Pause::kNo; };
  return run_part_of_pass(workers, nodes, tasks, loaded, {}, never_pause).halves;
}

GatheredSums gather_symmetrised(Workers& workers, const Tasks& tasks,
                                const std::vector<HalfOutcome>& halves) {
  GatheredSums sums(workers, tasks.plan.sums);
  sums.gather(halves, {});
  sums.narrow(tasks);
  sums.symmetrise(tasks.models);
  return sums;
}

GatheredSums insert_at_given_poses(Workers& workers, const Nodes& nodes, const Tasks& tasks) {
  return gather_symmetrised(workers, tasks, pass_at_given_poses(workers, nodes, tasks));
}

}  // namespace verglas::refine
