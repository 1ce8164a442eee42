#pragma once

// What the flags ask of the optics, and what that needs.

#include "verglas/maximization/optics_refinement.hpp"
#include "verglas/refine/settings.hpp"

namespace verglas::refine {

/// From the list of --refine_optics. Throws Error for an unknown name.
maximization::OpticsFits fits_named(const std::string& list);

inline bool uses_ewald(const OpticsSettings& optics) {
  return !optics.ewald.empty() && optics.ewald != "none";
}
/// As PassPlan has it; 0 while it is not known.
int curvature_of(const OpticsSettings& optics);

/// A molecule's transform on the two caps correlates as exp(-(this |f|^2)^2).
double parting_of_caps(const model::OpticsGroup& optics, double diameter_angstrom);

/// Of an image's area, where its noise is measured.
double unmasked_share(const Settings& settings, model::ImageGrid grid, double diameter_angstrom);

/// Whether the images still have their CTF, with its sign, in at least one optics group.
bool keeps_ctf(const ImageSettings& images, const model::ParticleSet& set);

/// Throws Error if the images or the job do not allow what is asked, and warns of groups that are
/// left out.
void check_optics_choices(const Settings& settings, const model::ParticleSet& set, bool planar);

/// For the log.
std::string describe_curvature(int curvature);

}  // namespace verglas::refine
