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
  /// Goes into the folder of the figures.
  void attach(std::string name, std::string text) {
    files_.emplace_back(std::move(name), std::move(text));
  }

  /// With `saves_figures`, their files go into a folder that is named after the page.
  void write(const std::string& path, bool saves_figures = true) const;

 private:
  void append(const std::string& html);

  std::string name_;
  std::string body_;
  std::string next_section_;
  std::set<std::string> warnings_;
  Rows files_;
};

}  // namespace verglas::report
