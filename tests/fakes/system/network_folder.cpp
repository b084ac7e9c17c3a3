// Makes the folder FAKE_NETWORK_FOLDER behave as one on NFS or SMB does: flock is an fcntl lock on the whole file, as
// flock(2) describes, and there is no shared memory and no unnamed file. FAKE_NO_LOCKS also takes all locks away, as on
// Lustre when it is mounted without them.
#include <dlfcn.h>
#include <linux/fcntl.h>
#include <linux/mman.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <cstring>

namespace {

template <typename Result, typename... Arguments>
Result real(const char* name, Arguments... arguments) {
  return reinterpret_cast<Result (*)(Arguments...)>(dlsym(RTLD_NEXT, name))(arguments...);
}

bool is_remote(const char* path) {
  const char* folder = std::getenv("FAKE_NETWORK_FOLDER");
  return folder != nullptr && std::strncmp(path, folder, std::strlen(folder)) == 0;
}

bool is_remote(int descriptor) {
  std::array<char, 64> link{};
  std::array<char, 4096> path{};
  std::snprintf(link.data(), link.size(), "/proc/self/fd/%d", descriptor);
  return readlink(link.data(), path.data(), path.size() - 1) > 0 && is_remote(path.data());
}

int fail(int error) {
  errno = error;
  return -1;
}

}  // namespace

// The real open and fcntl are variadic, which on Linux passes integers and pointers in the same way.
extern "C" {

int fcntl64(int descriptor, int command, void* argument) {
  const bool is_lock = command == F_GETLK || command == F_SETLK || command == F_SETLKW || command == F_OFD_GETLK ||
                       command == F_OFD_SETLK || command == F_OFD_SETLKW;
  if (is_lock && std::getenv("FAKE_NO_LOCKS") != nullptr && is_remote(descriptor)) return fail(ENOSYS);
  return real<int>("fcntl64", descriptor, command, argument);
}
int fcntl(int descriptor, int command, void* argument) { return fcntl64(descriptor, command, argument); }

int lock_whole_file(int descriptor, int operation) __asm__("flock");
int lock_whole_file(int descriptor, int operation) {
  if (!is_remote(descriptor)) return real<int>("flock", descriptor, operation);
  struct flock whole {};
  whole.l_type = (operation & LOCK_UN) != 0 ? F_UNLCK : (operation & LOCK_EX) != 0 ? F_WRLCK : F_RDLCK;
  return fcntl(descriptor, (operation & LOCK_NB) != 0 ? F_OFD_SETLK : F_OFD_SETLKW, &whole);
}

long mmap64(void* address, size_t size, int protection, int flags, int descriptor, off_t offset) {
  if ((flags & MAP_SHARED) != 0 && descriptor >= 0 && is_remote(descriptor)) return fail(ENODEV);
  return real<long>("mmap64", address, size, protection, flags, descriptor, offset);
}
long mmap(void* address, size_t size, int protection, int flags, int descriptor, off_t offset) {
  return mmap64(address, size, protection, flags, descriptor, offset);
}

int open(const char* path, int flags, unsigned mode) {
  if ((flags & O_TMPFILE) == O_TMPFILE && is_remote(path)) return fail(EOPNOTSUPP);
  return real<int>("open", path, flags, mode);
}
}
