#pragma once

#include <array>
#include <functional>
#include <span>
#include <string>

#include "verglas/base/volume.hpp"
#include "verglas/io/file.hpp"
#include "verglas/io/file_set.hpp"

namespace verglas::io {

// MRC modes 0, 1, 2, 6, 12 and 101 are read, and Spider's images, stacks and maps, in either byte
// order. As in RELION, the origin is ignored, and so is a suffix such as ":mrcs" on a path.

/// What a header says of the data that follow it.
struct MrcLayout {
  std::array<int, 3> size{};  ///< Columns, rows and sections.
  std::array<int, 3> axes{};  ///< Which of x, y and z those are, from 0.
  int mode = 0;
  bool swapped = false;
  Index data_offset = 0;
  double pixel_angstrom = 0;  ///< 0 if the header gives none.
  bool has_cubic_voxels = true;
  Index gap_bytes = 0;  ///< Between two sections: in a Spider stack, each has a header.

  [[nodiscard]] Index section_bytes() const;
  [[nodiscard]] Index section_offset(Index section) const {
    return data_offset + section * (section_bytes() + gap_bytes);
  }
};

/// A stack of images.
class MrcReader {
 public:
  /// Throws Error if the header is implausible, or claims more than the file holds.
  explicit MrcReader(const std::string& path);

  [[nodiscard]] int width() const { return layout_.size[0]; }
  [[nodiscard]] int height() const { return layout_.size[1]; }
  [[nodiscard]] int sections() const { return layout_.size[2]; }
  [[nodiscard]] double pixel_angstrom() const { return layout_.pixel_angstrom; }
  [[nodiscard]] bool is_spider_stack() const { return layout_.gap_bytes > 0; }

  /// Fills `values`, a whole number of sections, from section `first`, counted from 0. They need
  /// not be finite.
  void read(Index first, std::span<float> values) const;

 private:
  InputFile file_;
  MrcLayout layout_;
};

/// Without a suffix such as ":mrcs".
std::string without_format_suffix(const std::string& path);

inline constexpr int kLargestMapSide = 2048;

/// Reads a map, which may be gzipped, or a single image: a file's only one, or "12@stack.mrcs".
/// Its axes are put in order, and it is padded to an even cube or square. Throws Error if a value
/// is not finite.
Volume read_volume(const std::string& name);

/// Whether a name stands for a whole stack of 2D images, and not for a map or one image.
bool names_stack(const std::string& name);

/// The file that such a name refers to.
std::string file_of_volume(const std::string& name);

void write_volume(const std::string& path, const Volume& volume);
void write_volume(FileSet& files, const std::string& path, const Volume& volume);

enum class MrcPrecision { kFloat32, kFloat16 };

void write_stack(const std::string& path, std::span<const float> images, int box,
                 double pixel_angstrom, MrcPrecision precision = MrcPrecision::kFloat32);
void write_stack(FileSet& files, const std::string& path, std::span<const float> images, int box,
                 double pixel_angstrom);

/// A stack whose images come in any order. Its header has no statistics.
class StackWriter {
 public:
  /// `size` is the width, the height and the number of images. The caller closes the file.
  StackWriter(PendingFile& file, std::array<int, 3> size, double pixel_angstrom,
              MrcPrecision precision);

  /// Counting from 0.
  void write(Index image, std::span<const float> pixels) const;

 private:
  PendingFile* file_;
  MrcPrecision precision_;
};

/// Writes an array of any shape, a section at a time. The header has no statistics.
void write_sections(const std::string& path, std::array<int, 3> size,
                    const std::function<void(int section, std::span<float> values)>& fill);

}  // namespace verglas::io
