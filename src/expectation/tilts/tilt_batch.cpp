#include "tilt_batch.hpp"

#include "src/expectation/outcome.hpp"
#include "tilt_climb.hpp"
#include "verglas/model/tilt_series.hpp"

namespace verglas::expectation {
namespace {

/// The most poses that a particle goes into the sums at.
constexpr Index kMostTiltPoses = 32;

/// The corners of a tetrahedron have the covariance of a peak's turns. A sharp or light peak needs
/// only its top.
std::vector<Move> spread_of(const Peak& peak, double rim_per_wave) {
  // In radians of phase, at the particle's rim.
  constexpr double kSharp = 0.3;
  constexpr double kLight = 0.1;
  const Stiffness covariance = peak.precision.inverse();
  if (peak.weight < kLight ||
      std::sqrt(covariance.diagonal().head<3>().maxCoeff()) * rim_per_wave < kSharp)
    return {Move::Zero()};
  const Stiffness root = covariance.llt().matrixL();
  std::vector<Move> moves;
  for (const double x : {-1, 1}) {
    for (const double y : {-1, 1})
      moves.emplace_back(root.leftCols<3>() * Eigen::Vector3d(x, y, x * y));
  }
  return moves;
}

}  // namespace

struct TiltBatch::Arrays {
  View<std::byte> slab_room;
  View<double> shell_fits;
  View<kernels::WeightedPose> poses;
  View<float> by_tilt;  ///< Gains, and later blurs.
};

struct TiltBatch::Work {
  Work(const TiltBatch& batch, std::span<const ParticleTask> tilts, const ImageReader& reader,
       Index bytes)
      : workspace(batch.context_, bytes, "a batch of subtomograms"),
        tables(batch.stages_.prepare.lease(batch.context_.stream)),
        arrays(batch.take_arrays(workspace.frame())),
        images(batch.stages_.prepare.run(batch.context_, tables, workspace.frame(), tilts, reader,
                                         {})),
        prepared{batch.tasks_, batch.first_tilts_, images, batch.stages_.format} {}

