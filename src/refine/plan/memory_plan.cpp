#include "memory_plan.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "verglas/base/text.hpp"
#include "verglas/device/volume_fft.hpp"
#include "verglas/maximization/local_filter.hpp"
#include "verglas/model/optics_evidence.hpp"
#include "window_layout.hpp"

namespace verglas::refine {
namespace {

constexpr Index kMiB = Index{1} << 20;
constexpr Index kVoxelBytes = sizeof(kernels::Complex);
constexpr Index kSumBytes = sizeof(kernels::Sum);

// For each pixel of the box: the tables of a search, and one image on its way through a batch.
constexpr Index kTableBytesPerPixel = 24;
constexpr Index kImageBytesPerPixel = 48;
/// A slice and a gradient, on the half disc.
constexpr Index kComponentBytesPerPixel = 16;
constexpr Index kMomentBytes = model::Patches::kCount * sizeof(kernels::OpticsMoments<float>);
/// One whole piece of the fine pass, with its lists.
constexpr Index kPieceBytes = 3 * kMiB;
/// Half of a pool holds slabs. Fewer planes would work, but each slab is another pass over the
/// poses.
constexpr Index kLeastSlabPlanes = 32;
/// Below this, slabs would cost time and save nothing that anyone needs.
constexpr Index kSmallPoolBytes = 30 * kMiB;

// Resident memory, as measured: a rank at rest, and the copies of a map that messages make.
constexpr Index kRankBytes = 32 * kMiB;
constexpr Index kReportBytes = 32 * kMiB;
/// What a worker's lists for batches of tilt series come to, beside its pool.
constexpr Index kTiltListBytes = 100 * kMiB;
constexpr Index kMasterBytesPerParticle = 1000;  ///< Beside the text of its row.
constexpr Index kMasterBytesPerPose = 160;       ///< Of a part of the molecule, with its text.
/// A grid, and for each class its weights with their text.
constexpr Index kBytesPerDirection = 64;
constexpr Index kMasterSpareMaps = 6;
constexpr Index kWorkerSpareMaps = 2;
// Allowances, not measurements.
constexpr Index kCudaHostBytes = 512 * kMiB;
constexpr Index kPinnedBytesPerStream = 80 * kMiB;
/// A GPU keeps eight bytes of page table for each 4 KiB of the node's images that it has pinned.
constexpr Index kPinnedBytesPerTableByte = 512;

Index map_bytes(const JobShape& job) { return 4 * job.map_voxels(); }

WorkerPlan plan_pool(const JobShape& job, const Resources& resources, const Budget& budget,
                     const PoolNeeds& needs) {
  const DeviceOverhead overhead(resources);
  const Index spared =
      resources.device == device::Kind::kCpu ? 0 : resources.free_gpu_mebibytes * kMiB;
  const Index pinned =
      resources.device != device::Kind::kCuda
          ? 0
          : std::min(budget.host_bytes, job.workers * wanted_image_bytes(job, resources));
  const Index share = (budget.device_bytes - spared) / budget.device_sharers - overhead.libraries -
                      pinned / kPinnedBytesPerTableByte;
  const bool is_capped = resources.device_memory_bytes > 0 && resources.device_memory_bytes < share;
  const Index limit = is_capped ? resources.device_memory_bytes : share;
  const Index least = needs.least() + overhead.child_grids;
  if (limit < least) {
    throw Error(
        fmt::format(
            "{} gives each worker {}, but this job's largest iteration needs {} bytes ({}).",
            is_capped ? "--device_memory" : "the device's free memory",
            format_bytes(std::max<Index>(limit, 0)), least, format_bytes(least)),
        "allow that much, put fewer workers on each device, or use --pad 1.");
  }
  // A smaller pool costs time, but a Blush without memory costs the job.
  const Index beside_blush = share - blush_bytes(job, resources) / budget.device_sharers;
  return {.pool_bytes = std::min(std::clamp(beside_blush, least, limit) - overhead.child_grids,
                                 needs.ample()),
          .crowds_blush = beside_blush < least};
}

}  // namespace

PoolNeeds::PoolNeeds(const JobShape& job, const Resources& resources, int shells, PoseBytes poses)
    : grid_{shells, job.padding, job.planar}, classes_(job.classes) {
  const device::Tuning tuning = device::tuning_of(resources.device);
  const Index area = Index{job.box} * job.box;
  const Index image_bytes =
      kImageBytesPerPixel * job.observations * job.image_box * job.image_box +
      (job.measures_optics ? kMomentBytes : 0) +
      (job.backgrounds > 0 ? 4 * (1 + job.parts * job.observations) * job.image_box * job.image_box
                           : 0) +
      (job.fits_components ? kComponentBytesPerPixel * job.classes * area : 0);
  const Index one_class = grid_.voxels() * kSumBytes;
  const Index sums =
      job.classes *
      (job.reproducible ? grid_.voxels() * Index{sizeof(kernels::ExactSum)} : one_class);
  const Index fixed_ffts = job.reproducible ? 4 * tuning.fixed_fft_bytes : 0;
  const Index transform = grid_.voxels() * kVoxelBytes;
  // A CPU has a spare stream, for the next batch while one waits for its commit.
  streams_ = std::max(resources.threads + (resources.device == device::Kind::kCpu ? 1 : 0),
                      tuning.least_streams);
  tables_ = poses.tables + kTableBytesPerPixel * job.image_areas +
            (job.measures_optics ? 2 * area + kMomentBytes : 0);
  particle_ = poses.particle + image_bytes + kPieceBytes + fixed_ffts;
  // An exhaustive global search shares its slices among a batch, so it gains from a large one.
  const Index full_batch =
      job.exhaustive ? tuning.batch_bytes : tuning.batch_particles * image_bytes;
  // Many workers need large batches, or they would wait for the master.
  const Index least_full = tuning.batch_bytes * std::clamp(job.workers, 32, 128) / 128;
  batch_ =
      round_up(std::max(particle_, std::clamp(full_batch, least_full, tuning.batch_bytes)), kMiB);
  fft_lines_ = 4 * tuning.line_bytes;
  other_half_ = job.halves > job.workers ? round_up(sums, memory::kAlignment) : 0;
  searching_ = sums + job.maps() * transform;
  const Index transforming = device::volume_fft_bytes(job.box, grid_) + fixed_ffts;
  const Index first_pass =
      transform + 8 * job.map_voxels() / area * grid_.plane() + 2 * kMiB + fixed_ffts;
  const Index loading =
      (job.maps() > 1 ? job.maps() * transform : 0) + std::max(transforming, first_pass);
  const Index filtering =
      job.filters_locally ? maximization::local_filter_bytes(job.box, grid_) + fixed_ffts : 0;
  const Index making = job.classes * one_class +
                       std::max({job.is_symmetric ? one_class + kMiB : 0, transforming, first_pass,
                                 filtering, job.reproducible ? sums + kMiB : 0});
  maximizing_ = std::max(job.reconstructs ? making : 0, loading);
}

Index PoolNeeds::whole(Index batches) const {
  return round_up(std::max(maximizing_, searching_ + tables_ + batches), memory::kAlignment);
}

Index PoolNeeds::least() const {
  // In slabs, a particle has a quarter of the pool at worst.
  const Index in_slabs = std::max(2 * kLeastSlabPlanes * grid_.plane() * (kVoxelBytes + kSumBytes),
                                  tables_ + 4 * particle_);
  const Index in_pool = whole(least_batch());
  return round_up(
      std::min(in_pool, std::max(in_slabs, std::min(in_pool / classes_, kSmallPoolBytes))),
      memory::kAlignment);
}

Index PoolNeeds::ample() const {
  if (!can_stay_whole()) return 4 * least();
  return std::max(other_half_ + std::max(whole(std::max(streams_ * batch_, least_batch())),
                                         maximizing_ + fft_lines_),
                  least());
}

device::Home PoolNeeds::home_in(Index pool_bytes) const {
  const bool fits = can_stay_whole() && whole(least_batch()) <= pool_bytes;
  return fits ? device::Home::kPool : device::Home::kHost;
}

bool PoolNeeds::keeps_both_halves_in(Index pool_bytes) const {
  return other_half_ > 0 && can_stay_whole() && ample() <= pool_bytes;
}

Index PoolNeeds::host_bytes_beside(Index pool_bytes) const {
  if (home_in(pool_bytes) == device::Home::kHost)
    return other_half_ + std::max(searching_, maximizing_);
  // While the halves change places, both are there.
  return keeps_both_halves_in(pool_bytes) ? 0 : 2 * other_half_;
}

DeviceOverhead::DeviceOverhead(const Resources& resources) {
  // Allowances: CUDA documents none of these sizes.
  if (resources.device == device::Kind::kCuda) {
    context = 600 * kMiB;
    libraries = 384 * kMiB;
  }
  if (launches_children(resources)) child_grids = kMostChildGrids * (Index{32} << 10);
}

Index master_host_bytes(const JobShape& job) {
  // A gradient run also holds three moments, their copies on the way to the disk, and the
  // residuals.
  const Index per_class = 2 * job.models() + (job.halves > job.models() ? 12 : 0);
  const Index maps =
      per_class * job.classes + std::max(kMasterSpareMaps, Index{3} * job.classes) +
      // Each body has a mask, and old and new maps with their copies on the way to the disk.
      (job.parts > 1 ? job.parts * (1 + 3 * job.models()) : 0) +
      Index{2} * job.models() * job.backgrounds;
  return kRankBytes + kReportBytes + maps * map_bytes(job) +
         job.particles * (kMasterBytesPerParticle + (job.tilts > 1 ? 2 * kMasterBytesPerPose : 0) +
                          (job.backgrounds > 0 ? job.parts + 1 : 0) * kMasterBytesPerPose +
                          (job.measures_optics ? 3 * Index{sizeof(model::CtfEvidence)} : 0)) +
         job.table_bytes + job.table_bytes / 4 +
         job.directions * kBytesPerDirection * (3 + job.models() * job.classes);
}

Index blush_bytes(const JobShape& job, const Resources& resources) {
  return job.runs_blush && resources.device == device::Kind::kCuda ? job.models() * kBlushBytes : 0;
}

Index wanted_image_bytes(const JobShape& job, const Resources& resources) {
  return resources.keep_images
             ? ceil_div(job.particles, job.workers) * 4 * job.image_box * job.image_box * job.tilts
             : 0;
}

WorkerPlan plan_worker(const JobShape& job, const Resources& resources, const Budget& budget) {
  const PoolNeeds needs(job, resources);
  WorkerPlan plan = plan_pool(job, resources, budget, needs);
  const bool pool_is_on_host = resources.device != device::Kind::kCuda;
  const Index sharers = budget.shares_window ? budget.node_workers : 1;
  const Index window =
      WindowLayout{sharers, Index{job.models()} * job.maps(), 0, job.box, job.planar}.bytes() /
      sharers;
  const Index spare_maps = job.reconstructs ? kWorkerSpareMaps + job.classes / job.workers +
                                                  (job.filters_locally ? 1 : 0)
                                            : 0;
  const Index fixed =
      kRankBytes + window + spare_maps * map_bytes(job) + job.directions * kBytesPerDirection +
      (job.tilts > 1 ? kTiltListBytes : 0) +
      (pool_is_on_host ? 0 : kCudaHostBytes + (needs.streams() + 1) * kPinnedBytesPerStream);
  const auto in_use = [&] {
    return fixed + (pool_is_on_host ? plan.pool_bytes : 0) +
           (plan.spills ? 0 : needs.host_bytes_beside(plan.pool_bytes));
  };
  // Which node has the master is the launcher's choice, so every node leaves room for it.
  const Index share = (budget.host_bytes - master_host_bytes(job)) / budget.node_workers;
  if (in_use() > share && pool_is_on_host) {
    plan.pool_bytes = std::min(plan.pool_bytes, std::max(needs.least(), share - fixed));
  }
  plan.spills = in_use() > share;
  if (in_use() > share) {
    const Index least = master_host_bytes(job) + budget.node_workers * (in_use() + 1);
    throw Error(
        fmt::format("{} is {}, but with {} worker{} on the node this job needs {} bytes ({}).",
                    resources.host_memory_bytes > 0 ? "--host_memory" : "the host's memory limit",
                    format_bytes(budget.host_bytes), budget.node_workers,
                    budget.node_workers > 1 ? "s" : "", least, format_bytes(least)),
        "ask for that much, or put fewer workers on each node.");
  }
  plan.image_bytes = std::max<Index>(0, share - in_use());
  plan.host_bytes = in_use() + std::min(plan.image_bytes, wanted_image_bytes(job, resources));
  return plan;
}

}  // namespace verglas::refine
