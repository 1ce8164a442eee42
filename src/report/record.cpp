#include "record.hpp"

#include <nlohmann/json.hpp>

namespace verglas::report {

Record::Record(const std::string& text) {
  using Json = nlohmann::json;
  try {
    const Json record = Json::parse(text);
    version = record.value("verglas_version", "");
    job = record.value("job", "");
    warnings = record.value("warnings", warnings);
    settings = record.value("settings", settings);
    ewald_curvature = record.value("ewald_curvature", 0);
    wall_seconds = record.value("wall_seconds", 0.0);
    phase_seconds = record.value("phase_seconds", phase_seconds);
    capacity_bytes = record.value("/memory/capacity_bytes"_json_pointer, 0.0);
    for (const Json& own : record.value("iterations", Json::array()))
      iterations.push_back({own.value("iteration", 0.0), own.value("pool_peak_bytes", 0.0)});
  } catch (const Json::exception&) {  // NOLINT(bugprone-empty-catch)
    // The report does without.
  }
}

std::string Record::setting(const std::string& flag) const {
  const auto found = settings.find(flag);
  return found == settings.end() ? "" : found->second;
}

std::vector<std::string> recorded_warnings(const std::string& record) {
  return Record(record).warnings;
}

std::string kind_of(const Subject& subject) {
  std::string kind = Record(subject.record).job;
  if (kind.empty()) {
    const char* without_halves = subject.has_classes() ? "3D classification" : "3D model";
    kind = subject.is_planar() ? "2D classification"
                               : (subject.has_halves ? "3D auto-refinement" : without_halves);
  }
  return subject.particles.has_tilts ? kind + " of subtomograms" : kind;
}

Resolution resolution_of(const Subject& subject) {
  if (subject.sharpening)
    return {subject.sharpening->general().real("rlnFinalResolution"),
            subject.sharpening->has_mask()};
  if (!subject.halves.masked)
    return {subject.resolution_angstrom,
            !Record(subject.record).setting("--solvent_correct_fsc").empty()};
  return {subject.particles.box_angstrom() /
              std::max(1, fourier::last_shell_above(subject.halves.masked->corrected, 0.143)),
          true};
}

}  // namespace verglas::report
