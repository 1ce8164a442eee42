// The entries of settings.def as data.

#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "verglas/refine/settings.hpp"

namespace verglas::refine {

/// When a flag takes effect.
enum class Scope : std::uint8_t {
  kAlways,
  kEveryStart,  ///< It has no bearing on the result, so it may change when a job is resumed.
  kNewRun,
  kFixedSampling,   ///< In a new run, and when continuing one without automatic sampling.
  kUntilContinued,  ///< As in RELION, a run that is continued has it only if it is given again.
};

/// How `_optimiser.star` holds a setting that has a label.
enum class Stored : std::uint8_t { kRequired, kNegated, kIfPresent, kIfGiven, kWithGradient };

struct Setting {
  struct Range {
    double low = -1e9;
    double high = 1e9;
  };
  /// The names of a member's values, in their order.
  struct Choices {
    std::string_view noun{};
    std::span<const std::string_view> names{};
  };
  /// An Index is a number of bytes.
  using Member = std::variant<std::monostate, bool*, int*, double*, Index*, std::string*,
                              device::Kind*, device::Dispatch*>;

  std::string_view flag{};
  std::string_view value_name{};  ///< Empty for a switch; in brackets if optional.
  std::string_view help{};
  Range range{};
  Choices choices{};
  void (*check)(const Setting& setting, const std::string& text) = nullptr;  ///< It throws Error.
  Scope scope = Scope::kAlways;
  bool is_input = false;  ///< A file, which tells jobs apart by its contents and not by its name.
  /// In RELION's block if it starts with rln, or else in ours. Some settings without one are in the
  /// checkpoint's other files.
  std::string_view label{};
  Stored stored = Stored::kRequired;
  Member (*member)(Settings& settings) = [](Settings& /*settings*/) { return Member(); };
  std::string_view group_title{};

  /// Its value may be "None", which stands for no name.
  [[nodiscard]] bool is_path() const {
    return value_name == "FILE" || value_name == "ROOT" || value_name == "PREFIX";
  }
  /// As its flag would with this value. Throws Error for a bad one.
  void set(Settings& settings, const std::string& text) const;
  /// As a flag's value; a switch gives "true" or "false".
  [[nodiscard]] std::string get(Settings settings) const;
};

const std::vector<Setting>& all_settings();

/// Null if there is none of that name.
const Setting* find_flag(std::string_view name);

/// A flag of RELION's that changes the result, and that Verglas does not have.
struct UnbuiltFlag {
  std::string_view name;
  std::string_view feature;
  std::string_view reason;           ///< Why, or what to use instead, as a sentence.
  std::string_view neutral_value{};  ///< RELION's default, with which the flag changes nothing.
};

/// A name that ends in * stands for all flags that start so.
std::span<const UnbuiltFlag> unbuilt_flags();
const UnbuiltFlag* find_unbuilt_flag(std::string_view name);

}  // namespace verglas::refine
