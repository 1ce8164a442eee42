#include "protocol.hpp"

#include <cereal/archives/binary.hpp>
#include <cereal/types/optional.hpp>
#include <cereal/types/string.hpp>
#include <cereal/types/variant.hpp>
#include <cereal/types/vector.hpp>
#include <sstream>

namespace cereal {

template <typename T>
concept PlainStruct =
    std::is_class_v<T> && std::is_aggregate_v<T> && std::is_trivially_copyable_v<T>;

template <typename Archive, PlainStruct T>
void serialize(Archive& archive, T& value) {
  archive(binary_data(&value, sizeof(T)));
}

/// Long vectors go as one run of bytes, not element by element.
template <typename T>
struct Bulk {
  explicit Bulk(std::vector<T>& target) : values(target) {}

  template <typename Archive>
  void serialize(Archive& archive) {
    std::size_t count = values.size();
    archive(count);
    values.resize(count);
    archive(binary_data(values.data(), count * sizeof(T)));
  }

  std::vector<T>& values;
};

/// The master sends a task for every particle, so a list of them goes as three runs of bytes.
class TaskList {
 public:
  explicit TaskList(std::vector<verglas::expectation::ParticleTask>& tasks) : tasks_(tasks) {}

  template <typename Archive>
  void save(Archive& archive) const {
    std::vector<Head> heads;
    std::vector<verglas::expectation::Observation> observations;
    std::vector<verglas::kernels::Probe> probes;
    heads.reserve(tasks_.size());
    observations.reserve(tasks_.size());
    for (const auto& [particle, own, angles, prior_x, prior_y, only_class, x, y, anchor, reversed,
                      last_tilt, prior_z, z, background] : tasks_) {
      heads.push_back({particle, angles, prior_x, prior_y, prior_z, x, y, z, anchor, reversed,
                       last_tilt, only_class, static_cast<int>(own.size()),
                       static_cast<int>(background.size())});
      for (const auto& observation : own) observations.push_back(observation);
      for (const auto& probe : background) probes.push_back(probe);
    }
    archive(Bulk(heads), Bulk(observations), Bulk(probes));
  }

  template <typename Archive>
  void load(Archive& archive) {
    std::vector<Head> heads;
    std::vector<verglas::expectation::Observation> observations;
    std::vector<verglas::kernels::Probe> probes;
    archive(Bulk(heads), Bulk(observations), Bulk(probes));
    auto observation = observations.begin();
    auto probe = probes.begin();
    tasks_.reserve(heads.size());
    for (const Head& head : heads) {
      tasks_.push_back({.particle = head.particle,
                        .observations = {observation, observation + head.observations},
                        .angles = head.angles,
                        .prior_x_angstrom = head.prior_x,
                        .prior_y_angstrom = head.prior_y,
                        .only_class = head.only_class,
                        .origin_x_angstrom = head.origin_x,
                        .origin_y_angstrom = head.origin_y,
                        .anchor = head.anchor,
                        .reversed_share = head.reversed_share,
                        .last_tilt_degrees = head.last_tilt,
                        .prior_z_angstrom = head.prior_z,
                        .origin_z_angstrom = head.origin_z,
                        .background = {probe, probe + head.probes}});
      observation += head.observations;
      probe += head.probes;
    }
  }

 private:
  /// A task, with the lengths of its lists in their place.
  struct Head {
    verglas::Index particle;
    verglas::geometry::EulerAngles angles;
    double prior_x, prior_y, prior_z, origin_x, origin_y, origin_z;
    verglas::expectation::Anchor anchor;
    float reversed_share, last_tilt;
    int only_class, observations, probes;
  };

