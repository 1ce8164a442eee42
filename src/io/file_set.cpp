#include "verglas/io/file_set.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>
#include <system_error>

#include "verglas/base/error.hpp"

namespace verglas::io {
namespace {

void check_write(bool succeeded, const std::string& path) {
  if (succeeded) return;
  throw Error(fmt::format("cannot write {}: {}.", path, std::generic_category().message(errno)),
              "check that the folder exists, is writable and has room; earlier files are intact.");
}

/// Of a file or a folder.
bool sync_to_disk(const std::string& path) {
  const int descriptor = ::open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) return false;
  // The last two say that this file system has nothing to sync.
  const bool synced =
      TEMP_FAILURE_RETRY(::fsync(descriptor)) == 0 || errno == EINVAL || errno == ENOTSUP;
  const int reason = errno;
  ::close(descriptor);
  errno = reason;
  return synced;
}

}  // namespace

PendingFile::PendingFile(std::string path, std::string_view ending)
    : path_(std::move(path)), temporary_(path_ + std::string(ending)) {
  if (std::error_code ignored; std::filesystem::is_other(path_, ignored)) {
    throw Error(fmt::format("cannot write {}: it is a device or a pipe.", path_),
                "name an ordinary file.");
  }
  // A killed job may have left this name, and it may be a link to another file.
  ::unlink(temporary_.c_str());
  file_ = std::fopen(temporary_.c_str(), "wbxe");
  check_write(file_ != nullptr, path_);
}

PendingFile::~PendingFile() {
  if (file_ != nullptr) std::fclose(file_);
  if (!temporary_.empty()) std::remove(temporary_.c_str());
}

void PendingFile::append(std::string_view bytes) {
  checksum_.add(bytes);
  check_write(std::fwrite(bytes.data(), 1, bytes.size(), file_) == bytes.size(), path_);
}

void PendingFile::write_at(Index offset, std::string_view bytes) {
  check_write(::fseeko(file_, offset, SEEK_SET) == 0 &&
                  std::fwrite(bytes.data(), 1, bytes.size(), file_) == bytes.size(),
              path_);
}

void PendingFile::close() { check_write(std::fclose(std::exchange(file_, nullptr)) == 0, path_); }

void PendingFile::sync() const { check_write(sync_to_disk(temporary_), path_); }

void PendingFile::publish() {
  VERGLAS_ASSERT(file_ == nullptr);
  check_write(std::rename(temporary_.c_str(), path_.c_str()) == 0, path_);
  temporary_.clear();
}

void FileSet::add(std::string path, std::initializer_list<std::string_view> pieces) {
  PendingFile& file = open(std::move(path));
  for (const std::string_view piece : pieces) file.append(piece);
  file.close();
}

void FileSet::publish() {
  const std::string folder = std::filesystem::absolute(files_.back().path()).parent_path();
  for (const PendingFile& file : files_) file.sync();
  for (PendingFile& file : files_) {
    if (&file == &files_.back()) check_write(sync_to_disk(folder), folder);
    file.publish();
  }
  check_write(sync_to_disk(folder), folder);
}

void replace_file(const std::string& path, std::initializer_list<std::string_view> pieces,
                  std::string_view ending) {
  PendingFile file(path, ending);
  for (const std::string_view piece : pieces) file.append(piece);
  file.close();
  file.publish();
}

}  // namespace verglas::io
