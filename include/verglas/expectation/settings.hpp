#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "kernels/formulas/exact_sum.hpp"
#include "kernels/images.hpp"
#include "verglas/base/volume.hpp"
#include "verglas/device/kind.hpp"
#include "verglas/geometry/sampling.hpp"
#include "verglas/model/particle.hpp"

namespace verglas::expectation {

/// The map's grid, and the mask that all images share.
struct ImageFormat {
  /// What sets the images of an optics group apart.
  struct Group {
    model::ImageGrid grid;        ///< Its field of view is about the map's.
    std::vector<float> filter{};  ///< On each shell. All groups have one, or none.
  };

  int box = 0;
  double pixel_angstrom = 0;
  double mask_diameter_angstrom = 0;
  int mask_edge_pixels = 5;
  bool fills_with_noise = false;      ///< Outside the mask.
  std::vector<Group> groups{};        ///< Empty if all are on the map's grid.
  double tube_diameter_angstrom = 0;  ///< Of filaments, whose mask is no wider.

  [[nodiscard]] model::ImageGrid grid_of(int group) const {
    return groups.empty() ? model::ImageGrid{box, pixel_angstrom} : groups[group].grid;
  }
};

/// One image of a particle.
struct Observation {
  model::ImageLocation location;
  kernels::ImageParameters image;

  /// Then the observation before it has the same pixels.
  [[nodiscard]] bool is_second_cap() const { return image.cap < 0; }
};

/// A second prior on a particle's rotation, about another than its last. It sees a rotation as the
/// turn that leads there from the task's angles, in the image's frame and in radians.
struct Anchor {
  kernels::Vector3<float> centre{};
  kernels::Vector3<float> axis{};
  float precision_about_axis = 0;  ///< 1 / sigma^2.
  float precision_otherwise = 0;
  bool has_wall = true;  ///< A grid goes no further than three sigma.

  [[nodiscard]] bool holds() const { return precision_about_axis + precision_otherwise > 0; }
};

/// All that a worker is told about a particle.
struct ParticleTask {
  Index particle = 0;
  /// They are of one optics group, and share the particle's rotation, shift and class.
  std::vector<Observation> observations;
  geometry::EulerAngles angles{};  ///< Its last ones, and so the centre of a local search.
  double prior_x_angstrom = 0;
  double prior_y_angstrom = 0;
  int only_class = -1;           ///< -1 searches every class.
  double origin_x_angstrom = 0;  ///< Its last origin, of which an image has the whole pixels.
  double origin_y_angstrom = 0;
  Anchor anchor{};
  float reversed_share = 0;     ///< The prior weight of a filament's other polarity.
  float last_tilt_degrees = 0;  ///< Of a filament, whose `angles` are its priors.
  double prior_z_angstrom = 0;  ///< This and the next are a subtomogram's.
  double origin_z_angstrom = 0;
  /// The poses of the volumes that are taken out of its image.
  std::vector<kernels::Probe> background{};

  [[nodiscard]] const kernels::ImageParameters& first_image() const {
    return observations.front().image;
  }
};

/// Called from several threads at once.
struct ImageReader {
  std::function<void(model::ImageLocation location, std::span<float> pixels)> read;
  /// Optional: the image, if it stays in pinned memory, or else null.
  std::function<const float*(model::ImageLocation location)> find_pinned{};
};

struct ClassPrior {
  double weight = 1;
  std::vector<double> direction_weights;  ///< Only a global search reads these.
  Spectrum ssnr;                          ///< Chooses the shells that estimate the scale.
};

/// How each particle's poses are found.
struct SearchSettings {
  geometry::Sampling sampling;
  int coarse_size = 0;
  bool correlate = false;  ///< Take the single best pose by normalised cross-correlation.
  double kept_fraction = 0.999;
  int max_significant = 0;  ///< Of the coarse pass; 0 for no limit.
  double offset_sigma_angstrom = 10;
  std::vector<ClassPrior> classes{};
  bool exhaustive = false;  ///< Take no shortcut: RELION's two passes, exactly.
  device::Dispatch dispatch = device::Dispatch::kPersistent;
  /// A local search also tries these of each pose.
  std::vector<geometry::Rotation> relaxed_mates{};
  int last_aligned_shell = kernels::kMaxShells;
  int first_aligned_shell = 0;
  double strain = 0;  ///< The most that an entry of any observation's matrix is off the identity.
  /// If not 0, a fast search takes a sample of about so many of a broader posterior's orientations.
  int most_orientations = 0;
  bool may_leave_grid = false;  ///< A local search lets a settled pose climb to its peak.
  /// Such a particle goes into the sums at several poses around its peak. That fills the gaps
  /// between sparse slices, which matters to an unfiltered map.
  bool spreads_peaks = false;
  bool is_helical = false;
  /// If given, a filament moves no further along its axis, and the prior on shifts acts across it.
  double most_slide_angstrom = 0;
  /// If given, a filament's axis turns no further from its last one, of either polarity.
  double most_bend_degrees = 0;
};

/// How each particle's optics are measured, at its best pose.
struct OpticsSettings {
  struct Group {
    double wavelength_angstrom;
    bool is_measured;
  };

