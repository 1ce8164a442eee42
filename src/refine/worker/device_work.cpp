#include "device_work.hpp"

#include <fmt/core.h>

#include "src/refine/plan/memory_plan.hpp"
#include "sums_file.hpp"
#include "verglas/base/stopwatch.hpp"
#include "verglas/maximization/sums.hpp"

namespace verglas::refine {

DeviceWork::DeviceWork(comm::Transport& transport, OpenDevice job,
                       std::unique_ptr<device::Device> device, CreatePool plan)
    : transport_(transport),
      job_(std::move(job)),
      device_(std::move(device)),
      main_stream_(device_->runtime().make_stream(job_.resources.threads)),
      spill_folder_(std::move(plan.spill_folder)),
      pool_(device_->runtime(), plan.pool_bytes),
      context_{*device_, pool_, *main_stream_, spill_folder_},
      symmetry_(job_.symmetry),
      sums_(context_) {
  if (const std::string& path = job_.resources.memory_trace_path; !path.empty()) {
    trace_path_ = transport.rank() == 1 ? path : fmt::format("{}.{}", path, transport.rank());
    trace_ = std::make_shared<std::ofstream>(trace_path_);
    pool_.trace_to(trace_);
    flush_trace();
  }
  if (job_.shape.reproducible) device_->fix_shapes();
  if (!spill_folder_.empty()) std::ignore = runtime::allocate_in_file(spill_folder_, 1);
  for (int i = 0; i < PoolNeeds(job_.shape, job_.resources).streams(); ++i)
    streams_.push_back(device_->runtime().make_stream());
}

void DeviceWork::attach(View<std::byte> window, const WindowLayout& layout, ImageStore& images) {
  maps_ = window.slice(layout.map_start(0), layout.maps * layout.map_bytes());
  images_ = &images;
}

void DeviceWork::pin(View<std::byte> window) { pinned_window_ = device_->runtime().pin(window); }

void DeviceWork::run(const EstimateNoise& command) {
  reply(Spectra{expectation::estimate_noise(context_, job_.format, command.tasks,
                                            command.optics_groups,
                                            images_->reader_for(command.tasks))});
}

void DeviceWork::run(const LoadReferences& command) {
  const Stopwatch stopwatch;
  JobShape shape = job_.shape;
  shape.reconstructs = command.reconstructs;
  const kernels::FourierGrid grid{command.shells, shape.padding, shape.planar};
  const PoolNeeds needs(shape, job_.resources, command.shells, command.poses);
  const Index capacity = pool_.statistics().capacity_bytes;
  const device::Home home = needs.home_in(capacity);
  sums_.set_rules(
      {grid, shape.classes, shape.reproducible, home, needs.keeps_both_halves_in(capacity)});
  if (command.model >= 0) {
    const auto load = [&](Index first, Index count) {
      const auto* maps = reinterpret_cast<const float*>(maps_.data);
      const std::span own(maps + (Index{command.model} * shape.maps() + first) * shape.map_voxels(),
                          count * shape.map_voxels());
      return device::transform_references(context_, own, shape.box, grid, home);
    };
    references_ = load(0, shape.classes);
    if (shape.backgrounds > 0) backgrounds_ = load(shape.classes, shape.backgrounds);
  }
  reply(ReferencesLoaded{stopwatch.seconds()});
}

void DeviceWork::run(const MeasureSignal& /*command*/) {
  reply(Spectra{maximization::reference_signal(context_, references_, job_.format.box)});
}

void DeviceWork::run(const EstimateAccuracy& command) {
  reply(Accuracies{expectation::estimate_accuracy(context_, job_.format, references_, command.tasks,
                                                  command.noise, command.seed,
                                                  command.skipped_classes)});
}

void DeviceWork::run(const BeginHalf& command) {
  std::optional<expectation::SearchSpace> space;
  if (const auto& search = command.pass.search) {
    if (!grid_ || grid_->order() != search->sampling.healpix_order)
      grid_ = std::make_unique<geometry::DirectionGrid>(search->sampling.directions(symmetry_));
  }
  const expectation::PassSettings& pass = command.pass;
  if (references_.classes > 0) {
    // With nothing to align, the references are what is taken out.
    const device::ReferenceVolumes& taken = pass.only_subtracts() ? references_ : backgrounds_;
    space.emplace(grid_.get(), references_, pass.background_parts > 0 ? &taken : nullptr);
  }
  expectation::ImageFormat format = job_.format;
  if (command.mask_diameter_angstrom > 0)
    format.mask_diameter_angstrom = command.mask_diameter_angstrom;
  pipeline_ = std::make_unique<expectation::Pipeline>(
      context_, std::move(format), pass,
      pass.adds_to_sums() ? sums_.for_search(command.half) : device::SumTarget(), space);
  const int most_busy =
      device_->tuning().is_gpu() ? static_cast<int>(streams_.size()) : job_.resources.threads;
  runner_ =
      std::make_unique<BatchRunner>(context_, streams_, *pipeline_,
                                    PoolNeeds(job_.shape, job_.resources).batch_bytes(), most_busy);
  if (!command.pilot.empty()) allow_children(command.pilot);
  threads_ = std::make_unique<BatchThreads>(
      runner_->streams(), [this](const Reply& answer) { reply(answer); },
      [this] { transport_.send(transport_.rank(), encode(Command{BatchFailed{}})); });
  reply(HalfBegun{runner_->usual_particles(), runner_->streams(), runner_->most_particles()});
}

void DeviceWork::run(const ProcessBatch& command) {
  const auto work = [this, command, reader = images_->reader_for(command.tasks)](
                        int stream, const expectation::MayCommit& may_commit) -> Reply {
    try {
      expectation::BatchOutcome outcome = runner_->run(stream, command.tasks, reader, may_commit);
      if (auto* fit = std::get_if<model::BatchFit>(&outcome))
        return BatchDone{command.batch, std::move(*fit)};
      return BatchAborted{command.batch};
    } catch (const memory::OutOfDeviceMemory& shortage) {
      return BatchAborted{command.batch, shortage.what(), shortage.hint()};
    }
  };
  threads_->submit(command.batch, work);
}

void DeviceWork::run(const Verdict& command) { threads_->decide(command); }

void DeviceWork::run(const BatchFailed& /*command*/) {
  if (threads_) threads_->rethrow_failure();
}

void DeviceWork::run(const EndHalf& /*command*/) {
  HalfEnded ended{pipeline_->direction_sums(context_), pipeline_->optics_totals()};
  end_pass();
  reply(std::move(ended));
}

void DeviceWork::run(const SaveSums& command) { reply(save_sums(sums_, command)); }

void DeviceWork::run(const AddSavedSums& command) {
  add_saved_sums(sums_, command);
  reply(Done{});
}

void DeviceWork::run(const NarrowSums& command) {
  reply(SumsNarrowed{sums_.narrow(command.half, command.classes, command.rounding)});
}

void DeviceWork::run(const Symmetrise& command) {
  const device::SumVolumes& sums = sums_.for_maps(command.half);
  maximization::symmetrise(context_, sums, symmetry_, command.class_index);
  maximization::add_helical_copies(context_, sums, command.class_index, command.helix,
                                   job_.format.box * job_.format.pixel_angstrom);
  reply(command.core_shells > 0 ? Core{maximization::read_core(context_, sums, command.core_shells)}
                                : Core{});
}

void DeviceWork::run(const JoinAndAverage& command) {
  const device::SumVolumes& sums = sums_.for_maps(command.half);
  if (!command.core.empty())
    maximization::write_core(context_, sums, command.core_shells, command.core);
  reply(maximization::unpadded_average(context_, sums));
}

void DeviceWork::run(const AverageResiduals& command) {
  const device::SumVolumes& sums = sums_.for_maps(command.half);
  maximization::symmetrise(context_, sums, symmetry_, command.class_index);
  reply(maximization::unpadded_average(context_, sums, command.class_index, true));
}

void DeviceWork::run(const ExportSums& command) {
  maximization::export_sums(context_, sums_.for_maps(command.half), command.class_index,
                            job_.format.box, command.stem);
  reply(Done{});
}

void DeviceWork::run(const Reconstruct& command) {
  reply(maximization::reconstruct(context_, sums_.for_maps(command.half), command.class_index,
                                  command.prior, job_.format.box, job_.format.pixel_angstrom));
}

Usage DeviceWork::forget() {
  end_pass();
  sums_.discard(0);
  sums_.discard(1);
  flush_trace();
  const memory::PoolStatistics statistics = pool_.statistics();
  pool_.restart_recent_peak();
  return {statistics, device_->launches(), device_->runtime().host_waits()};
}

void DeviceWork::end_pass() {
  threads_.reset();
  runner_.reset();
  pipeline_.reset();
  references_ = {};
  backgrounds_ = {};
}

void DeviceWork::flush_trace() {
  if (!trace_ || trace_->flush()) return;
  throw Error(fmt::format("--memory_trace: cannot write {}.", trace_path_),
              "check that its folder exists and has room.");
}

void DeviceWork::allow_children(std::span<const expectation::ParticleTask> pilot) {
  const Index batch = runner_->usual_particles();
  pilot = pilot.first(std::min(batch, std::ssize(pilot)));
  const Index wanted = pipeline_->child_grids_for(context_, pilot, images_->reader_for(pilot),
                                                  batch * std::ssize(streams_));
  main_stream_->synchronize();
  device_->allow_child_launches(std::min(wanted, kMostChildGrids));
}

}  // namespace verglas::refine
