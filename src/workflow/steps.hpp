// The steps before the refinement. Each gives the path of its result.

#pragma once

#include "chain.hpp"
#include "verglas/model/particle_set.hpp"

namespace verglas::workflow {

/// A random subset of the picks, as small images.
struct Sample {
  std::string path;
  model::ImageGrid grid;
  Index particles;
};

Sample take_sample(Chain& chain, model::ParticleSet picks);

/// The particles of the better 2D classes.
std::string clean_sample(Chain& chain, const Sample& sample);

/// The likeliest of several, on the axes of the symmetry.
std::string make_starting_map(Chain& chain, const Sample& sample, const std::string& clean_path);

/// Puts a map on those axes, and averages it over the group.
std::string put_on_axes(Chain& chain, const std::string& step, const std::string& map_path);

/// Writes some rows of a set.
void write_rows(const std::string& path, model::ParticleSet set, std::span<const Index> rows);

/// The resolution that the starting maps are made at. A molecule of many copies looks like a ball
/// until each copy shows.
double shape_angstrom(const Request& request);

/// The flags for shifts of up to a ninth of the diameter, by which picks are often off.
std::string wide_shifts(const Request& request, const model::ImageGrid& grid);

}  // namespace verglas::workflow
