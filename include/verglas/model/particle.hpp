#pragma once

#include <array>
#include <cmath>
#include <cstdint>
#include <memory>
#include <vector>

#include "kernels/formulas/ctf.hpp"
#include "kernels/formulas/stretch.hpp"
#include "verglas/geometry/pose.hpp"

namespace verglas::model {

/// What RELION writes for an accuracy, a resolution or a prior that is not known.
inline constexpr double kUnknown = 999;

struct ImageGrid {
  int box = 0;
  double pixel_angstrom = 0;

  [[nodiscard]] double box_angstrom() const { return box * pixel_angstrom; }
};

struct OpticsGroup {
  double voltage_kv = 300;
  double spherical_aberration_mm = 2.7;
  double amplitude_contrast = 0.1;
  int box = 0;  ///< This and the next are those of its stacks.
  double pixel_angstrom = 0;
  /// Its images are cropped or padded to this, which has about the map's field of view.
  ImageGrid window{};
  int last_shell = 0;  ///< Of the map, that its images reach.
  kernels::Stretch stretch{};
  std::vector<float> filter{};       ///< On each shell of its images, if detectors differ.
  std::vector<float> aberrations{};  ///< See kernels/formulas/aberration.hpp.
  std::vector<double>
      mean_transfers{};  ///< Of tilt series: the mean square of the CTF in each shell.
  bool premultiplied = false;
  bool ctf_corrected = false;

  [[nodiscard]] double wavelength_angstrom() const;
  /// Its images are as the microscope made them.
  [[nodiscard]] bool has_plain_ctf() const { return !premultiplied && !ctf_corrected; }
};

/// A particle's own part of the CTF.
struct Defocus {
  double u_angstrom = 0;
  double v_angstrom = 0;
  double angle_degrees = 0;
  double phase_shift_degrees = 0;
  double b_factor = 0;
  double scale = 1;

  [[nodiscard]] double mean_angstrom() const { return (u_angstrom + v_angstrom) / 2; }
  /// Half the difference, as the cosine and sine of twice the angle have it.
  [[nodiscard]] std::array<double, 2> astigmatism_angstrom() const;
  /// Keeps U and V in their order, and the angle near its old value.
  void set(double mean, std::array<double, 2> astigmatism);
};

kernels::Ctf make_ctf(const OpticsGroup& optics, const Defocus& defocus, double box_angstrom);

struct ImageLocation {
  int stack = 0;
  int image = 0;         ///< From 0.
  Index copy = -1;       ///< Its number among the images that the job keeps, if it is one of them.
  std::int16_t box = 0;  ///< This and the next are its optics group's.
  std::int16_t window = 0;
  std::uint32_t fingerprint = 0;  ///< Of its pixels when the job began, once they have been read.
  /// A subtomogram is all the images of its stack. They are kept and checked as one, and read one
  /// by one.
  std::int16_t tilts = 1;
  std::int16_t tilt = 0;
};

struct Subtomogram;

/// A row of the particle table. Indices count from 0.
struct Particle {
  ImageLocation location;
  int optics_group = 0;
  int scale_group = 0;
  int half = 0;
  Defocus defocus;
  double prior_x_angstrom = 0;  ///< The centre of the prior on the origin.
  double prior_y_angstrom = 0;
  double prior_z_angstrom = 0;
  std::array<float, 3> prior_angles{NAN, NAN,
                                    NAN};  ///< rot, tilt and psi, where the file has them.
  float reversed_share = 0.5;              ///< The prior weight of a filament's other polarity.
  geometry::Pose pose;
  int class_index = -1;
  double norm = 1;
  double weight = 1;  ///< In the sums, if particles are weighted.
  double log_likelihood = 0;
  double max_probability = 0;
  int significant_samples = 0;
  /// In a multi-body run, how each body differs from that pose; see bodies.hpp.
  std::vector<geometry::Pose> bodies{};
  std::shared_ptr<const Subtomogram> subtomogram{};  ///< Null for a single particle.
};

}  // namespace verglas::model
