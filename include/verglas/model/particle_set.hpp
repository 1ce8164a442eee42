#pragma once

#include <map>
#include <string>
#include <vector>

#include "verglas/io/file_set.hpp"
#include "verglas/io/star_table.hpp"
#include "verglas/model/particle.hpp"

namespace verglas::model {

/// A particle STAR file, and the grid of its maps. Rows are sorted by micrograph, as RELION sorts
/// them.
struct ParticleSet : ImageGrid {
  std::vector<OpticsGroup> optics;
  std::vector<std::string> stacks;
  std::vector<std::string> scale_groups;
  std::vector<Particle> particles;
  /// As read, so that every column is carried into the output.
  io::StarTable optics_table;
  io::StarTable particle_table;
  io::StarTable rejected_table{"particles"};  ///< The rows that were set aside, with the reasons.
  bool has_given_halves = false;              ///< The file's own split is in use.
  bool has_tilts = false;                     ///< The particles are subtomograms, as 2D stacks.
  io::StarTable optimisation_set = io::StarTable::pairs("");  ///< Of those, as it was given.
};

/// 0 stands for "not given".
struct ReadingOptions {
  double missing_pixel_angstrom = 0;  ///< For a file that has no pixel size.
  /// The set's grid is that of the first optics group with particles, unless another is nearer
  /// this.
  ImageGrid earlier_grid{};
  double wanted_pixel_angstrom = 0;  ///< Takes the place of that group's.
  int only_class = 0;                ///< These two count from 1.
  int only_half = 0;
  /// A column, or a pattern in the micrographs' names, by which to split each optics group.
  std::string split_optics{};
  std::string tomograms_path{};  ///< Without it, subtomograms get no geometry.
  bool keeps_order = false;      ///< The rows are not sorted.
  bool with_bodies = false;      ///< Those of a multi-body run, if the file has them.
};

/// Takes every STAR layout from RELION 1 on, and cryoSPARC's particle files. Sets aside a row with
/// an unusable number, and throws Error for a malformed one, or Unsupported for 3D subtomograms.
ParticleSet read_particles(const std::string& path, bool needs_ctf,
                           const ReadingOptions& options = {});

/// Puts the maps on a grid of about this box, with the same field of view. The images stay as they
/// are.
void shrink_grid(ParticleSet& set, int box, bool needs_ctf);

/// Throws Unsupported as that does, but reads only the start of the file.
void check_particles_are_supported(const std::string& path);

/// Reasons, by row.
using Rejections = std::map<Index, std::string>;

/// Moves rows to `rejected_table`, and numbers the scale groups anew. Throws Error if that makes
/// over a tenth of all.
void set_aside(ParticleSet& set, const Rejections& rejections);

void write_rejected(const std::string& path, const ParticleSet& set);

/// Throws Error, naming the row, unless every image exists and has the right size.
void check_stacks(const ParticleSet& set);

/// Keeps a valid rlnRandomSubset. Without one, deals the rows out as RELION does for this seed, but
/// with the rows that show one molecule in one half.
void split_into_halves(ParticleSet& set, int seed);

/// Puts the columns of angles, origins and class.
void put_poses(io::StarTable& table, const std::vector<Particle>& particles);

/// Other programs read their own columns in preference to those, so none may go stale.
void update_other_poses(ParticleSet& set);

/// Writes the tables as they stand, and the poses of any bodies.
void write_tables(io::FileSet& files, const std::string& path, const ParticleSet& set);

struct ParticleColumns {
  bool halves;      ///< rlnRandomSubset.
  bool posteriors;  ///< The columns that only an expectation step fills.
  bool weights;     ///< rlnImageWeight.
};

/// Puts the particles' current values into `particle_table`, and writes the file. Other columns
/// that state a pose are brought up to date, or dropped.
void write_particles(io::FileSet& files, const std::string& path, ParticleSet& set,
                     ParticleColumns columns);

}  // namespace verglas::model
