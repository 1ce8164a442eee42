#include "saved_pass.hpp"

#include <cereal/archives/portable_binary.hpp>
#include <cereal/types/array.hpp>
#include <cereal/types/string.hpp>
#include <cereal/types/vector.hpp>
#include <filesystem>
#include <sstream>

#include "verglas/base/log.hpp"
#include "verglas/io/file.hpp"
#include "verglas/io/file_set.hpp"
#include "verglas/io/output_files.hpp"

namespace verglas::refine {
namespace {

constexpr std::string_view kFormat = "verglas-pass ";
constexpr int kVersion = 4;

std::string first_line(int version) { return fmt::format("{}{}\n", kFormat, version); }

/// Reads or writes a list, with `fields(item)` for each item.
template <typename Archive, typename Items, typename Fields>
void each(Archive& archive, Items& items, Fields&& fields) {
  std::uint64_t count = items.size();
  archive(count);
  if constexpr (!std::is_const_v<Items>) items.resize(count);
  for (auto& item : items) fields(item);
}

/// This is the stored format. A change needs a new version, and the old ones kept.
template <typename Archive, typename Pass, typename Text>
void transfer(Archive& archive, int version, Text& checkpoint, Pass& pass) {
  archive(checkpoint, pass.part);
  each(archive, pass.accuracies,
       [&](auto& own) { archive(own.angle_degrees, own.shift_angstrom); });
  each(archive, pass.sums, [&](auto& file) { archive(file.path, file.checksum); });
  each(archive, pass.evidence, [&](auto& half) {
    archive(half.direction_sums, half.fits.residuals);
    each(archive, half.fits.particles, [&](auto& fit) {
      archive(fit.particle, fit.pose.angles.rot, fit.pose.angles.tilt, fit.pose.angles.psi,
              fit.pose.origin_x_angstrom, fit.pose.origin_y_angstrom, fit.class_index,
              fit.significant_samples, fit.log_likelihood, fit.max_probability, fit.weight,
              fit.offset_squared_angstrom, fit.residual, fit.scale_cross, fit.scale_norm,
              fit.band_cross[0], fit.band_cross[1], fit.band_norm[0], fit.band_norm[1]);
      // Without these a particle is not judged, and keeps its weight for one more iteration.
      if (version >= 2)
        archive(fit.band_cross[2], fit.band_norm[2], fit.band_residual[0], fit.band_residual[1]);
      if (version >= 4) archive(fit.pose.origin_z_angstrom);
    });
    if (version < 3) return;
    each(archive, half.fits.ctfs, [&](auto& own) {
      archive(own.particle, own.offset_angstrom, own.gradient, own.curvatures, own.split_gradient,
              own.split_curvature, own.curving);
    });
    each(archive, half.optics_totals, [&](auto& own) {
      archive(own.cross_sine, own.cross_cosine, own.sine_sine, own.sine_cosine, own.cosine_cosine,
              own.turned, own.pull_x, own.pull_y, own.stiff_xx, own.stiff_xy, own.stiff_yy,
              own.curving);
    });
  });
}

std::string stem_of(const PassName& name, int part) {
  return fmt::format("{}_it{:03}_part{}", name.root, name.iteration, part);
}

std::optional<SavedPass> read_part(const std::string& path, const PassName& name) {
  const auto skip = [&](const std::string& damaged) {
    warn("{} is damaged or missing, so that checkpoint is passed over.", damaged);
    return std::nullopt;
  };
  const std::string bytes = io::read_file(path);
  if (!io::is_sealed(bytes) || !bytes.starts_with(kFormat)) return skip(path);
  int version = 1;
  while (version < kVersion && !bytes.starts_with(first_line(version))) ++version;
  if (!bytes.starts_with(first_line(version))) {
    throw Error(fmt::format("{} has a newer format than this Verglas reads.", path),
                "resume with the release that wrote it, or remove it to repeat that iteration.");
  }
  std::istringstream stream(bytes.substr(first_line(version).size()));
  cereal::PortableBinaryInputArchive archive(stream);
  std::string checkpoint;
  SavedPass pass;
  transfer(archive, version, checkpoint, pass);
  if (checkpoint != name.checkpoint_checksum) return std::nullopt;
  for (const SumsFile& file : pass.sums) {
    if (!io::has_checksum(file.path, file.checksum)) return skip(file.path);
  }
  return pass;
}

}  // namespace

Index SavedPass::rows() const {
  Index count = 0;
  for (const maximization::Evidence& half : evidence) count += std::ssize(half.fits.particles);
  return count;
}

std::string sums_path(const PassName& name, int part, int volume) {
  return fmt::format("{}_sums{}.bin", stem_of(name, part), volume + 1);
}

void write_saved_pass(const PassName& name, const SavedPass& pass) {
  std::ostringstream stream;
  stream << first_line(kVersion);
  cereal::PortableBinaryOutputArchive archive(stream);
  transfer(archive, kVersion, name.checkpoint_checksum, pass);
  io::FileSet files;
  files.add(stem_of(name, pass.part) + ".bin", {io::seal(std::move(stream).str())});
  files.publish();
  remove_saved_passes(name.root, name.iteration, pass.part - 1);
}

std::optional<SavedPass> read_saved_pass(const PassName& name) {
  for (const io::OutputFile& file :
       io::find_outputs(name.root, R"(_it(\d{1,9})_part(\d{1,9})\.bin)")) {
    if (file.numbers[0] != name.iteration) continue;
    if (std::optional<SavedPass> pass = read_part(file.path, name)) return pass;
  }
  return std::nullopt;
}

void remove_saved_passes(const std::string& root, int iteration, int end_part) {
  for (const io::OutputFile& file :
       io::find_outputs(root, R"(_it(\d{1,9})_part(\d{1,9})(?:_sums\d+)?\.bin(?:\.tmp)?)")) {
    std::error_code ignored;
    if (file.numbers < std::vector{iteration, end_part})
      std::filesystem::remove(file.path, ignored);
  }
}

}  // namespace verglas::refine
