#include <fmt/core.h>

#include <algorithm>

#include "verglas/base/error.hpp"
#include "verglas/base/text.hpp"
#include "verglas/io/file.hpp"
#include "verglas/io/foreign_formats.hpp"
#include "verglas/io/star_file.hpp"

namespace verglas::io {
namespace {

bool is_blank(char letter) { return letter == ' ' || letter == '\t'; }

class Parser {
 public:
  explicit Parser(const std::string& path) : file_{path, {}} {}

  /// Takes the whole lines of `text`, or all of it if it `is_last`. Gives the bytes that it took.
  std::size_t take(std::string_view text, bool is_last) {
    std::size_t start = line_number_ == 0 && text.starts_with("\xEF\xBB\xBF") ? 3 : 0;
    for (std::size_t feed = text.find('\n'); start < text.size();) {
      if (feed < start) feed = text.find('\n', start);
      const std::string_view rest = text.substr(start, feed - start);
      const std::string_view line = rest.substr(0, rest.find('\r'));
      const std::size_t end = start + line.size();
      if (std::ssize(line) > kLongestStarLine) {
        ++line_number_;
        reject("this line is over 1 MiB long", "check that this is a STAR file.");
      }
      // What follows may be more of the line, or the LF of a CR LF.
      if (!is_last && end + 1 >= text.size()) break;
      take_line(line);
      start = end + (text.substr(end, 2) == "\r\n" ? 2 : 1);
    }
    return std::min(start, text.size());
  }

  void take_line(std::string_view line) {
    ++line_number_;
    split(line);
    if (words_.empty()) return;
    const std::string_view first = first_is_quoted_ ? "" : words_.front();
    if (first.starts_with("data_") && words_.size() == 1) {
      file_.tables.push_back({std::string(first.substr(5)), false, {}, file_.path});
    } else if (file_.tables.empty()) {
      reject("text stands before the first data_ block",
             "check that this is a STAR file; a comment must start with #.");
    } else if (first == "loop_") {
      start_loop(file_.tables.back());
    } else if (first.starts_with('_')) {
      take_label(file_.tables.back());
    } else {
      take_row(file_.tables.back());
    }
  }

  /// Takes a long table to run on at its present rate for so many `times` as far again.
  void expect_more(double times) {
    if (file_.tables.empty() || file_.tables.back().rows() < StarColumn::kSampleRows / 4) return;
    StarTable& table = file_.tables.back();
    const auto rows = static_cast<Index>(
        std::min<double>(kMostStarRows, 1.05 * (1 + times) * static_cast<double>(table.rows())));
    for (StarColumn& column : table.columns) column.expect_rows(rows);
    table.lines.reserve(rows);
  }

  StarFile finish() {
    if (!file_.tables.empty()) return std::move(file_);
    refuse_if_recognised(file_.path, Wanted::kStarFile);
    throw Error(fmt::format("{} is empty: it has no data_ block.", file_.path),
                "check the job that wrote it.");
  }

 private:
  [[noreturn]] void reject(std::string_view problem, std::string hint) const {
    refuse_if_recognised(file_.path, Wanted::kStarFile);
    throw Error(fmt::format("{}:{}: {}.", file_.path, line_number_, problem), std::move(hint));
  }

  /// A quote closes only before white space or the end of the line.
  [[nodiscard]] std::size_t closing_quote(std::string_view line, std::size_t open) const {
    for (std::size_t at = open + 1; at < line.size(); ++at) {
      if (line[at] == line[open] && (at + 1 == line.size() || is_blank(line[at + 1]))) return at;
    }
    reject("a quote is never closed", "close it on the same line.");
  }

  void split(std::string_view line) {
    words_.clear();
    for (std::size_t at = 0; at < line.size() && line[at] != '#';) {
      if (is_blank(line[at])) {
        ++at;
        continue;
      }
      const bool quoted = line[at] == '"' || line[at] == '\'';
      if (words_.empty()) first_is_quoted_ = quoted;
      std::size_t end = quoted ? closing_quote(line, at++) : at;
      while (!quoted && end < line.size() && !is_blank(line[end])) ++end;
      words_.push_back(line.substr(at, end - at));
      at = end + 1;
    }
  }

  void start_loop(StarTable& table) const {
    if (!table.columns.empty()) {
      reject("a second table starts inside one block", "give it a data_ line of its own.");
    }
    if (words_.size() > 1)
      reject("text follows loop_ on its line", "put each label on a line of its own.");
    table.is_loop = true;
  }

  void take_label(StarTable& table) const {
    const std::string_view label = words_.front().substr(1);
    if (table.find(label) != nullptr) {
      reject(fmt::format("the label {} appears twice in data_{}", label, table.name),
             "remove one of the two, with its values.");
    }
    if (table.is_loop && table.rows() > 0) {
      reject(fmt::format("the label {} comes after the rows of data_{}", label, table.name),
             "move it into the header, or start a new data_ block.");
    }
    if (words_.size() != (table.is_loop ? 1U : 2U)) {
      reject(fmt::format("{} has {} values on its line", label, words_.size() - 1),
             "a label has one value, or none after loop_; quote a value that has blanks.");
    }
    if (std::ssize(table.columns) == kMostStarLabels) {
      reject(fmt::format("data_{} has over {} labels", table.name, kMostStarLabels),
             "check the program that wrote it.");
    }
    table.columns.emplace_back(std::string(label));
    if (!table.is_loop) table.columns.back().append(words_[1]);
  }

  void take_row(StarTable& table) const {
    if (!table.is_loop) reject("a row stands outside any loop_", "add loop_ before the labels.");
    if (words_.size() != table.columns.size()) {
      reject(fmt::format("this row has {} values, but data_{} has {} labels", words_.size(),
                         table.name, table.columns.size()),
             "complete or remove the row, and quote any value that has blanks.");
    }
    if (table.rows() == kMostStarRows) {
      reject(fmt::format("data_{} has over {} rows", table.name, kMostStarRows),
             "split the particles into several jobs.");
    }
    for (std::size_t i = 0; i < words_.size(); ++i) table.columns[i].append(words_[i]);
    table.lines.push_back(line_number_);
  }

  StarFile file_;
  int line_number_ = 0;
  std::vector<std::string_view> words_;
  bool first_is_quoted_ = false;
};

}  // namespace

const StarTable* StarFile::find(std::string_view name) const {
  for (const StarTable& table : tables) {
    if (to_lower(table.name) == to_lower(name)) return &table;
  }
  return nullptr;
}

const StarTable& StarFile::require(std::string_view name) const {
  if (const StarTable* table = find(name)) return *table;
  throw Error(fmt::format("{} has no block data_{}.", path, name),
              "check that this is the right STAR file, and that it is whole.");
}

StarFile parse_star(std::string_view text, const std::string& path) {
  Parser parser(path);
  parser.take(text, true);
  return parser.finish();
}

StarFile read_star(const std::string& path, Index most_bytes) {
  const InputFile file(path);
  const Index size = file.size();
  Parser parser(path);
  std::string text;
  for (Index done = 0; done < std::min(size, most_bytes);) {
    const Index count = std::min({kLongestStarLine, size - done, most_bytes - done});
    text.resize(text.size() + count);
    file.read(done, std::as_writable_bytes(std::span(text).last(count)));
    done += count;
    text.erase(0, parser.take(text, done == size));
    if (done == kLongestStarLine)
      parser.expect_more(static_cast<double>(std::min(size, most_bytes) - done) / kLongestStarLine);
  }
  return parser.finish();
}

}  // namespace verglas::io
