#pragma once

// The master's part of the expectation step.

#include "gathered_sums.hpp"
#include "node_setup.hpp"

namespace verglas::refine {

/// Puts the models' maps into every node's window.
void share_maps(Workers& workers, std::span<const model::Model> models, const NodeMap& nodes);

struct Loaded {
  double seconds;   ///< That the slowest worker took.
  PoseBytes poses;  ///< What they were told of the search, which decides where its volumes live.
};

/// Readies every worker for the half that it will start on, with its references if there is a
/// search.
Loaded load_references(Workers& workers, const PassPlan& plan, PoseBytes poses);

enum class Pause : std::uint8_t { kNo, kSoon, kAtOnce };

/// A whole pass, or what lies between two of its checkpoints.
struct PartOfPass {
  std::vector<HalfOutcome> halves;
  Dispatcher::Counts counts;
};

/// Hands out the rows that `done` lacks, until none is left or `watch` asks for a pause. That is
/// called many times a second, and at the end.
PartOfPass run_part_of_pass(Workers& workers, const Nodes& nodes, const Tasks& tasks, Loaded loaded,
                            const std::vector<maximization::Evidence>& done,
                            const std::function<Pause(const Dispatcher&)>& watch);

/// All of a pass without a search.
std::vector<HalfOutcome> pass_at_given_poses(Workers& workers, const Nodes& nodes,
                                             const Tasks& tasks);
/// The sums of such a pass.
GatheredSums gather_symmetrised(Workers& workers, const Tasks& tasks,
                                const std::vector<HalfOutcome>& halves);
/// Both in turn.
GatheredSums insert_at_given_poses(Workers& workers, const Nodes& nodes, const Tasks& tasks);

}  // namespace verglas::refine
