#include "verglas/report/decisions.hpp"

#include <fmt/core.h>

#include <filesystem>

#include "run_page.hpp"
#include "surface.hpp"
#include "verglas/base/log.hpp"

namespace verglas::report {
namespace {

void add_decisions(Page& page, const std::vector<Decision>& decisions) {
  int number = 0;
  for (const auto& [title, reason, pictures] : decisions) {
    page.section(fmt::format("Step {}. {}", ++number, title));
    page.paragraph(reason);
    Gallery averages{{fmt::format("step{}", number), "Class averages"}};
    int maps = 0;
    for (const auto& [map, caption] : pictures) {
      if (map.is_planar()) {
        averages.panels.push_back(grey_panel(central_slice(map, 2), map.pixel_angstrom, caption));
      } else {
        page.add(draw_overview({fmt::format("step{}_map{}", number, ++maps), caption}, map));
      }
    }
    page.add(draw(averages));
  }
}

}  // namespace

void write_report(const std::string& path, const std::string& verdict,
                  const std::vector<Decision>& decisions, const RunFiles& run) {
  Page page("From picks to a map", std::filesystem::path(path).parent_path());
  page.paragraph(verdict);
  for (const std::string& text : listed_warnings()) page.warning(text);
  if (run.root.empty()) {
    add_decisions(page, decisions);
  } else {
    read_subject(run, [&](const Subject& subject) {
      add_summary(page, subject);
      add_decisions(page, decisions);
      add_details(page, subject);
    });
  }
  const std::filesystem::path figures = std::filesystem::path(path).replace_filename("figures/");
  std::filesystem::create_directory(figures);
  page.write(path, figures);
}

}  // namespace verglas::report