  std::vector<verglas::expectation::ParticleTask>& tasks_;
};

#define VERGLAS_FIELDS(Type, ...)                      \
  template <typename Archive>                          \
  void serialize(Archive& archive, verglas::Type& m) { \
    archive(__VA_ARGS__);                              \
  }

VERGLAS_FIELDS(Volume, m.box, m.pixel_angstrom, m.voxels)
VERGLAS_FIELDS(model::ClassSpectra, m.ssnr, m.fsc, m.completeness, m.noise, m.signal)
VERGLAS_FIELDS(model::BatchFit, Bulk(m.particles), m.residuals, Bulk(m.ctfs), m.values, m.overlaps)
VERGLAS_FIELDS(expectation::ClassPrior, m.weight, m.direction_weights, m.ssnr)
VERGLAS_FIELDS(expectation::SearchSettings, m.sampling, m.coarse_size, m.correlate, m.kept_fraction,
               m.max_significant, m.offset_sigma_angstrom, m.classes, m.exhaustive, m.dispatch,
               m.relaxed_mates, m.last_aligned_shell, m.first_aligned_shell, m.strain,
               m.most_orientations, m.may_leave_grid, m.spreads_peaks, m.is_helical,
               m.most_slide_angstrom, m.most_bend_degrees)
VERGLAS_FIELDS(expectation::OpticsSettings, m.shell_weights, Bulk(m.groups), m.moves_defocus,
               m.scan_angstrom, m.prior_angstrom)
VERGLAS_FIELDS(expectation::TiltSettings, m.mean_transfers, m.dose_rates, m.true_likelihood,
               m.tests_hand)
VERGLAS_FIELDS(expectation::PassSettings, m.noise, m.aberrations, m.observations, m.residuals,
               m.search, m.optics, m.subtraction, m.background_parts, m.components, m.tilts)
VERGLAS_FIELDS(expectation::ImageFormat::Group, m.grid, m.filter)
VERGLAS_FIELDS(expectation::ImageFormat, m.box, m.pixel_angstrom, m.mask_diameter_angstrom,
               m.mask_edge_pixels, m.fills_with_noise, m.groups, m.tube_diameter_angstrom)
VERGLAS_FIELDS(maximization::SignalPrior, m.source, m.spectrum, m.tau2_fudge,
               m.first_regularised_shell, m.is_local, m.unmasked_share)
VERGLAS_FIELDS(maximization::Reconstruction, m.map, m.spectra)

#define GROUP(Type, ...)      \
  template <typename Archive> \
  void serialize([[maybe_unused]] Archive& archive, [[maybe_unused]] verglas::refine::Type& m) {
#define SETTING(Type, member, ...) archive(m.member);
#define STATE SETTING
#define FLAG(...)
#define END_GROUP }
#include "verglas/refine/settings.def"

VERGLAS_FIELDS(refine::OpenDevice, m.resources, m.format, m.stacks, m.symmetry, m.shape)
VERGLAS_FIELDS(refine::CreatePool, m.pool_bytes, m.spill_folder)
VERGLAS_FIELDS(refine::NodeMap, m.members, m.node_of)
VERGLAS_FIELDS(refine::OpenWindow, m.nodes, m.layout, m.scratch_path, m.scratch_images)
VERGLAS_FIELDS(refine::StoreImages, m.ranges, Bulk(m.images))
VERGLAS_FIELDS(refine::ImagesStored, m.can_fetch, Bulk(m.images))
VERGLAS_FIELDS(refine::ExportSums, m.half, m.class_index, m.stem)
VERGLAS_FIELDS(refine::ShareMap, m.map, m.voxels)
VERGLAS_FIELDS(refine::EstimateNoise, TaskList(m.tasks), m.optics_groups)
VERGLAS_FIELDS(refine::EstimateAccuracy, TaskList(m.tasks), m.noise, m.seed, m.skipped_classes)
VERGLAS_FIELDS(refine::BeginHalf, m.half, m.pass, TaskList(m.pilot), m.mask_diameter_angstrom)
VERGLAS_FIELDS(refine::ProcessBatch, m.batch, TaskList(m.tasks))
VERGLAS_FIELDS(refine::Transfer, m.half, m.class_index, m.holders, m.destination, m.into_half)
VERGLAS_FIELDS(refine::ReduceSums, m.round, m.volume_bytes, m.exact, m.transfers)
VERGLAS_FIELDS(refine::SumsChunk, m.round, m.step, m.slot, m.voxels)
VERGLAS_FIELDS(refine::SaveSums, m.half, m.class_index, m.path)
VERGLAS_FIELDS(refine::SumsFile, m.path, m.checksum)
VERGLAS_FIELDS(refine::AddSavedSums, m.half, m.class_index, m.file)
VERGLAS_FIELDS(refine::NarrowSums, m.half, m.classes, m.rounding)
VERGLAS_FIELDS(refine::JoinAndAverage, m.half, m.core_shells, Bulk(m.core))
VERGLAS_FIELDS(refine::Reconstruct, m.half, m.class_index, m.prior)
VERGLAS_FIELDS(refine::DeviceOpened, m.description, m.identity, m.host, m.gpu, m.cores)
VERGLAS_FIELDS(refine::Spectra, m.values)
VERGLAS_FIELDS(refine::Accuracies, m.classes)
VERGLAS_FIELDS(refine::BatchDone, m.batch, m.fit)
VERGLAS_FIELDS(refine::BatchAborted, m.batch, m.problem, m.hint)
VERGLAS_FIELDS(refine::HalfEnded, m.direction_sums, Bulk(m.optics_totals))
VERGLAS_FIELDS(refine::Core, Bulk(m.voxels))
VERGLAS_FIELDS(refine::Average, Bulk(m.voxels), m.weights)
VERGLAS_FIELDS(refine::Usage, m.pool, m.kernel_launches, m.host_waits, m.host_peak_bytes, m.traffic,
               m.warnings)
VERGLAS_FIELDS(refine::Failure, m.problem, m.hint, m.unscorable_particle, m.lost_device)

}  // namespace cereal

namespace verglas::refine {
namespace {

/// Counts what is written to it, and appends that to a string if it is given one.
struct Sink : std::streambuf {
  std::streamsize xsputn(const char* bytes, std::streamsize count) override {
    if (target != nullptr) target->append(bytes, count);
    written += count;
    return count;
  }

  std::string* target = nullptr;
  std::size_t written = 0;
};

/// Measures first unless it `is_small`, since a string that grew as it went would copy a map
/// several times.
template <typename Message>
std::string to_bytes(const Message& message, bool is_small = false) {
  Sink sink;
  std::ostream stream(&sink);
  cereal::BinaryOutputArchive archive(stream);
  if (!is_small) archive(message);
  std::string bytes;
  bytes.reserve(sink.written);
  sink.target = &bytes;
  archive(message);
  return bytes;
}

template <typename Message>
Message from_bytes(std::string bytes) {
  std::istringstream stream(std::move(bytes));
  cereal::BinaryInputArchive archive(stream);
  Message message;
  archive(message);
  return message;
}

}  // namespace

std::string encode(const Command& command) {
  return to_bytes(command, std::holds_alternative<ProcessBatch>(command));
}
std::string encode(const Reply& reply) { return to_bytes(reply); }
Command decode_command(std::string bytes) { return from_bytes<Command>(std::move(bytes)); }
Reply decode_reply(std::string bytes) { return from_bytes<Reply>(std::move(bytes)); }

}  // namespace verglas::refine
