#include "local_symmetry.hpp"

#include <memory>

#include "verglas/io/star_file.hpp"

namespace verglas::refine::steps {
namespace {

using geometry::Direction;

/// Carries a subunit onto one of its copies. Lengths are in voxels.
struct Operator {
  geometry::Rotation turn{};
  Direction move{0, 0, 0};

  [[nodiscard]] Direction operator()(const Direction& point) const {
    return geometry::applied(turn, point) + move;
  }
  [[nodiscard]] bool is_like(const Operator& other) const {
    const Direction angle = geometry::turn_of(turn * geometry::transposed(other.turn));
    return geometry::dot(angle, angle) < 1e-8 &&
           geometry::dot(move - other.move, move - other.move) < 1e-4;
  }
};

struct Subunit {
  std::string mask_path;
  model::Region region;
  std::vector<Operator> operators{Operator{}};
};

float value_at(const Volume& map, const Direction& at) {
  return fourier::value_at(map, {at.x, at.y, at.z});
}

/// Calls `visit(index, place)` for the voxels of a sphere that lie in the box.
template <typename Visit>
void for_each_within(const Volume& map, const Direction& centre, double radius, Visit&& visit) {
  const auto first = [&](double at, double reach) {
    return static_cast<int>(std::clamp(std::ceil(at - reach), -map.box / 2.0, map.box / 2.0));
  };
  for (int z = first(centre.z, radius); z < first(centre.z, -radius); ++z) {
    for (int y = first(centre.y, radius); y < first(centre.y, -radius); ++y) {
      const double squared =
          radius * radius - std::pow(y - centre.y, 2) - std::pow(z - centre.z, 2);
      const double reach = std::sqrt(std::max(0.0, squared));
      for (int x = first(centre.x, reach); x < first(centre.x, -reach); ++x)
        visit(map.index(x, y, z), Direction{1.0 * x, 1.0 * y, 1.0 * z});
    }
  }
}

void average(const std::vector<Subunit>& subunits, Volume& map) {
  /// Voxels, for the faint end of a mask's edge.
  constexpr double kMargin = 4;
  std::vector<float> sums(map.voxels.size());
  std::vector<float> weights(map.voxels.size());
  for (const auto& [path, region, operators] : subunits) {
    const double radius = region.reach_angstrom / map.pixel_angstrom + kMargin;
    Volume mean = Volume::zeros(map.box, map.pixel_angstrom);
    for_each_within(map, region.centre, radius, [&](Index i, const Direction& place) {
      const float share = region.mask.voxels[i] / static_cast<float>(operators.size());
      if (share == 0) return;
      for (const Operator& own : operators) mean.voxels[i] += share * value_at(map, own(place));
    });
    for (const Operator& own : operators) {
      for_each_within(map, own(region.centre), radius, [&](Index i, const Direction& place) {
        const Direction source = (place - own.move) * own.turn;
        const float weight = value_at(region.mask, source);
        weights[i] += weight;
        if (weight > 0) sums[i] += value_at(mean, source);
      });
    }
  }
  for (std::size_t i = 0; i < sums.size(); ++i)
    map.voxels[i] =
        weights[i] > 1 ? sums[i] / weights[i] : sums[i] + (1 - weights[i]) * map.voxels[i];
}

std::vector<Subunit> read_subunits(const std::string& path, Masks& masks) {
  const io::StarFile file = io::read_star(path);
  if (masks.is_planar() || file.tables.empty() || file.tables.front().rows() == 0) {
    throw Error(
        fmt::format("--local_symmetry: {}.",
                    masks.is_planar() ? "the classes are 2D" : path + " lists no operators"),
        "give a 3D run a STAR file with rlnMaskName, three angles and three origins.");
  }
  const io::StarTable& table = file.tables.front();
  const bool is_in_pixels =
      table.find("rlnOriginXAngst") == nullptr && table.find("rlnOriginX") != nullptr;
  std::vector<Subunit> subunits;
  for (Index row = 0; row < table.rows(); ++row) {
    const std::string name = table.text("rlnMaskName", row);
    auto subunit = std::ranges::find(subunits, name, &Subunit::mask_path);
    if (subunit == subunits.end())
      subunit = subunits.insert(subunit, {name, model::Region(masks.read(name))});
    const auto origin = [&](char axis) {
      return table.bounded(fmt::format("rlnOrigin{}{}", axis, is_in_pixels ? "" : "Angst"), -1e5,
                           1e5, row) /
             (is_in_pixels ? 1 : masks.grid().pixel_angstrom);
    };
    const Operator own{
        geometry::to_rotation({table.real("rlnAngleRot", row), table.real("rlnAngleTilt", row),
                               table.real("rlnAnglePsi", row)}),
        {origin('X'), origin('Y'), origin('Z')}};
    if (own.is_like({})) continue;
    if (std::ranges::any_of(subunit->operators,
                            [&](const Operator& other) { return own.is_like(other); })) {
      throw Error(fmt::format("{}: this operator is listed twice for {}.", table.place(row), name),
                  "remove one of the two rows.");
    }
    const Direction copy = own(subunit->region.centre);
    if (2 * std::max({std::abs(copy.x), std::abs(copy.y), std::abs(copy.z)}) >= masks.grid().box) {
      throw Error(fmt::format("{}: this operator takes {} out of the box.", table.place(row), name),
                  "give turns about the centre of the box, and origins in Angstroms.");
    }
    subunit->operators.push_back(own);
  }
  for (const Subunit& subunit : subunits) {
    if (subunit.operators.size() > 1) continue;
    throw Error(fmt::format("{}: {} has no operator but the identity.", path, subunit.mask_path),
                "add a row for each copy of that subunit, or remove its rows.");
  }
  return subunits;
}

}  // namespace

MapStep average_subunits(const MapSettings& maps, Masks& masks) {
  if (maps.local_symmetry_path.empty()) return {};
  return [subunits = std::make_shared<const std::vector<Subunit>>(
              read_subunits(maps.local_symmetry_path, masks))](MapWork& work) {
    work.for_each_class_by_halves(
        [&](model::ClassModel& member) { average(*subunits, member.map); });
  };
}

}  // namespace verglas::refine::steps
