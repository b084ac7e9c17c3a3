#include "app/cli/value_flags.h"

#include <charconv>
#include <cmath>

#include "engine/base/error.h"

namespace wg::cli {

// "512", "64k", "1.5GiB", "200 MB". As in GNU tools, kB and MB count in thousands and the other forms in 1024s.
int64_t parse_budget(const std::string& text) {
  double number = -1;
  const char* end = std::from_chars(text.data(), text.data() + text.size(), number).ptr;
  std::string unit;
  for (; *end != 0; ++end) {
    if (*end != ' ') unit += static_cast<char>(std::tolower(static_cast<unsigned char>(*end)));
  }
  const size_t power = unit.empty() ? 0 : std::string_view("kmgt").find(unit[0]) + 1;
  const std::string rest = unit.substr(power > 0 ? 1 : 0);
  const double bytes = number * std::pow(rest == "b" ? 1000 : 1024, power);
  if (!(bytes >= 0 && bytes < 0x1p62) || !(rest.empty() || rest == "b" || (power > 0 && rest == "ib"))) {
    throw bad_input("--budget takes a size such as 500MiB or 2GiB, not '{}'", text);
  }
  return static_cast<int64_t>(bytes);
}

capture::Keep parse_keep(const std::string& text) {
  return text == "all" ? capture::Keep::All : (text == "stats" ? capture::Keep::Stats : capture::Keep::None);
}

void ValueFlags::add_to(const FlagTable& table) {
  buffers_ = table["--buffers"].fallback;
  budget_ = table["--budget"].fallback;
  table.bind("--buffers", buffers_);
  table.bind("--budget", budget_);
  table.bind("--only", only_);
}

capture::ValueOptions ValueFlags::options() const { return {parse_keep(buffers_), parse_budget(budget_), only_}; }

}  // namespace wg::cli
