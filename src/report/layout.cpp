#include "layout.hpp"

#include <fmt/core.h>

#include "verglas/base/text.hpp"
#include "verglas/base/version.hpp"

namespace verglas::report {
namespace {

constexpr const char* kStyle = R"(
:root{color-scheme:light dark;--soft:#5b6570;--rule:#d5dae0;--note:#fff4dc}
@media(prefers-color-scheme:dark){:root{--soft:#a3adb8;--rule:#3a414a;--note:#453716}}
body{font:16px/1.45 system-ui,sans-serif;max-width:72rem;margin:auto;padding:1rem;overflow-wrap:anywhere}
h1{font-size:1.5rem;margin:0}h2{font-size:1.15rem;margin:1.8rem 0 .6rem;border-bottom:1px solid var(--rule)}
h3{font-size:1rem;margin:.8rem 0 .3rem}figure{margin:0}figcaption{font-weight:600}
.facts{display:flex;flex-wrap:wrap;gap:.6rem 2.2rem}.facts dd{margin:0;font-size:1.3rem}
.facts dt,.legend,footer,.soft,.tiles figcaption{color:var(--soft);font-size:.85rem;font-weight:400}
.warning{background:var(--note);border-left:4px solid #d98c00;padding:.5rem .8rem}
.charts,.tiles{display:grid;gap:1rem;grid-template-columns:repeat(auto-fill,minmax(min(19rem,100%),1fr))}
.tiles{gap:.5rem;grid-template-columns:repeat(auto-fill,minmax(6.3rem,1fr))}
@media(min-width:45rem){.views{grid-template-columns:repeat(6,1fr)}}
img,svg{display:block;width:100%}image{image-rendering:pixelated}
text{font-size:12px;fill:var(--soft)}text:not([text-anchor]){text-anchor:middle}
.grid{stroke:var(--rule)}.rule{stroke:var(--soft)}.bar{fill:currentColor}
.line{fill:none;stroke:currentColor;stroke-width:2;stroke-linejoin:round;stroke-linecap:round}
.legend{margin:0}.legend span{white-space:nowrap;margin-right:.6rem}
.legend i{display:inline-block;width:1em;height:.25em;margin-right:.3em;vertical-align:middle;background:currentColor}
.c0{color:#1f77c4}.c1{color:#e07b00}.c2{color:#1b9e6b}.c3{color:#c9487a}.c4{color:#8266d4}.c5{color:#888}
footer{margin-top:2rem})";

}  // namespace

std::string page(const std::string& title, const std::string& body) {
  return fmt::format(
      "<!DOCTYPE html>\n<html lang=\"en\"><head><meta charset=\"utf-8\">"
      "<meta name=\"viewport\" "
      "content=\"width=device-width,initial-scale=1\"><title>{}</title><style>{}</style></head>\n"
      "<body>{}<footer>Written by Verglas {}</footer></body></html>\n",
      escape_markup(title), kStyle, body, kVersion);
}

std::string section(const char* title, const std::string& body, const char* layout) {
  return body.empty() ? ""
                      : fmt::format("<section><h2>{}</h2><div class=\"{}\">{}</div></section>\n",
                                    title, layout, body);
}

std::string tile(const Picture& picture, const std::string& caption) {
  return fmt::format(R"(<figure><img alt="{1}" src="{0}"><figcaption>{1}</figcaption></figure>)",
                     data_url(picture), escape_markup(caption));
}

std::string views_of(const Volume& map) {
  std::string html = "<div class=\"tiles views\">";
  for (int axis = 0; axis < 3; ++axis)
    html += tile(central_slice(map, axis), fmt::format("Slice, {}", "xyz"[axis]));
  for (int axis = 0; axis < 3; ++axis)
    html += tile(projection(map, axis), fmt::format("Projection, {}", "xyz"[axis]));
  return html + "</div>";
}

}  // namespace verglas::report
