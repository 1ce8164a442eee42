#pragma once

#include <Eigen/Dense>

#include "verglas/expectation/settings.hpp"

namespace verglas::expectation {

/// A subtomogram's class, rotation and origin.
struct TiltPose {
  int class_index;
  geometry::Rotation rotation;
  Eigen::Vector3d origin_angstrom;
};

/// The rotation after a small turn about the map's axes, as kernels::Slopes counts it.
geometry::Rotation after_turn(const geometry::Rotation& rotation, const Eigen::Vector3d& turn);

/// The priors of one subtomogram.
class PosePrior {
 public:
  /// All three must outlive it.
  PosePrior(const SearchSettings& settings, const geometry::PointGroup& symmetry,
            const ParticleTask& task);

  /// The pose that it had.
  [[nodiscard]] TiltPose last(int class_index) const;
  [[nodiscard]] bool allows(int class_index) const;
  [[nodiscard]] double log_class_prior(int class_index) const;
  [[nodiscard]] bool has_free_angles() const { return precisions_.isZero(); }

  /// How far a rotation is from the centre, in sigmas. Each angle is first brought `slack` radians
  /// nearer.
  [[nodiscard]] Eigen::Vector3d misfit(const geometry::Rotation& rotation, double slack = 0) const;
  /// The same view, where that is least.
  [[nodiscard]] geometry::Rotation nearest_mate(const geometry::Rotation& rotation) const;
  /// Likewise for an origin.
  [[nodiscard]] Eigen::Vector3d misfit(const Eigen::Vector3d& origin_angstrom) const;
  [[nodiscard]] double offset_sigma_angstrom() const { return settings_.offset_sigma_angstrom; }

 private:
  const SearchSettings& settings_;
  const geometry::PointGroup& symmetry_;
  const ParticleTask& task_;
  geometry::Rotation centre_;
  bool is_cone_;  ///< All three angles have a prior, which is then taken on the turn from the
                  ///< centre.
  Eigen::Vector3d precisions_;  ///< 1 / sigma, in radians.
};

}  // namespace verglas::expectation
