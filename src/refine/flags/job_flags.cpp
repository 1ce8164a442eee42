#include "verglas/refine/job_flags.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>
#include <numeric>

#include "src/refine/tilt_choices.hpp"
#include "verglas/base/log.hpp"
#include "verglas/base/text.hpp"
#include "verglas/refine/checkpoint.hpp"
#include "verglas/refine/setting_table.hpp"

namespace verglas::refine {
namespace {

bool looks_like_flag(std::string_view word) { return word.starts_with("--") || word == "-h"; }

std::size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<std::size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    std::size_t diagonal = row[0]++;
    for (std::size_t j = 0; j < b.size(); ++j) {
      diagonal = std::exchange(
          row[j + 1], std::min({row[j] + 1, row[j + 1] + 1, diagonal + (letter == b[j] ? 0 : 1)}));
    }
  }
  return row.back();
}

void warn_of_unknown(const std::string& word) {
  std::string_view nearest = "--i";
  for (const Setting& own : all_settings()) {
    if (!own.flag.empty() && edit_distance(word, own.flag) < edit_distance(word, nearest))
      nearest = own.flag;
  }
  warn("{} is not a flag of Verglas or of RELION 5, and is ignored. The nearest is {}.", word,
       nearest);
}

void check_unbuilt(const std::string& flag, const std::optional<std::string>& value) {
  if (flag == "--sym" && value && value->find(',') != std::string::npos) {
    throw Unsupported(
        "--sym asks for a point group for each class, which Verglas does not support.",
        "run this job with RELION, or give one group.");
  }
  const UnbuiltFlag* unbuilt = find_unbuilt_flag(flag);
  if (unbuilt == nullptr) return;
  const std::string_view neutral = unbuilt->neutral_value;
  if (value && !neutral.empty() &&
      (*value == neutral || (parse_real(neutral) && parse_real(*value) == parse_real(neutral)))) {
    return;
  }
  throw Unsupported(
      fmt::format("{} asks for {}, which Verglas does not support.", flag, unbuilt->feature),
      fmt::format("run this job with RELION, or leave out {}. {}", flag, unbuilt->reason));
}

/// Also for flags whose value is never read.
void refuse_non_finite(const Setting& flag, const std::string& value) {
  if (!is_not_finite(value) || flag.is_path() || flag.value_name == "[FOLDER]") return;
  throw Error(fmt::format("{} {}: this is not a finite number.", flag.flag, value),
              "correct the value, or the script that computed it.");
}

/// RELION's GUI gives flags such as --grad again when it continues a run.
bool asks_for_change(const Setting& flag, const std::string& value, const Settings& settings) {
  Settings changed = settings;
  flag.set(changed, value);
  return to_lower(flag.get(changed)) != to_lower(flag.get(settings));
}

/// The defaults of a new run, some of which --grad changes.
void set_gradient_defaults(Settings& settings) {
  settings.control.iterations = 200;
  settings.maps.tau2_fudge = 4;
  settings.gradient.inertia = 0.9;
}

std::vector<std::string> words_for(const Settings& settings) {
  Settings unsaid;
  if (settings.gradient.is_on) set_gradient_defaults(unsaid);
  std::vector<std::string> words;
  for (const Setting& own : all_settings()) {
    // The environment may name another device.
    if (own.flag.empty() || (own.get(settings) == own.get(unsaid) && own.flag != "--device"))
      continue;
    words.emplace_back(own.flag);
    if (!own.value_name.empty()) words.push_back(own.get(settings));
  }
  return words;
}

}  // namespace

JobFlags::JobFlags(const std::vector<std::string>& arguments)
    : command_line_(fmt::format("{}", fmt::join(arguments, " "))) {
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    Given given{arguments[i], {}};
    const Setting* flag = find_flag(given.flag);
    const bool takes_value =
        flag != nullptr ? !flag->value_name.empty() : looks_like_flag(given.flag);
    if (takes_value && i + 1 < arguments.size() && !looks_like_flag(arguments[i + 1])) {
      given.value = arguments[++i];
    }
    forget(given.flag);
    given_.push_back(std::move(given));
  }
}

JobFlags::JobFlags(const Settings& settings) : JobFlags(words_for(settings)) {}

void JobFlags::apply_one(std::string_view flag, Settings& settings) const {
  const Setting* setting = find_flag(flag);
  const auto given = std::ranges::find(given_, flag, &Given::flag);
  if (setting != nullptr && given != given_.end())
    setting->set(settings, given->value.value_or(""));
}

void JobFlags::forget(std::string_view flag) {
  std::erase_if(given_, [&](const Given& given) { return given.flag == flag; });
}

bool JobFlags::has(std::string_view flag) const {
  return std::any_of(given_.begin(), given_.end(), [&](const Given& g) { return g.flag == flag; });
}

std::string JobFlags::value_of(std::string_view flag) const {
  for (const Given& given : given_) {
    if (given.flag == flag && given.value != "None") return given.value.value_or("");
  }
  return {};
}

void JobFlags::check_support() const {
  Settings settings;
  for (const auto& [name, value] : given_) check_unbuilt(name, value);
  for (const Given& given : given_) apply_one(given.flag, settings);
  check_combination(settings);
  read_optimisation_set(settings);
  const FileSettings& files = settings.files;
  files.continue_path.empty() ? model::check_particles_are_supported(files.particles_path)
                              : check_checkpoint_is_supported(files.continue_path);
}

