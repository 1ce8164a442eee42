#include "verglas/tools/compare.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>
#include <map>

#include "align.hpp"
#include "model_maps.hpp"
#include "verglas/base/log.hpp"
#include "verglas/fourier/maps.hpp"
#include "verglas/io/mrc.hpp"
#include "verglas/io/output_files.hpp"
#include "verglas/model/particle_set.hpp"

namespace verglas::tools {
namespace {

Volume onto_grid_of(const Volume& target, const std::string& path, Volume map, std::string& notes) {
  const bool has_pixels = map.pixel_angstrom > 0 && target.pixel_angstrom > 0;
  const double ratio = has_pixels ? map.pixel_angstrom / target.pixel_angstrom : 1;
  if (map.voxels.size() == target.voxels.size() && std::abs(ratio - 1) < 0.001) return map;
  const std::string grids = fmt::format("{} is {}D with a box of {} at {:g} A per pixel", path,
                                        map.is_planar() ? 2 : 3, map.box, map.pixel_angstrom);
  if (map.is_planar() != target.is_planar() || !has_pixels || ratio > 16 || ratio < 1.0 / 16) {
    throw Error(fmt::format("{}, and cannot be brought onto a {}D box of {} at {:g}.", grids,
                            target.is_planar() ? 2 : 3, target.box, target.pixel_angstrom),
                "compare maps of one kind, with their pixel sizes in their headers.");
  }
  notes += fmt::format("{}: resampled to {} at {:g}.\n", grids, target.box, target.pixel_angstrom);
  return fourier::regrid(map, target.box, target.pixel_angstrom);
}

/// A model becomes a map on the grid of the other.
std::pair<Volume, Volume> read_pair(const Comparison& comparison) {
  const bool first_is_model = io::names_atomic_model(comparison.first_path);
  const bool second_is_model = io::names_atomic_model(comparison.second_path);
  if (!first_is_model && !second_is_model)
    return {io::read_volume(comparison.first_path), io::read_volume(comparison.second_path)};
  if (first_is_model && second_is_model)
    throw Error("two atomic models cannot be compared.", "give a map and a model.");
  const auto [model_path, map_path] =
      first_is_model ? std::pair{comparison.first_path, comparison.second_path}
                     : std::pair{comparison.second_path, comparison.first_path};
  const Volume map = io::read_volume(map_path);
  const Volume model = map_of_atoms(read_atoms_for(model_path, map, map_path, comparison.aligns),
                                    map.box, map.pixel_angstrom);
  return first_is_model ? std::pair{model, map} : std::pair{map, model};
}

double median_of(std::vector<double> values) {
  const auto middle = values.begin() + std::ssize(values) / 2;
  std::nth_element(values.begin(), middle, values.end());
  return *middle;
}

/// Rows that share an image are told apart by their order.
std::map<std::tuple<std::string, int, int>, geometry::Pose> poses_by_image(
    const std::string& path) {
  const model::ParticleSet set = model::read_particles(path, false);
  std::ignore = set.particle_table.require("rlnAnglePsi");
  std::vector<std::string> stacks;
  stacks.reserve(set.stacks.size());
  for (const std::string& stack : set.stacks)
    stacks.push_back(std::filesystem::path(stack).lexically_normal());
  std::map<std::tuple<std::string, int, int>, geometry::Pose> poses;
  for (const model::Particle& particle : set.particles) {
    int copy = 0;
    while (!poses
                .try_emplace({stacks[particle.location.stack], particle.location.image, copy},
                             particle.pose)
                .second)
      ++copy;
  }
  return poses;
}

std::string format_fsc(const MapAgreement& agreement) {
  const auto& [fsc, box_angstrom, notes] = agreement;
  std::string text = notes + "shell  resolution_A       FSC\n";
  for (int shell = 1; shell < std::ssize(fsc); ++shell)
    text += fmt::format("{:5}  {:12.3f}  {:8.5f}\n", shell, box_angstrom / shell, fsc[shell]);
  for (const double threshold : {0.5, 0.143}) {
    const bool crosses = *std::min_element(fsc.begin() + 1, fsc.end()) < threshold;
    text += fmt::format("Resolution at FSC {}: {:.2f} A{}\n", threshold,
                        fourier::resolution_angstrom(fsc, threshold, box_angstrom),
                        crosses ? "" : " (Nyquist; the curve stays above)");
  }
  return text;
}

}  // namespace

MapAgreement compare_maps(const Comparison& comparison) {
  auto [first, second] = read_pair(comparison);
  const double pixel = second.pixel_angstrom > 0 ? second.pixel_angstrom : first.pixel_angstrom;
  if (pixel == 0) warn("neither map has a pixel size, so resolutions are in pixels.");
  MapAgreement agreement{{}, second.box * (pixel > 0 ? pixel : 1), {}};
  const double nyquist = agreement.box_angstrom /
                         (2 * std::max(first.pixel_angstrom, agreement.box_angstrom / second.box));
  first = onto_grid_of(second, comparison.first_path, std::move(first), agreement.notes);

  if (comparison.aligns) {
    if (first.is_planar()) throw Error("--align needs 3D maps.", "leave it out.");
    const Placement placement = align(first, second);
    first = place(first, placement);
    agreement.notes +=
        fmt::format("Aligned in the {} hand.\n", placement.is_mirrored() ? "other" : "same");
  }
  if (!comparison.output_path.empty()) {
    io::warn_of_replacing(comparison.output_path);
    io::write_volume(comparison.output_path, first);
  }
  if (!comparison.mask_path.empty()) {
    const Volume mask = onto_grid_of(second, comparison.mask_path,
                                     io::read_volume(comparison.mask_path), agreement.notes);
    first = fourier::masked(std::move(first), mask);
    second = fourier::masked(std::move(second), mask);
  }
  agreement.fsc = fourier::fourier_shell_correlation(first, second);
  agreement.fsc.resize(std::clamp<Index>(std::lround(nyquist), 1, second.box / 2) + 1);
  return agreement;
}

PoseAgreement compare_poses(const std::string& first_path, const std::string& second_path,
                            const geometry::PointGroup& symmetry) {
  const auto others = poses_by_image(second_path);
  std::vector<double> angles;
  std::vector<double> shifts;
  for (const auto& [image, pose] : poses_by_image(first_path)) {
    const auto other = others.find(image);
    if (other == others.end()) continue;
    const geometry::Rotation a = geometry::to_rotation(pose.angles);
    const geometry::Rotation unmated = geometry::to_rotation(other->second.angles);
    double trace = -1;
    for (const geometry::Rotation& rotation : symmetry.rotations()) {
      const geometry::Rotation b = unmated * rotation;
      trace = std::max(trace,
                       geometry::dot(a.x, b.x) + geometry::dot(a.y, b.y) + geometry::dot(a.z, b.z));
    }
    angles.push_back(geometry::degrees(std::acos(std::min(1.0, (trace - 1) / 2))));
    shifts.push_back(std::hypot(pose.origin_x_angstrom - other->second.origin_x_angstrom,
                                pose.origin_y_angstrom - other->second.origin_y_angstrom));
  }
  if (angles.empty()) {
    throw Error(fmt::format("{} and {} have no rlnImageName in common.", first_path, second_path),
                "compare two files of the same images.");
  }
  const auto near =
      std::count_if(angles.begin(), angles.end(), [](double angle) { return angle < 10; });
  return {std::ssize(angles), median_of(angles),
          static_cast<double>(near) / static_cast<double>(angles.size()), median_of(shifts)};
}

std::string compare(const Comparison& comparison) {
  const auto lists_particles = [](const std::string& path) {
    return path.ends_with(".star") || path.ends_with(".cs");
  };
  const bool of_poses = lists_particles(comparison.first_path);
  if (of_poses != lists_particles(comparison.second_path)) {
    throw Error("a map cannot be compared with a STAR file.",
                "give two maps, or two particle STAR files.");
  }
  if (!of_poses) return format_fsc(compare_maps(comparison));
  if (comparison.aligns || !comparison.mask_path.empty() || !comparison.output_path.empty()) {
    throw Error("--align, --mask and --o apply only to maps.", "leave them out.");
  }
  const PoseAgreement poses = compare_poses(comparison.first_path, comparison.second_path,
                                            geometry::PointGroup(comparison.symmetry));
  return fmt::format(
      "Particles in common: {}\nMedian angle: {:.3f} degrees\nWithin 10 degrees: {:.1f}%\nMedian "
      "shift: {:.3f} A\n",
      poses.particles, poses.median_angle_degrees, 100 * poses.share_within_10_degrees,
      poses.median_shift_angstrom);
}

}  // namespace verglas::tools
