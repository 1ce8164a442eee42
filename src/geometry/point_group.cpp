#include "verglas/geometry/point_group.hpp"

#include <fmt/core.h>

#include <Eigen/Geometry>
#include <algorithm>
#include <array>
#include <regex>

#include "verglas/base/error.hpp"
#include "verglas/base/text.hpp"

namespace verglas::geometry {
namespace {

using Eigen::Matrix3d;
using Eigen::Vector3d;
using Group = std::vector<Matrix3d>;

constexpr double kGolden = std::numbers::phi;
constexpr double kTolerance = 1e-9;

Matrix3d turn(int fold, const Vector3d& axis) {
  return Eigen::AngleAxisd(2 * std::numbers::pi / fold, axis.normalized()).toRotationMatrix();
}

Matrix3d to_eigen(const Rotation& r) {
  return Matrix3d{{r.x.x, r.x.y, r.x.z}, {r.y.x, r.y.y, r.y.z}, {r.z.x, r.z.y, r.z.z}};
}

Rotation from_eigen(const Matrix3d& m) {
  return {{m(0, 0), m(0, 1), m(0, 2)}, {m(1, 0), m(1, 1), m(1, 2)}, {m(2, 0), m(2, 1), m(2, 2)}};
}

bool contains(const Group& group, const Matrix3d& member) {
  return std::any_of(group.begin(), group.end(),
                     [&](const Matrix3d& known) { return known.isApprox(member, 1e-6); });
}

Group generate(const Group& generators) {
  Group group{Matrix3d::Identity()};
  for (std::size_t i = 0; i < group.size(); ++i) {
    for (const Matrix3d& generator : generators) {
      const Matrix3d product = group[i] * generator;
      if (!contains(group, product)) group.push_back(product);
    }
  }
  return group;
}

/// Takes the axes of I2 to those of another icosahedral setting.
Matrix3d icosahedral_frame(int setting) {
  const double to_five_fold = degrees(std::atan(1 / kGolden));
  const std::array<double, 4> tilts{90, 0, to_five_fold, -to_five_fold};
  return to_eigen(to_rotation({0, tilts.at(setting - 1), 0}));
}

Group generators_of(char family, int fold) {
  if (family == 'c') return {turn(fold, {0, 0, 1})};
  if (family == 'd') return {turn(fold, {0, 0, 1}), turn(2, {1, 0, 0})};
  if (family == 't') return {turn(3, {0, 0, 1}), turn(2, {0, std::numbers::sqrt2, 1})};
  if (family == 'o') return {turn(4, {0, 0, 1}), turn(3, {1, 1, 1})};
  const Matrix3d frame = icosahedral_frame(fold);
  return {turn(2, frame * Vector3d(0, 0, 1)), turn(5, frame * Vector3d(1, 0, kGolden)),
          turn(3, frame * Vector3d(0, 1, kGolden * kGolden))};
}

Matrix3d improper_generator(char family, char suffix) {
  const auto mirror = [](const Vector3d& normal) -> Matrix3d { return -turn(2, normal); };
  if (suffix == 'v') return mirror(family == 'c' ? Vector3d(0, 1, 0) : Vector3d(1, 0, 0));
  if (suffix == 'd') return mirror({1, std::numbers::sqrt3, 0});
  if (suffix != 'i' && (family == 'c' || family == 'd')) return mirror({0, 0, 1});
  return -Matrix3d::Identity();
}

/// Edges included.
bool in_triangle(const Vector3d& point, const std::array<Vector3d, 3>& corners) {
  for (int i = 0; i < 3; ++i) {
    const Vector3d normal = corners[i].cross(corners[(i + 1) % 3]).normalized();
    const double inward = normal.dot(corners[(i + 2) % 3]) > 0 ? 1 : -1;
    if (inward * normal.dot(point) < -kTolerance) return false;
  }
  return true;
}

bool is_on_lattice(const Matrix3d& m) { return m.isApprox(m.array().round().matrix(), 1e-6); }

/// One rotation from each coset c H of the subgroup, apart from H itself.
PointGroup::Stage cosets(const Group& group, const Group& subgroup, bool on_lattice) {
  PointGroup::Stage stage{{}, on_lattice};
  Group covered = subgroup;
  for (const Matrix3d& member : group) {
    if (contains(covered, member)) continue;
    stage.rotations.push_back(from_eigen(on_lattice ? member.array().round().matrix() : member));
    for (const Matrix3d& inner : subgroup) covered.emplace_back(member * inner);
  }
  return stage;
}

}  // namespace

PointGroup::PointGroup(std::string_view name) {
  const std::string lower = to_lower(name);
  std::smatch parts;
  static const std::regex kNames(
      "([cd])([1-9][0-9]{0,2})([vh]?)|(c)()([si])|(s)([1-9][0-9]{0,2})()|(t)()([dh]?)|(o)()(h?)|(i)"
      "([1-4]?)(h?)");
  const bool is_known = lower.size() < 8 && std::regex_match(lower, parts, kNames);
  std::size_t first = 1;
  while (is_known && !parts[first].matched) first += 3;
  family_ = is_known ? parts.str(first).front() : '?';
  fold_ = is_known && parts.length(first + 1) > 0 ? std::stoi(parts.str(first + 1))
                                                  : (family_ == 'i' ? 2 : 1);
  if (!is_known || (family_ == 's' && fold_ % 2 != 0)) {
    throw Error(fmt::format("\"{}\" is not a point group.", name),
                "for --sym use Cn, Dn, T, O, I or I1 to I4; or Cs, Ci, Cnv, Cnh, S2n, Dnv, Dnh, "
                "Td, Th, Oh or Ih.");
  }
  std::string suffix = parts.str(first + 2);
  if (family_ == 's') {
    family_ = 'c';
    fold_ /= 2;
    suffix.push_back('i');
  }
  for (const Matrix3d& member : generate(generators_of(family_, fold_)))
    rotations_.push_back(from_eigen(member));
  operators_ = rotations_;
  if (suffix.empty()) return;
  const Matrix3d improper = improper_generator(family_, suffix.front());
  for (const Rotation& rotation : rotations_)
    operators_.push_back(from_eigen(to_eigen(rotation) * improper));
}

EulerAngles PointGroup::mate_in_asymmetric_unit(const EulerAngles& angles) const {
  const bool is_in_range = std::abs(angles.rot) <= 180 && std::abs(angles.tilt - 90) <= 90;
  if (rotations_.size() == 1 || (is_in_range && in_asymmetric_unit(angles.rot, angles.tilt)))
    return angles;
  for (const Rotation& rotation : rotations_) {
    const EulerAngles mate = to_angles(to_rotation(angles) * rotation);
    if (in_asymmetric_unit(mate.rot, mate.tilt))
      return &rotation == rotations_.data() ? angles : mate;
  }
  return angles;
}

bool PointGroup::in_asymmetric_unit(double rot_degrees, double tilt_degrees) const {
  if (family_ == 'c') return std::abs(rot_degrees) <= 180.0 / fold_ + kTolerance;
  if (family_ == 'd') {
    return tilt_degrees <= 90 + kTolerance &&
           (fold_ == 1 || std::abs(rot_degrees - 90) <= 180.0 / fold_ + kTolerance);
  }
  const Vector3d point = to_eigen(to_rotation({rot_degrees, tilt_degrees, 0})).row(2);
  if (family_ == 't') {
    const double root2 = std::numbers::sqrt2;
    return rot_degrees > 90 + kTolerance &&
           in_triangle(point, {{{0, 0, 1}, {0, 2 * root2, -1}, {-std::sqrt(6.0), root2, 1}}});
  }
  if (family_ == 'o') {
    return rot_degrees > 45 + kTolerance &&
           in_triangle(point, {{{0, 0, 1}, {1, 1, 1}, {-1, 1, 1}}});
  }
  return in_triangle(icosahedral_frame(fold_).transpose() * point,
                     {{{1, 0, kGolden}, {-1, 0, kGolden}, {0, 1, kGolden * kGolden}}});
}

int PointGroup::axial_fold() const {
  return static_cast<int>(
      std::ranges::count_if(rotations_, [](const Rotation& own) { return own.z.z > 0.999; }));
}

Rotation PointGroup::mate_nearest(const Rotation& own, const Rotation& other) const {
  const auto likeness = [&](const Rotation& rotation) {
    const Rotation mate = own * rotation;
    return dot(mate.x, other.x) + dot(mate.y, other.y) + dot(mate.z, other.z);
  };
  return own * std::ranges::max(rotations_, {}, likeness);
}

double PointGroup::change_between(const Rotation& a, const Rotation& b) const {
  double least = 180;
  for (const Rotation& rotation : rotations_) {
    const Rotation mate = b * rotation;
    least = std::min(
        least,
        (angle_between(a.x, mate.x) + angle_between(a.y, mate.y) + angle_between(a.z, mate.z)) / 3);
  }
  return least;
}

std::vector<PointGroup::Stage> PointGroup::summation_stages() const {
  Group whole;
  for (const Rotation& rotation : operators_) whole.push_back(to_eigen(rotation));
  std::vector<Stage> stages;
  Group summed{Matrix3d::Identity()};
  while (true) {
    Group next;  // The smallest group of lattice rotations that strictly contains `summed`.
    for (const Matrix3d& member : whole) {
      if (!is_on_lattice(member) || contains(summed, member)) continue;
      Group generators = summed;
      generators.push_back(member);
      Group larger = generate(generators);
      if (next.empty() || larger.size() < next.size()) next = std::move(larger);
    }
    if (next.empty()) break;
    stages.push_back(cosets(next, summed, true));
    summed = std::move(next);
  }
  // Rotations about z are the cheapest to interpolate, so they stand for their cosets if they can.
  std::ranges::stable_partition(whole, [](const Matrix3d& own) { return own(2, 2) > 1 - 1e-9; });
  if (summed.size() < whole.size()) stages.push_back(cosets(whole, summed, false));
  return stages;
}

}  // namespace verglas::geometry
