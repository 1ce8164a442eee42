#include "optics_choices.hpp"

#include <algorithm>
#include <numbers>
#include <sstream>

#include "checks/job_checks.hpp"
#include "verglas/base/log.hpp"

namespace verglas::refine {

maximization::OpticsFits fits_named(const std::string& list) {
  maximization::OpticsFits fits;
  const std::map<std::string, bool*> names{
      {"defocus", &fits.defocus}, {"astigmatism", &fits.astigmatism},
      {"tilt", &fits.tilt},       {"odd", &fits.odd},
      {"even", &fits.even},       {"magnification", &fits.magnification}};
  std::istringstream words(list == "none" ? "" : list);
  for (std::string word; std::getline(words, word, ',');) {
    require(word == "all" || names.contains(word),
            fmt::format("--refine_optics {}: \"{}\" is nothing that can be fitted.", list, word),
            "list some of defocus, astigmatism, tilt, odd, even and magnification, with commas and "
            "no blanks.");
    for (const auto& [name, is_on] : names) *is_on |= word == "all" || word == name;
  }
  return fits;
}

int curvature_of(const OpticsSettings& optics) {
  if (optics.ewald == "auto") return optics.found_curvature;
  return uses_ewald(optics) ? (optics.ewald == "normal" ? 1 : -1) : 0;
}

double parting_of_caps(const model::OpticsGroup& optics, double diameter_angstrom) {
  // The caps are wavelength |f|^2 apart. A ball's transform starts as exp(-x^2 / 10), and a
  // molecule is somewhat smaller than its mask.
  constexpr double kShareOfMask = 0.85;
  return std::numbers::pi * optics.wavelength_angstrom() * kShareOfMask * diameter_angstrom /
         std::sqrt(10);
}

double unmasked_share(const Settings& settings, model::ImageGrid grid, double diameter_angstrom) {
  if (!settings.images.zero_mask) return 1;
  const auto share = [&](double angstrom) {
    return (angstrom / grid.pixel_angstrom + settings.images.mask_edge_pixels) / grid.box;
  };
  const double width = share(diameter_angstrom);
  const double disc = std::min(1.0, std::numbers::pi / 4 * std::pow(width, 2));
  if (settings.helix.outer_angstrom <= 0) return disc;
  const double sine = std::min(1.0, share(settings.helix.outer_angstrom) / width);
  return disc * (std::asin(sine) + sine * std::sqrt(1 - sine * sine)) / (std::numbers::pi / 2);
}

bool keeps_ctf(const ImageSettings& images, const model::ParticleSet& set) {
  return images.use_ctf && !set.has_tilts && !images.ctf_phase_flipped &&
         !images.only_flip_phases &&
         std::ranges::any_of(set.optics, &model::OpticsGroup::has_plain_ctf);
}

void check_optics_choices(const Settings& settings, const model::ParticleSet& set, bool planar) {
  const bool fits = fits_named(settings.optics.fits).any();
  const bool curves = uses_ewald(settings.optics);
  if (!fits && !curves) return;
  const char* flag = curves ? "--ewald" : "--refine_optics";
  require(!planar, fmt::format("{} needs a 3D map.", flag), "leave it out of a 2D classification.");
  require(!fits || settings.control.split_halves,
          "--refine_optics tests each fit on the other half set, but this job has none.",
          "add --auto_refine --split_random_halves, or use verglas ctf_refine.");
  const char* remedy = "give --ctf, with images that are neither phase-flipped nor premultiplied.";
  require(keeps_ctf(settings.images, set),
          fmt::format("{} needs images that still have their CTF.", flag), remedy);
  require(!curves || !settings.images.ctf_intact_first_peak,
          "--ewald cannot leave the CTF's first peak intact.",
          "leave out --ctf_intact_first_peak.");
  for (std::size_t g = 0; g < set.optics.size(); ++g) {
    const model::OpticsGroup& own = set.optics[g];
    const std::string problem = fmt::format(
        "the images of optics group {} are premultiplied or corrected for their CTF", g + 1);
    require(!curves || own.has_plain_ctf(), fmt::format("--ewald: {}.", problem), remedy);
    if (!own.has_plain_ctf()) warn("{}, so their optics stay as they are.", problem);
    // A cap must stay within the margin of the volumes, which is one voxel.
    const double height = own.wavelength_angstrom() * set.box / (8 * set.pixel_angstrom);
    require(!curves || 2 * height * height < 0.9 * set.box,
            fmt::format("--ewald: at {:g} kV the sphere is too curved for pixels of {:g} A.",
                        own.voltage_kv, set.pixel_angstrom),
            "check rlnVoltage, or extract the particles with larger pixels.");
  }
}

std::string describe_curvature(int curvature) {
  return fmt::format(
      "The Ewald sphere has the {} curvature, as with relion_reconstruct --ewald{}. A mirrored map "
      "and "
      "mirrored micrographs each reverse it. So if a map of known hand from this camera and these "
      "programs "
      "had the {} one, this map has the right hand; otherwise it is mirrored",
      curvature > 0 ? "normal" : "reversed", curvature > 0 ? "" : " --reverse_curvature",
      curvature > 0 ? "normal" : "reversed");
}

}  // namespace verglas::refine
