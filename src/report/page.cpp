#include "page.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <filesystem>
#include <utility>

#include "verglas/base/text.hpp"
#include "verglas/base/version.hpp"
#include "verglas/io/file_set.hpp"

namespace verglas::report {
namespace {

constexpr const char* kStyle = R"(
body{font:16px/1.5 system-ui,sans-serif;color:#1c2127;background:#fff;max-width:74rem;margin:auto;padding:1rem;overflow-wrap:anywhere}
main{display:grid;gap:1rem 2rem;grid-template-columns:repeat(auto-fill,minmax(min(26rem,100%),1fr))}
main>*{margin:0;grid-column:1/-1}main>.narrow{grid-column:auto}main>p,main>ul{max-width:52rem}
h1{font-size:1.8rem;line-height:1.2;margin:0}h2{font-size:1.3rem;margin-top:1.4rem;border-bottom:2px solid #d5dae0}
figcaption{font-weight:600;margin-bottom:.3rem}figure>p{margin:.2rem 0 0}
.soft,dt,footer,ul{color:#56606b;font-size:.9rem}footer{margin-top:2rem}
dl{display:flex;flex-wrap:wrap;gap:.6rem 2.4rem}dd{margin:0;font-size:1.35rem}
dl>:first-child dd{font-weight:700;color:#1565b8}
main>.warning{max-width:none;background:#fff4dc;border-left:4px solid #d98c00;padding:.5rem .8rem}
svg{display:block;width:100%;height:auto}.scale{max-width:24rem;margin:.4rem auto 0}
.panels{display:grid;gap:.5rem;grid-template-columns:repeat(auto-fill,minmax(6.4rem,1fr))}
.panels.large{grid-template-columns:repeat(auto-fit,minmax(min(13rem,100%),1fr))}
@media(min-width:50rem){.panels{grid-template-columns:repeat(6,1fr)}}
table{border-collapse:collapse;width:100%}tr{border-top:1px solid #e4e7eb}
th{font-weight:400;text-align:left;padding:.25rem 1rem .25rem 0}td{text-align:right}
@media print{figure{break-inside:avoid}})";

constexpr const char* kHead = R"(<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8"><meta name="viewport" content="width=device-width,initial-scale=1"><title>)";

/// Spreadsheets take a file for UTF-8 only if it starts so.
constexpr const char* kByteOrderMark = "\xef\xbb\xbf";

}  // namespace

Page::Page(const std::string& heading, std::string name)
    : name_(std::move(name)),
      body_(fmt::format("<header><h1>{}</h1><span class=\"soft\">{}</span></header>\n",
                        escape_markup(heading), escape_markup(name_))) {}

void Page::append(const std::string& html) {
  if (!next_section_.empty())
    body_ += fmt::format("<h2>{}</h2>\n", escape_markup(std::exchange(next_section_, {})));
  body_ += html + '\n';
}

void Page::facts(const Rows& rows) {
  std::string html = "<dl>";
  for (const auto& [name, value] : rows)
    html +=
        fmt::format("<div><dt>{}</dt><dd>{}</dd></div>", escape_markup(name), escape_markup(value));
  append(html + "</dl>");
}

void Page::warning(const std::string& text) {
  if (warnings_.insert(text).second)
    append(
        fmt::format("<p class=\"warning\"><strong>Warning:</strong> {}</p>", escape_markup(text)));
}

void Page::paragraph(const std::string& text) {
  if (!text.empty()) append(fmt::format("<p>{}</p>", escape_markup(text)));
}

void Page::list(const std::vector<std::string>& items) {
  std::string html = "<ul>";
  for (const std::string& item : items) html += fmt::format("<li>{}</li>", escape_markup(item));
  append(html + "</ul>");
}

void Page::add(Figure figure) {
  if (figure.html.empty()) return;
  const auto& [name, title, note] = figure.caption;
  append(fmt::format(
      R"(<figure id="{}"{}><figcaption>{}</figcaption>{}<p class="soft">{}</p></figure>)",
      escape_markup(name), figure.is_wide ? "" : R"( class="narrow")", escape_markup(title),
      figure.html, escape_markup(note)));
  if (!figure.svg.empty()) attach(name + ".svg", std::move(figure.svg));
  attach(name + ".csv", kByteOrderMark + figure.csv);
}

void Page::write(const std::string& path) const {
  write(path, std::filesystem::path(path).replace_extension().string() + '_');
}

void Page::write(const std::string& path, const std::string& figure_prefix) const {
  // A job and `verglas report` may write one page at once.
  const std::string ending = fmt::format(".{}.tmp", ::getpid());
  std::string footer = fmt::format("Written by Verglas {}.", kVersion);
  if (!figure_prefix.empty() && !files_.empty()) {
    for (const auto& [name, text] : files_) io::replace_file(figure_prefix + name, {text}, ending);
    footer += fmt::format(" Each figure is also in {0}*.svg, and its numbers are in {0}*.csv.",
                          figure_prefix);
  }
  io::replace_file(
      path,
      {kHead, escape_markup(name_), "</title><style>", kStyle, "</style></head>\n<body><main>",
       body_, "</main><footer>", escape_markup(footer), "</footer></body></html>\n"},
      ending);
}

}  // namespace verglas::report
