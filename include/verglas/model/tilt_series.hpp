// Subtomograms as stacks of tilts (Zivanov et al. 2022; Burt et al. 2024), in RELION's terms.

#pragma once

#include "verglas/base/volume.hpp"
#include "verglas/geometry/rotation.hpp"
#include "verglas/model/particle_set.hpp"

namespace verglas::model {

struct Tilt {
  geometry::Rotation rotation;  ///< From the tomogram's frame to the image's.
  Defocus defocus;              ///< At the tomogram's centre.
  double dose;                  ///< Before this image; 0 if the B-factor stands for it.
};

struct Tomogram {
  double defocus_slope;  ///< With the sign of its hand.
  std::vector<Tilt> tilts;
};

struct Subtomogram {
  std::shared_ptr<const Tomogram> tomogram;
  geometry::Rotation frame;               ///< From the subtomogram's frame to the tomogram's.
  geometry::Direction position_angstrom;  ///< From the tomogram's centre.
  std::vector<std::int16_t> visible;      ///< The tilts that show it.
  /// RELION's stacks hold the visible tilts alone. Warp's hold a blank for each of the others.
  bool has_blanks = false;

  /// Where the stack has the image of `visible[index]`.
  [[nodiscard]] std::int16_t section_of(std::size_t index) const {
    return has_blanks ? visible[index] : static_cast<std::int16_t>(index);
  }

  /// What its depth adds to the defocus of the tomogram's centre, in one tilt.
  [[nodiscard]] double defocus_gain(const Tilt& tilt, const geometry::Pose& pose) const;
};

/// Gives each particle its geometry, and each optics group its mean transfers. Throws Error, with
/// the row, if the files do not agree.
void read_tilt_series(const std::string& tomograms_path, bool needs_ctf, ParticleSet& set);

/// Throws Error if the set lacks that geometry, and else if it has it but is no set of
/// subtomograms.
void require_tomograms(const ParticleSet& set, const std::string& tomograms_path);

/// Throws Error unless the file has a block for each particle.
void check_trajectories(const std::string& path, const ParticleSet& set);

/// For each shell: a signal fades by exp(-dose times this) (Grant and Grigorieff 2015).
Spectrum dose_rates(const ImageGrid& grid);

/// The mean over a shell of the square of a CTF that has faded by exp(-fading). With an order of 2,
/// each pixel is weighted by that square.
double mean_transfer(const kernels::Ctf& ctf, double fading, int shell, int order = 1);

}  // namespace verglas::model
