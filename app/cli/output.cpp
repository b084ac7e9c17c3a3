#include "app/cli/output.h"

#include <fcntl.h>
#include <fmt/core.h>

#include <algorithm>
#include <csignal>
#include <cstdio>

#include "app/cli/json_document.h"
#include "engine/base/descriptor.h"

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

bool has_lost_output = false;

std::string as_line(std::string text) {
  clear_progress();
  if (!text.ends_with('\n')) text += '\n';
  return text;
}

}  // namespace

void reserve_standard_streams() {
  // Reading the first and writing the others still fails, and a child still finds them closed.
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (fcntl(stream, F_GETFD) < 0) open("/dev/null", (stream == STDIN_FILENO ? O_WRONLY : O_RDONLY) | O_CLOEXEC);
  }
}

void write_output(std::string_view bytes) { has_lost_output |= !write_all(STDOUT_FILENO, bytes); }

bool is_output_whole() { return !has_lost_output && std::fflush(stdout) == 0 && std::ferror(stdout) == 0; }

void write_errors(std::string_view bytes) {
  sigset_t broken_pipe;
  sigemptyset(&broken_pipe);
  sigaddset(&broken_pipe, SIGPIPE);
  sigset_t before;
  pthread_sigmask(SIG_BLOCK, &broken_pipe, &before);
  if (const timespec no_wait{}; !write_all(STDERR_FILENO, bytes)) sigtimedwait(&broken_pipe, nullptr, &no_wait);
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
}

std::string printable(std::string_view text) { return escape(text, ""); }

void print_line(std::string_view text) { write_output(as_line(printable(text))); }

void print_lines(std::string_view text) { write_output(as_line(escape(text, "\n\t"))); }

void print_note(std::string_view text) {
  keep_json_message(text);
  write_errors(as_line("warpglass: " + escape(text, "\n")));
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
  std::string text;
  for (const auto& row : rows_) {
    std::string line;
    for (size_t i = 0; i < row.size(); ++i) {
      const std::string padding(widths[i] - std::min(widths[i], width_of(row[i])), ' ');
      line += right_aligned_[i] ? padding + row[i] : row[i] + padding;
      line += "  ";
    }
    line.erase(line.find_last_not_of(' ') + 1);
    text += as_line(std::move(line));
  }
  write_output(text);
}

}  // namespace wg::cli
