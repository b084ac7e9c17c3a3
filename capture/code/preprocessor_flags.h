// The -D and -I flags with which a kernel file is compiled.
#pragma once

#include <string>
#include <vector>

namespace wg::capture {

struct PreprocessorFlags {
  std::vector<std::string> defines;  // "NAME", "NAME=VALUE" or "NAME(A,B)=VALUE".
  std::vector<std::string> include_folders;

  bool empty() const { return defines.empty() && include_folders.empty(); }
};

// Throws where a macro is malformed or a folder is missing. In the result every macro has a value, since compilers
// disagree on the default, and every folder is absolute, since they run elsewhere.
PreprocessorFlags checked(PreprocessorFlags flags);

// "-IFOLDER" and "-DNAME=VALUE", as every compiler takes them. The source's own folder comes first, if it has one.
std::vector<std::string> preprocessor_arguments(const std::string& source_folder, const PreprocessorFlags& flags);

}  // namespace wg::capture
