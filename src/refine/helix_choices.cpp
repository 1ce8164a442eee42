#include "helix_choices.hpp"

#include <ranges>

#include "checks/job_checks.hpp"
#include "verglas/base/log.hpp"
#include "verglas/base/text.hpp"
#include "verglas/fourier/half_transform.hpp"
#include "verglas/fourier/maps.hpp"
#include "verglas/model/filaments.hpp"
#include "verglas/refine/setting_table.hpp"

namespace verglas::refine {
namespace {

void warn_of_idle_flags(Settings& settings, bool planar) {
  for (const Setting& own : all_settings()) {
    const bool is_helical =
        own.flag.find("helical") != std::string::npos || own.flag == "--bimodal_psi";
    const bool acts_in_2d = own.flag == "--helical_outer_diameter" || own.flag == "--bimodal_psi";
    // RELION stores 0 for some that were never given.
    if (!is_helical || own.get(settings) == own.get({}) || own.get(settings) == "0" ||
        own.flag == "--helical_exclude_resols" || (planar && acts_in_2d))
      continue;
    warn("{} has no effect without --helix.", own.flag);
  }
  settings.sampling.keeps_tilt_prior = false;
}

void check_tube(Settings& settings, const model::ImageGrid& grid, bool planar) {
  const HelixSettings& helix = settings.helix;
  const double box = grid.box_angstrom();
  const double pixel = grid.pixel_angstrom;
  double& diameter = settings.images.particle_diameter_angstrom;
  const int edge = settings.images.mask_edge_pixels;
  if (diameter <= 0)
    diameter = 0.9 * (edge > 0.05 * grid.box ? std::max(box / 2, box - 2 * edge * pixel) : box);
  require(helix.outer_angstrom >= 4 * pixel,
          "--helical_outer_diameter is missing, or under four pixels.",
          "give the width of the filament in A, with some room to spare.");
  require(helix.outer_angstrom <= box - 2 * pixel,
          fmt::format("--helical_outer_diameter {:g} is wider than the box of {:g} A.",
                      helix.outer_angstrom, box),
          "give the width of the filament in A, or extract the segments in a larger box.");
  require(planar || helix.outer_angstrom <= diameter,
          fmt::format("--helical_outer_diameter {:g} is wider than the round mask, of {:g} A.",
                      helix.outer_angstrom, diameter),
          "raise --particle_diameter, to about 90% of the box.");
  require(helix.inner_angstrom + 4 * pixel <= helix.outer_angstrom,
          "--helical_inner_diameter leaves a wall of under two pixels.",
          "lower it, or leave it out.");
}

void check_symmetry(Settings& settings, const model::ParticleSet& set) {
  HelixSettings& helix = settings.helix;
  require(helix.rise_angstrom >= 0.001, "--helical_rise_initial is 0, but a helix needs a rise.",
          "give the rise and twist of one subunit, which verglas helix_search finds in a map; or "
          "add --ignore_helical_symmetry.");
  if (helix.least_twist > helix.most_twist) std::swap(helix.least_twist, helix.most_twist);
  if (helix.least_rise > helix.most_rise) std::swap(helix.least_rise, helix.most_rise);
  if (helix.searches) {
    require(helix.twist_degrees >= helix.least_twist && helix.twist_degrees <= helix.most_twist &&
                helix.rise_angstrom >= helix.least_rise && helix.rise_angstrom <= helix.most_rise,
            "--helical_symmetry_search: the initial twist or rise lies outside its limits.",
            "give --helical_twist_min, --helical_twist_max, --helical_rise_min and "
            "--helical_rise_max around them.");
    require(
        helix.most_rise <= 2 * helix.least_rise,
        "--helical_rise_max is over twice --helical_rise_min, so two subunits could pass for one.",
        "narrow the limits; verglas helix_search covers a wide range.");
    if (helix.skips_real_space)
      warn("--helical_symmetry_search has no effect with --skip_realspace_helical_sym.");
  }
  const double rise = helix.searches ? helix.most_rise : helix.rise_angstrom;
  const double box = set.box_angstrom();
  const double longest = std::sqrt(std::pow(settings.images.particle_diameter_angstrom, 2) -
                                   std::pow(helix.outer_angstrom, 2));
  require(
      2 * rise <= longest,
      fmt::format("the round mask holds only {:.0f} A of the whole tube, which is under two rises.",
                  longest),
      "raise --particle_diameter, lower --helical_outer_diameter, or extract a larger box.");
  require(
      helix.central_share * box >= 2 * rise && helix.central_share * box <= longest,
      fmt::format("--helical_z_percentage {:g} must hold two rises, and lie within the round mask.",
                  helix.central_share),
      fmt::format("give a share of the box from {:.3f} to {:.3f}.", 2 * rise / box, longest / box));
  const int most = 2 * static_cast<int>((1 - helix.central_share) * box / (2 * rise)) + 1;
  require(helix.subunits <= most,
          fmt::format("--helical_nr_asu {} reaches beyond the box, which allows {}.",
                      helix.subunits, most),
          "give the spacing of the segments over the rise.");
}

/// Subunits that are counted twice make the map look surer than it is.
void check_spacing(const HelixSettings& helix, const model::ParticleSet& set) {
  const io::StarTable& table = set.particle_table;
  if (table.find("rlnHelicalTrackLengthAngst") == nullptr ||
      table.find("rlnHelicalTubeID") == nullptr)
    return;
  const std::vector<double> tracks = table.reals("rlnHelicalTrackLengthAngst");
  std::vector<double> gaps;
  for (const std::vector<Index>& rows : model::filaments_of(set)) {
    for (std::size_t i = 1; i < rows.size(); ++i)
      gaps.push_back(tracks[rows[i]] - tracks[rows[i - 1]]);
  }
  if (gaps.empty()) return;
  const auto middle = gaps.begin() + std::ssize(gaps) / 2;
  std::ranges::nth_element(gaps, middle);
  const double fresh = *middle / helix.rise_angstrom;
  if (helix.subunits <= std::max(1.0, 1.1 * fresh + 0.5)) return;
  warn(
      "--helical_nr_asu {} counts subunits more than once: the segments lie {:.1f} A apart, which "
      "is {:.1f} rises. Lower it.",
      helix.subunits, *middle, fresh);
}

}  // namespace

model::Tube tube_of(const Settings& settings) {
  return {.inner_angstrom = settings.helix.inner_angstrom,
          .outer_angstrom = settings.helix.outer_angstrom,
          .central_share = settings.helix.central_share,
          .edge_pixels = static_cast<double>(settings.images.mask_edge_pixels)};
}

model::ScrewRange search_range(const HelixSettings& helix) {
  return {{helix.least_twist, helix.least_rise},
          {helix.most_twist, helix.most_rise},
          {helix.twist_step, helix.rise_step}};
}

void settle_helix(Settings& settings, const model::ParticleSet& set,
                  const geometry::Sampling& sampling) {
  const bool planar = sampling.planar;
  if (!settings.helix.is_on) warn_of_idle_flags(settings, planar);
  HelixSettings& helix = settings.helix;
  if (!planar && !helix.is_on) helix.outer_angstrom = -1;
  if (!has_filaments(helix)) return;
  require(!refines_parts(settings.parts), "--multibody_masks and --focus do not work on helices.",
          "use verglas subtract, and refine its particles.");
  check_tube(settings, set, planar);
  if (planar) return;
  const auto [rot, tilt, psi] = sampling.sigmas_degrees();
  require(rot <= 0 || tilt > 0, "--sigma_rot needs --sigma_tilt in a helical run.",
          "add --sigma_tilt 5, or leave out --sigma_rot.");
  if (helix.smoothing_boxes >= 0) model::check_filaments_for_smoothing(set);
  if (helix.ignores_symmetry) return;
  check_symmetry(settings, set);
  check_spacing(helix, set);
}

double shift_step_angstrom(const HelixSettings& helix, const geometry::Sampling& sampling,
                           double resolution_angstrom) {
  // The lattice of shifts is square, so its cost goes with the square of this.
  constexpr double kMostSteps = 12;
  double step = helix.step_angstrom > 0 ? helix.step_angstrom : HUGE_VAL;
  if (resolution_angstrom < helix.rise_angstrom) step = std::min(step, helix.rise_angstrom / 3);
  return std::min(sampling.offset_step_angstrom,
                  std::max(step, sampling.offset_range_angstrom / kMostSteps));
}

Volume layer_line_mask(const std::string& list, model::ImageGrid grid, bool planar) {
  constexpr double kEdgeVoxels = 2;
  std::vector<double> lines;
  for (const auto word : std::views::split(list, ',')) {
    const double angstrom = parse_real(std::string(word.begin(), word.end())).value_or(0);
    lines.push_back(angstrom > 0 ? grid.box_angstrom() / angstrom : NAN);
  }
  bool is_sound = lines.size() % 2 == 0;
  for (std::size_t i = 0; is_sound && i < lines.size(); i += 2) is_sound = lines[i] < lines[i + 1];
  require(is_sound,
          fmt::format("--helical_exclude_resols {}: these are not pairs of resolutions.", list),
          "give each pair in A, the larger first, as in 50,5.");
  const fourier::HalfTransform layout(grid.box, planar);
  Volume mask{grid.box, grid.pixel_angstrom,
              std::vector<float>(Index{grid.box / 2 + 1} * grid.box * (planar ? 1 : grid.box), 1)};
  layout.for_each_frequency([&](int x, int y, int z, double /*radius*/) {
    const double line = std::abs(planar ? x : z);
    for (std::size_t i = 0; i < lines.size(); i += 2)
      mask.voxels[layout.index(x, y, z)] *= static_cast<float>(
          fourier::taper(std::min(line - lines[i], lines[i + 1] - line), 0, kEdgeVoxels));
  });
  return mask;
}

}  // namespace verglas::refine
