// The flags of `warpglass run` and `warpglass record`, from which both the command line and the window's form are made.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace wg::capture {

struct Flag {
  enum class Kind { Choice, Number, Text, Globs, Folder, File, Switch };

  std::string name;   // one that ends in "=" takes its value in the same word
  std::string label;  // in a form
  Kind kind = Kind::Text;
  std::string fallback;  // what applies when it is left out, as a value or in words
  std::string help;
  std::vector<std::string> choices;
};

struct FlagSection {
  std::string title;
  std::vector<Flag> flags;
};

const FlagSection& host_flags();
const std::vector<FlagSection>& run_flags();
const std::vector<FlagSection>& record_flags();

// The flag must be there.
const Flag& find_flag(const std::vector<FlagSection>& sections, std::string_view name);

}  // namespace wg::capture
