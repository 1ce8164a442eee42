#include "verglas/report/components.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "chart.hpp"
#include "layout.hpp"
#include "verglas/base/text.hpp"

namespace verglas::report {
namespace {

/// Equal bins over the range of some amounts.
struct Bins {
  Bins(const std::vector<double>& amounts, int own_count) : count(own_count) {
    const auto [least, most] = std::ranges::minmax(amounts);
    low = least;
    width = std::max(most - least, 1e-9) / count;
  }

  [[nodiscard]] int of(double amount) const {
    return std::min(count - 1, static_cast<int>((amount - low) / width));
  }
  [[nodiscard]] std::vector<double> ends() const { return {low, low + count * width}; }

  int count;
  double low;
  double width;
};

std::string name_of(std::size_t k) { return fmt::format("Component {}", k + 1); }

std::string histogram(const std::vector<double>& amounts, std::size_t k) {
  const Bins bins(amounts, 40);
  Series bars{""};
  for (int bin = 0; bin < bins.count; ++bin) bars.add(bins.low + (bin + 0.5) * bins.width, 0);
  for (const double amount : amounts) ++bars.y[bins.of(amount)];
  return draw({"Particles along component " + std::to_string(k + 1),
               name_of(k),
               "Particles",
               {bars},
               bins.width});
}

std::string density(const Components& found, std::size_t first, std::size_t second) {
  const std::vector<double>& x = found.components[first].amounts;
  const std::vector<double>& y = found.components[second].amounts;
  const int side = x.size() < 5000 ? 32 : 64;
  const Bins columns(x, side);
  const Bins rows(y, side);
  Picture counts{side, side, std::vector<float>(Index{side} * side)};
  for (std::size_t i = 0; i < x.size(); ++i)
    ++counts.values[rows.of(y[i]) * side + columns.of(x[i])];
  // The root shows small clusters beside large ones.
  for (float& value : counts.values) value = -std::sqrt(value);
  return draw({.title = "Density of particles; darker is more",
               .x_label = name_of(first),
               .y_label = name_of(second),
               .series = {{"", columns.ends(), rows.ends()}},
               .backdrop = data_url(counts)});
}

}  // namespace

std::string render(const Components& found) {
  std::string charts;
  std::string maps;
  for (std::size_t k = 0; k < found.components.size(); ++k) {
    const Component& own = found.components[k];
    charts += histogram(own.amounts, k);
    maps += fmt::format("<h3>{0}</h3><p>{0} {1}</p>{2}", name_of(k), escape_markup(own.verdict),
                        views_of(own.map));
  }
  for (std::size_t k = 1; k < found.components.size(); ++k) charts += density(found, k - 1, k);
  const bool has_any = std::ranges::any_of(found.components, &Component::is_real);
  return page(
      found.root,
      fmt::format("<h1>{}</h1><p class=\"soft\">{}</p><p{}>{}</p>\n", escape_markup(found.title),
                  escape_markup(found.root), has_any ? "" : " class=\"warning\"",
                  escape_markup(found.summary)) +
          section("Coordinates", charts) +
          section("Components: white is gained along each, and black is lost", maps, "maps"));
}

}  // namespace verglas::report
