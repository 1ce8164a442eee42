#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "verglas/base/view.hpp"

namespace verglas {

/// The finite number that the whole text spells, whatever the locale.
std::optional<double> parse_real(std::string_view text);

/// As C, Python and pandas print a NaN or an infinity.
bool is_not_finite(std::string_view text);

/// Also accepts a whole number written as a real, such as "3.000000".
std::optional<Index> parse_integer(std::string_view text);

/// Bytes, optionally with a binary suffix: "1048576", "512M", "1.5G", "8GiB".
std::optional<Index> parse_byte_size(std::string_view text);

/// For people: "1.5 GiB".
std::string format_bytes(Index bytes);

/// For people: "42 s", "3.5 min".
std::string format_duration(double seconds);

std::string to_lower(std::string_view text);
/// With its first letter in upper case.
std::string capitalised(std::string text);

/// As plain text in HTML or XML, an attribute included.
std::string escape_markup(std::string_view text);

/// A file, as one word of a ChimeraX script that is read from that file's folder.
std::string chimerax_name(const std::string& path);

}  // namespace verglas
