#include "pose_prior.hpp"

namespace verglas::expectation {

geometry::Rotation after_turn(const geometry::Rotation& rotation, const Eigen::Vector3d& turn) {
  const Eigen::Matrix3d own = Eigen::AngleAxisd(turn.norm(), turn.normalized()).toRotationMatrix();
  const auto turned = [&](const geometry::Direction& row) {
    const Eigen::Vector3d v = own * Eigen::Vector3d(row.x, row.y, row.z);
    return geometry::Direction{v.x(), v.y(), v.z()};
  };
  return {turned(rotation.x), turned(rotation.y), turned(rotation.z)};
}

PosePrior::PosePrior(const SearchSettings& settings, const geometry::PointGroup& symmetry,
                     const ParticleTask& task)
    : settings_(settings),
      symmetry_(symmetry),
      task_(task),
      centre_(geometry::to_rotation(task.angles)) {
  const auto [rot, tilt, psi] = settings.sampling.sigmas_degrees();
  const auto precision = [&](double sigma) {
    return sigma > 0 && !settings.sampling.keeps_angles() ? 1 / geometry::radians(sigma) : 0;
  };
  is_cone_ = std::min({rot, tilt, psi}) > 0;
  precisions_ << precision(is_cone_ ? std::max(rot, tilt) : rot),
      precision(is_cone_ ? std::max(rot, tilt) : tilt), precision(psi);
}

TiltPose PosePrior::last(int class_index) const {
  return {class_index,
          centre_,
          {task_.origin_x_angstrom, task_.origin_y_angstrom, task_.origin_z_angstrom}};
}

bool PosePrior::allows(int class_index) const {
  return task_.only_class < 0 ? settings_.classes[class_index].weight > 0
                              : task_.only_class == class_index;
}

double PosePrior::log_class_prior(int class_index) const {
  // As in RELION, a local search ignores the sizes of the classes.
  if (settings_.correlate || task_.only_class >= 0 ||
      (settings_.sampling.is_local() && !settings_.sampling.skips_angles))
    return 0;
  return std::log(settings_.classes[class_index].weight *
                  static_cast<double>(settings_.classes.size()));
}

Eigen::Vector3d PosePrior::misfit(const geometry::Rotation& rotation, double slack) const {
  if (has_free_angles()) return Eigen::Vector3d::Zero();
  Eigen::Array3d off;
  if (is_cone_) {
    const auto [x, y, z] = geometry::turn_of(rotation * geometry::transposed(centre_));
    off << x, y, z;
  } else {
    const auto [rot, tilt, psi] = geometry::to_angles(rotation);
    const geometry::EulerAngles& own = task_.angles;
    off << std::remainder(rot - own.rot, 360), tilt - own.tilt, std::remainder(psi - own.psi, 360);
    off *= geometry::radians(1);
  }
  return off.sign() * (off.abs() - slack).max(0) * precisions_.array();
}

geometry::Rotation PosePrior::nearest_mate(const geometry::Rotation& rotation) const {
  if (is_cone_ || has_free_angles()) return symmetry_.mate_nearest(rotation, centre_);
  return rotation * std::ranges::min(symmetry_.rotations(), {}, [&](const geometry::Rotation& own) {
           return misfit(rotation * own).squaredNorm();
         });
}

Eigen::Vector3d PosePrior::misfit(const Eigen::Vector3d& origin_angstrom) const {
  return (origin_angstrom -
          Eigen::Vector3d(task_.prior_x_angstrom, task_.prior_y_angstrom, task_.prior_z_angstrom)) /
         offset_sigma_angstrom();
}

}  // namespace verglas::expectation
