#include "climb.hpp"

#include <Eigen/Dense>
#include <algorithm>
#include <cmath>

namespace verglas::expectation {
namespace {

using Slopes = kernels::Slopes<float>;
using Parameters = Eigen::Vector<double, Slopes::kParameters>;
using Curvature = Eigen::Matrix<double, Slopes::kParameters, Slopes::kParameters>;

constexpr double kTurn = 2 * kernels::kPi;
constexpr int kMostSteps = 6;
/// A step that gains less than this share of the peak's height lands on its top.
constexpr double kStraightShare = 0.1;
/// Even so it leaves a few hundredths of its gain behind, which should be no more than a nat.
constexpr double kMostLastGain = 40;
/// A peak that lacks this share of the curvature that a true pose gives is taken for noise.
constexpr double kBluntness = 0.4;
/// A lower peak is so wide that one pose cannot stand for it. At that pose alone, a particle's
/// noise builds up in the outer parts of the map, which an error in angle moves the most.
constexpr double kNatsForOnePose = 64;

Eigen::Vector3d to_eigen(const geometry::Direction& v) { return {v.x, v.y, v.z}; }

float to_radians(double degrees) { return static_cast<float>(geometry::radians(degrees)); }

/// One particle on its way up. Its place is counted from its last pose.
class Climber {
 public:
  enum class State : std::uint8_t { kClimbing, kSettled, kLost };

  Climber(const SearchPlan& plan, const ParticleTask& task, int member)
      : plan_(plan),
        terrain_(plan.terrain.value()),
        task_(task),
        member_(member),
        start_(geometry::to_rotation(task.angles)),
        per_angstrom_(kTurn / plan.format.grid_of(task.first_image().optics_group).box_angstrom()) {
    const auto [rot, tilt, psi] = plan.settings.sampling.sigmas_degrees();
    const Eigen::Matrix3d in_plane = to_eigen(start_.z) * to_eigen(start_.z).transpose();
    prior_.topLeftCorner<3, 3>() = in_plane / std::pow(geometry::radians(psi), 2) +
                                   (Eigen::Matrix3d::Identity() - in_plane) /
                                       std::pow(geometry::radians(std::max(rot, tilt)), 2);
    prior_.diagonal().tail<2>().setConstant(
        1 / std::pow(plan.settings.offset_sigma_angstrom * per_angstrom_, 2));
    centre_.tail<2>() << per_angstrom_ * (task.prior_x_angstrom - task.origin_x_angstrom),
        per_angstrom_ * (task.prior_y_angstrom - task.origin_y_angstrom);
    reach_ = prior_.topLeftCorner<3, 3>();
    if (task.anchor.holds()) add_anchor();
    if (plan.settings.most_slide_angstrom > 0) let_slide();
  }

  [[nodiscard]] State state() const { return state_; }

  [[nodiscard]] kernels::Probe probe() const {
    return {member_, class_index(), geometry::to_float(rotation_at(place_)), turns_at(place_)};
  }

  /// Given the Slopes at the probe.
  void step(std::span<const float> slopes) {
    Parameters gradient = -prior_ * (place_ - centre_);
    log_posterior_ = slopes[Slopes::kScore] + gradient.dot(place_ - centre_) / 2;
    for (int row = 0; row < Slopes::kParameters; ++row) {
      gradient[row] += slopes[Slopes::kGradient + row];
      for (int column = 0; column <= row; ++column)
        curvature_(row, column) = curvature_(column, row) = slopes[Slopes::curvature(row, column)];
    }
    covariance_ = (curvature_ + prior_).llt().solve(Curvature::Identity());
    // The map holds this particle's own noise, which makes a false peak at its last pose. That has
    // no slope there, so the first step ignores it; later ones must allow for it, or overshoot.
    const double stiffness = move_.isZero()
                                 ? 1
                                 : std::max(1.0, (gradient_ - gradient).dot(move_) /
                                                     move_.dot((curvature_ + prior_) * move_));
    const Parameters move = covariance_ * gradient / stiffness;
    gradient_ = gradient;
    move_ = move;
    const double gain = gradient.dot(move) / 2;
    place_ += move;
    log_posterior_ += gain;
    const double sharpness = slopes[Slopes::kBend] / shift_curvature();
    // Written so that what is not a number is lost.
    if (!is_within_reach()) {
      state_ = State::kLost;
    } else if (gain < std::clamp(kStraightShare * terrain_.nats, 1.0, kMostLastGain)) {
      const bool is_sharp = sharpness > 1 - kBluntness * terrain_.varying_share;
      state_ = is_sharp ? State::kSettled : State::kLost;
    }
  }

