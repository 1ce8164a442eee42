#pragma once

#include <fstream>

#include "batch_runner.hpp"
#include "batch_threads.hpp"
#include "image_store.hpp"
#include "stored_sums.hpp"

namespace verglas::refine {

/// What a worker does with its device. Each call carries out one command, and answers it.
class DeviceWork {
 public:
  DeviceWork(comm::Transport& transport, OpenDevice job, std::unique_ptr<device::Device> device,
             CreatePool plan);

  /// Both must outlive this.
  void attach(View<std::byte> window, const WindowLayout& layout, ImageStore& images);
  void pin(View<std::byte> window);

  void run(const EstimateNoise& command);
  void run(const LoadReferences& command);
  void run(const MeasureSignal& command);
  void run(const EstimateAccuracy& command);
  void run(const BeginHalf& command);
  void run(const ProcessBatch& command);
  void run(const Verdict& command);
  void run(const BatchFailed& command);
  void run(const EndHalf& command);
  void run(const SaveSums& command);
  void run(const AddSavedSums& command);
  void run(const NarrowSums& command);
  void run(const Symmetrise& command);
  void run(const JoinAndAverage& command);
  void run(const AverageResiduals& command);
  void run(const ExportSums& command);
  void run(const Reconstruct& command);

  [[nodiscard]] StoredSums& sums() { return sums_; }
  /// Carries out Forget, and gives the device's part of the answer.
  Usage forget();

 private:
  void reply(const Reply& answer) { transport_.send(kMasterRank, encode(answer)); }
  void end_pass();
  void flush_trace();
  void allow_children(std::span<const expectation::ParticleTask> pilot);

  comm::Transport& transport_;
  OpenDevice job_;
  std::unique_ptr<device::Device> device_;
  std::shared_ptr<void> pinned_window_;
  View<const std::byte> maps_;
  ImageStore* images_ = nullptr;
  /// For whole volumes; on the CPU, on all threads.
  std::unique_ptr<runtime::Stream> main_stream_;
  std::vector<std::unique_ptr<runtime::Stream>> streams_;  ///< For batches.
  std::string spill_folder_;
  memory::Pool pool_;
  std::string trace_path_;
  std::shared_ptr<std::ofstream> trace_;
  device::Context context_;
  geometry::PointGroup symmetry_;
  StoredSums sums_;
  device::ReferenceVolumes references_;
  device::ReferenceVolumes backgrounds_;
  std::unique_ptr<geometry::DirectionGrid> grid_;
  std::unique_ptr<expectation::Pipeline> pipeline_;
  std::unique_ptr<BatchRunner> runner_;
  std::unique_ptr<BatchThreads> threads_;
};

}  // namespace verglas::refine
