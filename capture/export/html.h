// The parts that pages of HTML are made of. Every text that these take is plain, and stays so.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace wg::capture::html {

// Fit for an element or a quoted attribute.
std::string escaped(std::string_view text);
// Nothing for an empty text. What stands between backticks is set as code.
std::string paragraph(std::string_view text, std::string_view style = "");

struct Figure {
  std::string value;
  std::string caption;
  std::string style;
};
std::string figures(const std::vector<Figure>& all);

struct Card {
  std::string style;  // "fault", "warning", or empty.
  std::string title;
  std::string corner;
  std::string place;
  std::vector<std::string> sentences;
};
std::string card(const Card& card);

// A name, its share of the whole as a bar, and further cells.
struct Row {
  std::string name;
  int64_t depth = 0;
  double share = 0;
  std::vector<std::string> cells;
};
// It can be folded. `headings` are those of the name and of the further cells.
std::string table(std::string_view title, const std::vector<std::string>& headings, const std::vector<Row>& rows,
                  size_t full_count, bool is_open);

// Its sides are shares of the chart's.
struct Bar {
  double left = 0;
  double width = 0;
  double height = 1;
  std::string tip;
  bool is_muted = false;
};
std::string chart(const std::vector<Bar>& bars, int height_px);
std::string axis(std::string_view left, std::string_view right);

std::string page(std::string_view title, std::string_view body);

}  // namespace wg::capture::html
