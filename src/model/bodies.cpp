#include "verglas/model/bodies.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "verglas/base/log.hpp"
#include "verglas/fourier/maps.hpp"
#include "verglas/io/star_file.hpp"

namespace verglas::model {
namespace {

using geometry::Direction;
using geometry::Pose;
using geometry::Rotation;

constexpr Index kMostBodies = 99;

/// For two bodies with one centre, any will do.
Rotation axes_along(Direction e) {
  const double length = std::sqrt(geometry::dot(e, e));
  e = length > 0 ? scaled(e, 1 / length) : Direction{0, 0, 1};
  const double w = std::hypot(e.y, e.z);
  if (w == 0) return {{0, 0, -e.x}, {0, 1, 0}, e};
  return {{w, -e.x * e.y / w, -e.x * e.z / w}, {0, e.z / w, -e.y / w}, e};
}

Body read_row(const io::StarTable& table, Index row, Volume mask) {
  const auto sigma = [&](const char* label) { return table.bounded(label, 0, 1e4, row); };
  const bool has_one_sigma =
      table.find("rlnBodySigmaAngles") != nullptr || table.find("rlnBodySigmaTilt") == nullptr;
  const bool is_in_pixels = table.find("rlnBodySigmaOffsetAngst") == nullptr &&
                            table.find("rlnBodySigmaOffset") != nullptr;
  const double offset = is_in_pixels ? sigma("rlnBodySigmaOffset") * mask.pixel_angstrom
                                     : sigma("rlnBodySigmaOffsetAngst");
  const std::string reference =
      table.find("rlnBodyReferenceName") != nullptr ? table.text("rlnBodyReferenceName", row) : "";
  return {
      .region = Region(std::move(mask)),
      .reference_path = reference == "None" ? "" : reference,
      .axes = {},
      .direction_sigma_degrees = sigma(has_one_sigma ? "rlnBodySigmaAngles" : "rlnBodySigmaTilt"),
      .psi_sigma_degrees = sigma(has_one_sigma ? "rlnBodySigmaAngles" : "rlnBodySigmaPsi"),
      .offset_sigma_angstrom = offset};
}

Direction axis_of(const io::StarTable& table, Index row, const std::vector<Body>& bodies) {
  if (table.find("rlnBodyRotateRelativeTo") == nullptr &&
      table.find("rlnBodyRotateDirectionX") != nullptr) {
    return {-table.real("rlnBodyRotateDirectionX", row),
            -table.real("rlnBodyRotateDirectionY", row),
            -table.real("rlnBodyRotateDirectionZ", row)};
  }
  const Index other = table.integer("rlnBodyRotateRelativeTo", row) - 1;
  if (other < 0 || other >= table.rows() || other == row) {
    throw Error(
        fmt::format("{}: rlnBodyRotateRelativeTo of body {} is {}, which is {}.", table.place(row),
                    row + 1, other + 1, other == row ? "the body itself" : "no body"),
        fmt::format("give the number of another row, from 1 to {}.", table.rows()));
  }
  return bodies[row].region.centre - bodies[other].region.centre;
}

/// Such a body has nothing of its own to be aligned by.
void warn_of_hidden_bodies(const io::StarTable& table, const std::vector<Body>& bodies) {
  constexpr double kLeastShare = 0.1;
  for (Index b = 0; b < table.rows(); ++b) {
    const std::vector<float>& mask = bodies[b].region.mask.voxels;
    double all = 0;
    double alone = 0;
    for (std::size_t i = 0; i < mask.size(); ++i) {
      if (mask[i] == 0) continue;
      float others = -mask[i];
      for (const Body& body : bodies) others += body.region.mask.voxels[i];
      all += mask[i];
      alone += mask[i] * std::max(0.F, 1 - others);
    }
    if (alone >= kLeastShare * all) continue;
    return warn(
        "{}: {:.0f}% of the mask of body {} lies inside the others, so it will hardly move apart "
        "from them. Check that each row names its own mask.",
        table.place(b), 100 * (1 - alone / all), b + 1);
  }
}

}  // namespace

Region::Region(Volume own) : mask(std::move(own)) {
  constexpr float kEdge = 0.05F;
  const auto [x, y, z] = fourier::centre_of_mass(mask);
  centre = {std::round(x), std::round(y), std::round(z)};
  double farthest = 0;
  mask.for_each_voxel([&](float weight, int own_x, int own_y, int own_z) {
    const Direction place{own_x - centre.x, own_y - centre.y, own_z - centre.z};
    if (weight > kEdge) farthest = std::max(farthest, geometry::dot(place, place));
  });
  reach_angstrom = std::sqrt(farthest) * mask.pixel_angstrom;
}

Pose about(const Direction& centre_angstrom, const Pose& pose) {
  const Direction seen = geometry::applied(geometry::to_rotation(pose.angles), centre_angstrom);
  return {pose.angles, pose.origin_x_angstrom - seen.x, pose.origin_y_angstrom - seen.y};
}

Rotation Body::turn(const geometry::EulerAngles& entry) const {
  return geometry::transposed(axes) * geometry::to_rotation({0, -90, 0}) *
         geometry::to_rotation(entry) * axes;
}

Pose Body::pose(const Pose& consensus, const Pose& entry) const {
  const Pose centred = about(region.centre_angstrom(), consensus);
  return about(scaled(region.centre_angstrom(), -1.0),
               {geometry::to_angles(geometry::to_rotation(consensus.angles) * turn(entry.angles)),
                centred.origin_x_angstrom + entry.origin_x_angstrom,
                centred.origin_y_angstrom + entry.origin_y_angstrom});
}

Pose Body::entry(const Pose& consensus, const Pose& pose) const {
  const Rotation own = geometry::transposed(geometry::to_rotation(consensus.angles)) *
                       geometry::to_rotation(pose.angles);
  const Pose from = about(region.centre_angstrom(), consensus);
  const Pose to = about(region.centre_angstrom(), pose);
  return {geometry::to_angles(geometry::to_rotation({0, 90, 0}) * axes * own *
                              geometry::transposed(axes)),
          to.origin_x_angstrom - from.origin_x_angstrom,
          to.origin_y_angstrom - from.origin_y_angstrom};
}

std::vector<Body> read_bodies(const std::string& path,
                              const std::function<Volume(const std::string&)>& read_mask) {
  const io::StarFile file = io::read_star(path);
  const Index rows = file.tables.empty() ? 0 : file.tables.front().rows();
  if (rows > 0) std::ignore = file.tables.front().require("rlnBodyMaskName");
  if (rows < 2 || rows > kMostBodies) {
    throw Error(fmt::format("{} lists {} bod{}, and not 2 to {}.", path, rows,
                            rows == 1 ? "y" : "ies", kMostBodies),
                "give a row with an rlnBodyMaskName for each body; --focus refines a single one.");
  }
  const io::StarTable& table = file.tables.front();
  std::vector<Body> bodies;
  bodies.reserve(rows);
  for (Index row = 0; row < rows; ++row)
    bodies.push_back(read_row(table, row, read_mask(table.text("rlnBodyMaskName", row))));
  for (Index row = 0; row < rows; ++row) bodies[row].axes = axes_along(axis_of(table, row, bodies));
  if (std::ranges::all_of(bodies, &Body::is_fixed)) {
    throw Error(fmt::format("{}: every body is fixed, since all its sigmas are 0.", path),
                "give those that move a range, such as 10 degrees and 3 A.");
  }
  warn_of_hidden_bodies(table, bodies);
  return bodies;
}

std::vector<Volume> masks_beside(const std::vector<Body>& bodies, int own) {
  std::vector<float> taken = bodies[own].region.mask.voxels;
  std::vector<Volume> masks;
  for (const Body& body : bodies) {
    std::vector<float>& mask = masks.emplace_back(body.region.mask).voxels;
    for (std::size_t i = 0; &body != &bodies[own] && i < mask.size(); ++i)
      taken[i] += mask[i] *= 1 - taken[i];
  }
  return masks;
}

void share_overlaps(std::vector<Body>& bodies) {
  for (std::size_t i = 0; i < bodies.front().region.mask.voxels.size(); ++i) {
    float total = 0;
    for (const Body& body : bodies) total += body.region.mask.voxels[i];
    for (Body& body : bodies) body.region.mask.voxels[i] /= std::max(1.F, total);
  }
}

std::string format_bodies(const std::vector<Body>& bodies) {
  constexpr double kArrowAngstrom = 20;
  const auto words = [](const Direction& at) {
    return fmt::format("{:g} {:g} {:g}", at.x, at.y, at.z);
  };
  std::string text;
  for (std::size_t b = 0; b < bodies.size(); ++b) {
    const Region& region = bodies[b].region;
    const double half = region.mask.box * region.mask.pixel_angstrom / 2;
    const Direction centre = region.centre_angstrom() + Direction{half, half, half};
    const double share = static_cast<double>(b) / static_cast<double>(bodies.size() - 1);
    text += fmt::format(".color {}\n.sphere {} 3\n.cmov {}\nbody {}\n.arrow {} {} 1\n",
                        words({1 - share, 0.5, share}), words(centre),
                        words(centre + Direction{5, 5, 5}), b + 1, words(centre),
                        words(centre - scaled(bodies[b].axes.z, kArrowAngstrom)));
  }
  return text;
}

}  // namespace verglas::model