  std::vector<float> shell_weights;  ///< Beside the noise, from 0 to box/2.
  std::vector<Group> groups{};
  bool moves_defocus = false;  ///< If not, a particle's evidence is taken where it stands.
  double scan_angstrom = 0;    ///< Its best defocus is sought so far, and then climbed to.
  double prior_angstrom =
      0;  ///< If given, the width of a prior that keeps it from far, weak peaks.
};

/// What becomes of the tasks' backgrounds.
enum class Subtraction : std::uint8_t {
  kNone,
  kToAlign,     ///< They are taken out of the images for the search, but go into the sums.
  kThroughout,  ///< The sums go without them too.
  /// That is all that the pass does. A particle's values are what is left of its raw image, times
  /// its gain.
  kAlone,
  kAloneWithBackground,  ///< Its background follows that.
};

/// A step of probabilistic principal components, at given poses. The references are the mean map
/// and then the components, and D over W becomes the change that each of them needs. A particle's
/// values are its amount of each component, and then each one's evidence for it, in sigmas.
struct ComponentSettings {
  bool draws_amounts = false;  ///< At random, for a start.
  bool inserts = true;
  int held_out_stride = 0;  ///< If given, every so many rows stay out of the sums.
};

/// For particles whose observations are the images of a tilt series. Their matrices take the
/// subtomogram's frame to each image's, and their origins have three axes in that frame.
struct TiltSettings {
  std::vector<Spectrum> mean_transfers;  ///< Of each optics group: the mean square of its CTFs.
  Spectrum dose_rates;                   ///< As kernels::WeighImages has them.
  bool true_likelihood = false;  ///< For premultiplied images, in the place of RELION's score.
  /// Then that is all that the pass does. A particle's value is the log-likelihood that it gains at
  /// its pose if each tilt's defocus changes by its `premultiplied_defocus`.
  bool tests_hand = false;
};

/// What every batch of one set of sums goes through.
struct PassSettings {
  std::vector<Spectrum> noise;                    ///< sigma^2 for each optics group.
  std::vector<std::vector<float>> aberrations{};  ///< For each optics group, if any has them.
  int observations = 1;                           ///< The most that any particle has.
  bool residuals = false;                         ///< D takes each image less its prediction.
  /// Without one, each particle goes in at its own angles and origin, to its only class or else the
  /// first.
  std::optional<SearchSettings> search{};
  /// Without a search, this is all that the pass does: it adds to no sums.
  std::optional<OpticsSettings> optics{};
  Subtraction subtraction = Subtraction::kNone;
  int background_parts = 0;  ///< Of each task.
  std::optional<ComponentSettings> components{};
  std::optional<TiltSettings> tilts{};

  [[nodiscard]] bool only_subtracts() const { return subtraction >= Subtraction::kAlone; }
  [[nodiscard]] bool adds_to_sums() const {
    if (tilts && tilts->tests_hand) return false;
    return search || (components ? components->inserts : !optics && !only_subtracts());
  }
};

/// The wide search of subtomograms is never finer than this HEALPix order. Climbing does the rest.
inline constexpr int kFinestTiltOrder = 2;
/// What it keeps of each orientation of each class.
inline constexpr Index kBytesPerTiltOrientation = 9600;

/// The rounding of a pass's terms, if its sums are exact. The weakest shell's keep 18 bits, which
/// leaves 34 for the number of particles and the range of the noise.
kernels::SumRounding sum_rounding(const std::vector<Spectrum>& noise, int shells);

/// What the harmonics of a global search may take when the choice of scorer must not depend on the
/// budget.
inline Index harmonics_allowance(Index candidates) { return (Index{6} << 20) + 256 * candidates; }

}  // namespace verglas::expectation
