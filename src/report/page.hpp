#pragma once

#include <set>

#include "figure.hpp"

namespace verglas::report {

/// A web page that loads nothing else and has no script. It takes plain text.
class Page {
 public:
  /// `name` is that of what the page is about, such as a run's root.
  Page(const std::string& heading, std::string name);

  void facts(const Rows& rows);
  /// Once, however often it is given.
  void warning(const std::string& text);
  void paragraph(const std::string& text);
  void list(const std::vector<std::string>& items);
  /// It is left out if nothing follows.
  void section(std::string title) { next_section_ = std::move(title); }
  void add(Figure figure);
  /// It is saved with the figures.
  void attach(std::string name, std::string text) {
    files_.emplace_back(std::move(name), std::move(text));
  }

  /// The figures' files lie beside the page, and their names start with its own. A folder among a
  /// job's files would stop scripts that copy or remove them all.
  void write(const std::string& path) const;
  /// Or their paths start with this. If it is empty, they are not written.
  void write(const std::string& path, const std::string& figure_prefix) const;

 private:
  void append(const std::string& html);

  std::string name_;
  std::string body_;
  std::string next_section_;
  std::set<std::string> warnings_;
  Rows files_;
};

}  // namespace verglas::report
