#pragma once

// Fits of each particle's and each micrograph's CTF. Evidence is in the order of the rows.

#include <optional>
#include <span>

#include "verglas/model/optics_evidence.hpp"
#include "verglas/model/particle_set.hpp"

namespace verglas::maximization {

/// A new mean defocus for each particle of the evidence, which is of one half set. Each is drawn
/// towards its `input` and its neighbours as far as the data say it should be. Gives nothing unless
/// defoci fitted to one half of the pixels improve the fit to the other.
std::optional<std::vector<double>> estimate_defoci(const model::ParticleSet& set,
                                                   std::span<const model::CtfEvidence> evidence,
                                                   std::span<const double> input);

/// A change for each of model::micrograph_starts. Gives nothing unless the changes from each half
/// set improve the fit to the other.
std::optional<std::vector<std::array<double, 2>>> estimate_astigmatism(
    const model::ParticleSet& set, std::array<std::span<const model::CtfEvidence>, 2> halves);

/// Who has a term of the CTF to fit, as the letters of relion_ctf_refine's --fit_mode say.
enum class Owner : char { kNobody = 'f', kParticle = 'p', kMicrograph = 'm' };
using Owners = std::array<Owner, model::CtfEvidence::kTerms>;

/// Gives all the particles of a micrograph the first one's values of what it owns.
void share_terms(model::ParticleSet& set, const Owners& owners);

/// Takes one step towards the most likely CTFs, with no prior. Gives its root-mean-square size, in
/// radians of phase or as a share of the amplitude.
double step_ctfs(model::ParticleSet& set, std::span<const model::CtfEvidence> evidence,
                 const Owners& owners);

}  // namespace verglas::maximization
