#include "capture/store/locks.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/vfs.h>

#include <algorithm>
#include <array>
#include <cerrno>

namespace wg::capture {
namespace {

struct flock describe(LockRange range, short type) {
  return {.l_type = type, .l_whence = SEEK_SET, .l_start = range.start, .l_len = range.size};
}

// A mapping succeeds on these, but another machine does not see it.
bool is_network_file_system(int descriptor) {
  constexpr auto kMagicNumbers = std::to_array<uint32_t>({
      0x00006969,  // NFS
      0x0000517b,  // SMB
      0xff534d42,  // CIFS
      0xfe534d42,  // SMB2
      0x0bd00bd0,  // Lustre
      0x47504653,  // GPFS
      0x19830326,  // BeeGFS
      0x00c36400,  // Ceph
      0x5346414f,  // AFS
      0x01021997,  // 9p
      0x65735546,  // FUSE, as for sshfs and object stores
  });
  struct statfs system {};
  return fstatfs(descriptor, &system) == 0 &&
         std::ranges::count(kMagicNumbers, static_cast<uint32_t>(system.f_type)) > 0;
}

}  // namespace

bool try_lock(int descriptor, LockRange range, LockKind kind) {
  const struct flock lock = describe(range, kind == LockKind::Shared ? F_RDLCK : F_WRLCK);
  return fcntl(descriptor, F_OFD_SETLK, &lock) == 0 || (errno != EAGAIN && errno != EACCES && errno != EINTR);
}

void unlock(int descriptor, LockRange range) {
  const struct flock lock = describe(range, F_UNLCK);
  fcntl(descriptor, F_OFD_SETLK, &lock);
}

bool is_locked(int descriptor, LockRange range) {
  struct flock lock = describe(range, F_WRLCK);
  return fcntl(descriptor, F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
}

bool has_locks(int descriptor) {
  struct flock lock = describe(kWriterLock, F_RDLCK);
  return fcntl(descriptor, F_GETLK, &lock) == 0;
}

bool has_shared_memory(int descriptor) {
  if (is_network_file_system(descriptor)) return false;
  void* mapping = mmap(nullptr, 1, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
  if (mapping == MAP_FAILED) return false;
  munmap(mapping, 1);
  return true;
}

}  // namespace wg::capture
