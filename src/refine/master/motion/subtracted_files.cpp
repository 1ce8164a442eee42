#include "subtracted_files.hpp"

#include <filesystem>

#include "verglas/fourier/maps.hpp"
#include "verglas/io/output_files.hpp"
#include "verglas/io/star_file.hpp"

namespace verglas::refine {
namespace {

constexpr int kLeastBox = 16;

void refuse_to_replace_input(const std::string& path, const model::ParticleSet& set) {
  if (!std::filesystem::exists(path)) return;
  for (const std::string& stack : set.stacks) {
    if (std::error_code ignored; !std::filesystem::equivalent(stack, path, ignored)) continue;
    throw Error(fmt::format("--o: {} holds the very images that are to be subtracted from.", path),
                "give another folder.");
  }
}

}  // namespace

SubtractedStacks::SubtractedStacks(model::ParticleSet& set, const SubtractionChoices& choices,
                                   std::vector<geometry::Pose> poses)
    : set_(set), folder_(choices.folder), poses_(std::move(poses)) {
  if (choices.box > 0 && (choices.box < kLeastBox || choices.box > set.box)) {
    throw Error(fmt::format("--new_box {}: the box must be from {} to the old one, {}.",
                            choices.box, kLeastBox, set.box),
                "give it in pixels.");
  }
  std::vector<int> counts(set.optics.size());
  for (std::size_t row = 0; row < set.particles.size(); ++row) {
    const int group = set.particles[row].optics_group;
    Place& place = places_.emplace_back(Place{counts[group]++});
    if (poses_.empty()) continue;
    const double pixel = set.optics[group].window.pixel_angstrom;
    place.shift_x = static_cast<int>(std::lround(poses_[row].origin_x_angstrom / pixel));
    place.shift_y = static_cast<int>(std::lround(poses_[row].origin_y_angstrom / pixel));
    poses_[row].origin_x_angstrom -= place.shift_x * pixel;
    poses_[row].origin_y_angstrom -= place.shift_y * pixel;
  }
  io::warn_of_replacing(folder_ + "particles_subtracted.star");
  std::error_code ignored;
  std::filesystem::create_directories(folder_ + "Particles", ignored);
  const auto precision =
      choices.in_half_precision ? io::MrcPrecision::kFloat16 : io::MrcPrecision::kFloat32;
  for (int group = 0; group < std::ssize(counts); ++group) {
    if (counts[group] == 0) continue;
    const model::ImageGrid& window = set.optics[group].window;
    const int box = choices.box > 0 ? choices.box * window.box / set.box / 2 * 2 : window.box;
    const std::string path =
        fmt::format("{}Particles/subtracted_opticsgroup{}.mrcs", folder_, group + 1);
    refuse_to_replace_input(path, set);
    io::PendingFile& file = files_.open(path);
    stacks_.emplace(
        group,
        Stack{&file, box, {file, {box, box, counts[group]}, window.pixel_angstrom, precision}});
  }
}

void SubtractedStacks::take(const model::BatchFit& fit) const {
  auto source = fit.values.begin();
  std::vector<float> pixels;
  for (const model::ParticleFit& own : fit.particles) {
    const model::Particle& particle = set_.particles[own.particle];
    const Stack& stack = stacks_.at(particle.optics_group);
    const Place& place = places_[own.particle];
    const Index old_box = particle.location.window;
    // As in RELION, what leaves the box on one side comes back on the other.
    const auto from = [&](int at, int shift) {
      return ((at + (old_box - stack.box) / 2 - shift) % old_box + old_box) % old_box;
    };
    const Index first = from(0, place.shift_x);
    const Index unwrapped = std::min<Index>(stack.box, old_box - first);
    pixels.clear();
    for (int y = 0; y < stack.box; ++y) {
      const auto row = source + from(y, place.shift_y) * old_box;
      pixels.insert(pixels.end(), row + first, row + first + unwrapped);
      pixels.insert(pixels.end(), row, row + stack.box - unwrapped);
    }
    stack.writer.write(place.image, pixels);
    source += old_box * old_box;
  }
}

void SubtractedStacks::finish() {
  // They can be made again, so the job does not wait for the disk.
  for (const auto& [group, stack] : stacks_) stack.file->close();
  for (const auto& [group, stack] : stacks_) stack.file->publish();
  io::StarTable& table = set_.particle_table;
  const io::StarColumn originals = table.require("rlnImageName");
  table.put_column("rlnImageOriginalName", table.rows(), [&](Index row) { return originals[row]; });
  table.put_column("rlnImageName", table.rows(), [&](Index row) {
    return fmt::format("{}@{}", places_[row].image + 1,
                       stacks_.at(set_.particles[row].optics_group).file->path());
  });
  set_.optics_table.put_column("rlnImageSize", set_.optics_table.rows(), [&](Index group) {
    const auto stack = stacks_.find(static_cast<int>(group));
    return stack != stacks_.end() ? stack->second.box : set_.optics[group].box;
  });
  for (std::size_t row = 0; row < poses_.size(); ++row) set_.particles[row].pose = poses_[row];
  if (!poses_.empty()) {
    model::put_poses(table, set_.particles);
    model::update_other_poses(set_);
    for (const char* label : {"rlnOriginXPriorAngst", "rlnOriginYPriorAngst"}) table.erase(label);
  }
  const std::string path = folder_ + "particles_subtracted.star";
  io::replace_file(path, {io::format_star(set_.optics_table), io::format_star(table)});
  log_line(" Wrote {} particles to {}", table.rows(), path);
}

SubtractedSpectra::SubtractedSpectra(const model::ParticleSet& set, std::string folder)
    : set_(set),
      folder_(std::move(folder)),
      is_counted_(set.particles.size()),
      signal_(set.box / 2 + 1),
      noise_(signal_) {}

void SubtractedSpectra::take(const model::BatchFit& fit) {
  auto source = fit.values.begin();
  for (const model::ParticleFit& own : fit.particles) {
    const int box = set_.particles[own.particle].location.window;
    for (Spectrum* total : {&noise_, &signal_}) {
      const auto first = std::exchange(source, source + Index{box} * box);
      if (is_counted_[own.particle]) continue;
      const Spectrum power = fourier::mean_power({box, 1, {first, source}});
      for (std::size_t s = 0; s < std::min(power.size(), total->size()); ++s)
        (*total)[s] += power[s] / static_cast<double>(2 * is_counted_.size());
    }
    is_counted_[own.particle] = true;
  }
}

void SubtractedSpectra::finish() const {
  io::StarTable table{""};
  const auto put = [&](const char* label, auto&& value) {
    table.put_column(label, std::ssize(signal_), value);
  };
  put("rlnSpectralIndex", [](Index s) { return s; });
  put("rlnResolution", [&](Index s) { return static_cast<double>(s) / set_.box_angstrom(); });
  put("rlnAngstromResolution", [&](Index s) {
    return s == 0 ? model::kUnknown : set_.box_angstrom() / static_cast<double>(s);
  });
  put("rlnSignalToNoiseRatio", [&](Index s) { return noise_[s] > 0 ? signal_[s] / noise_[s] : 0; });
  put("rlnReferenceTau2", [&](Index s) { return signal_[s]; });
  put("rlnSigma2Noise", [&](Index s) { return noise_[s]; });
  io::write_star(folder_ + "spectral_snr.star", {table});
  log_line(" Wrote {}spectral_snr.star", folder_);
}

void revert_subtraction(const std::string& particles_path, const std::string& folder) {
  model::ParticleSet set = model::read_particles(particles_path, false);
  io::StarTable& table = set.particle_table;
  const io::StarColumn names = table.require("rlnImageName");
  const io::StarColumn originals = table.require("rlnImageOriginalName");
  table.put_column("rlnImageName", table.rows(), [&](Index row) { return originals[row]; });
  table.put_column("rlnImageOriginalName", table.rows(), [&](Index row) { return names[row]; });
  std::vector<int> boxes(set.optics.size());
  for (Index row = 0; row < table.rows(); ++row) {
    int& box = boxes[set.particles[row].optics_group];
    if (box == 0) box = io::MrcReader(io::file_of_volume(std::string(originals[row]))).width();
  }
  set.optics_table.put_column("rlnImageSize", std::ssize(boxes),
                              [&](Index g) { return boxes[g] > 0 ? boxes[g] : set.optics[g].box; });
  io::FileSet files;
  model::write_tables(files, folder + "original.star", set);
  files.publish();
  log_line(
      " Wrote {}original.star. Its poses are still those of the subtracted particles, so if they "
      "were "
      "recentred, its origins do not suit the old images.",
      folder);
}

}  // namespace verglas::refine
