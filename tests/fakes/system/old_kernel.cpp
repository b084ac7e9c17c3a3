// A kernel without pidfds, which tells only a process's parent how it ended.
#include <dlfcn.h>
#include <sys/syscall.h>

#include <cerrno>

// The real one is variadic, which on Linux passes integers in the same way.
extern "C" long syscall(long number, long a, long b, long c, long d, long e, long f) {
  if (number != SYS_pidfd_open)
    return reinterpret_cast<long (*)(long, ...)>(dlsym(RTLD_NEXT, "syscall"))(number, a, b, c, d, e, f);
  errno = ENOSYS;
  return -1;
}
