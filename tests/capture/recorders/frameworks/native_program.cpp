// Launches from optimised C++. Each kernel is named for the lines that lead to it, the innermost first.
#include <alloca.h>

#include <cstring>
#include <string>
#include <thread>

extern "C" void start();
extern "C" void launch(const char* name);

#define HERE(callers) (std::to_string(__LINE__) + " " + (callers))

namespace {

__attribute__((always_inline)) inline void inlined(const std::string& callers) { launch(HERE(callers).c_str()); }

__attribute__((noinline)) void shared(const std::string& callers) { inlined(HERE(callers)); }

// These two have frames of one size, so that only their return addresses tell them apart.
__attribute__((noinline)) void left(const std::string& callers) { shared(HERE(callers)); }
__attribute__((noinline)) void right(const std::string& callers) { shared(HERE(callers)); }

__attribute__((noinline)) void of_varying_size(size_t size, const std::string& callers) {
  char* scratch = static_cast<char*>(alloca(size));
  std::memset(scratch, 0, size);
  shared(HERE(callers) + scratch);
}

}  // namespace

int main() {
  start();
  for (size_t turn = 0; turn < 3; ++turn) {
    left(HERE(""));
    right(HERE(""));
    of_varying_size(64 << turn, HERE(""));
  }
  std::thread([] { left(HERE("")); }).join();
}
