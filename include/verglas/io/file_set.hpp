#pragma once

#include <cstdio>
#include <deque>
#include <initializer_list>

#include "verglas/base/view.hpp"
#include "verglas/io/checksum.hpp"

namespace verglas::io {

/// A file under a temporary name until it is published, so that its path always holds either the
/// old contents or all of the new. Failures throw Error with the path and the system's reason.
class PendingFile {
 public:
  /// The temporary name has the `ending`. Processes that may write one path at once need their own.
  explicit PendingFile(std::string path, std::string_view ending = ".tmp");
  /// Removes it, unless it was published.
  ~PendingFile();
  PendingFile(const PendingFile&) = delete;
  PendingFile& operator=(const PendingFile&) = delete;

  [[nodiscard]] const std::string& path() const { return path_; }
  [[nodiscard]] std::string checksum() const { return checksum_.text(); }

  void append(std::string_view bytes);
  /// For a file that is not written in order, and so has no checksum.
  void write_at(Index offset, std::string_view bytes);
  void close();
  /// Waits until the closed file is on the disk.
  void sync() const;
  void publish();

 private:
  std::string path_;
  std::string temporary_;
  std::FILE* file_ = nullptr;
  Checksum checksum_;
};

/// Files that belong together. Even after a power cut, the last exists only if all the others do.
class FileSet {
 public:
  /// The caller fills and closes it.
  PendingFile& open(std::string path) { return files_.emplace_back(std::move(path)); }
  void add(std::string path, std::initializer_list<std::string_view> pieces);

  [[nodiscard]] const std::deque<PendingFile>& files() const { return files_; }

  /// The files must share one folder.
  void publish();

 private:
  std::deque<PendingFile> files_;
};

/// For a single file that need not survive a power cut.
void replace_file(const std::string& path, std::initializer_list<std::string_view> pieces,
                  std::string_view ending = ".tmp");

}  // namespace verglas::io
