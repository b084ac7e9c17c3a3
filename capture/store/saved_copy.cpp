#include "capture/store/saved_copy.h"

#include <filesystem>

#include "capture/store/paths.h"
#include "engine/base/error.h"

namespace wg::capture {

void save_copy(const Database& database, const std::string& path, bool force) {
  ClaimedFile file(path, force);
  try {
    if (database.in_transaction()) database.execute("COMMIT");
    database.copy_to(file.path());
  } catch (const Error&) {
    file.remove();
    throw system_failure("cannot write {}; its disk may be full", file.path());
  }
  if (file.path() == path) return;
  std::filesystem::permissions(file.path(), std::filesystem::status(path).permissions());
  file.move_to(path);
}

}  // namespace wg::capture
