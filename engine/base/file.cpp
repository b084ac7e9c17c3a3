#include "engine/base/file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstring>

#include "engine/base/error.h"
#include "engine/base/pending_file.h"

namespace wg {

SharedBytes map_file(const std::string& path) {
  struct stat status {};
  if (stat(path.c_str(), &status) != 0) throw bad_input("cannot read {}: {}", path, std::strerror(errno));
  if (!S_ISREG(status.st_mode)) {
    throw bad_input("cannot read {}: it is {}", path, S_ISDIR(status.st_mode) ? "a folder" : "not a regular file");
  }
  const auto size = static_cast<size_t>(status.st_size);
  if (size == 0) return {};
  const int file = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (file < 0) throw bad_input("cannot read {}: {}", path, std::strerror(errno));
  void* address = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file, 0);
  const int failure = errno;
  close(file);
  if (address == MAP_FAILED) throw system_failure("cannot map {}: {}", path, std::strerror(failure));
  return {{static_cast<const std::byte*>(address), size},
          std::shared_ptr<void>(address, [size](void* mapped) { munmap(mapped, size); })};
}

void write_file(const std::string& path, ByteSpan bytes) {
  const auto failure = [&] { return system_failure("cannot write {}: {}", path, std::strerror(errno)); };
  PendingFile file(path);
  if (file.descriptor() < 0) throw failure();
  while (!bytes.empty()) {
    const ssize_t count = write(file.descriptor(), bytes.data(), bytes.size());
    if (count < 0 && errno != EINTR) throw failure();
    if (count > 0) bytes = bytes.subspan(count);
  }
  if (!file.publish()) throw failure();
}

}  // namespace wg
