#include "capture/code/preprocessor_flags.h"

#include <algorithm>
#include <cctype>
#include <filesystem>

#include "engine/base/error.h"

namespace wg::capture {
namespace {

bool is_definition(std::string_view define) {
  const std::string_view head = define.substr(0, define.find('='));
  const std::string_view name = head.substr(0, head.find('('));
  const auto is_word_letter = [](unsigned char letter) { return std::isalnum(letter) != 0 || letter == '_'; };
  const bool is_identifier = !name.empty() && std::isdigit(static_cast<unsigned char>(name[0])) == 0 &&
                             std::ranges::all_of(name, is_word_letter);
  const bool is_one_line = define.find_first_of("\r\n") == std::string_view::npos && !define.ends_with('\\');
  return is_identifier && is_one_line && (name == head || head.ends_with(')'));
}

}  // namespace

PreprocessorFlags checked(PreprocessorFlags flags) {
  for (std::string& define : flags.defines) {
    if (!is_definition(define)) throw bad_input("-D takes NAME or NAME=VALUE, on one line, not '{}'", define);
    if (define.find('=') == std::string::npos) define += "=1";
  }
  for (std::string& folder : flags.include_folders) {
    if (std::error_code absent; !std::filesystem::is_directory(folder, absent))
      throw bad_input("-I takes a folder, and '{}' is none", folder);
    folder = std::filesystem::absolute(folder);
  }
  return flags;
}

std::vector<std::string> preprocessor_arguments(const std::string& source_folder, const PreprocessorFlags& flags) {
  std::vector<std::string> arguments;
  if (!source_folder.empty()) arguments.push_back("-I" + source_folder);
  for (const std::string& folder : flags.include_folders) arguments.push_back("-I" + folder);
  for (const std::string& define : flags.defines) arguments.push_back("-D" + define);
  return arguments;
}

}  // namespace wg::capture
