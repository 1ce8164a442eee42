#pragma once

// The markup that all pages share. Only titles and captions are taken as plain text.

#include "pictures.hpp"

namespace verglas::report {

/// A whole page, which loads nothing else and has no script.
std::string page(const std::string& title, const std::string& body);

/// Nothing if the body is empty.
std::string section(const char* title, const std::string& body, const char* layout = "charts");

std::string tile(const Picture& picture, const std::string& caption);

/// A map's central slices and projections.
std::string views_of(const Volume& map);

}  // namespace verglas::report
