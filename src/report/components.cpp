#include "verglas/report/components.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "chart.hpp"
#include "gallery.hpp"
#include "page.hpp"

namespace verglas::report {
namespace {

std::string name_of(std::size_t k) { return fmt::format("Component {}", k + 1); }

Figure draw_pair(const Components& found, std::size_t first, std::size_t second) {
  const std::vector<double>& x = found.components[first].amounts;
  const std::vector<double>& y = found.components[second].amounts;
  const int side = x.size() < 5000 ? 32 : 64;
  const Bins columns = Bins::around(x, side);
  const Bins rows = Bins::around(y, side);
  std::vector<float> counts(Index{side} * side);
  for (std::size_t i = 0; i < x.size(); ++i) ++counts[rows.of(y[i]) * side + columns.of(x[i])];
  return draw_cells({{fmt::format("components{}and{}", first + 1, second + 1),
                      fmt::format("Particles along components {} and {}", first + 1, second + 1),
                      "Separate clouds are states, and one long cloud is a motion."},
                     {name_of(first)},
                     {name_of(second)}},
                    columns, rows, counts, "Particles");
}

Figure draw_change(const Component& component, std::size_t k) {
  const Volume& map = component.map;
  Gallery gallery{
      .caption = {fmt::format("component{}_map", k + 1),
                  fmt::format("{} {}", name_of(k), component.verdict)},
      .columns = {"Strongest change"},
      .scale = ColourScale{Palette::kSigned, -1, 1, "Density lost and gained, over the strongest"}};
  for (int view = 0; view < 6; ++view) {
    const Picture picture = view < 3 ? central_slice(map, view) : projection(map, view - 3);
    const auto [least, most] = std::ranges::minmax(picture.values);
    const double strongest = std::max({1e-30F, -least, most});
    gallery.panels.push_back(
        {data_url(picture, {Palette::kSigned, -strongest, strongest}),
         fmt::format("{}, {}", view < 3 ? "Slice" : "Projection", "xyz"[view % 3]),
         map.box * map.pixel_angstrom,
         {strongest}});
  }
  return draw(gallery);
}

}  // namespace

void write_report(const Components& found) {
  const std::vector<Component>& components = found.components;
  Page page(found.title, found.root);
  std::ranges::any_of(components, &Component::is_real) ? page.paragraph(found.summary)
                                                       : page.warning(found.summary);
  page.section("What changes in the map");
  for (std::size_t k = 0; k < components.size(); ++k) page.add(draw_change(components[k], k));
  page.section("Where the particles lie");
  for (std::size_t k = 0; k < components.size(); ++k) {
    page.add(draw_histogram(
        {{fmt::format("component{}", k + 1), fmt::format("Particles along component {}", k + 1)},
         {name_of(k)},
         {"Particles"}},
        components[k].amounts, Bins::around(components[k].amounts, 40)));
  }
  for (std::size_t k = 1; k < components.size(); ++k) page.add(draw_pair(found, k - 1, k));
  page.write(found.root + "_report.html");
}

}  // namespace verglas::report
