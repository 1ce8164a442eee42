#include "verglas/base/text.hpp"

#include <fmt/core.h>

#include <charconv>
#include <cmath>
#include <filesystem>

namespace verglas {

std::optional<double> parse_real(std::string_view text) {
  if (text.starts_with('+')) text.remove_prefix(1);
  double value = 0;
  const auto [stop, status] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (status != std::errc{} || stop != std::to_address(text.end()) || !std::isfinite(value))
    return std::nullopt;
  return value;
}

bool is_not_finite(std::string_view text) {
  const std::string word =
      to_lower(text.substr(text.starts_with('-') || text.starts_with('+') ? 1 : 0));
  return word == "nan" || word == "inf" || word == "infinity" || word == "<na>";
}

std::optional<Index> parse_integer(std::string_view text) {
  const std::optional<double> value = parse_real(text);
  if (!value || *value != std::floor(*value) || std::abs(*value) > 0x1p53) return std::nullopt;
  return static_cast<Index>(*value);
}

std::optional<Index> parse_byte_size(std::string_view text) {
  std::string word = to_lower(text);
  if (word.ends_with("ib")) word.resize(word.size() - 2);
  if (word.ends_with('b')) word.pop_back();
  if (word.empty()) return std::nullopt;
  int exponent = 0;
  if (const auto rank = std::string_view("kmgt").find(word.back()); rank != std::string::npos) {
    exponent = 10 * (static_cast<int>(rank) + 1);
    word.pop_back();
  }
  const double bytes = std::ldexp(parse_real(word).value_or(0), exponent);
  if (bytes < 1 || bytes > 0x1p60) return std::nullopt;
  return static_cast<Index>(bytes);
}

std::string format_bytes(Index bytes) {
  const auto amount = static_cast<double>(bytes);
  if (amount >= 0x1p30) return fmt::format("{:.1f} GiB", amount / 0x1p30);
  if (amount >= 0x1p20) return fmt::format("{:.1f} MiB", amount / 0x1p20);
  return fmt::format("{:.1f} KiB", amount / 0x1p10);
}

std::string format_duration(double seconds) {
  if (seconds >= 5400) return fmt::format("{:.1f} h", seconds / 3600);
  if (seconds >= 120) return fmt::format("{:.1f} min", seconds / 60);
  return fmt::format("{:.1f} s", seconds);
}

std::string to_lower(std::string_view text) {
  std::string lower(text);
  for (char& letter : lower) {
    if (letter >= 'A' && letter <= 'Z') letter = static_cast<char>(letter - 'A' + 'a');
  }
  return lower;
}

std::string capitalised(std::string text) {
  if (!text.empty() && text[0] >= 'a' && text[0] <= 'z')
    text[0] = static_cast<char>(text[0] - 'a' + 'A');
  return text;
}

std::string escape_markup(std::string_view text) {
  std::string escaped;
  for (const char letter : text) {
    if (std::string_view("<>&\"'").find(letter) != std::string_view::npos) {
      escaped += fmt::format("&#{};", static_cast<int>(letter));
    } else {
      // XML has no way to write these.
      escaped += static_cast<unsigned char>(letter) < ' ' && letter != '\n' ? ' ' : letter;
    }
  }
  return escaped;
}

std::string chimerax_name(const std::string& path) {
  std::string word = "\"./";
  for (const char letter : std::filesystem::path(path).filename().string()) {
    const bool is_special = letter == '"' || letter == '\\' || (letter > 0 && letter < ' ');
    word += is_special ? fmt::format("\\x{:02x}", int{letter}) : std::string(1, letter);
  }
  return word + '"';
}

}  // namespace verglas
