#include "optics_update.hpp"

#include <fmt/format.h>

#include <filesystem>
#include <numbers>

#include "src/refine/optics_choices.hpp"
#include "verglas/base/log.hpp"
#include "verglas/io/star_file.hpp"
#include "verglas/model/optics_groups.hpp"

namespace verglas::refine {
namespace {

/// Coarser than this, ice and the mask have more say than the optics.
constexpr double kCoarsestAngstrom = 20;
/// Of a defocus that was measured on a whole micrograph.
constexpr double kUsualErrorAngstrom = 400;

/// Once the usual error of defocus turns the phase by half a radian.
bool resolves_optics(const model::ParticleSet& set, const Schedule& schedule) {
  const double frequency = schedule.resolution_shell / set.box_angstrom();
  return std::numbers::pi * set.optics.front().wavelength_angstrom() * kUsualErrorAngstrom *
             frequency * frequency >
         0.5;
}

}  // namespace

void plan_optics(PassPlan& pass, const Settings& settings, const model::ParticleSet& set,
                 const Schedule& schedule, const geometry::Sampling& sampling) {
  // A global search shares flat slices among the particles, and its poses are too rough to fit to.
  if (!(sampling.is_local() || sampling.keeps_angles()) || pass.search.value().correlate ||
      pass.reference_has_ctf)
    return;
  pass.curvature = curvature_of(settings.optics);
  const maximization::OpticsFits fits = fits_named(settings.optics.fits);
  const bool seeks_curvature = uses_ewald(settings.optics) && pass.curvature == 0;
  // So that no fit can keep a job going for ever.
  constexpr int kMostSettledIterations = 12;
  if (schedule.converged || schedule.stalled_poses > kMostSettledIterations ||
      !(seeks_curvature || (fits.any() && resolves_optics(set, schedule))))
    return;
  // Beyond the resolution, a reference soon holds more of a particle's own noise than of the truth.
  const int last = std::min(pass.sums.grid.shells - 1, schedule.resolution_shell * 9 / 8);
  const int first = std::min(last / 2, static_cast<int>(set.box_angstrom() / kCoarsestAngstrom));
  std::vector<float> weights(set.box / 2 + 1);
  std::fill(weights.begin() + first, weights.begin() + last + 1,
            unmasked_share(settings, set, settings.images.particle_diameter_angstrom));
  pass.optics = {.shell_weights = weights,
                 .moves_defocus = fits.defocus,
                 .scan_angstrom = 3 * kUsualErrorAngstrom,
                 .prior_angstrom = kUsualErrorAngstrom};
}

bool update_optics(Settings& settings, model::ParticleSet& set, const PassPlan& pass,
                   std::span<const maximization::Evidence> halves, io::FileSet& files) {
  // It costs a hundredth of the signal.
  constexpr double kLargeRadians = 0.15;
  if (!pass.optics) return false;
  bool is_large = false;
  if (uses_ewald(settings.optics) && curvature_of(settings.optics) == 0) {
    settings.optics.found_curvature = maximization::find_curvature(halves);
    is_large = settings.optics.found_curvature != 0;
    if (is_large) log_line(" {}", describe_curvature(settings.optics.found_curvature));
  }
  const maximization::OpticsFits fits = fits_named(settings.optics.fits);
  if (!fits.any()) return is_large;
  const maximization::OpticsChange change =
      maximization::refine_optics(set, halves, model::Patches(pass.optics->shell_weights), fits,
                                  settings.images.particle_diameter_angstrom);
  change.notes.empty()
      ? log_line(" Optics: no fit both holds on unseen data and is large enough to matter")
      : log_line(" Optics: refined the {}", fmt::join(change.notes, "; the "));
  io::StarTable general = io::StarTable::pairs("general");
  general.put_value("vglFormatVersion", 1);
  files.add(settings.files.output_root + "_phases.star",
            {io::format_star_file({general, change.phases})});
  return is_large || change.radians > kLargeRadians;
}

void remove_phases(const std::string& root) { std::filesystem::remove(root + "_phases.star"); }

void log_optics_groups(const model::ParticleSet& set) {
  const std::vector<model::FittedOptics> groups = model::fitted_optics(set);
  for (std::size_t g = 0; g < groups.size(); ++g) {
    const auto& [aberrations, m] = groups[g];
    const std::string tilt =
        set.optics[g].spherical_aberration_mm == 0
            ? "without spherical aberration there is no beam tilt, and coma is in rlnOddZernike"
            : fmt::format("the beam tilt is {:.3f}, {:.3f} mrad", aberrations.tilt_x_mrad,
                          aberrations.tilt_y_mrad);
    log_line(" Optics group {}: {}; the magnification differs by {:.2f}% between its axes", g + 1,
             tilt, 100 * std::hypot(m[0] - m[3], m[1] + m[2]));
  }
}

void log_optics(const Settings& settings, const model::ParticleSet& set, const Schedule& schedule,
                const geometry::Sampling& sampling) {
  const bool fits = fits_named(settings.optics.fits).any();
  if ((fits || uses_ewald(settings.optics)) && !sampling.is_local() && !sampling.keeps_angles())
    return log_line(
        " The search never turned local, so the optics were not refined and the Ewald sphere was "
        "taken as flat");
  if (fits) {
    resolves_optics(set, schedule) ? log_optics_groups(set)
                                   : log_line(" The resolution is too coarse to refine the optics");
  }
  if (uses_ewald(settings.optics) && curvature_of(settings.optics) == 0)
    log_line(" The data do not tell which way the Ewald sphere curves, so it was taken as flat");
}

}  // namespace verglas::refine
