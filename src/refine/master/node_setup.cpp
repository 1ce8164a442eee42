#include "node_setup.hpp"

#include <filesystem>
#include <random>

#include "src/refine/plan/memory_plan.hpp"
#include "verglas/base/log.hpp"
#include "verglas/base/text.hpp"

namespace verglas::refine {
namespace {

/// Not the system's temporary folder, which is often in memory.
std::string spill_folder(const Resources& resources, const std::string& output_root) {
  if (!resources.scratch_folder.empty()) return resources.scratch_folder;
  const std::string beside = std::filesystem::path(output_root).parent_path();
  return beside.empty() ? "." : beside;
}

class Setup {
 public:
  Setup(Workers& workers, const OpenDevice& job, const std::vector<model::Particle>& particles,
        std::string spill_folder)
      : workers_(workers),
        particles_(particles),
        spill_folder_(std::move(spill_folder)),
        resources_(job.resources),
        job_(job.shape),
        machines_(workers.machines()),
        measured_(workers.ask_all<MemoryMeasured>(MeasureMemory{})) {}

  Nodes run(const std::vector<DeviceOpened>& devices) {
    group_workers();
    create_pools(devices);
    ImagePlacement placement = open_windows();
    std::vector<model::ScreenedImage> screened = store_images(placement);
    return {nodes_, std::move(placement), std::move(screened)};
  }

 private:
  [[nodiscard]] int workers_beside(int worker) const {
    return static_cast<int>(std::count(machines_.begin(), machines_.end(), machines_[worker]));
  }

  [[nodiscard]] Index free_scratch_bytes() const {
    return static_cast<Index>(resources_.free_scratch_gibibytes * 0x1p30);
  }

  [[nodiscard]] WindowLayout layout_for(Index workers, Index images) const {
    return {.workers = workers,
            .maps = Index{job_.models()} * job_.maps(),
            .images = images,
            .box = job_.box,
            .planar = job_.planar,
            .image_box = job_.image_box,
            .tilts = job_.tilts};
  }

  void group_workers() {
    std::vector<int> labels = machines_;
    bool parted = false;
    // Neighbours measure at different moments, so the first one's figure stands for all.
    const NodeMap by_machine = NodeMap::from_labels(machines_);
    for (int worker = 0; worker < workers_.size(); ++worker) {
      const int workers = workers_beside(worker);
      if (workers == 1 ||
          layout_for(workers, 0).bytes() <= measured_[by_machine.leader_of(worker)].shareable_bytes)
        continue;
      labels[worker] = -1 - worker;
      parted = true;
    }
    nodes_ = NodeMap::from_labels(labels);
    rooms_.resize(nodes_.nodes());
    if (!parted) return;
    warn(
        "a node's workers cannot share memory, so each keeps its own maps and images. Check the "
        "room in /dev/shm, and that Open MPI's --mca osc includes sm.");
  }

  WorkerPlan plan_for(int worker, const std::vector<DeviceOpened>& devices) {
    const auto sharers = std::count_if(
        devices.begin(), devices.end(),
        [&](const DeviceOpened& other) { return other.identity == devices[worker].identity; });
    const MemoryMeasured& own = measured_[worker];
    const auto plan_within = [&](Index host_bytes) {
      return plan_worker(job_.for_worker(worker), resources_,
                         {own.device_bytes, static_cast<int>(sharers), host_bytes,
                          workers_beside(worker), nodes_.neighbours(worker).size() > 1});
    };
    if (resources_.host_memory_bytes > 0) return plan_within(resources_.host_memory_bytes);
    const WorkerPlan plan = plan_within(own.host_bytes);
    if (own.requested_host_bytes == 0 || own.requested_host_bytes >= own.host_bytes) return plan;
    try {
      return plan_within(own.requested_host_bytes);
    } catch (const Error&) {
      if (!std::exchange(exceeds_request_, true)) {
        warn(
            "this job cannot keep to the {} of Slurm's --mem, and may be killed. --dry_run shows "
            "what it needs.",
            format_bytes(own.requested_host_bytes));
      }
      return plan;
    }
  }

  void create_pools(const std::vector<DeviceOpened>& devices) {
    bool spills = false;
    bool uses_slabs = false;
    bool crowds_blush = false;
    std::vector<CreatePool> commands;
    for (int worker = 0; worker < workers_.size(); ++worker) {
      const MemoryMeasured& own = measured_[worker];
      const WorkerPlan plan = plan_for(worker, devices);
      commands.push_back({plan.pool_bytes, plan.spills ? spill_folder_ : ""});
      spills = spills || plan.spills;
      crowds_blush = crowds_blush || plan.crowds_blush;
      uses_slabs =
          uses_slabs || PoolNeeds(job_, resources_).home_in(plan.pool_bytes) == device::Home::kHost;
      const Index image_bytes = layout_for(0, 0).image_bytes();
      NodeRoom& room = rooms_[nodes_.node_of[worker]];
      room.memory += resources_.keep_images ? plan.image_bytes / image_bytes : 0;
      // Volumes that spill need the disk more than images do.
      const Index scratch = plan.spills ? 0 : own.scratch_bytes - free_scratch_bytes();
      room.scratch +=
          std::max<Index>(0, scratch) / workers_beside(worker) / scratch_slot_bytes(image_bytes);
    }
    workers_.ask_each<Done>(workers_.size(), std::identity(),
                            [&](int worker) { return commands[worker]; });
    if (spills) {
      warn(
          "host memory is short, so the volumes of large iterations will be files in {}, which is "
          "slow. --dry_run shows what the job needs.",
          spill_folder_);
    }
    if (crowds_blush) {
      warn(
          "--blush: this job leaves under {} of a GPU for each of Blush's programs, which may run "
          "out of memory. Put fewer workers on each GPU, or use --pad 1.",
          format_bytes(kBlushBytes));
    }
    if (uses_slabs && job_.reproducible) {
      warn(
          "--reproducible: large iterations will pass their volumes through the device in slabs, "
          "and their bytes depend on the budget.");
    }
  }

