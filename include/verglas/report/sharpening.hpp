#pragma once

#include "verglas/base/volume.hpp"
#include "verglas/io/star_file.hpp"

namespace verglas::report {

/// What post-processing gave, by Verglas or by RELION.
struct Sharpening {
  io::StarFile tables;
  Volume map;  ///< Under the mask, if there was one.

  [[nodiscard]] const io::StarTable& general() const { return tables.require("general"); }
  [[nodiscard]] bool has_mask() const { return general().find("rlnMaskName") != nullptr; }
};

/// From a file such as `post.star`, and the maps beside it.
Sharpening read_sharpening(const std::string& star_path);

/// Writes `<root>.html` and its figures, with the warnings that have been given.
void write_report(const std::string& root, const Sharpening& sharpening);
/// The same for local resolution. The two maps are on one grid.
void write_report(const std::string& root, const Volume& filtered, const Volume& local_angstrom);

}  // namespace verglas::report
