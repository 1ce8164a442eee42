#pragma once

#include <optional>
#include <string>
#include <vector>

#include "verglas/fourier/directional_fsc.hpp"
#include "verglas/model/model.hpp"
#include "verglas/model/particle_set.hpp"
#include "verglas/model/screw_search.hpp"
#include "verglas/report/sharpening.hpp"

namespace verglas::report {

/// One iteration. Changes are means over the particles, and negative if they are not known.
struct Step {
  int iteration;
  double resolution_angstrom;
  double angle_change_degrees = -1;
  double offset_change_angstrom = -1;
  double class_change_share = -1;
};

/// What the unfiltered half maps of a finished refinement show.
struct HalfMaps {
  std::optional<fourier::MaskedFsc> masked{};
  std::optional<fourier::DirectionalFsc> directions{};
  std::optional<model::ScrewLandscape> screws{};  ///< Of a helix.
};

/// A run as it stands.
struct Subject {
  std::string root;
  const model::ParticleSet& particles;
  const model::Model& model;  ///< Of the first half, while there are two.
  std::string symmetry;
  bool has_halves;
  bool has_converged;
  double resolution_angstrom;
  std::vector<Step> history;
  Index set_aside = 0;
  std::string record{};  ///< The text of `_run.json`; RELION has none.
  HalfMaps halves{};
  bool weighs_particles = false;
  bool is_initial_model = false;  ///< Its poses are too rough to tell how the particles lie.
  struct Helix {
    bool is_on = false;
    std::optional<model::ScrewRange> searched{};
  } helix{};
  std::string finding{};    ///< A sentence that is no warning.
  bool is_running = false;  ///< Then the page is enough, without the files of its figures.
  std::optional<Sharpening> sharpening{};
  Volume local_angstrom{};  ///< On the grid of the maps, or empty.

  [[nodiscard]] bool is_planar() const { return model.classes.front().map.is_planar(); }
  [[nodiscard]] bool has_classes() const { return model.classes.size() > 1 && !model.has_bodies; }
};

/// What makes the result less sound than its resolution says, with what to do, in plain text.
std::vector<std::string> find_flaws(const Subject& subject);

/// Those that the text of a `_run.json` lists.
std::vector<std::string> recorded_warnings(const std::string& record);

/// Writes one page, which loads nothing else and has no script, and its figures beside it.
void write_report(const std::string& path, const Subject& subject);

/// A run's newest files, and what was made of them. All but the root may be empty.
struct RunFiles {
  std::string root;
  std::string mask_path{};        ///< In the place of the run's own.
  std::string sharpening_path{};  ///< The STAR file of post-processing.
  std::string local_resolution_path{};
};

void write_report(const std::string& path, const RunFiles& files);

/// From the files of the iterations up to `last`. Those that cannot be read are left out.
std::vector<Step> read_history(const std::string& root, int last);

/// The rows of the run's lists of rejected particles.
Index count_set_aside(const std::string& root);

/// Of a helical run, whose `map` has its symmetry only from Fourier space. Without a mask, it takes
/// the central part of the tube.
HalfMaps compare_helical_half_maps(const std::string& root, Volume mask, const Volume& map,
                                   const model::Tube& tube);

/// The mask is brought onto their grid. It may be empty.
HalfMaps compare_half_maps(const std::string& root, Volume mask,
                           const std::string& name = "class001");

}  // namespace verglas::report
