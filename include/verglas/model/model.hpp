#pragma once

#include <vector>

#include "verglas/base/volume.hpp"
#include "verglas/geometry/helix.hpp"
#include "verglas/model/particle.hpp"

namespace verglas::model {

inline constexpr int kMostClasses = 999;

/// Variances are those of one real component.
struct ClassSpectra {
  Spectrum ssnr;
  Spectrum fsc;
  Spectrum completeness;
  Spectrum noise;   ///< Of the reconstruction.
  Spectrum signal;  ///< tau^2.

  static ClassSpectra zeros(int box) {
    const Spectrum zero(box / 2 + 1);
    return {zero, zero, zero, zero, zero};
  }

  /// The shell before the first whose SSNR is below 1.
  [[nodiscard]] int resolved_shell() const {
    int shell = 1;
    while (shell < std::ssize(ssnr) - 1 && ssnr[shell] >= 1) ++shell;
    return shell - 1;
  }
};

struct ClassModel {
  Volume map;
  ClassSpectra spectra;
  double weight = 1;
  std::vector<double> direction_weights{};  ///< For each coarse direction; they sum to `weight`.
  double angle_accuracy_degrees = 0;
  double shift_accuracy_angstrom = 0;
  /// Of gradient steps, once there has been one: the running mean of each half's gradient, as a
  /// map, and that of their squared relative difference, laid out as a half transform.
  std::vector<Volume> moments{};
  geometry::Direction body_direction{};  ///< Of a body, towards the one that it is relative to.
  bool is_body_fixed = false;            ///< For now, since its poses are as good as they get.
  geometry::Screw screw{};               ///< Of a helix.
};

/// All that is estimated from one half set, or from all particles of a run without halves.
struct Model {
  std::vector<ClassModel> classes;
  bool has_bodies = false;      ///< Then the classes are those, each with a weight of 1.
  std::vector<Spectrum> noise;  ///< sigma^2, for each optics group.
  std::vector<double> group_scales;
  std::vector<Index> group_particles;
  double mean_norm = 1;
  double offset_sigma_angstrom = 10;
  double log_likelihood = 0;
  double mean_max_probability = 0;

  /// In the names of files and blocks.
  [[nodiscard]] const char* member_word() const { return has_bodies ? "body" : "class"; }
  [[nodiscard]] const char* members_block() const {
    return has_bodies ? "model_bodies" : "model_classes";
  }

  void make_directions_uniform(std::size_t directions) {
    for (ClassModel& member : classes) {
      member.direction_weights.assign(directions, member.weight / static_cast<double>(directions));
    }
  }
};

}  // namespace verglas::model
