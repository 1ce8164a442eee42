// Jobs as calls. A command that chains jobs makes these calls one after another, on the same
// workers.

#pragma once

#include <functional>
#include <thread>

#include "verglas/base/log.hpp"
#include "verglas/comm/transport.hpp"
#include "verglas/device/device.hpp"
#include "verglas/model/particle_set.hpp"
#include "verglas/refine/job_flags.hpp"

namespace verglas::refine {

/// Exit statuses. All but the last are RELION's.
inline constexpr int kSuccess = 0;
inline constexpr int kFailure = 1;
inline constexpr int kAborted = 2;
inline constexpr int kStopped = 3;

/// RELION's pipeline asked the job to stop.
struct Aborted : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// The job has stopped at a checkpoint, to be resumed. `what()` gives the reason.
struct Stopped : std::runtime_error {
  using std::runtime_error::runtime_error;
};

struct JobControl {
  LogSink log{};  ///< Without one, the log goes to standard output and standard error.
  /// Asked many times a second. Once it holds, the job writes a checkpoint and throws Stopped.
  std::function<bool()> should_stop{};
};

/// A dry run fills in only the warnings.
struct JobResult {
  std::string checkpoint_path{};  ///< The last `_optimiser.star`, which names all other files.
  int iteration = 0;
  bool has_converged = false;
  double resolution_angstrom = 0;  ///< 0 if --resume found that the job had finished.
  std::vector<std::string> warnings{};
};

/// Rank 0's part of all that `verglas refine` does with these flags. On return the workers wait
/// for another job. It throws on any failure, a worker's included, and they can then only be
/// dismissed.
JobResult run_job(comm::Transport& transport, const JobFlags& flags,
                  const JobControl& control = {});

/// The same, on workers of its own.
JobResult run_job(const Settings& settings, const JobControl& control = {});

struct ReconstructionChoices {
  model::ReadingOptions reading;
  double finest_angstrom = 0;  ///< 0 for Nyquist.
};

/// Rank 0's part of `verglas reconstruct`: writes the map of the particles at their given poses to
/// `<root>.mrc` and, if the settings split them, each half's to `<root>_halfH.mrc`.
void run_reconstruction(comm::Transport& transport, Settings settings,
                        const ReconstructionChoices& choices);

/// As relion_ctf_refine's flags have them.
struct CtfChoices {
  std::string postprocess_path;
  std::array<std::string, 2> half_map_paths;  ///< This and the next are in that file, if not given.
  std::string mask_path;
  double map_pixel_angstrom = 0;
  struct Fit {
    bool is_on = false;
    double coarsest_angstrom;
  };
  Fit defocus{.coarsest_angstrom = 30};
  Fit b_factors{.coarsest_angstrom = 30};
  Fit tilt{.coarsest_angstrom = 20};
  Fit even{.coarsest_angstrom = 20};
  Fit magnification{.coarsest_angstrom = 20};
  std::string mode = "fpmfm";
  int most_steps = 100;
  double scan_angstrom = 0;
  bool shares_b_factors = false;
  double least_b_factor = -30;
  double most_b_factor = 300;
  double least_scale = 0.2;
  int odd_degree = 0;
  int even_degree = 4;
  bool keeps_astigmatism = false;
};

/// Rank 0's part of `verglas ctf_refine`: writes `<root>particles_ctf_refine.star`.
void run_ctf_refinement(comm::Transport& transport, Settings settings, const CtfChoices& choices);

/// Tells every worker to exit with `status`, and closes the transport.
void dismiss_workers(comm::Transport& transport, int status);

using OpenDeviceFunction = std::function<std::unique_ptr<device::Device>(device::Kind, int gpu)>;

/// Any other rank's part. Gives the status to exit with; failures are sent to the master.
int run_worker(comm::Transport& transport,
               const OpenDeviceFunction& open_device = device::open_device);

/// Workers that are threads of this process: one for each GPU of the first entry of --gpu, or of
/// the machine. They are dismissed when this ends.
class LocalWorkers {
 public:
  explicit LocalWorkers(const JobFlags& flags);
  ~LocalWorkers();
  LocalWorkers(const LocalWorkers&) = delete;
  LocalWorkers& operator=(const LocalWorkers&) = delete;

  /// Rank 0's.
  [[nodiscard]] comm::Transport& transport() const { return *ranks_.front(); }

 private:
  std::vector<std::unique_ptr<comm::Transport>> ranks_;
  std::vector<std::jthread> threads_;
};

/// Workers that are threads of one process share its --j, and the first entry of its --gpu.
void fit_to_process(Resources& resources, const comm::Transport& transport);

}  // namespace verglas::refine