  [[nodiscard]] Summit summit() const {
    model::ParticleFit fit;
    const Eigen::Vector2d origin = origin_at(place_);
    fit.pose = {geometry::to_angles(rotation_at(place_)), origin.x(), origin.y()};
    fit.class_index = class_index();
    fit.weight = 1;
    fit.offset_squared_angstrom =
        ((place_ - centre_).tail<2>().squaredNorm() + covariance_.diagonal().tail<2>().sum()) /
        (per_angstrom_ * per_angstrom_);
    count_samples(fit);
    Summit summit{.poses = {}, .blur = 0, .fit = fit};
    // The poses around the peak lose so many nats, as would a shift that is uncertain by the blur.
    double loss = (covariance_ * curvature_).trace() / 2;
    const std::vector<Parameters> offsets = spread();
    const auto weight = 1 / static_cast<float>(offsets.size());
    for (const Parameters& offset : offsets) {
      const auto [rot, tilt, psi] = geometry::to_angles(rotation_at(place_ + offset));
      summit.poses.push_back({member_,
                              class_index(),
                              {to_radians(rot), to_radians(tilt), to_radians(psi)},
                              weight,
                              turns_at(place_ + offset)});
      loss -= weight * offset.dot(curvature_ * offset) / 2;
    }
    summit.blur = static_cast<float>(std::max(0.0, loss) / shift_curvature());
    return summit;
  }

 private:
  [[nodiscard]] int class_index() const { return std::max(0, task_.only_class); }
  [[nodiscard]] double shift_curvature() const { return curvature_.diagonal().tail<2>().sum(); }

  /// Two Gaussians make one.
  void add_anchor() {
    // A place turns the image's axes in the map, and so the map the other way in the image.
    const auto to_place = [&](const kernels::Vector3<float>& turn) -> Eigen::Vector3d {
      return -to_eigen(geometry::Direction{turn.x, turn.y, turn.z} * start_);
    };
    const Anchor& anchor = task_.anchor;
    const Eigen::Matrix3d about = to_place(anchor.axis) * to_place(anchor.axis).transpose();
    const Eigen::Matrix3d own = about * anchor.precision_about_axis +
                                (Eigen::Matrix3d::Identity() - about) * anchor.precision_otherwise;
    prior_.topLeftCorner<3, 3>() += own;
    centre_.head<3>() = (reach_ + own).llt().solve(own * to_place(anchor.centre));
  }

  /// Along a filament, the prior on the shift only keeps it near where it was.
  void let_slide() {
    const kernels::Complex across = task_.first_image().across;
    const Eigen::Vector2d axis(across.im, -across.re);
    const Eigen::Matrix2d along = axis * axis.transpose();
    prior_.bottomRightCorner<2, 2>() +=
        along * (1 / std::pow(plan_.settings.most_slide_angstrom * per_angstrom_, 2) -
                 prior_.diagonal().tail<1>().value());
    centre_.tail<2>() -= along * centre_.tail<2>();
  }

  /// The corners of a tetrahedron have the covariance of the posterior's turns.
  [[nodiscard]] std::vector<Parameters> spread() const {
    if (terrain_.nats >= kNatsForOnePose && !plan_.settings.spreads_peaks)
      return {Parameters::Zero()};
    const Curvature root = covariance_.llt().matrixL();
    std::vector<Parameters> offsets;
    for (const double x : {-1, 1}) {
      for (const double y : {-1, 1})
        offsets.emplace_back(root.leftCols<3>() * Eigen::Vector3d(x, y, x * y));
    }
    return offsets;
  }

  [[nodiscard]] geometry::Rotation rotation_at(const Parameters& place) const {
    const Eigen::Vector3d turn = place.head<3>();
    const Eigen::AngleAxisd own(turn.norm(), turn.normalized());
    const auto turned = [&](const geometry::Direction& row) {
      const Eigen::Vector3d v = own * to_eigen(row);
      return geometry::Direction{v.x(), v.y(), v.z()};
    };
    return {turned(start_.x), turned(start_.y), turned(start_.z)};
  }

  [[nodiscard]] Eigen::Vector2d origin_at(const Parameters& place) const {
    return Eigen::Vector2d(task_.origin_x_angstrom, task_.origin_y_angstrom) +
           place.tail<2>() / per_angstrom_;
  }

  [[nodiscard]] kernels::Complex turns_at(const Parameters& place) const {
    const auto [x, y] = plan_.prepared_origin_angstrom(task_.first_image());
    const Eigen::Vector2d shift =
        (origin_at(place) - Eigen::Vector2d(x, y)) * per_angstrom_ / kTurn;
    return {static_cast<float>(shift.x()), static_cast<float>(shift.y())};
  }

