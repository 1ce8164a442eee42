#pragma once

#include <functional>
#include <map>

#include "verglas/base/volume.hpp"
#include "verglas/model/particle.hpp"
#include "verglas/refine/settings.hpp"

namespace verglas::refine {

/// A job's masks, each read and checked when it is first asked for. They are on the particles' grid
/// and within [0, 1], except in a dry run, which only checks them.
class Masks {
 public:
  Masks(const Settings& settings, model::ImageGrid grid, bool planar);

  [[nodiscard]] model::ImageGrid grid() const { return grid_; }
  [[nodiscard]] bool is_planar() const { return planar_; }

  /// That of --solvent_mask, or a sphere or tube; empty if nothing uses it.
  [[nodiscard]] const Volume& solvent() const { return solvent_; }
  const Volume& get(const std::string& path);
  /// One that the caller keeps. It is on the grid in a dry run too.
  [[nodiscard]] Volume read(const std::string& path) const { return read_mask(path, false, true); }
  /// For a mask of another kind.
  const Volume& get(const std::string& path, const std::function<Volume()>& read);

 private:
  [[nodiscard]] Volume read_mask(const std::string& path, bool is_solvent,
                                 bool needs_grid = false) const;

  model::ImageGrid grid_;
  bool planar_;
  bool is_dry_run_;
  Volume solvent_;
  std::map<std::string, Volume> others_;
};

/// A 3D mask, as Masks would give it.
Volume read_mask(const std::string& path, model::ImageGrid grid);

}  // namespace verglas::refine
