// The scopes that the CUDA recorder makes of NVTX ranges.
#include "tests/capture/recorders/cuda_programs/drivers.h"

namespace wg {
namespace {

// The ranges around each pass, from the outermost.
constexpr const char* kScopePaths = R"(
  SELECT (SELECT group_concat(name, '/') FROM (
            SELECT l.name FROM labels l WHERE p.start_ns >= l.start_ns AND p.start_ns < l.start_ns + l.duration_ns
            ORDER BY depth))
  FROM passes p ORDER BY id)";

TEST_P(CudaPrograms, EachDomainHasItsOwnStack) {
  if (!record("domains", "")) return;
  EXPECT_THAT(rows(kScopePaths), ElementsAre("step/group", "group", "group", ""));
}

TEST_P(CudaPrograms, RangesHaveAnyNameAndEndOnAnyThread) {
  if (!record("range_names", "")) return;
  EXPECT_THAT(rows(kScopePaths), ElementsAre("registered", "größe", "注意", "🚀", "ended elsewhere", ""));
}

TEST_P(CudaPrograms, PopsMatchTheirPushesAtAnyDepth) {
  if (!record("deep_ranges", "")) return;
  EXPECT_THAT(rows(kScopePaths), ElementsAre("outermost"));
  EXPECT_THAT(rows("SELECT kind, count FROM losses"), ElementsAre("labels|905"));
}

TEST_F(CudaStandIns, RangesOpenAndCloseWithPayloadsToo) {
  if (!record("payload_ranges", "")) return;
  EXPECT_THAT(rows(kScopePaths), ElementsAre("creation", ""));
}

TEST_P(CudaPrograms, RangesWorkWhileThreadsAndTheProgramEnd) {
  // Glibc then fills what is freed, so that using it fails at once.
  set_variable("GLIBC_TUNABLES", "glibc.malloc.perturb=165:glibc.malloc.tcache_count=0");
  if (!record("ranges_at_exit", "")) return;
  EXPECT_THAT(rows(kScopePaths), ElementsAre(HasSubstr("when the program comes to its end")));
}

}  // namespace
}  // namespace wg
