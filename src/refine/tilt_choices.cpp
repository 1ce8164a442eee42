#include "tilt_choices.hpp"

#include <filesystem>

#include "checks/job_checks.hpp"
#include "helix_choices.hpp"
#include "optics_choices.hpp"
#include "verglas/base/log.hpp"
#include "verglas/io/star_file.hpp"

namespace verglas::refine {

io::StarTable optimisation_set_in(const std::string& path) {
  if (!std::filesystem::exists(path)) return io::StarTable::pairs("");
  const io::StarFile file = io::read_star(path);
  return file.tables.empty() ? io::StarTable::pairs("") : file.tables.front();
}

void read_optimisation_set(Settings& settings) {
  const std::string& path = settings.tilts.set_path;
  if (path.empty()) return;
  const io::StarFile file = io::read_star(path);
  for (auto [label, own] : {std::pair{"rlnTomoParticlesFile", &settings.files.particles_path},
                            {"rlnTomoTomogramsFile", &settings.tilts.tomograms_path},
                            {"rlnTomoTrajectoriesFile", &settings.tilts.trajectories_path}}) {
    if (own->empty() && !file.tables.empty() && file.tables.front().find(label) != nullptr)
      *own = file.tables.front().text(label);
  }
  require(
      !settings.files.particles_path.empty() && !settings.tilts.tomograms_path.empty(),
      fmt::format("--ios {}: this has no rlnTomoParticlesFile or no rlnTomoTomogramsFile.", path),
      "give the optimisation_set.star of an extraction, or add --i and --tomograms.");
}

std::string format_optimisation_set(const Settings& settings, io::StarTable given,
                                    const std::string& particles_path) {
  given.put_value("rlnTomoParticlesFile", particles_path);
  given.put_value("rlnTomoTomogramsFile", settings.tilts.tomograms_path);
  given.put_value("rlnTomoTrajectoriesFile", settings.tilts.trajectories_path);
  return io::format_star_file({given});
}

void refuse_tilts(const model::ParticleSet& set, std::string_view what) {
  if (!set.has_tilts) return;
  throw Unsupported(fmt::format("Verglas does not support {} with subtomograms.", what),
                    "leave that out, or run this job with RELION.");
}

void settle_tilts(Settings& settings, const model::ParticleSet& set, bool planar) {
  if (settings.tilts.true_likelihood &&
      !(set.has_tilts && std::ranges::any_of(set.optics, &model::OpticsGroup::premultiplied)))
    warn("--true_likelihood has no effect unless the particles are premultiplied tilt series.");
  if (!set.has_tilts) return;
  for (const auto& [is_asked, what] :
       {std::pair{planar, "2D classes"},
        {has_filaments(settings.helix), "--helix"},
        {refines_parts(settings.parts), "--multibody_masks or --focus"},
        {uses_ewald(settings.optics), "--ewald"},
        {fits_named(settings.optics.fits).any(), "--refine_optics"},
        {!settings.sampling.relaxed_symmetry.empty(), "--relax_sym"},
        {settings.files.uncorrected_reference, "--ctf_uncorrected_ref"},
        {settings.sampling.exhaustive_search, "--search exhaustive"}}) {
    if (is_asked) refuse_tilts(set, what);
  }
  if (std::exchange(settings.images.correct_norms, false))
    log_line(" As in RELION, --norm does nothing for subtomograms");
}

}  // namespace verglas::refine
