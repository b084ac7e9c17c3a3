// CUDA source to PTX and cubin.
#include <mutex>
#include <vector>

#include "engine/base/error.h"
#include "engine/gpu/cache.h"
#include "engine/gpu/cuda/compiler_pool.h"
#include "engine/gpu/cuda/cuda.h"
#include "engine/gpu/cuda/library.h"

namespace wg::cuda {
namespace {

struct Nvrtc {
  static const Nvrtc& get() {
    static const Nvrtc nvrtc{Library::from_toolkit("nvrtc", "compiler")};
    return nvrtc;
  }

  // One of a program's results: "PTX", "CUBIN" or "ProgramLog".
  std::string result(Handle program, const std::string& kind) const {
    int (*get_size)(Handle, size_t*) = library[("nvrtcGet" + kind + "Size").c_str()];
    int (*get_bytes)(Handle, char*) = library[("nvrtcGet" + kind).c_str()];
    size_t size = 0;
    const int status = get_size(program, &size);
    std::string bytes(size, 0);
    if (status != 0 || size == 0 || get_bytes(program, bytes.data()) != 0)
      throw system_failure("NVRTC gave no {}", kind);
    return bytes;
  }

  std::pair<int, int> release() const {
    std::pair<int, int> numbers;
    version(&numbers.first, &numbers.second);
    return numbers;
  }

  Library library;
  int (*version)(int*, int*) = library["nvrtcVersion"];
  int (*create)(Handle*, const char*, const char*, int, const char* const*,
                const char* const*) = library["nvrtcCreateProgram"];
  int (*compile)(Handle, int, const char* const*) = library["nvrtcCompileProgram"];
  int (*destroy)(Handle*) = library["nvrtcDestroyProgram"];
};

}  // namespace

void require_compiler() { Nvrtc::get(); }

std::string compile_here(const std::string& text, const std::string& architecture) {
  const Nvrtc& nvrtc = Nvrtc::get();
  const std::pair<int, int> release = nvrtc.release();
  Handle program = nullptr;
  if (nvrtc.create(&program, text.c_str(), "kernel.cu", 0, nullptr, nullptr) != 0)
    throw system_failure("NVRTC could not start");
  const std::unique_ptr<Handle, int (*)(Handle*)> owner(&program, nvrtc.destroy);
  const std::string target = "--gpu-architecture=" + architecture;
  std::vector options{target.c_str(), "--std=c++17", "--generate-line-info", "--disable-warnings"};
  // Both save time: the first leaves out textures and the runtime, and the second the start of the driver for its
  // cache.
  if (release >= std::pair(12, 4)) options.push_back("--minimal");
  if (release >= std::pair(12, 9)) options.push_back("--no-cache");
  if (nvrtc.compile(program, static_cast<int>(options.size()), options.data()) != 0) {
    throw system_failure("NVRTC {}.{} did not compile a kernel for {}: {}", release.first, release.second, architecture,
                         nvrtc.result(program, "ProgramLog").c_str());
  }
  return nvrtc.result(program, "PTX") + nvrtc.result(program, "CUBIN");
}

Compiled compile(const std::string& text, const std::string& architecture) {
  const auto [major, minor] = Nvrtc::get().release();
  const std::string both = cached(fmt::format("nvrtc {}.{} for {}\n{}", major, minor, architecture, text), [&] {
    static std::mutex own_compiler;
    const std::unique_lock turn(own_compiler, std::try_to_lock);
    std::optional<std::string> made = turn ? std::nullopt : compile_in_child(text, architecture);
    return made ? std::move(*made) : compile_here(text, architecture);
  });
  const size_t end = both.find('\0');
  return {both.substr(0, end), both.substr(end + 1)};
}

}  // namespace wg::cuda
