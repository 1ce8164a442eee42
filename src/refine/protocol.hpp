#pragma once

// The messages of a job. Only the master decides anything: a worker carries out each command in
// turn, and answers as noted, or with Failure. "Half" is the index of a set of sums, so 0 without
// halves. A worker whose device has failed still serves its node, and ignores the commands for a
// device.

#include <string>
#include <variant>
#include <vector>

#include "src/refine/plan/image_placement.hpp"
#include "src/refine/plan/job_shape.hpp"
#include "src/refine/plan/window_layout.hpp"
#include "verglas/expectation/estimates.hpp"
#include "verglas/maximization/reconstruction.hpp"
#include "verglas/maximization/sums.hpp"
#include "verglas/memory/pool.hpp"
#include "verglas/model/fit.hpp"
#include "verglas/model/image_check.hpp"
#include "verglas/refine/settings.hpp"

namespace verglas::refine {

/// To all workers at once. Each first lets go of any earlier job. Answer: DeviceOpened.
struct OpenDevice {
  Resources resources;
  expectation::ImageFormat format;
  std::vector<std::string> stacks;
  std::string symmetry;
  JobShape shape;
};

/// Sent when every device is open, so that no neighbour's context is still to come.
/// Answer: MemoryMeasured.
struct MeasureMemory {};

/// Sent when every worker has measured, so that no neighbour's pool is counted. Answer: Done.
struct CreatePool {
  Index pool_bytes = 0;
  std::string spill_folder;  ///< Empty if volumes outside the pool stay in memory.
};

/// To all workers at once. Answer: WindowOpened.
struct OpenWindow {
  NodeMap nodes;
  WindowLayout layout;
  std::string scratch_path;  ///< The node's file of images, if it is to have one.
  Index scratch_images = 0;
};

/// To all workers at once. Each reads its `images` onto its node's ranges, or only checks those
/// that have no copy. A bad image is no error here. Answer: ImagesStored.
struct StoreImages {
  std::vector<ImageRange> ranges;
  std::vector<model::ImageLocation> images;
};

/// To the first node's leader. Each leader stores it and passes it to two more. Answer: Done.
struct ShareMap {
  Index map = 0;  ///< Counting the classes, and then the backgrounds, of each half in turn.
  std::vector<float> voxels;
};

/// Answer: Spectra.
struct EstimateNoise {
  std::vector<expectation::ParticleTask> tasks;
  int optics_groups = 0;
};

/// From the shared maps. Answer: ReferencesLoaded.
struct LoadReferences {
  int model = 0;  ///< -1 for none, in a pass without a search.
  int shells = 0;
  PoseBytes poses{};  ///< Of the search to come.
  bool reconstructs = false;
};

/// Of the loaded references. Answer: Spectra.
struct MeasureSignal {};

/// Against the loaded references. Answer: Accuracies.
struct EstimateAccuracy {
  std::vector<expectation::ParticleTask> tasks;
  std::vector<Spectrum> noise;
  Index seed = 0;
  std::vector<int> skipped_classes{};
};

/// Starts a pass into that half's sums; a search takes the loaded references. Answer: HalfBegun.
struct BeginHalf {
  int half = 0;
  expectation::PassSettings pass;
  std::vector<expectation::ParticleTask> pilot{};  ///< A sample, if child grids are to be used.
  double mask_diameter_angstrom = 0;               ///< If given, in the place of the job's.
};

/// Answers: perhaps CommitRequest, and then BatchDone or BatchAborted.
struct ProcessBatch {
  Index batch = 0;
  std::vector<expectation::ParticleTask> tasks;
};

/// A refusal may come before the request, or after the batch has been aborted. No answer.
struct Verdict {
  Index batch = 0;
  bool granted = false;
};

/// Once all its batches have ended. Also releases the references. Answer: HalfEnded.
struct EndHalf {};

/// One class's sums go from their holders into those of the destination.
struct Transfer {
  int half = 0;
  int class_index = 0;
  std::vector<int> holders;
  int destination = 0;
  int into_half = 0;
};

/// To all workers at once. Each then forgets the halves that it gave and did not get. Answer: Done.
struct ReduceSums {
  Index round = 0;
  Index volume_bytes = 0;
  bool exact = false;
  std::vector<Transfer> transfers;
};

/// Between workers. Inside a node the voxels stay in the sender's slot. Answer: ChunkTaken.
struct SumsChunk {
  Index round = 0;
  Index step = 0;
  Index slot = 0;
  std::string voxels;
};

struct ChunkTaken {
  Index round = 0;
  Index slot = 0;
};

/// Answer: SumsFile.
struct SaveSums {
  int half = 0;
  int class_index = 0;
  std::string path;
};

struct SumsFile {
  std::string path;
  std::string checksum;
};

/// Answer: Done.
struct AddSavedSums {
  int half = 0;
  int class_index = 0;
  SumsFile file;
};

/// Turns a half's exact sums into ordinary ones, of which only `classes` are set.
/// Answer: SumsNarrowed.
struct NarrowSums {
  int half = 0;
  std::vector<int> classes;
  kernels::SumRounding rounding{};
};

/// Answer: Core, out to `core_shells`.
struct Symmetrise {
  int half = 0;
  int class_index = 0;
  int core_shells = 0;
  maximization::HelicalCopies helix{};
};

/// Replaces the core, if one is given. Answer: Average.
struct JoinAndAverage {
  int half = 0;
  int core_shells = 0;
  std::vector<kernels::Sum> core;
};

/// Symmetrises the residuals of a gradient step. Answer: Average, with its weights.
struct AverageResiduals {
  int half = 0;
  int class_index = 0;
};

/// Writes D and W for another program, in files whose names start with `stem`. Answer: Done.
struct ExportSums {
  int half = 0;
  int class_index = 0;
  std::string stem;
};

/// Answer: maximization::Reconstruction.
struct Reconstruct {
  int half = 0;
  int class_index = 0;
  maximization::SignalPrior prior;
};

/// Drops whatever is under way, and all references and sums. Answer: Usage.
struct Forget {};

/// From one of the worker's own threads, whose batch has thrown.
struct BatchFailed {};

/// No answer: the worker exits with this status.
struct Stop {
  int status = 0;
};

using Command =
    std::variant<OpenDevice, MeasureMemory, CreatePool, OpenWindow, StoreImages, ShareMap,
                 EstimateNoise, LoadReferences, MeasureSignal, EstimateAccuracy, BeginHalf,
                 ProcessBatch, Verdict, EndHalf, ReduceSums, SumsChunk, ChunkTaken, SaveSums,
                 AddSavedSums, NarrowSums, Symmetrise, JoinAndAverage, AverageResiduals, ExportSums,
                 Reconstruct, Forget, BatchFailed, Stop>;

struct DeviceOpened {
  std::string description;
  std::string identity;
  std::string host;
  int gpu = -1;
  int cores = 0;  ///< Those that the worker may run on.
};

struct MemoryMeasured {
  Index device_bytes = 0;  ///< Free.
  Index host_bytes = 0;    ///< The node's limit.
  Index requested_host_bytes = 0;
  Index shareable_bytes = 0;
  Index scratch_bytes = 0;  ///< Free, if there is a scratch folder.
};

struct Done {};

struct WindowOpened {
  Index scratch_images = 0;  ///< From a leader: those that it has reserved room for.
};

struct ImagesStored {
  bool can_fetch = false;
  std::vector<model::ScreenedImage> images{};
};

struct Spectra {
  std::vector<Spectrum> values;
};

struct ReferencesLoaded {
  double seconds = 0;
};

struct Accuracies {
  std::vector<expectation::ClassAccuracy> classes;
};

struct HalfBegun {
  Index usual_particles = 0;               ///< The batch that suits its device and memory.
  int streams = 1;                         ///< The batches that it works on at once.
  Index most_particles = usual_particles;  ///< The largest that its memory is likely to hold.
};

struct CommitRequest {
  Index batch = 0;
};

struct BatchDone {
  Index batch = 0;
  model::BatchFit fit;
};

/// The batch has left no trace. It was refused, or else did not fit.
struct BatchAborted {
  Index batch = 0;
  std::string problem{};  ///< If a single particle did not fit.
  std::string hint{};
};

struct HalfEnded {
  std::vector<double> direction_sums;
  std::vector<model::Moments> optics_totals{};
};

struct SumsNarrowed {
  bool were_exact = true;
};

struct Core {
  std::vector<kernels::Sum> voxels;
};

using maximization::Average;

/// Since the job started. Bytes are those that crossed between nodes.
struct Traffic {
  Index images_read = 0;  ///< From their own stacks.
  Index image_bytes_fetched = 0;
  Index map_bytes_sent = 0;
  Index sum_bytes_sent = 0;
};

struct Usage {
  memory::PoolStatistics pool{};
  Index kernel_launches = 0;
  Index host_waits = 0;
  Index host_peak_bytes = 0;
  Traffic traffic{};
  std::vector<std::string> warnings{};  ///< Which the worker has printed.
};

struct Failure {
  std::string problem;
  std::string hint;
  Index unscorable_particle = -1;
  bool lost_device = false;  ///< And nothing else: the job can go on without it.
};

using Reply = std::variant<DeviceOpened, MemoryMeasured, Done, WindowOpened, ImagesStored, Spectra,
                           ReferencesLoaded, Accuracies, HalfBegun, CommitRequest, BatchDone,
                           BatchAborted, HalfEnded, SumsFile, SumsNarrowed, Core, Average,
                           maximization::Reconstruction, Usage, Failure>;

/// All ranks run one build on one kind of machine, so numbers travel as their bytes.
std::string encode(const Command& command);
std::string encode(const Reply& reply);
Command decode_command(std::string bytes);
Reply decode_reply(std::string bytes);

}  // namespace verglas::refine
