#include "verglas/refine/setting_table.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "src/refine/optics_choices.hpp"
#include "verglas/base/text.hpp"
#include "verglas/geometry/direction_grid.hpp"
#include "verglas/model/model.hpp"
#include "verglas/refine/gpu_list.hpp"

namespace verglas::refine {
namespace {

constexpr std::array<std::string_view, 2> kSearchNames{"fast", "exhaustive"};

[[noreturn]] void refuse_value(const Setting& setting, const std::string& text,
                               const std::string& problem, std::string hint) {
  throw Error(fmt::format("{} {}: {}.", setting.flag, text, problem), std::move(hint));
}

void check_point_group(const Setting& /*setting*/, const std::string& text) {
  std::ignore = geometry::PointGroup(text);
}

void check_optional_group(const Setting& setting, const std::string& text) {
  if (!text.empty()) check_point_group(setting, text);
}

void check_scheme(const Setting& setting, const std::string& text) {
  if (text == "plain" ||
      (text.ends_with("-step") && parse_real(text.substr(0, text.size() - 5)) > 0.0))
    return;
  refuse_value(setting, text, "there is no such scheme", "give plain, or one such as 4-step.");
}

void check_optics_fits(const Setting& /*setting*/, const std::string& text) {
  std::ignore = fits_named(text);
}

void check_curvature(const Setting& setting, const std::string& text) {
  if (text.empty() || text == "auto" || text == "normal" || text == "reversed" || text == "none")
    return;
  refuse_value(setting, text, "there is no such curvature",
               "choose auto, normal, reversed or none.");
}

void check_gpu_list(const Setting& /*setting*/, const std::string& text) {
  std::ignore = GpuList(text);
}

void check_message_limit(const Setting& setting, const std::string& text) {
  if (const Index bytes = parse_byte_size(text).value_or(0); bytes >= 1024 && bytes <= 1 << 30)
    return;
  refuse_value(setting, text, "this is not a size from 1K to 1G",
               "give bytes, or a number with K, M or G.");
}

Index choice_in(const Setting& setting, const std::string& text) {
  const auto names = setting.choices.names;
  if (const auto found = std::ranges::find(names, text); found != names.end())
    return found - names.begin();
  refuse_value(setting, text, fmt::format("there is no such {}", setting.choices.noun),
               fmt::format("choose {} or {}.", fmt::join(names.first(names.size() - 1), ", "),
                           names.back()));
}

template <typename T>
T value_in(const Setting& setting, const std::string& text) {
  if constexpr (std::is_same_v<T, std::string>) {
    return setting.is_path() && text == "None" ? "" : text;
  } else if constexpr (std::is_same_v<T, bool> || std::is_enum_v<T>) {
    return static_cast<T>(setting.choices.names.empty() ? 1 : choice_in(setting, text));
  } else if constexpr (std::is_same_v<T, Index>) {
    if (const std::optional<Index> bytes = parse_byte_size(text)) return *bytes;
    refuse_value(setting, text, "this is not a size",
                 "give bytes, or a number with K, M, G or T, such as 8G.");
  } else {
    constexpr bool kIsWhole = std::is_integral_v<T>;
    const auto [low, high] = setting.range;
    const std::optional<double> number = parse_real(text);
    if (number && *number >= low && *number <= high && (!kIsWhole || parse_integer(text)))
      return static_cast<T>(*number);
    refuse_value(setting, text,
                 fmt::format("this is not a {}number from {:g} to {:g}", kIsWhole ? "whole " : "",
                             low, high),
                 "correct the value; verglas refine --help gives the units.");
  }
}

// NOLINTNEXTLINE(readability-function-size): it is the table.
std::vector<Setting> list_settings() {
  using enum Scope;
  using enum Stored;
  std::vector<Setting> table;
  const auto add = [&](Setting entry, std::string_view title, Scope scope) {
    entry.group_title = title;
    if (scope != kAlways) entry.scope = scope;
    table.push_back(entry);
  };
// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are names.
#define GROUP(Type, name, title, scope)                              \
  {                                                                  \
    [[maybe_unused]] static constexpr auto kGroup = &Settings::name; \
    const auto add_to_group = [&](const Setting& entry) { add(entry, title, scope); };
#define STATE(Type, name, ...)                                               \
  add_to_group({__VA_ARGS__ __VA_OPT__(, ).member = [](Settings& settings) { \
    return Setting::Member(&(settings.*kGroup).name);                        \
  }});
#define SETTING(Type, name, initial, own_flag, value, own_help, ...) \
  STATE(Type, name, .flag = own_flag, .value_name = value,           \
        .help = own_help __VA_OPT__(, ) __VA_ARGS__)
#define FLAG(own_flag, value, own_help) \
  add_to_group({.flag = own_flag, .value_name = value, .help = own_help});
#define END_GROUP }
// NOLINTEND(bugprone-macro-parentheses)
#include "verglas/refine/settings.def"
  return table;
}

}  // namespace

void Setting::set(Settings& settings, const std::string& text) const {
  if (check != nullptr) check(*this, text);
  const auto assign = [&]<typename Pointer>(Pointer value) {
    if constexpr (std::is_pointer_v<Pointer>)
      *value = value_in<std::remove_pointer_t<Pointer>>(*this, text);
  };
  std::visit(assign, member(settings));
}

std::string Setting::get(Settings settings) const {
  const auto spell = [&]<typename Pointer>(Pointer value) -> std::string {
    using T = std::remove_pointer_t<Pointer>;
    if constexpr (std::is_same_v<T, bool> || std::is_enum_v<T>) {
      const auto index = static_cast<std::size_t>(*value);
      return std::string(!choices.names.empty() ? choices.names[index]
                         : index > 0            ? "true"
                                                : "false");
    } else if constexpr (std::is_pointer_v<Pointer>) {
      return fmt::format("{}", *value);
    }
    return {};
  };
  return std::visit(spell, member(settings));
}

const std::vector<Setting>& all_settings() {
  static const std::vector<Setting> table = list_settings();
  return table;
}

const Setting* find_flag(std::string_view name) {
  const auto found = std::ranges::find(all_settings(), name, &Setting::flag);
  return name.empty() || found == all_settings().end() ? nullptr : &*found;
}

}  // namespace verglas::refine
