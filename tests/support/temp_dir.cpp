#include "tests/support/temp_dir.h"

#include <cstdlib>
#include <filesystem>

#include "engine/base/error.h"

namespace wg {

TempDir::TempDir() : path_(std::filesystem::temp_directory_path() / "warpglass-test-XXXXXX") {
  if (mkdtemp(path_.data()) == nullptr) throw system_failure("cannot make the folder {}", path_);
}

TempDir::~TempDir() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

}  // namespace wg
