#pragma once

// The CPU's own versions of the hot kernels: the same inputs and outputs, vectorised
// for the best instruction set that the processor has.

#include <array>
#include <atomic>
#include <map>
#include <mutex>
#include <shared_mutex>

#include "kernels/all.hpp"
#include "verglas/fourier/fftw_plan.hpp"

namespace verglas::device::cpu {

/// Threads share one set of sums, each locking the stripe, a run of voxels, that it is adding to.
/// One that finds itself alone locks the whole.
struct StripeLocks {
  static constexpr int kStripes = 32;
  std::array<std::mutex, kStripes + 1> stripes;
  std::shared_mutex whole;
  std::atomic<int> inserters = 0;
};

/// FFTW's plans for one complex line, out of place. Thread-safe.
class LinePlans {
 public:
  const fourier::FftwPlan& of(int period, bool is_inverse);

 private:
  std::mutex mutex_;
  std::map<std::pair<int, bool>, fourier::FftwPlan> plans_;
};

/// Calls `work(i)` for each i under `count`, on up to so many threads.
template <typename Work>
void share_out(Index count, int threads, Work&& work) {
  if (threads == 1 || count == 1) {
    for (Index i = 0; i < count; ++i) work(i);
    return;
  }
#pragma omp parallel for schedule(dynamic) num_threads(threads)
  for (Index i = 0; i < count; ++i) work(i);
}

/// As FftShape::Type::kImages.
void transform_images(const float* images, int box, Index count, kernels::Complex* out,
                      LinePlans& plans, int threads);

void run_tuned(const kernels::TransformLines& kernel, LinePlans& plans, int threads);
void run_tuned(const kernels::ProjectBank& kernel);
void run_tuned(const kernels::ScoreBank& kernel);
void run_tuned(const kernels::ScoreHarmonics& kernel);
void run_tuned(const kernels::ScoreCandidates& kernel);
void run_tuned(const kernels::ScoreChildren& kernel);
void run_tuned(const kernels::MeasureSlopes& kernel);
void run_tuned(const kernels::SampleReferences& kernel, int threads);
void run_tuned(const kernels::SpinSumsInPlace& kernel, int threads);
void run_tuned(const kernels::InsertPoses& kernel, StripeLocks& locks);

template <typename Kernel>
concept PlainOnCpu = !kernels::GpuOnly<Kernel> && !kernels::CpuOnly<Kernel> &&
                     !std::is_same_v<Kernel, kernels::InsertPoses> &&
                     !std::is_same_v<Kernel, kernels::SampleReferences> &&
                     !requires(const Kernel& kernel) { run_tuned(kernel); };

/// Runs the kernel's own body.
void run_plain(const kernels::AnyKernel& kernel, Index blocks, int threads);

}  // namespace verglas::device::cpu
