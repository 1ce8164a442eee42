#include "forecast.hpp"

#include <bit>
#include <nlohmann/json.hpp>

#include "memory_plan.hpp"
#include "verglas/base/log.hpp"
#include "verglas/base/text.hpp"
#include "verglas/io/file_set.hpp"
#include "verglas/io/star_file.hpp"
#include "verglas/model/fit.hpp"

namespace verglas::refine {
namespace {

constexpr int kPlanVersion = 1;
constexpr Index kUnlimited = Index{1} << 60;
/// A refinement's are not known until it converges.
constexpr int kTypicalIterations = 25;

/// Of one iteration's maps, and of what is written for other programs to make them from.
Index volume_bytes(const Settings& settings, const JobShape& job) {
  constexpr Index kMoments = 3;
  const Index map = 4 * job.map_voxels() + 1024;
  Index each =
      map * (1 + (settings.gradient.is_on ? kMoments : 0) + (settings.maps.correct_fsc ? 1 : 0));
  if (settings.maps.blush || settings.maps.external_reconstruct) {
    const Index side = Index{settings.maps.padding} * job.box + 3;
    each += map + Index{3} * 4 * side * side * (side / 2 + 1);
  }
  return each * job.models() * job.classes;
}

/// Of one iteration's STAR and BILD files, in lines of about their usual widths.
Index text_bytes(const model::ParticleSet& set, const JobShape& job, Index directions) {
  constexpr Index kCell = 13;
  constexpr Index kAddedColumns = 13;
  constexpr Index kBarBytes = 100;
  const Index shells = job.box / 2 + 1;
  const Index groups = std::ssize(set.scale_groups);
  // RELION 3.1's spectra, which are left out beyond this.
  const Index noise_rows = std::min(groups * shells, std::max<Index>(100000, 10 * job.particles));
  const Index bars = std::min(directions, 100 * job.particles);
  const Index model = job.classes * (shells * 9 * kCell + directions * kCell + bars * kBarBytes) +
                      groups * 20 * kCell +
                      (noise_rows + std::ssize(set.optics) * shells) * 4 * kCell;
  return io::formatted_bytes(set.particle_table) + job.particles * kAddedColumns * kCell +
         job.models() * model + 2 * directions * kCell + 16384;
}

Index disk_bytes(const Settings& settings, const model::ParticleSet& set, const JobShape& job,
                 int iteration, int first_order) {
  const int last = settings.control.auto_refine ? std::min(settings.control.auto_iteration_limit,
                                                           iteration + kTypicalIterations)
                                                : settings.control.iterations;
  const int left = std::max(0, last - iteration);
  // With the first, and with the last one's other maps.
  const Index written =
      2 + (settings.gradient.is_on ? std::min(left, left / settings.gradient.write_interval +
                                                        settings.gradient.closing_em_iterations + 2)
                                   : left);
  // Automatic sampling spends few iterations at steps that move the box's edge by under a pixel.
  const int order =
      samples_automatically(settings.control)
          ? std::max(first_order, std::min(first_order + left / 2,
                                           static_cast<int>(std::bit_width(1U * job.box)) - 3))
          : first_order;
  const Index report =
      (Index{128} << 10) + Index{job.classes} * job.box * job.box * (job.planar ? 2 : 9);
  return written * (volume_bytes(settings, job) +
                    text_bytes(set, job, count_directions(settings.sampling, job.planar, order))) +
         report;
}

/// Two checkpoints within a pass, which is the most that are ever kept.
Index pass_checkpoint_bytes(const JobShape& job) {
  const kernels::FourierGrid grid{job.shells, job.padding, job.planar};
  const Index voxel = job.reproducible ? sizeof(kernels::ExactSum) : sizeof(kernels::Sum);
  return 2 * (grid.voxels() * voxel * job.halves * job.classes +
              job.particles * Index{sizeof(model::ParticleFit)});
}

}  // namespace

void forecast(const Run& run, int workers) {
  const Resources& resources = run.settings.resources;
  const JobShape job = shape_of(run, workers);
  const PoolNeeds needs(job, resources);
  const DeviceOverhead overhead(resources);
  const Index least = needs.least() + overhead.child_grids;
  const Index ample = needs.ample() + overhead.child_grids;
  const Index host_budget =
      resources.host_memory_bytes > 0 ? resources.host_memory_bytes : kUnlimited;
  const std::vector<std::string> warnings = listed_warnings();
  log_line(" Dry run: {} particles, box {}, {} worker{} on {}, --j {}. {}", job.particles, job.box,
           workers, workers > 1 ? "s" : "", device::name_of(resources.device), resources.threads,
           warnings.empty() ? "The inputs are in order." : "The job can run, but see above.");
  log_line(" The job: {}", kind_of_job(run.settings, job.planar));
  log_line(
      " Device memory, for each worker: {} at full speed, and at least {} (--device_memory {})",
      format_bytes(ample), format_bytes(least), least);
  if (overhead.context > 0) {
    log_line(" Beside that, allow {} of the GPU for CUDA's context and libraries",
             format_bytes(overhead.context + overhead.libraries));
  }
  if (const Index blush = blush_bytes(job, resources); blush > 0)
    log_line(" And up to {} for Blush", format_bytes(blush));
  const Budget budget{kUnlimited, 1, host_budget, workers};
  const WorkerPlan plan = plan_worker(job, resources, budget);
  Index host = master_host_bytes(job);
  Index spilled = 0;
  for (int worker = 0; worker < workers; ++worker) {
    const JobShape own = job.for_worker(worker);
    const WorkerPlan planned = plan_worker(own, resources, budget);
    host += planned.host_bytes;
    if (planned.spills) spilled += PoolNeeds(own, resources).host_bytes_beside(planned.pool_bytes);
  }
  const Index disk = disk_bytes(run.settings, run.particles, job, run.schedule.iteration,
                                run.sampling.healpix_order);
  log_line(" Host memory: {} on one node; {} for the master, and up to {} for a worker",
           format_bytes(host), format_bytes(master_host_bytes(job)), format_bytes(plan.host_bytes));
  log_line(" Disk: about {} of output, and {} of scratch", format_bytes(disk),
           spilled > 0 ? format_bytes(spilled) : "none");
  log_line(" A pass that is long or is stopped keeps up to {} more there, until it ends",
           format_bytes(pass_checkpoint_bytes(job)));
  log_line(
      " For Slurm, with a fifth to spare: --nodes=1 --ntasks={} --cpus-per-task={} --mem={}M{}",
      workers + 1, resources.threads, ((host + host / 5) >> 20) + 1,
      overhead.context > 0 ? fmt::format(" --gres=gpu:{}", workers) : "");
  const nlohmann::ordered_json record{
      {"format_version", kPlanVersion},
      {"device", device::name_of(resources.device)},
      {"workers", workers},
      {"threads", resources.threads},
      {"device_minimum_bytes", least},
      {"device_peak_bytes", ample},
      {"device_overhead_bytes",
       overhead.context + overhead.libraries + blush_bytes(job, resources)},
      {"host_peak_bytes", host},
      {"master_host_peak_bytes", master_host_bytes(job)},
      {"worker_host_peak_bytes", plan.host_bytes},
      {"disk_bytes", disk},
      {"pass_checkpoint_bytes", pass_checkpoint_bytes(job)},
      {"scratch_bytes", spilled},
      {"job", kind_of_job(run.settings, job.planar)},
      {"warnings", warnings}};
  io::replace_file(run.settings.files.output_root + "_plan.json",
                   {record.dump(2, ' ', false, nlohmann::json::error_handler_t::replace), "\n"});
}

}  // namespace verglas::refine