void JobFlags::allow_only(std::span<const std::string_view> flags, std::string_view command) const {
  for (const Given& given : given_) {
    if (std::find(flags.begin(), flags.end(), given.flag) != flags.end()) continue;
    throw Error(fmt::format("{} is not a flag of {}.", given.flag, command),
                fmt::format("{} --help lists them.", command));
  }
}

device::Kind JobFlags::device() const {
  if (has("--gpu") && !has("--device")) return device::Kind::kCuda;
  Settings settings;
  apply_one("--device", settings);
  const char* site_default = std::getenv("VERGLAS_DEVICE");
  if (!has("--device") && site_default != nullptr && *site_default != '\0') {
    Setting variable = *find_flag("--device");
    variable.flag = "VERGLAS_DEVICE";
    variable.set(settings, site_default);
  }
  return settings.resources.device;
}

void JobFlags::apply(Settings& settings, bool continuing) const {
  settings.identity.command_line = command_line_;
  if (has("--grad") && !continuing) set_gradient_defaults(settings);
  for (const Setting& own : all_settings()) {
    if (own.scope == Scope::kUntilContinued) *std::get<bool*>(own.member(settings)) = false;
  }
  for (const auto& [name, value] : given_) check_unbuilt(name, value);
  std::vector<std::string> ignored;
  for (const auto& [name, value] : given_) {
    const Setting* flag = find_flag(name);
    if (flag != nullptr && value) refuse_non_finite(*flag, *value);
    if (flag == nullptr) {
      if (find_unbuilt_flag(name) == nullptr) warn_of_unknown(name);
    } else if (!value && !flag->value_name.empty() && !flag->value_name.starts_with('[')) {
      throw Error(fmt::format("{} has no value.", name),
                  fmt::format("write {} {}: {}.", name, flag->value_name, flag->help));
    } else if (continuing &&
               (flag->scope == Scope::kNewRun || (flag->scope == Scope::kFixedSampling &&
                                                  samples_automatically(settings.control)))) {
      if (asks_for_change(*flag, value.value_or(""), settings)) ignored.push_back(name);
    } else {
      flag->set(settings, value.value_or(""));
    }
  }
  if (has("--refine_optics") && settings.optics.fits.empty()) settings.optics.fits = "all";
  if (has("--ewald") && settings.optics.ewald.empty()) settings.optics.ewald = "auto";
  if (has("--reverse_curvature")) settings.optics.ewald = "reversed";
  if (!continuing) read_optimisation_set(settings);
  // RELION's default for filaments.
  if (!continuing && settings.helix.outer_angstrom > 0 && !has("--maskedge"))
    settings.images.mask_edge_pixels = 10;
  if (has("--no_norm")) settings.images.correct_norms = false;
  if (has("--no_scale")) settings.images.correct_scales = false;
  settings.resources.device = device();
  if (has("--gpu") && settings.resources.device == device::Kind::kCpu) {
    warn("--device cpu overrides --gpu.");
  }
  if (has("--dispatch") && settings.resources.device == device::Kind::kCpu) {
    warn("--dispatch has no effect on the cpu device.");
  }
  if (has("--iter") && settings.control.auto_refine) {
    warn("--iter has no effect with --auto_refine; --auto_iter_max limits the iterations.");
  }
  for (const char* name :
       {"--tau2_fudge_scheme", "--grad_stepsize_scheme", "--class_inactivity_threshold"}) {
    if (has(name) && !settings.gradient.is_on) warn("{} has no effect without --grad.", name);
  }
  if (!ignored.empty()) {
    warn("with --continue the checkpoint decides these, so they are ignored: {}.",
         fmt::join(ignored, " "));
  }
}

void JobFlags::apply_on_resuming(Settings& settings) const {
  settings.identity.command_line = command_line_;
  for (const auto& [name, value] : given_) {
    const Setting* flag = find_flag(name);
    if (flag != nullptr && flag->scope == Scope::kEveryStart) apply_one(name, settings);
  }
  settings.resources.device = device();
}

std::string JobFlags::decisive_flags() const {
  std::vector<std::string> words;
  for (const auto& [name, value] : given_) {
    const Setting* flag = find_flag(name);
    if (flag == nullptr || flag->scope == Scope::kEveryStart || flag->is_input) continue;
    words.push_back(fmt::format("{} {}", name, value.value_or("")));
  }
  std::sort(words.begin(), words.end());
  return fmt::format("{}", fmt::join(words, "\n"));
}

void log_inheritance(const Settings& stored, const Settings& settings) {
  std::vector<std::string> inherited;
  std::vector<std::string> changed;
  for (const Setting& own : all_settings()) {
    if (own.flag.empty() || own.scope == Scope::kEveryStart || own.flag == "--i" ||
        own.flag == "--continue")
      continue;
    const std::string value = own.get(settings);
    const std::string words = own.value_name.empty() && value == "true"
                                  ? std::string(own.flag)
                                  : fmt::format("{} {}", own.flag, value);
    if (value != own.get(stored)) {
      changed.push_back(words);
    } else if (value != own.get({})) {
      inherited.push_back(words);
    }
  }
  log_line(" Inherited from the checkpoint: {}", fmt::join(inherited, " "));
  if (!changed.empty()) log_line(" Changed: {}", fmt::join(changed, " "));
}

}  // namespace verglas::refine
