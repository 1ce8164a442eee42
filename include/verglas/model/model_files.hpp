#pragma once

#include <optional>
#include <string>

#include "verglas/geometry/direction_grid.hpp"
#include "verglas/io/output_files.hpp"
#include "verglas/model/model.hpp"
#include "verglas/model/particle_set.hpp"
#include "verglas/model/screw_search.hpp"

namespace verglas::model {

/// The values of a `_model.star` that belong to the run and not to one half.
struct ModelHeader {
  int current_size = 0;
  double resolution_angstrom = 0;
  int padding = 2;
  double tau2_fudge = 1;
  geometry::EulerAngles sigmas_degrees{};
  bool draws_distributions = true;
  /// Of a helix whose symmetry is used.
  struct Helix {
    int subunits = 1;
    ScrewRange range{};
  };
  std::optional<Helix> helix{};
};

/// Writes `<stem>_model.star`, and each class's `.mrc` and `_angdist.bild`, or in 2D
/// `_classes.mrcs`.
void write_model(io::FileSet& files, const std::string& stem, const Model& model,
                 const ModelHeader& header, const ParticleSet& particles,
                 const geometry::DirectionGrid& grid);

/// All classes' maps, one after another.
std::vector<float> stacked_maps(const Model& model);

/// Reads a `_model.star` of RELION 3.1 or later and its maps, and checks them against the
/// particles.
std::pair<Model, ModelHeader> read_model(const std::string& path, const ParticleSet& particles,
                                         const io::MovedFolder& folder = {});

/// The grid of such a file's maps; zeros if it gives none.
ImageGrid grid_of_model(const std::string& path);

/// Chimera's BILD text for the bars of an angular distribution.
std::string format_angular_distribution(const std::vector<double>& weights,
                                        const geometry::DirectionGrid& grid, double box_angstrom);

}  // namespace verglas::model
