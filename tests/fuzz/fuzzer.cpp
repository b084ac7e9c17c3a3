// libFuzzer's entry, for the reader that WARPGLASS_FUZZ names. WARPGLASS_FUZZ_SEEDS is a folder to put its seeds in.
#include <cstdlib>

#include "engine/base/error.h"
#include "engine/base/file.h"
#include "tests/fuzz/readers/readers.h"

namespace {

const wg::fuzz::Subject* subject = nullptr;

}  // namespace

extern "C" int LLVMFuzzerInitialize(int* /*argc*/, char*** /*argv*/) {
  const char* name = std::getenv("WARPGLASS_FUZZ");
  subject = &wg::fuzz::subject_named(name != nullptr ? name : "");
  if (const char* folder = std::getenv("WARPGLASS_FUZZ_SEEDS")) {
    for (int number = 0; const std::string& seed : subject->seeds())
      wg::write_file(fmt::format("{}/seed-{}", folder, number++), wg::as_bytes(seed));
  }
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  wg::fuzz::refusal_of(*subject, {data, size});
  return 0;
}
