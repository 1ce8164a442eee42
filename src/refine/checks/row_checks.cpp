#include <algorithm>
#include <cmath>
#include <numeric>

#include "input_checks.hpp"
#include "job_checks.hpp"
#include "verglas/base/log.hpp"
#include "verglas/base/text.hpp"

namespace verglas::refine {
namespace {

template <typename Test>
Index count_rows(const model::ParticleSet& set, Test&& test) {
  return std::count_if(set.particles.begin(), set.particles.end(), test);
}

void check_unused_ctfs(const model::ParticleSet& set) {
  const io::StarColumn* corrected = set.optics_table.find("rlnCtfDataAreCtfCorrected");
  const auto needs_ctf = [&](const model::Particle& particle) {
    return particle.defocus.u_angstrom != 0 &&
           (corrected == nullptr || parse_real((*corrected)[particle.optics_group]) == 0.0);
  };
  if (count_rows(set, needs_ctf) == 0) return;
  warn("{} has defoci, but without --ctf they go unused and the map will be poor. Add --ctf.",
       set.particle_table.path);
}

void check_ctfs(const model::ParticleSet& set) {
  constexpr double kLeastDefocusAngstrom = 50;
  constexpr double kMostDefocusAngstrom = 300000;
  Index blank = 0;
  Index in_focus = 0;
  Index far_off = 0;
  for (const model::Particle& particle : set.particles) {
    const model::OpticsGroup& optics = set.optics[particle.optics_group];
    const model::Defocus& own = particle.defocus;
    if (optics.ctf_corrected) continue;
    const double defocus = std::max(std::abs(own.u_angstrom), std::abs(own.v_angstrom));
    const double at_origin = std::abs(std::sin(geometry::radians(own.phase_shift_degrees) +
                                               std::asin(optics.amplitude_contrast)));
    const bool is_flat = defocus == 0 && optics.spherical_aberration_mm == 0;
    blank += own.scale == 0 || (is_flat && at_origin < 1e-6) ? 1 : 0;
    // A phase plate works in focus.
    in_focus += defocus < kLeastDefocusAngstrom && at_origin < 0.5 ? 1 : 0;
    far_off += defocus > kMostDefocusAngstrom ? 1 : 0;
  }
  const std::string& path = set.particle_table.path;
  const Index all = std::ssize(set.particles);
  require(blank < all,
          fmt::format("{}: every particle's CTF is 0 everywhere, so the map would be blank.", path),
          "check the defoci, rlnAmplitudeContrast and rlnCtfScalefactor; for images without a CTF, "
          "leave out --ctf.");
  if (10 * blank > all) {
    warn(
        "{}: the CTF of {} of the {} particles is 0 everywhere, so they add nothing. Check their "
        "defoci and rlnCtfScalefactor.",
        path, blank, all);
  } else if (10 * (in_focus + far_off) > all) {
    warn(
        "{}: the defocus of {} of the {} particles is {}. Estimate the CTFs, and give rlnDefocusU "
        "and rlnDefocusV in Angstroms.",
        path, in_focus + far_off, all, in_focus > far_off ? "under 50 A" : "over 30 micrometres");
  }
}

void check_pixel_sizes(const model::ParticleSet& set) {
  const auto finest = std::ranges::min_element(set.particles, {}, [&](const model::Particle& own) {
    return set.optics[own.optics_group].pixel_angstrom;
  });
  const double pixel = set.optics[finest->optics_group].pixel_angstrom;
  const auto sets_grid = [&](const model::OpticsGroup& own) {
    return own.pixel_angstrom == set.pixel_angstrom;
  };
  if (pixel > 0.9 * set.pixel_angstrom || std::ranges::none_of(set.optics, sets_grid)) return;
  warn(
      "optics group {} has pixels of {:g} A, but the first group sets the map's at {:g} A, so the "
      "finer detail is lost. Put the group with the finest pixels first in data_optics.",
      finest->optics_group + 1, pixel, set.pixel_angstrom);
}

struct Pick {
  double x_angstrom;
  double y_angstrom;
  int half;
};

/// Of one micrograph: those with another pick nearby in the other half set.
Index count_parted(std::vector<Pick> picks, double reach) {
  constexpr std::size_t kMostNeighbours = 16;
  std::ranges::sort(picks, {}, &Pick::x_angstrom);
  // Files without real coordinates give every particle the same.
  if (picks.size() > kMostNeighbours / 2 &&
      picks.front().x_angstrom + reach > picks.back().x_angstrom)
    return 0;
  std::vector<bool> is_parted(picks.size());
  for (std::size_t a = 0; a < picks.size(); ++a) {
    for (std::size_t b = a + 1; b < std::min(picks.size(), a + kMostNeighbours) &&
                                picks[b].x_angstrom < picks[a].x_angstrom + reach;
         ++b) {
      if (picks[a].half != picks[b].half &&
          std::abs(picks[a].y_angstrom - picks[b].y_angstrom) < reach)
        is_parted[a] = is_parted[b] = true;
    }
  }
  return std::count(is_parted.begin(), is_parted.end(), true);
}

/// The same molecule, picked or extracted twice, has two images that share their noise.
void check_repeated_picks(const model::ParticleSet& set, double diameter_angstrom) {
  const io::StarTable& table = set.particle_table;
  const io::StarColumn* names = table.find("rlnMicrographName");
  const io::StarColumn* xs = table.find("rlnCoordinateX");
  const io::StarColumn* ys = table.find("rlnCoordinateY");
  if (names == nullptr || xs == nullptr || ys == nullptr ||
      table.find("rlnHelicalTubeID") != nullptr)
    return;
  const io::StarColumn* pixels = set.optics_table.find("rlnMicrographPixelSize");
  if (pixels == nullptr) pixels = set.optics_table.find("rlnMicrographOriginalPixelSize");
  const double reach = diameter_angstrom / 10;
  Index parted = 0;
  std::vector<Pick> picks;
  for (Index row = 0; row < table.rows(); ++row) {
    const model::Particle& own = set.particles[row];
    const double pixel = parse_real(pixels != nullptr ? (*pixels)[own.optics_group] : "")
                             .value_or(set.optics[own.optics_group].pixel_angstrom);
    const double x = parse_real((*xs)[row]).value_or(0);
    const double y = parse_real((*ys)[row]).value_or(0);
    if (x != 0 || y != 0) {
      picks.push_back({x * pixel - own.pose.origin_x_angstrom,
                       y * pixel - own.pose.origin_y_angstrom, own.half});
    }
    if (row + 1 == table.rows() || (*names)[row + 1] != (*names)[row])
      parted += count_parted(std::exchange(picks, {}), reach);
  }
  // Picking always repeats a few.
  if (20 * parted <= table.rows()) return;
  warn(
      "{}: {} of the {} particles lie within {:.0f} A of one in the other half set, so they are "
      "duplicates and the FSC will be too high. Take them out with relion_star_handler "
      "--remove_duplicates.",
      table.path, parted, table.rows(), reach);
}

}  // namespace

void check_rows(const model::ParticleSet& set, const ImageSettings& images, bool split_halves) {
  if (!set.has_tilts) images.use_ctf ? check_ctfs(set) : check_unused_ctfs(set);
  if (set.has_tilts && !images.use_ctf)
    warn(
        "without --ctf, the tilts' defoci and doses go unused and the map will be poor. Add "
        "--ctf.");
  check_pixel_sizes(set);
  if (split_halves) check_repeated_picks(set, images.particle_diameter_angstrom);
}

void check_poses(const model::ParticleSet& set, const geometry::Sampling& sampling) {
  const io::StarTable& table = set.particle_table;
  if (!sampling.is_local() || (sampling.planar && !sampling.skips_shifts)) return;
  const auto [rot, tilt, psi] = sampling.sigmas_degrees();
  const bool keeps = sampling.keeps_angles();
  const bool uses_priors = !keeps && std::min({rot, tilt, psi}) <= 0;
  constexpr const char* kRemedy =
      "Give the _data.star of a refinement, or search all angles: leave out --skip_align and the "
      "--sigma flags, and start below --auto_local_healpix_order.";
  bool needs_direction = false;
  for (const auto& [label, sigma] :
       {std::pair{"rlnAnglePsi", psi}, {"rlnAngleTilt", tilt}, {"rlnAngleRot", rot}}) {
    const bool is_psi = label == std::string_view("rlnAnglePsi");
    if ((!keeps && sigma <= 0) || (sampling.planar && !is_psi) ||
        (uses_priors && table.find(label + std::string("Prior")) != nullptr))
      continue;
    needs_direction = needs_direction || !is_psi;
    if (table.find(label) != nullptr) continue;
    return warn("{} has no {}, but this job starts from the given angles, and takes them as 0. {}",
                table.path, label, kRemedy);
  }
  const Index placeholders = count_rows(set, [&](const model::Particle& particle) {
    const geometry::EulerAngles& own = particle.pose.angles;
    return std::max({std::abs(own.rot), std::abs(own.tilt), std::abs(own.psi)}) >=
               model::kUnknown ||
           (needs_direction && own.rot == 0 && own.tilt == 0);
  });
  if (20 * placeholders <= std::ssize(set.particles)) return;
  warn(
      "{}: the angles of {} of the {} particles are placeholders, such as 999 or the zeros of a 2D "
      "classification, but this job starts from them. {}",
      table.path, placeholders, set.particles.size(), kRemedy);
}

}  // namespace verglas::refine
