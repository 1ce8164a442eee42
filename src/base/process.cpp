#include "verglas/base/process.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <sstream>

#include "verglas/base/error.hpp"

namespace verglas {

std::string shell_line(const std::vector<std::string>& words) {
  std::string line;
  for (const std::string& word : words) {
    const bool is_plain = !word.empty() && std::ranges::all_of(word, [](unsigned char letter) {
      return std::isalnum(letter) != 0 ||
             std::string_view("-_./").find(static_cast<char>(letter)) != std::string_view::npos;
    });
    line += (line.empty() ? "" : " ") + (is_plain ? word : shell_word(word));
  }
  return line;
}

std::string shell_word(std::string_view text) {
  std::string word = "'";
  for (const char letter : text)
    word += letter == '\'' ? std::string("'\\''") : std::string(1, letter);
  return word + "'";
}

CommandResult run_shell(const std::string& line) {
  std::FILE* pipe = ::popen(line.c_str(), "re");
  if (pipe == nullptr) {
    throw Error(fmt::format("cannot start {}: {}.", line, std::strerror(errno)),
                "check the limits on processes and memory.");
  }
  std::string output;
  for (int letter = std::fgetc(pipe); letter != EOF; letter = std::fgetc(pipe))
    output += static_cast<char>(letter);
  const int status = ::pclose(pipe);
  return {WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status), output};
}

std::vector<std::string> find_on_path(std::string_view name) {
  const char* path = std::getenv("PATH");
  std::istringstream folders(path != nullptr ? path : "");
  std::vector<std::string> found;
  for (std::string folder; std::getline(folders, folder, ':');) {
    const std::filesystem::path file = std::filesystem::path(folder.empty() ? "." : folder) / name;
    std::error_code ignored;
    if (std::filesystem::is_regular_file(file, ignored) && ::access(file.c_str(), X_OK) == 0)
      found.push_back(file);
  }
  return found;
}

std::vector<int> allowed_cores() {
  // The kernel refuses a mask narrower than its own, which may pass the 1,024 of one set.
  std::array<cpu_set_t, 8> mask{};
  ::sched_getaffinity(0, sizeof(mask), mask.data());
  std::vector<int> cores;
  for (int core = 0; core < std::ssize(mask) * CPU_SETSIZE; ++core) {
    if (CPU_ISSET_S(core, sizeof(mask), mask.data())) cores.push_back(core);
  }
  return cores;
}

// Not getrusage, whose peak is inherited from the program that started this one.
Index peak_resident_bytes() {
  std::ifstream status("/proc/self/status");
  for (std::string word; status >> word;) {
    if (Index kibibytes = 0; word == "VmHWM:" && status >> kibibytes) return kibibytes * 1024;
  }
  return 0;
}

void prefer_huge_pages(void* start, Index bytes) {
  const auto before = static_cast<Index>(reinterpret_cast<std::uintptr_t>(start) % ::getpagesize());
  ::madvise(static_cast<std::byte*>(start) - before, bytes + before, MADV_HUGEPAGE);
}

int reserve_file_space(int descriptor, Index bytes) {
  int failure = EINTR;
  while (failure == EINTR) failure = ::posix_fallocate(descriptor, 0, bytes);
  return failure;
}

}  // namespace verglas