  /// Whether the grid would have gone so far.
  [[nodiscard]] bool is_within_reach() const {
    const geometry::Sampling& sampling = plan_.settings.sampling;
    const Eigen::Vector3d turn = place_.head<3>();
    return turn.dot(reach_ * turn) < 3 * 3 &&
           place_.tail<2>().norm() < per_angstrom_ * sampling.offset_range_angstrom;
  }

  /// What the grids would have made of this Gaussian.
  void count_samples(model::ParticleFit& fit) const {
    // The volume, in sigmas, that holds 0.999 of a Gaussian in five dimensions.
    constexpr double kSignificantVolume = 1.0e4;
    const geometry::Sampling& sampling = plan_.settings.sampling;
    Parameters per_step;
    per_step.head<3>().setConstant(1 / geometry::radians(sampling.coarse_angular_step_degrees()));
    per_step.tail<2>().setConstant(1 / (per_angstrom_ * sampling.offset_step_angstrom));
    const Curvature in_steps = per_step.asDiagonal() * covariance_ * per_step.asDiagonal();
    const double coarse = kSignificantVolume * std::sqrt(in_steps.determinant());
    fit.significant_samples = static_cast<int>(std::clamp(std::round(coarse), 1.0, 1e6));
    const double fine =
        std::sqrt((Curvature::Identity() + kTurn * (1 << 2 * sampling.oversampling) * in_steps)
                      .determinant());
    fit.max_probability = 1 / fine;
    fit.log_likelihood = log_posterior_ + std::log(fine);
  }

  const SearchPlan& plan_;
  Terrain terrain_;
  const ParticleTask& task_;
  int member_;
  geometry::Rotation start_;
  double per_angstrom_;  ///< The phase that a shift gives to Fourier index 1.
  Curvature prior_ = Curvature::Zero();
  Eigen::Matrix3d reach_;  ///< The part of that which stands for the range of the search.
  Parameters centre_ = Parameters::Zero();  ///< Of the prior.
  Parameters place_ = Parameters::Zero();
  Curvature curvature_ = Curvature::Zero();  ///< Without the prior.
  Curvature covariance_ = Curvature::Zero();
  Parameters gradient_ = Parameters::Zero();  ///< Before the last move.
  Parameters move_ = Parameters::Zero();
  double log_posterior_ = 0;
  State state_ = State::kClimbing;
};

}  // namespace

Climb::Arrays Climb::take_arrays(memory::Frame& frame, Index particles) {
  return {frame.take<kernels::Probe>(particles), frame.take<float>(particles * Slopes::kCount)};
}

std::vector<std::optional<Summit>> Climb::run(const device::Context& context,
                                              const SearchPlan& plan,
                                              std::span<const ParticleTask> tasks,
                                              const PreparedImages& images, const Arrays& arrays,
                                              View<std::byte> slab_room) {
  std::vector<Climber> climbers;
  climbers.reserve(tasks.size());
  for (const ParticleTask& task : tasks)
    climbers.emplace_back(plan, task, static_cast<int>(climbers.size()));
  for (int step = 0; step < kMostSteps; ++step) {
    std::vector<kernels::Probe> probes;
    for (const Climber& own : climbers) {
      if (own.state() == Climber::State::kClimbing) probes.push_back(own.probe());
    }
    if (probes.empty()) break;
    const View<kernels::Probe> on_device = arrays.probes.slice(0, std::ssize(probes));
    const View<float> slopes = arrays.slopes.slice(0, on_device.size * Slopes::kCount);
    memory::upload(context.stream, on_device, probes);
    context.stream.zero(slopes.data, slopes.bytes());
    device::sweep(context, plan.references, slab_room, [&](const kernels::References& part) {
      for (int i = 0; i < images.observations; ++i) {
        context.launch(
            kernels::MeasureSlopes{.references = part,
                                   .disc = images.disc,
                                   .first_shell = std::max(1, plan.settings.first_aligned_shell),
                                   .radius = plan.fine_disc.radius,
                                   .parameters = images.part_of(images.parameters, i),
                                   .images = images.part_of(images.weighed, i),
                                   .probes = on_device,
                                   .slopes = slopes});
      }
    });
    const std::vector<float> found = memory::download(context.stream, slopes);
    for (std::size_t i = 0; i < probes.size(); ++i)
      climbers[probes[i].particle].step(
          std::span(found).subspan(i * Slopes::kCount, Slopes::kCount));
  }
  std::vector<std::optional<Summit>> summits(tasks.size());
  for (std::size_t i = 0; i < tasks.size(); ++i) {
    if (climbers[i].state() == Climber::State::kSettled) summits[i] = climbers[i].summit();
  }
  return summits;
}

}  // namespace verglas::expectation
