#include "tilt_climb.hpp"

#include "kernels/slopes.hpp"

namespace verglas::expectation {
namespace {

using TiltSlopes = kernels::Slopes<float>;

/// The arrays of one step.
std::pair<View<kernels::Probe>, View<float>> take_probes(memory::Frame& frame, Index count) {
  return {frame.take<kernels::Probe>(count), frame.zeros<float>(count * TiltSlopes::kCount)};
}

}  // namespace

Index TiltClimb::scratch_bytes(Index tilts, int classes) {
  return memory::measure(
      [&](memory::Frame& frame) { return take_probes(frame, tilts * most_peaks(classes)); });
}

TiltClimb::TiltClimb(const device::Context& context, const TiltSearch& search,
                     const PreparedTilts& batch, std::span<const PosePrior> priors,
                     View<std::byte> slab_room)
    : context_(context),
      search_(search),
      batch_(batch),
      priors_(priors),
      slab_room_(slab_room),
      peaks_(priors.size()) {}

void TiltClimb::take_step(Index particle, Peak& peak, std::span<const float> slopes,
                          int radius) const {
  constexpr double kSettledNats = 0.1;
  constexpr double kFrozen = 1e12;
  const geometry::Sampling& sampling = search_.settings().sampling;
  const PosePrior& prior = priors_[particle];
  const double box_angstrom = batch_.format.box * batch_.format.pixel_angstrom;
  // An image that was brought onto the reference's scale has its noise scaled too.
  const double weight = std::pow(scales_[particle], 2);
  Move gradient = Move::Zero();
  peak.curvature.setZero();
  peak.log_height = prior.log_class_prior(peak.pose.class_index);
  peak.shift_curvature = 0;
  for (const Observation& tilt : batch_.tasks[particle].observations) {
    Eigen::Matrix<double, TiltSlopes::kParameters, 6> change =
        Eigen::Matrix<double, TiltSlopes::kParameters, 6>::Identity();
    const auto& [x, y, z] = tilt.image.matrix;
    change.bottomRightCorner<2, 3>() << x.x, x.y, x.z, y.x, y.y, y.z;
    change.bottomRightCorner<2, 3>() *= 2 * kernels::kPi / box_angstrom;
    Eigen::Matrix<double, TiltSlopes::kParameters, TiltSlopes::kParameters> own;
    for (int row = 0; row < TiltSlopes::kParameters; ++row) {
      gradient += weight * slopes[TiltSlopes::kGradient + row] * change.row(row);
      for (int column = 0; column <= row; ++column)
        own(row, column) = own(column, row) = weight * slopes[TiltSlopes::curvature(row, column)];
    }
    peak.curvature += change.transpose() * own * change;
    peak.shift_curvature += own.diagonal().tail<2>().sum();
    peak.log_height += weight * slopes[TiltSlopes::kScore];
    slopes = slopes.subspan(TiltSlopes::kCount);
  }

  constexpr double kNudge = 1e-5;
  Move misfit;
  misfit << prior.misfit(peak.pose.rotation), prior.misfit(peak.pose.origin_angstrom);
  Stiffness pull = Stiffness::Identity() / prior.offset_sigma_angstrom();
  for (int axis = 0; axis < 3; ++axis)
    pull.col(axis).head<3>() =
        (prior.misfit(after_turn(peak.pose.rotation, kNudge * Eigen::Vector3d::Unit(axis))) -
         misfit.head<3>()) /
        kNudge;
  peak.log_height -= misfit.squaredNorm() / 2;
  gradient -= pull.transpose() * misfit;
  peak.precision = peak.curvature + pull.transpose() * pull;
  // A peak stands for no more than the cell of the grid that it started from.
  peak.precision.diagonal().head<3>().array() += 1 / std::pow(search_.step(), 2);
  for (const auto& [first, is_frozen] :
       {std::pair{0, sampling.keeps_angles()}, {3, sampling.skips_shifts}}) {
    if (!is_frozen) continue;
    peak.precision.middleRows<3>(first).setZero();
    peak.precision.middleCols<3>(first).setZero();
    peak.precision.diagonal().segment<3>(first).setConstant(kFrozen);
    gradient.segment<3>(first).setZero();
  }

  // The map holds this particle's own noise, which makes its peak sharper than the reference says.
  const Move& last = peak.last_move;
  const double stiffness = last.isZero() ? 1
                                         : std::max(1.0, (peak.last_gradient - gradient).dot(last) /
                                                             last.dot(peak.precision * last));
  Move move = peak.precision.llt().solve(gradient) / stiffness;
  // The slopes hold for about a quarter of the shortest wave.
  const double reach =
      move.head<3>().norm() * batch_.format.mask_diameter_angstrom / 3 + move.tail<3>().norm();
  move *= std::min(1.0, box_angstrom / (3.0 * radius) / (reach + 1e-30));
  const double gain = gradient.dot(move) - stiffness * move.dot(peak.precision * move) / 2;
  peak.pose = peak.moved(move);
  peak.log_height += gain;
  peak.last_gradient = gradient;
  peak.last_move = move;
  peak.has_settled = !(gain > kSettledNats);
}

bool TiltClimb::step(memory::Frame& frame, int radius) {
  std::vector<kernels::Probe> probes;
  for (std::size_t i = 0; i < peaks_.size(); ++i) {
    for (const Peak& peak : peaks_[i]) {
      if (peak.has_settled) continue;
      const kernels::Matrix3<float> rotation = geometry::to_float(peak.pose.rotation);
      const Eigen::Vector3d& origin = peak.pose.origin_angstrom;
      int image = batch_.first_tilts[i];
      for (const Observation& tilt : batch_.tasks[i].observations)
        probes.push_back({image++, peak.pose.class_index, rotation,
                          batch_.turns(tilt.image, {origin.x(), origin.y(), origin.z()})});
    }
  }
  if (probes.empty()) return false;
  memory::Frame inner = frame.inner();
  const auto arrays = take_probes(inner, std::ssize(probes));
  memory::upload(context_.stream, arrays.first, probes);
  device::sweep(context_, search_.references(), slab_room_, [&](const kernels::References& part) {
    context_.launch(
        kernels::MeasureSlopes{.references = part,
                               .disc = batch_.images.disc,
                               .first_shell = std::max(1, search_.settings().first_aligned_shell),
                               .radius = radius,
                               .parameters = batch_.images.parameters,
                               .images = batch_.images.weighed,
                               .probes = arrays.first,
                               .slopes = arrays.second});
  });
  const std::vector<float> found = memory::download(context_.stream, arrays.second);
  std::span slopes(found);
  for (Index i = 0; i < std::ssize(peaks_); ++i) {
    for (Peak& peak : peaks_[i]) {
      if (peak.has_settled) continue;
      take_step(i, peak, slopes, radius);
      slopes = slopes.subspan(batch_.tasks[i].observations.size() * TiltSlopes::kCount);
    }
  }
  return true;
}

void TiltClimb::prune(double depth, Index most) {
  // Two peaks within so many squared sigmas are one.
  constexpr double kSamePeak = 6;
  const geometry::PointGroup& symmetry = search_.grid().symmetry();
  for (std::vector<Peak>& all : peaks_) {
    std::erase_if(all, [](const Peak& own) { return !std::isfinite(own.log_mass()); });
    std::ranges::stable_sort(all, std::greater(), &Peak::log_height);
    std::vector<Peak> kept;
    for (const Peak& own : all) {
      const auto is_same = [&](const Peak& other) {
        if (other.pose.class_index != own.pose.class_index) return false;
        const auto [x, y, z] = geometry::turn_of(
            geometry::transposed(symmetry.mate_nearest(own.pose.rotation, other.pose.rotation)) *
            other.pose.rotation);
        Move apart;
        apart << x, y, z, own.pose.origin_angstrom - other.pose.origin_angstrom;
        return apart.dot(other.precision * apart) < kSamePeak;
      };
      if (std::ssize(kept) == most || own.log_height < all.front().log_height - depth) break;
      if (std::ranges::none_of(kept, is_same)) kept.push_back(own);
    }
    all = std::move(kept);
  }
}

void TiltClimb::unsettle() {
  for (std::vector<Peak>& all : peaks_) {
    for (Peak& peak : all) peak = {.pose = peak.pose};
  }
}

std::vector<std::vector<Peak>> TiltClimb::run(memory::Frame& frame,
                                              std::span<const TiltSearch::Starts> starts) {
  // In nats. Shells that are still to come may make up for much.
  constexpr double kEarlyDepth = 30;
  constexpr double kDepth = 12;
  constexpr int kMostLastSteps = 5;
  const SearchSettings& settings = search_.settings();
  const int classes = search_.references().classes;
  const int last = std::min(search_.references().grid.shells, settings.last_aligned_shell);
  for (std::size_t i = 0; i < starts.size(); ++i) {
    scales_.push_back(starts[i].scale);
    for (const TiltPose& pose : starts[i].poses) peaks_[i].push_back({.pose = pose});
  }
  Index most = most_peaks(classes);
  for (int radius = search_.shells(); radius < last; radius = radius * 3 / 2 + 1) {
    for (int i = 0; i < 2 && step(frame, radius); ++i) prune(2 * kEarlyDepth / (i + 1), most);
    prune(kEarlyDepth, most = std::max<Index>(most / 2, Index{4} * classes));
    unsettle();
  }
  // A last pose is near its peak already, and would only be led astray at low resolution.
  for (std::size_t i = 0; i < peaks_.size(); ++i) {
    for (int c = 0; c < classes; ++c) {
      if (priors_[i].allows(c)) peaks_[i].push_back({.pose = priors_[i].last(c)});
    }
  }
  for (int i = 0; i < kMostLastSteps && step(frame, last); ++i)
    prune(i == 0 ? kEarlyDepth : kDepth, most_peaks(classes));
  prune(kDepth, settings.correlate ? 1 : most_peaks(classes));

  for (std::vector<Peak>& all : peaks_) {
    std::ranges::stable_sort(all, std::greater(), &Peak::log_mass);
    double total = 0;
    for (Peak& peak : all)
      total += peak.weight = std::exp(peak.log_mass() - all.front().log_mass());
    for (Peak& peak : all) peak.weight /= total;
  }
  return std::move(peaks_);
}

}  // namespace verglas::expectation