  device::Workspace workspace;
  DeviceTables<PrepareStage::Tables>::Leased tables;
  Arrays arrays;
  PreparedImages images;
  PreparedTilts prepared;
};

TiltBatch::TiltBatch(const Stages& stages, const device::Context& context,
                     std::span<const ParticleTask> tasks)
    : stages_(stages), context_(context), tasks_(tasks) {
  for (const ParticleTask& task : tasks) {
    for (const Observation& tilt : task.observations)
      tilts_.push_back({.particle = task.particle,
                        .observations = {tilt},
                        .angles = task.angles,
                        .only_class = task.only_class});
    first_tilts_.push_back(static_cast<int>(tilts_.size()));
  }
}

TiltBatch::Arrays TiltBatch::take_arrays(memory::Frame& frame) const {
  const Index tilts = std::ssize(tilts_);
  return {.slab_room = frame.take<std::byte>(stages_.slab_bytes),
          .shell_fits = frame.zeros<double>(tilts * 2 * (stages_.shells + 1)),
          .poses = frame.take<kernels::WeightedPose>(tilts * kMostTiltPoses),
          .by_tilt = frame.take<float>(tilts)};
}

Index TiltBatch::bytes() const {
  const TiltSearch* search = stages_.tilt_search.get();
  if (search == nullptr) return Batch(stages_, context_, tilts_).least_bytes();
  const Index kept = memory::measure([&](memory::Frame& frame) {
    return std::pair{take_arrays(frame), stages_.prepare.take_arrays(frame, tilts_)};
  });
  return kept +
         std::max({stages_.prepare.scratch_bytes(context_, tilts_),
                   search->scratch_bytes(std::ssize(tasks_), std::ssize(tilts_)),
                   TiltClimb::scratch_bytes(std::ssize(tilts_), search->references().classes)});
}

BatchOutcome TiltBatch::run(const ImageReader& reader, Index block_bytes,
                            const MayCommit& may_commit) const {
  if (!stages_.tilt_search) {
    BatchOutcome outcome = Batch(stages_, context_, tilts_).run(reader, block_bytes, may_commit);
    if (auto* fit = std::get_if<model::BatchFit>(&outcome)) {
      fit->particles.clear();
      for (const ParticleTask& task : tasks_)
        fit->particles.emplace_back().particle = task.particle;
    }
    return outcome;
  }
  if (const Index needed = bytes(); needed > block_bytes) return NeedsMoreMemory{needed};
  if (stages_.settings.tilts.value().tests_hand) {
    model::BatchFit fit = compare_hands(reader, block_bytes);
    return may_commit() ? BatchOutcome(std::move(fit)) : Withdrawn{};
  }
  Work work(*this, tilts_, reader, block_bytes);
  const std::vector<std::vector<Peak>> peaks = search(work);
  if (!may_commit()) return Withdrawn{};
  insert(work, peaks);
  return collect(work, peaks);
}

std::vector<std::vector<Peak>> TiltBatch::search(Work& work) const {
  const TiltSearch& search = *stages_.tilt_search;
  std::vector<PosePrior> priors;
  priors.reserve(tasks_.size());
  for (const ParticleTask& task : tasks_)
    priors.emplace_back(search.settings(), search.grid().symmetry(), task);
  const std::vector starts =
      search.propose(context_, work.workspace.frame(), work.prepared, priors);
  if (search.settings().correlate) {
    std::vector<float> gains;
    for (std::size_t i = 0; i < starts.size(); ++i)
      gains.resize(first_tilts_[i + 1], static_cast<float>(1 / starts[i].scale));
    memory::upload(context_.stream, work.arrays.by_tilt, gains);
    context_.launch(kernels::ScaleImages{work.arrays.by_tilt, work.images.weighed});
  }
  std::vector peaks = TiltClimb(context_, search, work.prepared, priors, work.arrays.slab_room)
                          .run(work.workspace.frame(), starts);
  for (std::size_t i = 0; i < peaks.size(); ++i) {
    if (peaks[i].empty()) throw UnscorableParticle(tasks_[i].particle);
    // As RELION does, this drops the lightest. The rest make up for them.
    double kept = 0;
    Index count = 0;
    const Index most = kMostTiltPoses / 4;
    for (; count < std::min(most, std::ssize(peaks[i])) && kept < search.settings().kept_fraction;
         ++count)
      kept += peaks[i][count].weight;
    peaks[i].erase(peaks[i].begin() + count, peaks[i].end());
    for (Peak& peak : peaks[i]) peak.weight /= kept;
  }
  return peaks;
}

void TiltBatch::insert(Work& work, const std::vector<std::vector<Peak>>& peaks) const {
  const ImageFormat& format = stages_.format;
  const geometry::DirectionGrid& grid = stages_.tilt_search->grid();
  const double rim_per_wave = kernels::kPi * stages_.shells * format.mask_diameter_angstrom /
                              (format.box * format.pixel_angstrom);
  const bool keeps_best = stages_.tilt_search->settings().correlate;
  std::vector<kernels::WeightedPose> poses;
  std::vector<float> blurs;
  for (std::size_t i = 0; i < peaks.size(); ++i) {
    std::vector<std::pair<TiltPose, double>> own;
    // The poses around the peaks lose so many nats, as would a shift that is uncertain by the blur.
    double blur = 0;
    for (const Peak& peak : peaks[i]) {
      const std::vector<Move> moves =
          keeps_best ? std::vector<Move>{Move::Zero()} : spread_of(peak, rim_per_wave);
      const auto share = 1 / static_cast<double>(moves.size());
      double loss = (peak.precision.inverse() * peak.curvature).trace() / 2;
      for (const Move& move : moves) {
        own.emplace_back(peak.moved(move), peak.weight * share);
        loss -= share * move.dot(peak.curvature * move) / 2;
      }
      if (!keeps_best && peak.shift_curvature > 0)
        blur += peak.weight * std::max(0.0, loss) / peak.shift_curvature;
      const int nearest = grid.neighbours(peak.pose.rotation.z, 0).front().direction;
      const std::scoped_lock lock(stages_.mutex);
      stages_.settled_directions[peak.pose.class_index * std::ssize(grid.directions()) + nearest] +=
          kernels::order_free(peak.weight);
    }
    for (const auto& [pose, weight] : own) {
      const auto [rot, tilt, psi] = geometry::to_angles(pose.rotation);
      const auto radians = [](double degrees) {
        return static_cast<float>(geometry::radians(degrees));
      };
      const Eigen::Vector3d& origin = pose.origin_angstrom;
      for (int image = first_tilts_[i]; image < first_tilts_[i + 1]; ++image) {
        poses.push_back({image,
                         pose.class_index,
                         {radians(rot), radians(tilt), radians(psi)},
                         static_cast<float>(weight),
                         work.prepared.turns(tilts_[image].first_image(),
                                             {origin.x(), origin.y(), origin.z()})});
      }
    }
    blurs.resize(first_tilts_[i + 1], static_cast<float>(blur));
  }
  std::ranges::stable_sort(poses, {}, &kernels::WeightedPose::particle);
  const View<kernels::WeightedPose> list = work.arrays.poses.slice(0, std::ssize(poses));
  memory::upload(context_.stream, list, poses);
  memory::upload(context_.stream, work.arrays.by_tilt, blurs);
  stages_.insert.run(context_, work.images,
                     {.poses = list, .shift_turns = 1, .blurs = work.arrays.by_tilt},
                     work.arrays.slab_room, work.arrays.shell_fits);
}

model::ParticleFit TiltBatch::fit_of(const ParticleTask& task,
                                     const std::vector<Peak>& peaks) const {
  const geometry::Sampling& sampling = stages_.tilt_search->settings().sampling;
  const Peak& best = peaks.front();
  const Eigen::Vector3d& origin = best.pose.origin_angstrom;
  model::ParticleFit fit;
  fit.pose = {geometry::to_angles(best.pose.rotation), origin.x(), origin.y(), origin.z()};
  fit.class_index = best.pose.class_index;
  fit.significant_samples = static_cast<int>(peaks.size());
  fit.weight = 1;
  const Eigen::Vector3d centre(task.prior_x_angstrom, task.prior_y_angstrom, task.prior_z_angstrom);
  for (const Peak& peak : peaks) {
    // The estimate takes it for two axes.
    fit.offset_squared_angstrom += peak.weight * 2 / 3 *
                                   ((peak.pose.origin_angstrom - centre).squaredNorm() +
                                    peak.precision.inverse().diagonal().tail<3>().sum());
  }
  // The points of RELION's fine grid that would share the best peak.
  Move per_step;
  per_step.head<3>().setConstant(1 / geometry::radians(sampling.fine_angular_step_degrees()));
  per_step.tail<3>().setConstant(1 / sampling.fine_offset_step_angstrom());
  const double points =
      std::sqrt((Stiffness::Identity() + 2 * kernels::kPi * per_step.asDiagonal() *
                                             best.precision.inverse() * per_step.asDiagonal())
                    .determinant());
  fit.max_probability = best.weight / points;
  fit.log_likelihood = best.log_height - std::log(fit.max_probability);
  return fit;
}

model::BatchFit TiltBatch::collect(const Work& work,
                                   const std::vector<std::vector<Peak>>& peaks) const {
  const std::vector power = memory::download(context_.stream, work.images.power);
  const std::vector shell_fits = memory::download(context_.stream, work.arrays.shell_fits);
  const PowerGroups& groups = stages_.prepare.power_groups();
  const TiltSettings& settings = stages_.settings.tilts.value();
  const Index count = Index{2} * (stages_.shells + 1);
  model::BatchFit fit;
  fit.residuals.assign(stages_.settings.noise.size(), Spectrum(stages_.format.box / 2 + 1));
  for (std::size_t i = 0; i < tasks_.size(); ++i) {
    std::vector<double> total(count);
    ParticleOutcome outcome{.power = std::vector<double>(groups.count()),
                            .power_starts = groups.starts,
                            .shell_fits = total};
    for (Index tilt = first_tilts_[i]; tilt < first_tilts_[i + 1]; ++tilt) {
      for (Index g = 0; g < groups.count(); ++g)
        outcome.power[g] += power[tilt * groups.count() + g];
      const kernels::ImageParameters& image = tilts_[tilt].first_image();
      const Spectrum& mean = settings.mean_transfers[image.optics_group];
      for (int s = 0; s <= stages_.shells; ++s) {
        // The noise is still estimated as RELION does, so these go back to its weights.
        const double factor =
            settings.true_likelihood && image.premultiplied
                ? (model::mean_transfer(image.ctf, image.dose * settings.dose_rates[s], s, 2) +
                   kernels::WeighImages::kLeak * mean[s]) /
                      mean[s]
                : 1;
        for (const int part : {0, 1})
          total[2 * s + part] += factor * shell_fits[tilt * count + Index{2} * s + part];
      }
    }
    interpret(stages_.settings, stages_.shells, tasks_[i], fit_of(tasks_[i], peaks[i]), outcome,
              fit);
  }
  return fit;
}

model::BatchFit TiltBatch::compare_hands(const ImageReader& reader, Index block_bytes) const {
  model::BatchFit fit;
  for (const ParticleTask& task : tasks_) fit.particles.emplace_back().particle = task.particle;
  fit.values.resize(tasks_.size());
  for (const bool is_other : {false, true}) {
    std::vector<ParticleTask> tilts = tilts_;
    for (ParticleTask& tilt : tilts) {
      kernels::ImageParameters& image = tilt.observations.front().image;
      const float change = is_other ? image.premultiplied_defocus : 0;
      image.ctf.xx += change;
      image.ctf.yy += change;
      image.premultiplied_defocus = -change;
    }
    Work work(*this, tilts, reader, block_bytes);
    const std::vector<std::vector<Peak>> peaks = search(work);
    for (std::size_t i = 0; i < peaks.size(); ++i)
      fit.values[i] = static_cast<float>(peaks[i].front().log_height - fit.values[i]);
  }
  return fit;
}

}  // namespace verglas::expectation
