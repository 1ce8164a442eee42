#include "local_scorer.hpp"

#include <algorithm>
#include <cmath>

#include "priors.hpp"

namespace verglas::expectation {
namespace {

using geometry::dot;
using geometry::Rotation;
using kernels::kTile;
using kernels::Vector3;

constexpr Vector3<float> kNowhere{1e6F, 0, 0};

float squared_length(Vector3<float> v) { return v.x * v.x + v.y * v.y + v.z * v.z; }

/// Measures how far a grid orientation is turned from a particle's pose, or from the nearest of its
/// symmetry mates. Euler angles will not do: near a pole, rot turns the image as psi does.
class Compass {
 public:
  Compass(const SearchPlan& plan, const ParticleTask& task)
      : grid_(plan.grid),
        step_(geometry::radians(geometry::angular_step_degrees(plan.grid.order()))),
        psi_count_(plan.settings.sampling.psi_count()) {
    const Rotation undo = geometry::transposed(plan.settings.sampling.angular_grid().perturbation);
    const Rotation pose = geometry::to_rotation(task.angles);
    for (const Rotation& rotation : grid_.symmetry().rotations())
      mates_.push_back(pose * rotation * undo);
  }

  Vector3<float> place(const kernels::Candidate& candidate) {
    if (candidate.direction != direction_) aim_at(candidate.direction);
    Vector3<float> nearest = kNowhere;
    for (Vector3<float> place : at_psi_zero_) {
      const auto turn = static_cast<float>(psi_count_);
      place.z += static_cast<float>(candidate.psi);
      place.z -= turn * std::floor(place.z / turn + 0.5F);
      if (squared_length(place) < squared_length(nearest)) nearest = place;
    }
    return nearest;
  }

 private:
  void aim_at(int direction) {
    constexpr double kFarthestSteps = 8;
    direction_ = direction;
    const geometry::GridDirection& row = grid_.directions()[direction];
    const Rotation own = geometry::to_rotation({row.rot_degrees, row.tilt_degrees, 0});
    const double least_cosine = std::cos(std::min(kFarthestSteps * step_, kernels::kPi / 2));
    at_psi_zero_.clear();
    for (const Rotation& mate : mates_) {
      if (dot(own.z, mate.z) < least_cosine) continue;
      const double twist = std::atan2(dot(own.x, mate.y) - dot(own.y, mate.x),
                                      dot(own.x, mate.x) + dot(own.y, mate.y));
      at_psi_zero_.push_back({static_cast<float>(dot(own.z, mate.x) / step_),
                              static_cast<float>(dot(own.z, mate.y) / step_),
                              static_cast<float>(twist / (2 * kernels::kPi) * psi_count_)});
    }
  }

  const geometry::DirectionGrid& grid_;
  double step_;
  int psi_count_;
  std::vector<Rotation> mates_;
  int direction_ = -1;
  std::vector<Vector3<float>> at_psi_zero_;
};

}  // namespace

LocalScorer::LocalScorer(const SearchPlan& plan, std::span<const ParticleTask> tasks,
                         const std::vector<bool>& is_wanted)
    : plan_(plan) {
  const bool is_local = plan.settings.sampling.is_local();
  const auto all =
      is_local ? std::vector<kernels::Candidate>() : global_candidates(plan.settings, plan.grid);
  for (const ParticleTask& task : tasks) {
    const Index first = std::ssize(candidates_);
    if (!is_wanted[segments_.size()]) {
      segments_.push_back({first / kTile, 0, first});
      continue;
    }
    candidates_.insert(candidates_.end(), all.begin(), all.end());
    if (is_local) append_local_candidates(plan.settings, plan.grid, task, candidates_);
    tile_particles_.resize(candidates_.size() / kTile, static_cast<int>(segments_.size()));
    if (plan.frontier_margin) add_prospects(task, first);
    segments_.push_back({first / kTile, (std::ssize(candidates_) - first) / kTile, first});
  }
}

void LocalScorer::add_prospects(const ParticleTask& task, Index first_candidate) {
  Compass compass(plan_, task);
  for (Index i = first_candidate; i < std::ssize(candidates_);) {
    const Index first = i;
    for (; i < std::ssize(candidates_) &&
           candidates_[i].class_index == candidates_[first].class_index;
         ++i) {
      const bool is_filler = candidates_[i].log_prior == kernels::kImpossible;
      prospects_.push_back({candidates_[i], is_filler ? kNowhere : compass.place(candidates_[i])});
    }
    std::sort(prospects_.begin() + first, prospects_.end(), [](const auto& a, const auto& b) {
      return squared_length(a.place) < squared_length(b.place);
    });
    neighbourhoods_.push_back(
        {first / kTile, static_cast<int>((i - first) / kTile), static_cast<int>(segments_.size())});
  }
}

kernels::GrowFrontier LocalScorer::take_arrays(memory::Frame& frame) const {
  kernels::GrowFrontier arrays{};
  if (!plan_.frontier_margin) {
    arrays.candidates = frame.copy_of(candidates_);
    arrays.tile_particles = frame.copy_of(tile_particles_);
    return arrays;
  }
  arrays.neighbourhoods = frame.copy_of(neighbourhoods_);
  arrays.prospects = frame.copy_of(prospects_);
  arrays.states = frame.take<int>(std::ssize(prospects_));
  arrays.tried = frame.take<kernels::Tried>(std::ssize(prospects_));
  arrays.tiles_taken = frame.take<int>(std::ssize(neighbourhoods_));
  arrays.candidates = frame.take<kernels::Candidate>(std::ssize(prospects_));
  arrays.tile_particles = frame.take<int>(std::ssize(tile_particles_));
  return arrays;
}

void LocalScorer::score(const device::Context& context, kernels::GrowFrontier arrays,
                        View<std::byte> slab_room, std::span<const kernels::Scoring> scorings,
                        View<float> scores) const {
  const auto score_tiles = [&] {
    device::sweep(context, plan_.references, slab_room, [&](const kernels::References& part) {
      for (const kernels::Scoring& scoring : scorings) {
        context.launch(kernels::ScoreCandidates{.scoring = scoring,
                                                .references = part,
                                                .tile_particles = arrays.tile_particles,
                                                .scores = scores});
      }
    });
  };
  if (!plan_.frontier_margin) return score_tiles();
  arrays.width = static_cast<int>(plan_.shifts.size());
  arrays.margin = *plan_.frontier_margin;
  arrays.scores = scores;
  for (; arrays.round < kernels::GrowFrontier::kRounds; ++arrays.round) {
    context.launch(arrays);
    score_tiles();
  }
}

}  // namespace verglas::expectation
