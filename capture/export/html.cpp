#include "capture/export/html.h"

#include <fmt/core.h>

#include <algorithm>

#include "engine/base/utf8.h"

namespace wg {
std::string_view export_resource(std::string_view file_name);
}

namespace wg::capture::html {
namespace {

// A name loses its middle, since names differ at both ends.
std::string shortened_name(std::string_view name) {
  constexpr size_t kKeptAtEachEnd = 70;
  if (name.size() <= 2 * kKeptAtEachEnd + 3) return std::string(name);
  const size_t end_start = utf8_prefix(name, name.size() - kKeptAtEachEnd).size();
  return fmt::format("{}…{}", utf8_prefix(name, kKeptAtEachEnd), name.substr(end_start));
}

}  // namespace

std::string escaped(std::string_view text) {
  constexpr size_t kLongest = 4096;
  std::string out;
  for (const char letter : valid_utf8(utf8_prefix(text, kLongest))) {
    if (std::string_view("&<>\"'").find(letter) != std::string_view::npos) {
      out += fmt::format("&#{};", static_cast<int>(letter));
    } else {
      out += static_cast<unsigned char>(letter) < ' ' ? ' ' : letter;
    }
  }
  return text.size() > kLongest ? out + "…" : out;
}

std::string paragraph(std::string_view text, std::string_view style) {
  if (text.empty()) return {};
  std::string words = escaped(text);
  for (size_t open = 0, close = 0;
       (open = words.find('`')) != std::string::npos && (close = words.find('`', open + 1)) != std::string::npos;) {
    words.replace(close, 1, "</code>").replace(open, 1, "<code>");
  }
  return fmt::format("<p class=\"{}\">{}</p>\n", escaped(style), words);
}

std::string figures(const std::vector<Figure>& all) {
  std::string text;
  for (const Figure& one : all) {
    text += fmt::format(R"(<div><b class="{}">{}</b><span class="muted">{}</span></div>)", escaped(one.style),
                        escaped(one.value), escaped(one.caption));
  }
  return fmt::format("<div class=\"figures\">{}</div>\n", text);
}

std::string card(const Card& card) {
  std::string text = fmt::format(R"(<div class="card {}"><span class="stake muted">{}</span><b>{}</b>)",
                                 escaped(card.style), escaped(card.corner), escaped(card.title));
  if (!card.place.empty()) text += fmt::format("<p><code>{}</code></p>", escaped(card.place));
  for (const std::string& sentence : card.sentences) text += paragraph(sentence);
  return text + "</div>\n";
}

std::string table(std::string_view title, const std::vector<std::string>& headings, const std::vector<Row>& rows,
                  size_t full_count, bool is_open) {
  constexpr int64_t kDeepest = 16;
  std::string text =
      fmt::format("<details{}><summary>{}</summary><table>\n<tr>", is_open ? " open" : "", escaped(title));
  for (const std::string& heading : headings)
    text += fmt::format("<th>{}</th>{}", escaped(heading), &heading == headings.data() ? "<th>Share</th>" : "");
  for (const Row& row : rows) {
    const double percent = 100 * std::clamp(row.share, 0.0, 1.0);
    text += fmt::format(
        "</tr>\n<tr><td style=\"padding-left:{0}px\" title=\"{1}\">{2}</td><td class=\"share\" "
        "style=\"--share:{3:.1f}%\">{3:.1f}%</td>",
        8 + 16 * std::min(row.depth, kDeepest), escaped(row.name), escaped(shortened_name(row.name)), percent);
    for (const std::string& cell : row.cells) text += fmt::format("<td>{}</td>", escaped(cell));
  }
  text += "</tr></table>\n";
  if (full_count > rows.size()) text += paragraph(fmt::format("and {} more", full_count - rows.size()), "muted");
  return text + "</details>\n";
}

std::string chart(const std::vector<Bar>& bars, int height_px) {
  std::string text = fmt::format(R"(<svg height="{}" viewBox="0 0 1000 100" preserveAspectRatio="none">)", height_px);
  for (const Bar& bar : bars) {
    const double height = 100 * std::clamp(bar.height, 0.01, 1.0);
    text += fmt::format(R"(<rect{} x="{:.1f}" y="{:.0f}" width="{:.1f}" height="{:.0f}"><title>{}</title></rect>)",
                        bar.is_muted ? " class=\"other\"" : "", 1000 * bar.left, 100 - height,
                        std::max(1000 * bar.width, 0.4), height, escaped(shortened_name(bar.tip)));
  }
  return text + "</svg>\n";
}

std::string axis(std::string_view left, std::string_view right) {
  return fmt::format("<div class=\"axis\"><span>{}</span><span>{}</span></div>\n", escaped(left), escaped(right));
}

std::string page(std::string_view title, std::string_view body) {
  return fmt::format(R"(<!doctype html>
<html lang="en"><head><meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1"><meta name="color-scheme" content="light dark">
<title>{0} · Warpglass</title>
<style>{1}</style></head>
<body><main class="warpglass"><h1>{0}</h1>
{2}</main></body></html>
)",
                     escaped(title), export_resource("page.css"), body);
}

}  // namespace wg::capture::html
