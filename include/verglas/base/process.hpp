#pragma once

#include "verglas/base/view.hpp"

#include <string>
#include <string_view>
#include <vector>

namespace verglas {

/// Quoted so that the shell takes it as one word of plain text.
std::string shell_word(std::string_view text);
/// For people to copy: only the words that need it are quoted.
std::string shell_line(const std::vector<std::string>& words);

struct CommandResult {
  int status;  ///< As a shell gives it: 128 and the number of a fatal signal.
  std::string output;
};

/// Runs a line of the shell, and collects its standard output.
CommandResult run_shell(const std::string& line);

/// Every executable file of that name in the folders of PATH, in order.
std::vector<std::string> find_on_path(std::string_view name);

/// The cores on which this thread may run.
std::vector<int> allowed_cores();

Index peak_resident_bytes();

/// Where the system allows them. They are far quicker to touch for the first time, and to pin.
void prefer_huge_pages(void* start, Index bytes);

/// posix_fallocate from the start of a file, whatever signals come. Gives 0 or the error's number.
int reserve_file_space(int descriptor, Index bytes);

}  // namespace verglas
