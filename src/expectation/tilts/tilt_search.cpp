#include "tilt_search.hpp"

#include "pose_prior.hpp"

namespace verglas::expectation {
namespace {

using kernels::kTile;
using kernels::ScoreBalls;

constexpr float kNotTried = -1e20F;

geometry::Sampling coarser(geometry::Sampling sampling) {
  sampling.healpix_order = std::min(sampling.healpix_order, kFinestTiltOrder);
  sampling.psi_step_degrees = geometry::angular_step_degrees(sampling.healpix_order);
  sampling.oversampling = 0;
  return sampling;
}

/// In steps from the middle of a cube of shifts.
Eigen::Vector3d lattice_point(int shift) {
  constexpr int kSide = ScoreBalls::kSide;
  return (Eigen::Array3i(shift % kSide, shift / kSide % kSide, shift / kSide / kSide) -
          ScoreBalls::kReach)
      .cast<double>();
}

/// The middles of the cubes that cover a range, in steps.
std::vector<Eigen::Vector3d> cubes_within(double steps) {
  constexpr int kMostCubes = 2;
  const int reach = std::min(kMostCubes, static_cast<int>(std::lround(steps / ScoreBalls::kSide)));
  std::vector<Eigen::Vector3d> middles;
  for (int shift = 0; shift < ScoreBalls::kShifts; ++shift) {
    const Eigen::Vector3d middle = ScoreBalls::kSide * lattice_point(shift);
    const double nearest = (middle.array().abs() - ScoreBalls::kReach).max(0).matrix().norm();
    if (lattice_point(shift).cwiseAbs().maxCoeff() <= reach && nearest <= steps)
      middles.push_back(middle);
  }
  return middles;
}

}  // namespace

kernels::Complex PreparedTilts::turns(const kernels::ImageParameters& tilt,
                                      const geometry::Direction& origin_angstrom) const {
  const auto box = static_cast<float>(format.grid_of(tilt.optics_group).box);
  const auto along = [&](const kernels::Vector3<float>& axis, int pixels) {
    return static_cast<float>(geometry::dot({axis.x, axis.y, axis.z}, origin_angstrom) /
                              (format.box * format.pixel_angstrom)) -
           static_cast<float>(pixels) / box;
  };
  return {along(tilt.matrix.x, tilt.shift_x) - tilt.rest_x,
          along(tilt.matrix.y, tilt.shift_y) - tilt.rest_y};
}

struct TiltSearch::Scratch {
  View<int> first_tilts;
  View<kernels::Complex> turns;
  View<kernels::ScorePixel> merged;
  View<float> log_priors;
  View<ScoreBalls::Job> jobs;
  View<kernels::BallScore> scores;
};

struct TiltSearch::Found {
  float score;
  float scale;
  Index probe;
  Eigen::Vector3d origin_angstrom;
};

TiltSearch::TiltSearch(const device::Context& context, const ImageFormat& format,
                       const PassSettings& pass, SearchSpace space)
    : format_(format),
      settings_(pass.search.value()),
      grid_(*space.grid),
      references_(space.references),
      coarse_(coarser(settings_.sampling)) {
  // A molecule that fills less of its box has a smoother transform.
  constexpr double kRoom = 1.25;
  const int last = std::min(references_.grid.shells, settings_.last_aligned_shell);
  spacing_ = static_cast<float>(
      std::clamp(format.box * format.pixel_angstrom / (kRoom * format.mask_diameter_angstrom), 1.0,
                 std::max(1.0, last / 2.0)));
  // Any further out, the steps between orientations would blur the signal away.
  const int most = coarse_.healpix_order < kFinestTiltOrder ? 5 : kernels::HalfBall::kMostRadius;
  radius_ = std::clamp(static_cast<int>(static_cast<float>(last) / spacing_), 1, most);
  if (!is_needed()) return;
  lay_out_ball();
  list_orientations();
  tables_.upload(context, "the turned references", [this](memory::Frame& frame) {
    return Tables{
        .ball = {frame.copy_of(points_), frame.copy_of(rows_), frame.copy_of(plane_starts_),
                 spacing_},
        .phases = frame.copy_of(phases_),
        .probes = frame.copy_of(probes_),
        .bank = frame.zeros<kernels::TileVoxel>(std::ssize(probes_) / kTile * std::ssize(points_))};
  });
  const Index room_bytes = device::sweep_bytes(context, references_, 0.5);
  const device::Arrays room(context, "a slab of the references", [&](memory::Frame& frame) {
    return frame.take<std::byte>(room_bytes);
  });
  const auto tables = tables_.lease(context.stream);
  device::sweep(context, references_, *room, [&](const kernels::References& part) {
    context.launch(kernels::TurnReferences{part, tables.ball, tables.probes, tables.bank});
  });
}

/// A third of the shortest wave.
double TiltSearch::shift_step_angstrom() const {
  return format_.box * format_.pixel_angstrom / (3.0 * radius_ * spacing_);
}

bool TiltSearch::is_needed() const {
  const geometry::Sampling& sampling = settings_.sampling;
  if (sampling.keeps_angles()) return false;
  const auto [rot, tilt, psi] = sampling.sigmas_degrees();
  const bool is_narrow = std::min({rot, tilt, psi}) > 0 &&
                         geometry::radians(3 * std::max({rot, tilt, psi})) < step() / 2;
  return settings_.correlate || !is_narrow ||
         sampling.offset_range_angstrom > shift_step_angstrom();
}

void TiltSearch::lay_out_ball() {
  for (int z = 0; z <= radius_; ++z) {
    plane_starts_.push_back(static_cast<int>(rows_.size()));
    for (int y = -radius_; y <= radius_; ++y) {
      const int room = radius_ * radius_ - y * y - z * z;
      if (room < 0) continue;
      const auto reach = static_cast<int>(std::sqrt(room));
      rows_.push_back({y, reach, static_cast<int>(points_.size())});
      for (int x = -reach; x <= reach; ++x)
        points_.push_back(
            scaled(kernels::Vector3<float>{static_cast<float>(x), static_cast<float>(y),
                                           static_cast<float>(z)},
                   spacing_));
    }
  }
  plane_starts_.push_back(static_cast<int>(rows_.size()));
  constexpr int kMostSteps = ScoreBalls::kReach * kernels::HalfBall::kMostRadius;
  for (int steps = -kMostSteps; steps <= kMostSteps; ++steps)
    phases_.push_back(kernels::phasor(static_cast<float>(-steps / (3.0 * radius_))));
}

void TiltSearch::list_orientations() {
  const kernels::AngularGrid<double> angles = coarse_.angular_grid();
  const geometry::DirectionGrid directions = coarse_.directions(grid_.symmetry());
  for (const geometry::GridDirection& direction : directions.directions()) {
    for (int psi = 0; psi < coarse_.psi_count(); ++psi)
      rotations_.push_back(angles.matrix(direction.healpix_pixel, psi, 0));
  }
  for (int c = 0; c < references_.classes; ++c) {
    for (const geometry::Rotation& rotation : rotations_)
      probes_.push_back({0, c, geometry::to_float(rotation), {0, 0}});
    probes_.resize(round_up(std::ssize(probes_), kTile), kernels::Probe(probes_.back()));
  }
}

TiltSearch::Scratch TiltSearch::take_scratch(memory::Frame& frame, Index particles,
                                             Index tilts) const {
  return {.first_tilts = frame.take<int>(particles + 1),
          .turns = frame.take<kernels::Complex>(tilts),
          .merged = frame.take<kernels::ScorePixel>(particles * std::ssize(points_)),
          .log_priors = frame.take<float>(particles * ScoreBalls::kShifts),
          .jobs = frame.take<ScoreBalls::Job>(particles * std::ssize(probes_) / kTile),
          .scores = frame.take<kernels::BallScore>(particles * std::ssize(probes_))};
}

Index TiltSearch::scratch_bytes(Index particles, Index tilts) const {
  return memory::measure(
      [&](memory::Frame& frame) { return take_scratch(frame, particles, tilts); });
}

std::vector<float> TiltSearch::log_priors(const PosePrior& prior) const {
  std::vector<float> values(probes_.size(), kernels::kImpossible);
  const Index each = std::ssize(probes_) / references_.classes;
  for (Index i = 0; i < std::ssize(rotations_); ++i) {
    // Each orientation stands for all that are nearer to it than to the next.
    const double squared =
        prior.has_free_angles()
            ? 0
            : prior.misfit(prior.nearest_mate(rotations_[i]), 0.6 * step()).squaredNorm();
    for (int c = 0; squared < 3 * 3 && c < references_.classes; ++c) {
      if (prior.allows(c))
        values[c * each + i] = settings_.correlate ? 0 : static_cast<float>(-squared / 2);
    }
  }
  return values;
}

TiltSearch::Starts TiltSearch::pick_peaks(std::vector<Found> found, const PosePrior& prior) const {
  // The coarse scores are only a guide, so each class keeps its own peaks.
  const int most = std::max(4, 24 / references_.classes);
  const Index each = std::ssize(probes_) / references_.classes;
  const double least_trace = 1 + 2 * std::cos(1.5 * step());
  std::ranges::stable_sort(found, std::greater(), &Found::score);
  Starts starts;
  if (settings_.correlate && !found.empty() && found.front().scale > 0)
    starts.scale = found.front().scale;
  std::vector<int> taken(references_.classes);
  std::vector<int> seen(references_.classes);
  for (const Found& own : found) {
    const auto c = static_cast<int>(own.probe / each);
    if (taken[c] == most || ++seen[c] > 8 * most) continue;
    const geometry::Rotation& rotation = rotations_[own.probe % each];
    const auto is_beside = [&](const TiltPose& other) {
      if (other.class_index != c) return false;
      const geometry::Rotation turn = grid_.symmetry().mate_nearest(rotation, other.rotation) *
                                      geometry::transposed(other.rotation);
      return turn.x.x + turn.y.y + turn.z.z > least_trace;
    };
    if (std::ranges::any_of(starts.poses, is_beside)) continue;
    ++taken[c];
    starts.poses.push_back({c, prior.nearest_mate(rotation), own.origin_angstrom});
  }
  return starts;
}

std::vector<TiltSearch::Starts> TiltSearch::propose(const device::Context& context,
                                                    memory::Frame& frame,
                                                    const PreparedTilts& batch,
                                                    std::span<const PosePrior> priors) const {
  const Index particles = std::ssize(priors);
  if (probes_.empty()) return std::vector<Starts>(particles);
  std::vector<std::vector<float>> by_orientation;
  for (const PosePrior& prior : priors) by_orientation.push_back(log_priors(prior));
  // Tile by tile, so that each stays in the cache for all the particles.
  std::vector<ScoreBalls::Job> jobs;
  for (int tile = 0; tile < std::ssize(probes_) / kTile; ++tile) {
    for (int i = 0; i < particles; ++i) {
      if (std::ranges::max(std::span(by_orientation[i]).subspan(Index{tile} * kTile, kTile)) >
          kernels::kImpossible)
        jobs.push_back({i, tile});
    }
  }
  memory::Frame inner = frame.inner();
  const Scratch scratch = take_scratch(inner, particles, batch.first_tilts.back());
  const auto tables = tables_.lease(context.stream);
  const View<ScoreBalls::Job> own_jobs = scratch.jobs.slice(0, std::ssize(jobs));
  const View<kernels::BallScore> own_scores = scratch.scores.slice(0, own_jobs.size * kTile);
  memory::upload(context.stream, own_jobs, jobs);
  memory::upload(context.stream, scratch.first_tilts,
                 std::vector(batch.first_tilts.begin(), batch.first_tilts.end()));

  const double step_angstrom = shift_step_angstrom();
  const double range = settings_.sampling.offset_range_angstrom / step_angstrom + 0.5;
  std::vector<std::vector<Found>> found(particles);
  for (const Eigen::Vector3d& middle : cubes_within(range - 0.5)) {
    const auto origin = [&](Index i, const Eigen::Vector3d& point) -> Eigen::Vector3d {
      return priors[i].last(0).origin_angstrom + step_angstrom * (middle + point);
    };
    std::vector<kernels::Complex> turns;
    std::vector<float> shift_priors;
    for (Index i = 0; i < particles; ++i) {
      const Eigen::Vector3d own = origin(i, Eigen::Vector3d::Zero());
      for (const Observation& tilt : batch.tasks[i].observations)
        turns.push_back(batch.turns(tilt.image, {own.x(), own.y(), own.z()}));
      for (int shift = 0; shift < ScoreBalls::kShifts; ++shift) {
        const double value =
            settings_.correlate
                ? 0
                : -priors[i].misfit(origin(i, lattice_point(shift))).squaredNorm() / 2;
        shift_priors.push_back(
            (middle + lattice_point(shift)).norm() > range ? kNotTried : static_cast<float>(value));
      }
    }
    memory::upload(context.stream, scratch.turns, turns);
    memory::upload(context.stream, scratch.log_priors, shift_priors);
    context.launch(kernels::MergeTilts{.ball = tables.ball,
                                       .disc = batch.images.disc,
                                       .first_shell = std::max(1, settings_.first_aligned_shell),
                                       .first_tilts = scratch.first_tilts,
                                       .parameters = batch.images.parameters,
                                       .images = batch.images.weighed,
                                       .turns = scratch.turns,
                                       .merged = scratch.merged});
    context.launch(ScoreBalls{.ball = tables.ball,
                              .bank = tables.bank,
                              .merged = scratch.merged,
                              .phases = tables.phases,
                              .log_priors = scratch.log_priors,
                              .jobs = own_jobs,
                              .correlate = settings_.correlate,
                              .scores = own_scores});
    const std::vector scores = memory::download(context.stream, own_scores);
    for (Index at = 0; at < std::ssize(scores); ++at) {
      const auto [i, tile] = jobs[at / kTile];
      const Index probe = Index{tile} * kTile + at % kTile;
      const float score = scores[at].score + by_orientation[i][probe];
      if (score > kNotTried / 2)
        found[i].push_back(
            {score, scores[at].scale, probe, origin(i, lattice_point(scores[at].shift))});
    }
  }
  std::vector<Starts> starts;
  starts.reserve(particles);
  for (Index i = 0; i < particles; ++i)
    starts.push_back(pick_peaks(std::move(found[i]), priors[i]));
  return starts;
}

}  // namespace verglas::expectation
