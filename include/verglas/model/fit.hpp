#pragma once

// What the expectation step learns from a batch, apart from the weighted sums.

#include <array>
#include <vector>

#include "verglas/base/volume.hpp"
#include "verglas/geometry/pose.hpp"
#include "verglas/model/optics_evidence.hpp"

namespace verglas::model {

struct ParticleFit {
  Index particle = 0;   ///< Its row.
  geometry::Pose pose;  ///< The best fine sample.
  int class_index = 0;
  int significant_samples = 0;  ///< Of the coarse pass.
  double log_likelihood = 0;
  double max_probability = 0;
  // The rest are sums over the significant poses, weighted by their posterior.
  double weight = 0;
  double offset_squared_angstrom = 0;  ///< From the centre of the prior.
  double residual = 0;                 ///< |X - Y|^2 over all shells.
  double scale_cross = 0;              ///< Re(X conj Y0) over the shells with a strong signal.
  double scale_norm = 0;               ///< |Y0|^2 over the same shells. Y0 has no group scale.
  /// Re(X conj Y) and |Y|^2, over sigma^2, for three bands from low to high resolution. Their ratio
  /// is the share of the predicted signal that the image has.
  std::array<double, 3> band_cross{};
  std::array<double, 3> band_norm{};
  /// In the first two, the power that no share of it explains, over that of the noise.
  std::array<float, 2> band_residual{};
};

struct BatchFit {
  std::vector<ParticleFit> particles;
  std::vector<Spectrum> residuals;  ///< |X - Y|^2 by optics group and shell.
  std::vector<CtfEvidence> ctfs{};  ///< If the pass measures the optics.
  /// Of a pass that only subtracts, or fits components: those of each particle in turn.
  std::vector<float> values{};
  std::vector<double> overlaps{};  ///< Of those components, [row][column], summed over particles.
};

/// The pixels of each shell in a half plane, counting each Friedel pair once.
Spectrum pixels_per_shell(int box);

}  // namespace verglas::model
