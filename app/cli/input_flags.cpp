#include "app/cli/input_flags.h"

#include <charconv>

#include "app/cli/flag_table.h"
#include "engine/base/error.h"

namespace wg::cli {
namespace {

// Splits at the first '=', since paths hold one more often than names do.
std::map<std::string, std::string> values_by_name(const std::vector<std::string>& given, std::string_view flag,
                                                  std::string_view form) {
  std::map<std::string, std::string> values;
  for (const std::string& text : given) {
    const size_t equals = text.find('=');
    if (equals == 0 || equals == std::string::npos) throw bad_input("{} takes {}, not '{}'", flag, form, text);
    if (!values.emplace(text.substr(0, equals), text.substr(equals + 1)).second)
      throw bad_input("{} gives '{}' twice", flag, text.substr(0, equals));
  }
  return values;
}

int64_t parse_dim_size(const std::string& name, const std::string& text) {
  int64_t size = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), size);
  if (error != std::errc() || *end != 0 || size < 0)
    throw bad_input("--dim {} takes a whole number, not '{}'", name, text);
  return size;
}

}  // namespace

void InputFlags::add_to(Command& command) {
  const FlagTable table(command, capture::run_flags());
  command.option("--input", inputs_, "NAME=FILE, a .npy or .pb file; inputs not given are seeded");
  table.bind("--inputs", options_.input_folder);
  command.option("--dim", dims_, "NAME=N, the size of a symbolic dimension");
  table.bind("--seed", seed_);
}

void InputFlags::add_extent_to(Command& command) {
  const FlagTable table(command, capture::run_flags());
  table.bind("--from", options_.from);
  table.bind("--to", options_.to);
  table.bind("--tokens", tokens_);
}

ImportOptions InputFlags::options() const {
  constexpr int64_t kMostTokens = 1024;
  ImportOptions options = options_;
  options.input_files = values_by_name(inputs_, "--input", "NAME=FILE");
  for (const auto& [name, text] : values_by_name(dims_, "--dim", "NAME=N"))
    options.dims[name] = parse_dim_size(name, text);
  options.seed = seed_;
  if (tokens_ && (*tokens_ < 1 || *tokens_ > kMostTokens))
    throw bad_input("--tokens takes 1 to {}, not {}", kMostTokens, *tokens_);
  options.tokens = tokens_.value_or(0);
  return options;
}

}  // namespace wg::cli
