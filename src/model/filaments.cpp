#include "verglas/model/filaments.hpp"

#include <algorithm>
#include <complex>
#include <numeric>

#include "verglas/base/log.hpp"
#include "verglas/base/random.hpp"

namespace verglas::model {
namespace {

using geometry::Direction;
using geometry::FilamentFrame;
using geometry::Pose;

constexpr const char* kTrackLabel = "rlnHelicalTrackLengthAngst";
constexpr std::array kPriorLabels{"rlnAngleRotPrior", "rlnAngleTiltPrior", "rlnAnglePsiPrior"};

/// Empty if the file has none.
std::vector<double> track_lengths(const ParticleSet& set) {
  return set.particle_table.find(kTrackLabel) != nullptr ? set.particle_table.reals(kTrackLabel)
                                                         : std::vector<double>();
}

/// Writes one angle's priors, rounded so that a checkpoint gives them back as they are.
void put_priors(ParticleSet& set, int angle, const std::function<double(Index row)>& value) {
  set.particle_table.put_column(kPriorLabels.at(angle), std::ssize(set.particles), [&](Index row) {
    const double stored = io::as_stored(value(row));
    set.particles[row].prior_angles.at(angle) = static_cast<float>(stored);
    return stored;
  });
}

/// The filament's axis, in the image's frame.
Direction axis_of(const Pose& pose) {
  return geometry::to_rotation({pose.angles.psi, pose.angles.tilt, 0}).z;
}

double along(const Pose& pose) {
  return FilamentFrame(pose.angles.psi).along(pose.origin_x_angstrom, pose.origin_y_angstrom);
}
double across(const Pose& pose) {
  return FilamentFrame(pose.angles.psi).across(pose.origin_x_angstrom, pose.origin_y_angstrom);
}

bool are_opposite(double psi, double other) {
  return std::abs(std::remainder(psi - other, 360)) > 90;
}

/// The rot that `from` predicts for a segment with the pose `to`, cut `distance` further along it.
double predicted_rot(const Pose& from, const Pose& to, double distance,
                     const geometry::Screw& screw) {
  if (screw.rise_angstrom <= 0) return from.angles.rot;
  const double sine = std::max(0.5, std::sin(geometry::radians(from.angles.tilt)));
  return from.angles.rot +
         screw.twist_degrees * (distance + along(from) - along(to)) / (screw.rise_angstrom * sine);
}

const geometry::Screw& screw_of(const Model& model, const Particle& particle) {
  return model.classes[std::clamp<Index>(particle.class_index, 0, std::ssize(model.classes) - 1)]
      .screw;
}

/// One filament, with all its segments in one polarity.
class Filament {
 public:
  Filament(const ParticleSet& set, std::span<const Index> rows, std::span<const double> tracks,
           const Model& model, const Smoothing& smoothing)
      : smoothing_(smoothing) {
    const auto is_opposite = [&](Index row) {
      return are_opposite(set.particles[row].pose.angles.psi, set.particles[row].prior_angles[2]);
    };
    opposite_share_ = static_cast<double>(std::ranges::count_if(rows, is_opposite) + 1) /
                      static_cast<double>(rows.size() + 2);
    for (const Index row : rows) {
      const Particle& particle = set.particles[row];
      Segment& own = segments_.emplace_back(particle.pose, tracks[row], screw_of(model, particle),
                                            is_opposite(row) != is_reversed());
      own.screw = {std::remainder(smoothing.starts * own.screw.twist_degrees, 360),
                   smoothing.starts * own.screw.rise_angstrom};
      if (own.dissents)
        own.pose.angles = {own.pose.angles.rot, 180 - own.pose.angles.tilt,
                           own.pose.angles.psi + 180};
    }
  }

  [[nodiscard]] bool is_reversed() const { return opposite_share_ > 0.5; }
  [[nodiscard]] double opposite_share() const { return opposite_share_; }

  /// 1 if the track lengths grow along the axis as it now points, and -1 if against it.
  [[nodiscard]] double track_sign() const {
    const auto misfit = [&](double sign) {
      double total = 0;
      for (const Segment& own : segments_) {
        if (!own.dissents)
          total += std::abs(
              std::remainder(rot_prior(own, sign) - own.pose.angles.rot, 360.0 / smoothing_.fold));
      }
      return total;
    };
    const double expected = is_reversed() ? -1 : 1;
    return misfit(-expected) < misfit(expected) ? -expected : expected;
  }

  /// Its priors as angles, and its origin, moved back if it has strayed from the axis.
  [[nodiscard]] Pose smoothed(std::size_t index, double sign) const {
    const Segment& own = segments_[index];
    Direction axis{0, 0, 0};
    double offset = 0;
    double weights = 0;
    for_each_near(own, [&](const Segment& other, double weight) {
      axis = axis + scaled(axis_of(other.pose), weight);
      offset += weight * across(other.pose);
      weights += weight;
    });
    Pose result = own.pose;
    result.angles = {rot_prior(own, sign),
                     geometry::degrees(std::atan2(std::hypot(axis.x, axis.y), axis.z)),
                     geometry::degrees(std::atan2(axis.y, axis.x))};
    if (std::abs(across(own.pose) - offset / weights) <= 3 * smoothing_.offset_sigma_angstrom)
      return result;
    const auto [x, y] = FilamentFrame(own.pose.angles.psi).point(along(own.pose), offset / weights);
    return {result.angles, x, y};
  }

