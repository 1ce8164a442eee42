// Whole iterations on the emulated device, with allocations and FFT plans that fail.

#include <malloc.h>

#include "src/refine/worker/batch_runner.hpp"
#include "tests/support/scene.hpp"
#include "verglas/base/random.hpp"
#include "verglas/expectation/estimates.hpp"
#include "verglas/maximization/reconstruction.hpp"
#include "verglas/maximization/sums.hpp"
#include "verglas/runtime/emulated_runtime.hpp"

namespace verglas::testing {
namespace {

using device::Home;

/// An iteration's work on the device, with its batches on two streams.
class Iteration {
 public:
  Iteration() {
    scene_.problem.sampling = {1, 30, 4, 4, 1, 0.3, 10};
    scene_.problem.max_significant = 2;
    scene_.observe(2);
    for (int i = 0; i < 2; ++i) streams_.push_back(bench_.device->runtime().make_stream());
  }

  [[nodiscard]] runtime::EmulatedRuntime& runtime() const {
    return dynamic_cast<runtime::EmulatedRuntime&>(bench_.device->runtime());
  }

  /// Nothing, if it ended with an error. Either way the pool must be empty and sound afterwards.
  std::optional<Volume> attempt(int shells, Home home) {
    std::optional<Volume> map;
    try {
      map = run(shells, home);
    } catch (const memory::OutOfDeviceMemory& failure) {
      EXPECT_THAT(failure.what(), ::testing::HasSubstr("wanted for"));
    }
    for (const auto& stream : streams_) stream->synchronize();
    bench_.stream->synchronize();
    bench_.pool.validate();
    EXPECT_EQ(bench_.pool.statistics().live_bytes, 0);
    return map;
  }

 private:
  Volume run(int shells, Home home) {
    const device::Context& context = bench_.context;
    const auto references = device::transform_references(context, scene_.maps, {shells, 2}, home);
    const std::vector<expectation::ParticleTask> tasks = scene_.tasks();
    std::ignore = expectation::estimate_accuracy(context, scene_.format(), references, tasks,
                                                 {scene_.problem.noise}, 1);
    const device::SumVolumes sums = maximization::zero_sums(context, references.grid, 1, home);
    {
      expectation::PassSettings settings = scene_.settings();
      settings.search->exhaustive = false;
      const expectation::Pipeline search(context, scene_.format(), settings, &sums,
                                         {{&grid_, references}});
      refine::BatchRunner runner(context, streams_, search, 256 << 10, 2);
      for (int stream = 0; stream < std::ssize(tasks); ++stream) {
        const auto outcome =
            runner.run(stream % runner.streams(), std::span(tasks).subspan(stream, 1),
                       scene_.reader(), [] { return true; });
        EXPECT_TRUE(std::holds_alternative<model::BatchFit>(outcome));
      }
    }
    maximization::symmetrise(context, sums, geometry::PointGroup("c2"));
    maximization::write_core(context, sums, 2, maximization::read_core(context, sums, 2));
    std::ignore = maximization::unpadded_average(context, sums);
    return maximization::reconstruct(context, sums, 0, {}, scene_.problem.grid.box, 4).map;
  }

  Scene scene_;
  Bench bench_{device::Kind::kEmulated, 3 << 20};
  geometry::DirectionGrid grid_{geometry::PointGroup("c1"), 1};
  std::vector<std::unique_ptr<runtime::Stream>> streams_;
};

TEST(Failures, AnyOneIsRecoveredFromOrEndsInOneCleanError) {
  for (const Home home : {Home::kPool, Home::kHost}) {
    Iteration clean;
    const Volume truth = clean.attempt(4, home).value();
    int recoveries = 0;
    for (Index request = 0; request < clean.runtime().requests(); ++request) {
      SCOPED_TRACE(request);
      Iteration iteration;
      iteration.runtime().refuse_request(request);
      const std::optional<Volume> map = iteration.attempt(4, home);
      if (!map) continue;
      ++recoveries;
      EXPECT_LT(relative_error(*map, truth), 1e-4);
    }
    // Both batches, and the plans of the images and of the lines each way.
    EXPECT_GE(recoveries, 5);
  }
}

TEST(Failures, ASoakLeaksNothing) {
  Iteration iteration;
  Random random{1};
  std::size_t early_heap = 0;
  int finished = 0;
  for (int round = 0; round < 200; ++round) {
    iteration.runtime().refuse_request(iteration.runtime().requests() + random.below(150));
    const auto shells = static_cast<int>(3 + random.below(6));
    finished += iteration.attempt(shells, round % 3 == 0 ? Home::kHost : Home::kPool) ? 1 : 0;
    if (round == 20) early_heap = mallinfo2().uordblks;
  }
  EXPECT_THAT(finished, ::testing::AllOf(::testing::Gt(50), ::testing::Lt(180)));
  EXPECT_LE(mallinfo2().uordblks, early_heap + (64 << 10));
}

}  // namespace
}  // namespace verglas::testing
