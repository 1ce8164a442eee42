// Poses as values: what passes from the stages that find them to those that use them.

#pragma once

#include "kernels/search_types.hpp"

namespace verglas::kernels {

struct alignas(16) WeightedPose {
  int particle;  ///< Its place in the batch.
  int class_index;
  Angles<float> angles;
  float weight;
  Complex shift;  ///< x + i y, from where the image was prepared.

  [[nodiscard]] VERGLAS_HOST_DEVICE bool shares_slice_with(const WeightedPose& other) const {
    return particle == other.particle && class_index == other.class_index &&
           angles.rot == other.angles.rot && angles.tilt == other.angles.tilt &&
           angles.psi == other.angles.psi;
  }
};

/// A pose at which to compare a particle with one of the volumes.
struct Probe {
  int particle;  ///< Its place in the batch.
  int class_index;
  Matrix3<float> rotation;
  Complex turns;  ///< What its shift does to kx = 1, and to ky = 1.
};

/// Any poses, in any order. Neighbours that share a slice cost little more than one.
struct PoseList {
  View<const WeightedPose> poses;
  Matrix3<float> frame{};  ///< Turns the map before the angles of each pose do.
  float shift_turns = 0;   ///< The phase that a shift of 1 gives to Fourier index 1.
  /// If given, each particle's image fades by exp(-blur |k|^2), which stands for the poses around
  /// the listed ones.
  View<const float> blurs{};

  [[nodiscard]] VERGLAS_HOST_DEVICE Matrix3<float> rotation(const WeightedPose& pose) const {
    return euler_matrix(pose.angles.rot, pose.angles.tilt, pose.angles.psi) * frame;
  }
};

}  // namespace verglas::kernels