 private:
  struct Segment {
    Pose pose;
    double track;
    geometry::Screw screw;
    bool dissents;  ///< It had the other polarity, so its rot says nothing.
  };

  template <typename Visit>
  void for_each_near(const Segment& own, Visit&& visit) const {
    for (const Segment& other : segments_) {
      const double sigmas = (other.track - own.track) / std::max(smoothing_.sigma_angstrom, 1e-6);
      if (std::abs(sigmas) <= 3) visit(other, std::exp(-sigmas * sigmas / 2));
    }
  }

  [[nodiscard]] double rot_prior(const Segment& own, double sign) const {
    std::complex<double> total;
    for_each_near(own, [&](const Segment& other, double weight) {
      const double rot =
          predicted_rot(other.pose, own.pose, sign * (own.track - other.track), other.screw);
      if (!other.dissents)
        total += std::polar(weight, smoothing_.fold * geometry::radians(rot - own.pose.angles.rot));
    });
    return std::remainder(
        own.pose.angles.rot + geometry::degrees(std::arg(total)) / smoothing_.fold, 360);
  }

  const Smoothing& smoothing_;
  double opposite_share_;
  std::vector<Segment> segments_;
};

}  // namespace

std::vector<std::vector<Index>> filaments_of(const ParticleSet& set) {
  const io::StarTable& table = set.particle_table;
  const io::StarColumn* micrographs = table.find("rlnMicrographName");
  const io::StarColumn* tubes = table.find("rlnHelicalTubeID");
  std::map<std::pair<std::string_view, Index>, std::vector<Index>> by_name;
  for (Index row = 0; row < table.rows(); ++row)
    by_name[{micrographs != nullptr ? (*micrographs)[row] : "",
             tubes != nullptr ? table.integer(*tubes, row) : 0}]
        .push_back(row);
  const std::vector<double> tracks = track_lengths(set);
  std::vector<std::vector<Index>> filaments;
  for (auto& [name, rows] : by_name) {
    if (!tracks.empty()) std::ranges::stable_sort(rows, {}, [&](Index row) { return tracks[row]; });
    filaments.push_back(std::move(rows));
  }
  return filaments;
}

void start_from_priors(ParticleSet& set, bool planar) {
  const io::StarTable& table = set.particle_table;
  const auto has = [&](const char* label) { return table.find(label) != nullptr; };
  const bool has_angles = has("rlnAnglePsi") && (planar || has("rlnAngleTilt"));
  for (Index row = 0; row < table.rows(); ++row) {
    Particle& own = set.particles[row];
    if (has_angles && (planar || std::abs(own.pose.angles.tilt) >= 0.001)) continue;
    if (std::isnan(own.prior_angles[2]) || (!planar && std::isnan(own.prior_angles[1]))) {
      throw Error(fmt::format("{}: this segment has no {}rlnAnglePsiPrior, nor the angles of an "
                              "earlier run, so the "
                              "direction of its filament is not known.",
                              table.place(row), planar ? "" : "rlnAngleTiltPrior and "),
                  "extract the particles as helical segments, which adds those columns.");
    }
    own.pose.angles.psi = own.prior_angles[2];
    if (!planar) own.pose.angles.tilt = own.prior_angles[1];
  }
}

void split_filaments_into_halves(ParticleSet& set, int seed) {
  const io::StarTable& table = set.particle_table;
  std::vector<std::vector<Index>> filaments = filaments_of(set);
  if (filaments.size() < 2) {
    throw Error(
        fmt::format(
            "{}: all segments are of one filament, but each half set needs filaments of its own.",
            table.path),
        "add more filaments, or check rlnMicrographName and rlnHelicalTubeID.");
  }
  if (table.find("rlnRandomSubset") != nullptr) {
    split_into_halves(set, seed);
    const auto is_parted = [&](const std::vector<Index>& rows) {
      return std::ranges::any_of(rows, [&](Index row) {
        return set.particles[row].half != set.particles[rows.front()].half;
      });
    };
    const Index parted = std::ranges::count_if(filaments, is_parted);
    if (set.has_given_halves && parted == 0) return;
    if (set.has_given_halves) {
      warn(
          "{}: rlnRandomSubset parts {} of the {} filaments. Their segments overlap, which would "
          "inflate the FSC, so "
          "they are split anew. Start from a map at low resolution.",
          table.path, parted, filaments.size());
    }
  }
  Random random{seed};
  std::array<Index, 2> counts{};
  for (Index i = 0; i < std::ssize(filaments); ++i) {
    std::swap(filaments[i], filaments[i + random.below(std::ssize(filaments) - i)]);
    const int half = counts[0] < counts[1] ? 0 : 1;
    counts.at(half) += std::ssize(filaments[i]);
    for (const Index row : filaments[i]) set.particles[row].half = half;
  }
  // So that no later check moves a single segment.
  set.has_given_halves = true;
}

void follow_angles(ParticleSet& set, bool keeps_tilt) {
  constexpr std::array kAngles{&geometry::EulerAngles::rot, &geometry::EulerAngles::tilt,
                               &geometry::EulerAngles::psi};
  for (int angle = 0; angle < 3; ++angle) {
    if (set.particle_table.find(kPriorLabels.at(angle)) == nullptr || (angle == 1 && keeps_tilt))
      continue;
    put_priors(set, angle,
               [&](Index row) { return set.particles[row].pose.angles.*kAngles.at(angle); });
  }
}

void check_filaments_for_smoothing(const ParticleSet& set) {
  const io::StarTable& table = set.particle_table;
  for (const char* label :
       {"rlnHelicalTubeID", kTrackLabel, "rlnAnglePsiPrior", "rlnAngleTiltPrior"}) {
    if (table.find(label) != nullptr) continue;
    throw Error(fmt::format("--helical_sigma_distance: {} has no {}.", table.path, label),
                "extract the particles as helical segments, or leave out that flag.");
  }
  const std::vector<double> tracks = track_lengths(set);
  for (const std::vector<Index>& rows : filaments_of(set)) {
    const auto twin = std::ranges::adjacent_find(rows, {}, [&](Index row) { return tracks[row]; });
    if (twin == rows.end()) continue;
    throw Error(
        fmt::format("--helical_sigma_distance: {} and {} have the same place on one filament.",
                    table.place(twin[0]), table.place(twin[1])),
        "remove the duplicates, or leave out that flag.");
  }
}

void smooth_priors(ParticleSet& set, const Model& model, const Smoothing& smoothing) {
  std::vector<double> tracks = track_lengths(set);
  std::vector<geometry::EulerAngles> priors(set.particles.size());
  for (const std::vector<Index>& rows : filaments_of(set)) {
    const Filament filament(set, rows, tracks, model, smoothing);
    const double sign = filament.track_sign();
    for (std::size_t i = 0; i < rows.size(); ++i) {
      Particle& particle = set.particles[rows[i]];
      const Pose smoothed = filament.smoothed(i, sign);
      priors[rows[i]] = smoothed.angles;
      particle.pose = {particle.pose.angles, smoothed.origin_x_angstrom,
                       smoothed.origin_y_angstrom};
      if (filament.is_reversed())
        particle.reversed_share = static_cast<float>(io::as_stored(1 - filament.opposite_share()));
      tracks[rows[i]] *= sign;
    }
  }
  put_priors(set, 0, [&](Index row) { return priors[row].rot; });
  if (!smoothing.keeps_tilt) put_priors(set, 1, [&](Index row) { return priors[row].tilt; });
  put_priors(set, 2, [&](Index row) { return priors[row].psi; });
  set.particle_table.put_column(kTrackLabel, std::ssize(tracks),
                                [&](Index row) { return tracks[row]; });
  io::column_writer(set.particle_table, set.particles)(
      "rlnAnglePsiFlipRatio", [](const Particle& own) { return double{own.reversed_share}; });
}

NeighbourAgreement compare_neighbours(const ParticleSet& set, const Model& model, int fold) {
  const std::vector<double> tracks = track_lengths(set);
  NeighbourAgreement found;
  if (tracks.empty() || set.particle_table.find("rlnHelicalTubeID") == nullptr) return found;
  for (const std::vector<Index>& rows : filaments_of(set)) {
    // The file does not say which way the track runs, so each filament takes the better of the two.
    std::array<std::vector<double>, 2> errors;
    for (std::size_t i = 1; i < rows.size(); ++i) {
      const Particle& first = set.particles[rows[i - 1]];
      const Particle& second = set.particles[rows[i]];
      const bool is_opposite = are_opposite(first.pose.angles.psi, second.pose.angles.psi);
      ++found.pairs;
      found.same_polarity += is_opposite ? 0 : 1;
      found.bends_degrees.push_back(geometry::angle_between(
          axis_of(first.pose), scaled(axis_of(second.pose), is_opposite ? -1.0 : 1.0)));
      const geometry::Screw& screw = screw_of(model, first);
      if (is_opposite || first.class_index != second.class_index || screw.rise_angstrom <= 0)
        continue;
      for (int way = 0; way < 2; ++way) {
        const double rot =
            predicted_rot(first.pose, second.pose,
                          (1 - 2 * way) * (tracks[rows[i]] - tracks[rows[i - 1]]), screw);
        errors.at(way).push_back(
            std::abs(std::remainder(rot - second.pose.angles.rot, 360.0 / fold)));
      }
    }
    std::ranges::copy(
        std::ranges::min(errors, {},
                         [](const auto& own) { return std::reduce(own.begin(), own.end()); }),
        std::back_inserter(found.rot_errors_degrees));
  }
  return found;
}

}  // namespace verglas::model
