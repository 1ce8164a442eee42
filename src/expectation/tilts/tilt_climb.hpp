#pragma once

// The exact part of a subtomogram's search. Each start climbs to its peak on the tilts themselves,
// from low resolution to high. The posterior is then a Gaussian about each peak that is left.

#include "pose_prior.hpp"
#include "tilt_search.hpp"

namespace verglas::expectation {

/// Three turns about the map's axes, in radians, and then three shifts in Angstroms.
using Move = Eigen::Vector<double, 6>;
using Stiffness = Eigen::Matrix<double, 6, 6>;

struct Peak {
  TiltPose pose;
  double log_height = 0;
  Stiffness curvature = Stiffness::Zero();  ///< Of the likelihood alone.
  Stiffness precision = Stiffness::Identity();
  double shift_curvature = 0;  ///< Along both axes of all tilts, for kernels::PoseList's blurs.
  double weight = 0;           ///< Its share of the posterior, once the climb has ended.
  bool has_settled = false;
  Move last_gradient = Move::Zero();  ///< This and the next are 0 after a change of resolution.
  Move last_move = Move::Zero();

  [[nodiscard]] TiltPose moved(const Move& move) const {
    return {pose.class_index, after_turn(pose.rotation, move.head<3>()),
            pose.origin_angstrom + move.tail<3>()};
  }
  [[nodiscard]] double log_mass() const {
    return log_height - std::log(precision.determinant()) / 2;
  }
};

class TiltClimb {
 public:
  /// The most peaks that a particle has at once.
  [[nodiscard]] static Index most_peaks(int classes) { return std::max(24, 4 * classes) + classes; }
  /// What it needs of its frame for a while.
  [[nodiscard]] static Index scratch_bytes(Index tilts, int classes);

  /// All must outlive the climb.
  TiltClimb(const device::Context& context, const TiltSearch& search, const PreparedTilts& batch,
            std::span<const PosePrior> priors, View<std::byte> slab_room);

  /// Each particle's peaks, the heaviest first. One without any could not be scored.
  [[nodiscard]] std::vector<std::vector<Peak>> run(memory::Frame& frame,
                                                   std::span<const TiltSearch::Starts> starts);

 private:
  /// One Gauss-Newton step of all peaks that have not settled. False if there were none.
  bool step(memory::Frame& frame, int radius);
  void take_step(Index particle, Peak& peak, std::span<const float> slopes, int radius) const;
  /// Keeps the distinct peaks within `depth` nats of each particle's best, and at most so many.
  void prune(double depth, Index most);
  void unsettle();

  const device::Context& context_;
  const TiltSearch& search_;
  const PreparedTilts& batch_;
  std::span<const PosePrior> priors_;
  View<std::byte> slab_room_;
  std::vector<double> scales_;
  std::vector<std::vector<Peak>> peaks_;
};

}  // namespace verglas::expectation