  ImagePlacement open_windows() {
    for (int node = 0; node < nodes_.nodes(); ++node) {
      const std::vector<int>& members = nodes_.members[node];
      const WindowLayout fixed = layout_for(std::ssize(members), 0);
      const Index shareable =
          (measured_[members.front()].shareable_bytes - fixed.bytes()) / fixed.image_bytes();
      if (members.size() > 1) rooms_[node].memory = std::min(rooms_[node].memory, shareable);
    }
    const ImagePlacement wish = place_images(particles_, job_.models(), nodes_, rooms_);
    std::random_device random;
    const std::string stem =
        fmt::format("{}/verglas-{:08x}{:08x}", resources_.scratch_folder, random(), random());
    const auto opened =
        workers_.ask_each<WindowOpened>(workers_.size(), std::identity(), [&](int worker) {
          const int node = nodes_.node_of[worker];
          const Index on_scratch = wish.ranges[nodes_.nodes() + node].count;
          return OpenWindow{nodes_,
                            layout_for(std::ssize(nodes_.members[node]), wish.ranges[node].count),
                            on_scratch > 0 ? fmt::format("{}-{}", stem, node) : "", on_scratch};
        });
    bool is_granted = true;
    for (int node = 0; node < nodes_.nodes(); ++node) {
      rooms_[node].scratch = opened[nodes_.members[node].front()].scratch_images;
      is_granted = is_granted && rooms_[node].scratch == wish.ranges[nodes_.nodes() + node].count;
    }
    return is_granted ? wish : place_images(particles_, job_.models(), nodes_, rooms_);
  }

  std::vector<model::ScreenedImage> store_images(const ImagePlacement& placement) {
    const auto stored =
        workers_.ask_each<ImagesStored>(workers_.size(), std::identity(), [&](int worker) {
          StoreImages command{placement.ranges, {}};
          const Index others = std::ssize(placement.others);
          command.images.assign(placement.others.begin() + others * worker / workers_.size(),
                                placement.others.begin() + others * (worker + 1) / workers_.size());
          const Index place = nodes_.place_of(worker);
          const Index parts = std::ssize(nodes_.neighbours(worker));
          for (const ImageRange& range : placement.ranges) {
            if (range.node != nodes_.node_of[worker]) continue;
            const auto first = placement.copies.begin() + range.first;
            command.images.insert(command.images.end(), first + range.count * place / parts,
                                  first + range.count * (place + 1) / parts);
          }
          return command;
        });
    const Index kept = std::ssize(placement.copies);
    const bool wants_scratch = !resources_.scratch_folder.empty();
    if (resources_.keep_images && placement.in_memory() < placement.images) {
      warn("--preread_images: the host memory, or /dev/shm, has room for {} of the {} images.{}",
           placement.in_memory(), placement.images,
           wants_scratch ? "" : " The rest are read again in each iteration.");
    }
    if (wants_scratch && kept < placement.images) {
      warn(
          "--scratch_dir: {} takes {} images and leaves {} free. The other {} are read again in "
          "each iteration.",
          resources_.scratch_folder, kept - placement.in_memory(),
          format_bytes(free_scratch_bytes()), placement.images - kept);
    }
    if (nodes_.nodes() > 1 && placement.in_memory() > 0 && !stored.front().can_fetch) {
      warn(
          "--preread_images: MPI has no one-sided window between these nodes, so an image that "
          "another node keeps is read from disk. Over TCP, give Open MPI --mca osc sm,pt2pt.");
    }
    std::vector<model::ScreenedImage> screened;
    for (const ImagesStored& own : stored)
      screened.insert(screened.end(), own.images.begin(), own.images.end());
    return screened;
  }

  Workers& workers_;
  const std::vector<model::Particle>& particles_;
  std::string spill_folder_;
  const Resources& resources_;
  const JobShape& job_;
  std::vector<int> machines_;
  std::vector<MemoryMeasured> measured_;
  NodeMap nodes_;
  std::vector<NodeRoom> rooms_;
  bool exceeds_request_ = false;
};

}  // namespace

Nodes set_up_nodes(Workers& workers, const OpenDevice& job,
                   const std::vector<DeviceOpened>& devices,
                   const std::vector<model::Particle>& particles, const std::string& output_root) {
  return Setup(workers, job, particles, spill_folder(job.resources, output_root)).run(devices);
}

}  // namespace verglas::refine
