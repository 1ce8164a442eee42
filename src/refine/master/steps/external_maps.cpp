#include "external_maps.hpp"

#include <fmt/core.h>

#include <cstdlib>
#include <filesystem>
#include <future>

#include "verglas/base/process.hpp"
#include "verglas/io/mrc.hpp"
#include "verglas/io/star_file.hpp"

namespace verglas::refine::steps {
namespace {

void write_request(const Settings& settings, int image_size, const std::string& stem,
                   const model::ClassModel& member) {
  const model::ClassSpectra& spectra = member.spectra;
  io::StarTable general = io::StarTable::pairs("external_reconstruct_general");
  general.put_value("rlnExtReconsDataReal", stem + "_data_real.mrc");
  general.put_value("rlnExtReconsDataImag", stem + "_data_imag.mrc");
  general.put_value("rlnExtReconsWeight", stem + "_weight.mrc");
  general.put_value("rlnExtReconsResult", stem + ".mrc");
  general.put_value("rlnExtReconsResultStarfile", stem + "_out.star");
  general.put_value("rlnTau2FudgeFactor", settings.maps.tau2_fudge);
  general.put_value("rlnPaddingFactor", static_cast<double>(settings.maps.padding));
  general.put_value("rlnReferenceDimensionality", 3);
  general.put_value("rlnOriginalImageSize", member.map.box);
  general.put_value("rlnCurrentImageSize", image_size);
  general.put_value("rlnPixelSize", member.map.pixel_angstrom);
  general.put_value("rlnParticleDiameter", settings.images.particle_diameter_angstrom);
  io::StarTable shells{"external_reconstruct_tau2"};
  shells.put_column("rlnSpectralIndex", std::ssize(spectra.signal), [](Index s) { return s; });
  shells.put_column("rlnReferenceTau2", shells.rows(), [&](Index s) { return spectra.signal[s]; });
  shells.put_column("rlnGoldStandardFsc", shells.rows(), [&](Index s) { return spectra.fsc[s]; });
  io::write_star(stem + ".star", {general, shells});
  // Or what an earlier try left would pass for the answer.
  for (const char* ending : {".mrc", "_out.star"}) std::filesystem::remove(stem + ending);
}

/// As in RELION, the two variables hold words of the shell.
void run_program(const MapSettings& maps, const std::string& stem, int gpu) {
  const auto variable = [](const char* name, const char* otherwise) {
    return std::getenv(name) != nullptr ? std::getenv(name) : otherwise;
  };
  const std::string request = shell_word(stem + ".star");
  const std::string line =
      maps.blush ? fmt::format("relion_python_blush {} {}{} --gpu {}{}", request,
                               variable("RELION_BLUSH_ARGS", ""),
                               maps.blush_skips_trailing ? " --skip-spectral-trailing" : "", gpu,
                               gpu >= 0 ? "," : "")
                 : fmt::format("{} {}",
                               variable("RELION_EXTERNAL_RECONSTRUCT_EXECUTABLE",
                                        "relion_external_reconstruct"),
                               request);
  const auto [status, output] = run_shell(line);
  const std::string said = output.substr(0, output.find_last_not_of(" \n") + 1);
  if (status == 0 && (!maps.blush || said == "success")) return;
  throw Error(
      fmt::format("{} failed, with status {}{}{}", line, status, said.empty() ? "." : ": ", said),
      "run that command by hand to see why; the last checkpoint is intact.");
}

void take_result(const std::string& stem, maximization::SignalPrior prior,
                 model::ClassModel& result) {
  Volume map = io::read_volume(stem + ".mrc");
  if (map.voxels.size() != result.map.voxels.size()) {
    throw Error(fmt::format("{}.mrc has a box of {}, not {}.", stem, map.box, result.map.box),
                "check the program that made it.");
  }
  result.map.voxels = std::move(map.voxels);
  if (!std::filesystem::exists(stem + "_out.star")) return;

  const io::StarFile file = io::read_star(stem + "_out.star");
  const io::StarTable& table = file.tables.back();
  const bool gives_signal = table.find("rlnReferenceTau2") != nullptr;
  using Source = maximization::SignalPrior::Source;
  prior.source = gives_signal ? Source::kPower : std::max(prior.source, Source::kHalfSetFsc);
  prior.spectrum = gives_signal ? result.spectra.signal : result.spectra.fsc;
  for (Index row = 0; row < table.rows(); ++row) {
    const Index shell = table.integer("rlnSpectralIndex", row);
    if (shell < 0 || shell >= std::ssize(prior.spectrum)) continue;
    prior.spectrum[shell] =
        table.real(gives_signal ? "rlnReferenceTau2" : "rlnFourierShellCorrelation", row);
  }
  maximization::estimate_signal(prior, result.spectra);
}

}  // namespace

MapStep replace_by_external_maps(const Settings& settings) {
  if (!settings.maps.blush && !settings.maps.external_reconstruct) return {};
  return [&](MapWork& work) {
    const bool has_halves = work.models.size() > 1;
    const auto stem_of = [&](VolumeId id) {
      return fmt::format("{}_it{:03}{}_{}_external_reconstruct", settings.files.output_root,
                         work.schedule.iteration,
                         has_halves ? fmt::format("_half{}", id.half + 1) : "",
                         work.part.name(id.class_index));
    };
    const auto class_of = [&](VolumeId id) -> model::ClassModel& {
      return work.models[id.half].classes[id.class_index];
    };
    work.sums.ask_owners<Done>(
        [&](VolumeId id) { return ExportSums{id.half, id.class_index, stem_of(id)}; });
    const std::vector<VolumeId> ids = work.sums.ids();
    for (const VolumeId id : ids)
      write_request(settings, work.schedule.image_size, stem_of(id), class_of(id));

    std::vector<std::future<void>> programs;
    for (std::size_t i = 0; i < ids.size(); ++i) {
      // A class without particles keeps its map of zeros.
      if (class_of(ids[i]).weight <= 0) continue;
      programs.push_back(
          std::async(has_halves ? std::launch::async : std::launch::deferred, [&, i] {
            run_program(settings.maps, stem_of(ids[i]), work.devices[ids[i].owner].gpu);
            take_result(stem_of(ids[i]), work.priors[i], class_of(ids[i]));
            work.part.move_back(class_of(ids[i]).map);
          }));
    }
    for (std::future<void>& program : programs) program.get();
  };
}

}  // namespace verglas::refine::steps
