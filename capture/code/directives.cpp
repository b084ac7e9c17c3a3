#include "capture/code/directives.h"

#include <algorithm>
#include <cctype>

namespace wg::capture {
namespace {

constexpr std::string_view kBlanks = " \t\f\v";
constexpr size_t kNone = std::string_view::npos;

bool is_word_letter(char letter) { return std::isalnum(static_cast<unsigned char>(letter)) != 0 || letter == '_'; }

size_t past(std::string_view text, std::string_view end, size_t from) {
  const size_t found = text.find(end, from);
  return found == kNone ? text.size() : found + end.size();
}

// One that is not closed ends with its line, as an apostrophe in an #error does.
size_t quoted_length(std::string_view text) {
  size_t length = 1;
  while (length < text.size() && text[length] != text[0] && text[length] != '\n')
    length += text[length] == '\\' ? 2 : 1;
  return length < text.size() && text[length] == text[0] ? length + 1 : std::min(length, text.size());
}

size_t token_length(std::string_view text) {
  if (text.starts_with("//")) return std::min(text.find('\n'), text.size());
  if (text.starts_with("/*")) return past(text, "*/", 2);
  if (text[0] == '"' || text[0] == '\'') return quoted_length(text);
  const bool is_number = std::isdigit(static_cast<unsigned char>(text[0])) != 0;
  size_t length = 0;
  while (length < text.size() && (is_word_letter(text[length]) || (is_number && text[length] == '\''))) ++length;
  const std::string_view word = text.substr(0, length);
  if (text.substr(length).starts_with('"') &&
      (word == "R" || word == "u8R" || word == "uR" || word == "UR" || word == "LR")) {
    constexpr size_t kLongestDelimiter = 16;
    const std::string_view delimiter = text.substr(length + 1, kLongestDelimiter + 1);
    if (const size_t open = delimiter.find('('); open != kNone)
      return past(text, ")" + std::string(delimiter.substr(0, open)) + '"', length + open + 2);
  }
  return std::max<size_t>(length, 1);
}

}  // namespace

std::vector<std::string_view> split_lines(std::string_view source) {
  if (source.starts_with("\xEF\xBB\xBF")) source.remove_prefix(3);
  std::vector<std::string_view> lines;
  while (!source.empty()) {
    lines.push_back(source.substr(0, source.find_first_of("\r\n")));
    source.remove_prefix(lines.back().size());
    source.remove_prefix(source.starts_with("\r\n") ? 2 : std::min<size_t>(source.size(), 1));
  }
  return lines;
}

std::vector<Directive> find_directives(const std::vector<std::string_view>& lines) {
  std::string text;
  std::vector<size_t> starts;
  for (const std::string_view line : lines) {
    starts.push_back(text.size());
    const size_t last = line.find_last_not_of(kBlanks);
    last != kNone&& line[last] == '\\' ? text.append(line.substr(0, last)) : text.append(line).append("\n");
  }
  text += '\n';
  const auto line_at = [&](size_t at) {
    return static_cast<int>(std::ranges::upper_bound(starts, at) - starts.begin());
  };

  std::vector<Directive> directives;
  bool line_is_blank = true;
  bool in_directive = false;
  for (size_t at = 0; at < text.size();) {
    const std::string_view rest = std::string_view(text).substr(at);
    const std::string_view token = rest.substr(0, rest.starts_with("%:") ? 2 : token_length(rest));
    const bool is_blank = token.starts_with("//") || token.starts_with("/*") || kBlanks.find(token[0]) != kNone;
    if (line_is_blank && (token == "#" || token == "%:")) {
      directives.push_back({line_at(at)});
      in_directive = true;
    } else if (in_directive && token != "\n") {
      Directive& directive = directives.back();
      if (!is_blank) (directive.name.empty() ? directive.name : directive.rest) += token;
      if (is_blank && !directive.rest.empty() && directive.rest.back() != ' ') directive.rest += ' ';
    }
    at += token.size();
    if (in_directive) directives.back().last_line = line_at(at - 1);
    in_directive = in_directive && token != "\n";
    line_is_blank = token == "\n" || (line_is_blank && is_blank);
  }
  for (Directive& directive : directives) {
    if (directive.rest.ends_with(' ')) directive.rest.pop_back();
  }
  return directives;
}

}  // namespace wg::capture
