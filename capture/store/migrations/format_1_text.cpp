#include "capture/store/migrations/format_1_text.h"

#include <charconv>

#include "engine/base/scan.h"

namespace wg::capture::format_1 {
namespace {

// Takes the prefix and the number after it off the front of the text, or leaves the text and gives Location::kNone.
int64_t take_number(std::string_view& text, std::string_view prefix) {
  if (!text.starts_with(prefix)) return Location::kNone;
  uint32_t number = 0;
  const auto [end, error] = std::from_chars(text.data() + prefix.size(), text.data() + text.size(), number);
  if (error != std::errc()) return Location::kNone;
  text.remove_prefix(end - text.data());
  return number;
}

// Takes one word off the front. Format 1 quoted with apostrophes, and wrote an apostrophe itself after a backslash.
std::string take_word(std::string_view& text, std::string_view endings) {
  std::string word;
  bool is_quoted = false;
  for (; !text.empty() && (is_quoted || endings.find(text.front()) == std::string_view::npos); text.remove_prefix(1)) {
    if (text.front() == '\'') {
      is_quoted = !is_quoted;
      continue;
    }
    if (!is_quoted && text.front() == '\\' && text.size() > 1) text.remove_prefix(1);
    word += text.front();
  }
  return word;
}

}  // namespace

std::vector<std::string> words_of(std::string_view line) {
  std::vector<std::string> words;
  while (!line.empty()) {
    words.push_back(take_word(line, " "));
    if (!line.empty()) line.remove_prefix(1);
  }
  return words;
}

Location location_of(const std::string& place) {
  std::string_view rest = place;
  Location location;
  if (place.starts_with("set ")) {
    location.kind = Location::Kind::Descriptor;
    location.set = take_number(rest, "set ");
    location.number = take_number(rest, ", binding ");
    location.element = take_number(rest, "[");
  } else if (place.starts_with("push constants")) {
    location.kind = Location::Kind::PushConstant;
    location.offset = take_number(rest, "push constants +");
  } else if (place.starts_with("argument ")) {
    location.kind = Location::Kind::Argument;
    location.number = take_number(rest, "argument ");
    location.offset = take_number(rest, " +");
  }
  return location;
}

Stack stack_of(const std::string& source) {
  if (source.empty()) return {};
  const size_t colon = std::min(source.rfind(':'), source.size());
  std::string_view ending = std::string_view(source).substr(colon);
  return {{.file = source.substr(0, colon), .line = std::max<int64_t>(take_number(ending, ":"), 0)}};
}

std::map<uint32_t, std::string> constants_of(std::string_view listing) {
  std::map<uint32_t, std::string> constants;
  while (!listing.empty()) {
    std::string_view line = scan::next_line(listing);
    const int64_t id = take_number(line, "");
    const size_t bracket = line.rfind('(');
    if (id == Location::kNone || bracket == std::string_view::npos) continue;
    std::string& bytes = constants[static_cast<uint32_t>(id)];
    for (size_t at = bracket + 1; at + 2 < line.size(); at += 2) {
      uint8_t byte = 0;
      std::from_chars(&line[at], &line[at + 2], byte, 16);
      bytes += static_cast<char>(byte);
    }
  }
  return constants;
}

std::string entry_point_of(const std::string& kernel_name) {
  constexpr size_t kHashDigits = 8;
  if (const size_t colon = kernel_name.rfind(':'); colon != std::string::npos) return kernel_name.substr(colon + 1);
  const size_t last = kernel_name.find_last_not_of("0123456789abcdef");
  if (last == std::string::npos || kernel_name[last] != '_' || kernel_name.size() - last - 1 != kHashDigits) return "";
  return kernel_name.substr(0, last) == "kernel" ? "main" : kernel_name.substr(0, last);
}

std::vector<std::vector<std::string>> fixes_of(std::string_view advice) {
  constexpr std::string_view kKeepFp32 = "--keep-fp32 ";
  constexpr std::string_view kNoFuse = "--no-fuse=";
  std::vector<std::vector<std::string>> fixes;
  while (!advice.empty()) {
    const bool keeps_fp32 = advice.starts_with(kKeepFp32);
    if (!keeps_fp32 && !advice.starts_with(kNoFuse)) {
      advice.remove_prefix(1);
      continue;
    }
    advice.remove_prefix(keeps_fp32 ? kKeepFp32.size() : kNoFuse.size());
    const std::string_view before = advice;
    std::string glob = take_word(advice, " `");
    // The sentence's punctuation follows the word with no space.
    if (!glob.empty() && std::string_view(".,;:").find(before[before.size() - advice.size() - 1]) != std::string::npos)
      glob.pop_back();
    fixes.push_back(keeps_fp32 ? std::vector<std::string>{"--keep-fp32", glob} : std::vector{"--no-fuse=" + glob});
  }
  return fixes;
}

int64_t process_number_of(const std::string& queue_name) {
  std::string_view rest = queue_name;
  const int64_t number = take_number(rest, "process ");
  return number > 0 && rest.starts_with(", ") ? number : 1;
}

}  // namespace wg::capture::format_1
