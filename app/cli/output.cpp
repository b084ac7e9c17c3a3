#include "app/cli/output.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstdio>

namespace wg::cli {
namespace {

bool is_continuation(char byte) { return (static_cast<unsigned char>(byte) & 0xc0) == 0x80; }

// The length of the character at the front, or 0 for a control character or broken UTF-8.
size_t printable_length(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text.front());
  if (lead < 0x80) return lead >= 0x20 && lead != 0x7f ? 1 : 0;
  const size_t length = lead >= 0xf0 ? 4 : lead >= 0xe0 ? 3 : 2;
  if (lead < 0xc2 || lead > 0xf4 || text.size() < length ||
      !std::ranges::all_of(text.substr(1, length - 1), is_continuation))
    return 0;
  const bool c1_control = lead == 0xc2 && static_cast<unsigned char>(text[1]) < 0xa0;
  return c1_control ? 0 : length;
}

std::string escape(std::string_view text, std::string_view kept) {
  std::string result;
  while (!text.empty()) {
    const size_t length = kept.find(text.front()) != std::string_view::npos ? 1 : printable_length(text);
    if (length == 0) result += fmt::format("\\x{:02x}", static_cast<unsigned char>(text.front()));
    result += text.substr(0, length);
    text.remove_prefix(std::max<size_t>(length, 1));
  }
  return result;
}

size_t width_of(std::string_view text) {
  return text.size() - static_cast<size_t>(std::ranges::count_if(text, is_continuation));
}

void write_line(std::FILE* stream, std::string line) {
  clear_progress();
  if (!line.ends_with('\n')) line += '\n';
  std::fwrite(line.data(), 1, line.size(), stream);
}

}  // namespace

std::string printable(std::string_view text) { return escape(text, ""); }

void print_line(std::string_view text) { write_line(stdout, printable(text)); }

void print_lines(std::string_view text) { write_line(stdout, escape(text, "\n\t")); }

void print_note(std::string_view text) {
  std::fflush(stdout);
  write_line(stderr, "warpglass: " + escape(text, "\n"));
}

Table::Table(const std::vector<std::string>& headings) {
  std::vector<std::string> row;
  for (const std::string& heading : headings) {
    right_aligned_.push_back(heading.starts_with('>'));
    row.push_back(heading.substr(right_aligned_.back() ? 1 : 0));
  }
  if (!std::ranges::all_of(row, &std::string::empty)) add(std::move(row));
}

void Table::add(std::vector<std::string> row) {
  row.resize(right_aligned_.size());
  for (std::string& cell : row) cell = printable(cell);
  rows_.push_back(std::move(row));
}

void Table::print() const {
  // One very long name should push its own row out, and not every row.
  constexpr size_t kMaxWidth = 80;
  std::vector<size_t> widths(right_aligned_.size());
  for (const auto& row : rows_) {
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], std::min(width_of(row[i]), kMaxWidth));
  }
  for (const auto& row : rows_) {
    std::string line;
    for (size_t i = 0; i < row.size(); ++i) {
      const std::string padding(widths[i] - std::min(widths[i], width_of(row[i])), ' ');
      line += right_aligned_[i] ? padding + row[i] : row[i] + padding;
      line += "  ";
    }
    line.erase(line.find_last_not_of(' ') + 1);
    write_line(stdout, std::move(line));
  }
}

}  // namespace wg::cli
