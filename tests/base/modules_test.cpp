#include <filesystem>
#include <map>
#include <regex>
#include <set>

#include "tests/support/program.hpp"
#include "verglas/io/file.hpp"

namespace verglas::testing {
namespace {

std::set<std::string> captures(const std::string& text, const char* pattern) {
  const std::regex expression(pattern);
  return {std::sregex_token_iterator(text.begin(), text.end(), expression, 1),
          std::sregex_token_iterator()};
}

TEST(Modules, IncludeOnlyWhatTheArchitecturePageAllows) {
  const std::string page = source_file("docs/developers/architecture.md");
  if (!std::filesystem::exists(page)) GTEST_SKIP() << "the sources are not here";
  const std::string text = io::read_file(page);
  std::istringstream table(text.substr(text.find("| Module |")));
  std::map<std::string, std::set<std::string>> allowed;
  for (std::string row; std::getline(table, row) && !row.empty();) {
    for (const std::string& name : captures(row, "^\\| `([a-z]+)/?`")) {
      allowed[name] = {name};
      for (const std::string& used : captures(row.substr(row.rfind(" | ")), "`([a-z]+)/?`"))
        allowed[name].insert(allowed.at(used).begin(), allowed.at(used).end());
    }
  }

  int files = 0;
  for (const char* tree : {"src", "include/verglas", "kernels"}) {
    for (const auto& entry : std::filesystem::recursive_directory_iterator(source_file(tree))) {
      if (!entry.is_regular_file() || entry.path().extension() == ".txt") continue;
      const std::string name =
          std::string(tree) == "kernels"
              ? tree
              : entry.path().lexically_relative(source_file(tree)).begin()->string();
      for (const std::string& used :
           captures(io::read_file(entry.path()),
                    "#include \"(?:verglas/|src/|(?=kernels/(?!formulas)))([a-z]+)/"))
        EXPECT_TRUE(allowed.at(name).contains(used)) << entry.path() << " uses " << used;
      ++files;
    }
  }
  EXPECT_GT(files, 200);
}

TEST(Modules, MasterAndWorkersShareOnlyTheirProtocol) {
  if (!std::filesystem::exists(source_file("src"))) GTEST_SKIP() << "the sources are not here";
  int files = 0;
  for (const auto& entry :
       std::filesystem::recursive_directory_iterator(source_file("src/refine"))) {
    if (!entry.is_regular_file()) continue;
    const std::string side = *entry.path().lexically_relative(source_file("src/refine")).begin();
    EXPECT_THAT(captures(io::read_file(entry.path()), "#include \".*(master|worker)/"),
                ::testing::Each(side))
        << entry.path();
    ++files;
  }
  EXPECT_GT(files, 50);
}

}  // namespace
}  // namespace verglas::testing
