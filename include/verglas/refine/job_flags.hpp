#pragma once

#include <optional>
#include <span>
#include <vector>

#include "verglas/refine/settings.hpp"

namespace verglas::refine {

/// A command line in RELION's manner: flags and values are separate words, the last of a repeated
/// flag wins, and unknown words draw only a warning.
class JobFlags {
 public:
  /// Never throws, so that even a bad command line yields its --pipeline_control.
  explicit JobFlags(const std::vector<std::string>& arguments);

  /// The flags that give these settings.
  explicit JobFlags(const Settings& settings);

  [[nodiscard]] bool asks_for_help() const {
    return command_line_.empty() || has("--help") || has("-h") || has("--help-all");
  }
  [[nodiscard]] bool has(std::string_view flag) const;
  /// Empty if the flag is absent, or its value is "None".
  [[nodiscard]] std::string value_of(std::string_view flag) const;

  /// Sets what one flag does, if it is given. Throws Error for a bad value.
  void apply_one(std::string_view flag, Settings& settings) const;
  /// Likewise, and forgets it.
  void take(std::string_view flag, Settings& settings) {
    apply_one(flag, settings);
    forget(flag);
  }
  /// For a flag that the caller has dealt with.
  void forget(std::string_view flag);

  /// By --device, --gpu or $VERGLAS_DEVICE, in that order. Throws Error for an unknown name.
  [[nodiscard]] device::Kind device() const;

  /// Throws Error for a bad value, and for a flag that would change the result but is not built.
  /// When continuing, flags that only a new run can take draw a warning if they ask for a change.
  void apply(Settings& settings, bool continuing) const;
  /// Throws Unsupported for a job that only RELION can run, as far as the flags and the starts of
  /// their files show. It prints nothing.
  void check_support() const;

  /// Throws Error if any other flag is given.
  void allow_only(std::span<const std::string_view> flags, std::string_view command) const;

  /// For a checkpoint of this same job: only the flags that have no bearing on the result.
  void apply_on_resuming(Settings& settings) const;

  /// The flags that affect the result, in a fixed order. Inputs count by their contents, not here.
  [[nodiscard]] std::string decisive_flags() const;

 private:
  struct Given {
    std::string flag;
    std::optional<std::string> value;
  };

  std::string command_line_;
  std::vector<Given> given_;
};

/// Lists the flags that a continued run keeps, apart from defaults, and those that it changes.
void log_inheritance(const Settings& stored, const Settings& settings);

}  // namespace verglas::refine
