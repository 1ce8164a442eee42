#include "verglas/report/decisions.hpp"

#include <fmt/core.h>

#include "layout.hpp"
#include "run_body.hpp"
#include "verglas/base/text.hpp"

namespace verglas::report {

std::string render_decisions(const std::string& verdict, const std::vector<std::string>& warnings,
                             const std::vector<Decision>& decisions, const std::string& root,
                             const std::string& mask_path) {
  constexpr const char* kTitle = "From picks to a map";
  std::string html =
      fmt::format("<h1>{}</h1><p><strong>{}</strong></p>\n", kTitle, escape_markup(verdict));
  for (const std::string& warning : warnings)
    html += fmt::format("<p class=\"warning\">{}</p>\n", escape_markup(warning));
  for (const auto& [title, reason, pictures] : decisions) {
    std::string maps;
    std::string averages;
    for (const auto& [map, caption] : pictures) {
      if (map.is_planar()) {
        averages += tile(central_slice(map, 2), caption);
      } else {
        maps += fmt::format("<h3>{}</h3>{}", escape_markup(caption), views_of(map));
      }
    }
    html += section(escape_markup(title).c_str(),
                    fmt::format("<p>{}</p>{}<div class=\"tiles\">{}</div>", escape_markup(reason),
                                maps, averages),
                    "maps");
  }
  return page(kTitle, root.empty() ? html : html + "<br>" + body_of_files(root, mask_path));
}

}  // namespace verglas::report
