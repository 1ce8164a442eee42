#include "verglas/report/sharpening.hpp"

#include <fmt/core.h>

#include <filesystem>

#include "resolution_charts.hpp"
#include "surface.hpp"
#include "verglas/base/log.hpp"
#include "verglas/io/mrc.hpp"

namespace verglas::report {
namespace {

std::string box_text(const Volume& map) {
  return fmt::format("{} pixels of {:g} Å", map.box, map.pixel_angstrom);
}

}  // namespace

Sharpening read_sharpening(const std::string& star_path) {
  Sharpening sharpening{io::read_star(star_path), {}};
  const std::string root = std::filesystem::path(star_path).replace_extension();
  sharpening.map = io::read_volume(root + (sharpening.has_mask() ? "_masked.mrc" : ".mrc"));
  return sharpening;
}

void write_report(const std::string& root, const Sharpening& sharpening) {
  const io::StarTable& general = sharpening.general();
  Page page("Post-processing", root);
  page.facts({{sharpening.has_mask() ? "Resolution under the mask" : "Resolution without a mask",
               angstrom_text(general.real("rlnFinalResolution"))},
              {"B-factor", fmt::format("{:.0f} Å²", general.real("rlnBfactorUsedForSharpening"))},
              {"Box", box_text(sharpening.map)}});
  for (const std::string& text : listed_warnings()) page.warning(text);
  page.add(draw_surface({"surface", "The sharpened map"}, sharpening.map));
  page.section("Resolution");
  add_sharpening(page, sharpening);
  page.section("Inside the map");
  page.add(draw(Gallery{.caption = {"slices", "Slices through the centre"},
                        .panels = slices_of(sharpening.map),
                        .is_large = true}));
  page.write(root + ".html");
}

void write_report(const std::string& root, const Volume& filtered, const Volume& local_angstrom) {
  const LocalResolutions inside(filtered, local_angstrom);
  Page page("Local resolution", root);
  page.facts({{"Nine tenths of the molecule", inside.range() + " Å"}, {"Box", box_text(filtered)}});
  for (const std::string& text : listed_warnings()) page.warning(text);
  page.add(draw_surface({"surface", "The map, filtered and coloured by its local resolution"},
                        filtered, &local_angstrom));
  page.add(inside.histogram());
  page.write(root + ".html");
}

}  // namespace verglas::report
