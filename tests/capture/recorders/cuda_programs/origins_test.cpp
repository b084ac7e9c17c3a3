// The scopes and stacks of graphs' and XLA's kernels, and a program's own profiler beside the recorder.
#include "tests/capture/recorders/cuda_programs/drivers.h"

namespace wg {
namespace {

constexpr const char* kScopes =
    "SELECT around.name, s.kind, s.name FROM passes p LEFT JOIN scopes s ON s.id = scope_id "
    "LEFT JOIN scopes around ON around.id = s.parent_id ORDER BY p.id";

TEST_P(CudaPrograms, GraphKernelsKeepTheOriginsOfTheirCapture) {
  if (!record("graph_origins", "")) return;
  EXPECT_THAT(rows(kScopes), ElementsAre("||", "|range|replay", "replay|range|captured"));
  EXPECT_THAT(rows("SELECT function FROM passes JOIN frames USING (stack_id) WHERE depth = 2 ORDER BY id"),
              ElementsAre(HasSubstr("first_caller"), HasSubstr("first_caller"), HasSubstr("second_caller")));
}

TEST_P(CudaPrograms, TheKernelsOfChildGraphsKeepTheirOrigins) {
  if (!record("child_graphs", "")) return;
  EXPECT_THAT(rows("SELECT s.name FROM passes p JOIN scopes s ON s.id = scope_id ORDER BY start_ns"),
              ElementsAre("a", "b", "c", "d"));
}

TEST_P(CudaPrograms, XlaRangesAreOperatorsWithLines) {
  if (!record("xla", "")) return;
  EXPECT_THAT(rows(kScopes), ElementsAre("jit_step|operator|fusion.1", "||"));
  EXPECT_THAT(rows("SELECT file, line, function FROM passes JOIN frames USING (stack_id) WHERE id = 1 ORDER BY depth"),
              ElementsAre("/a/net.py|5|block", "/a/net.py|20|loss", "/a/train.py|9|<module>"));
  EXPECT_THAT(rows("SELECT * FROM arguments"), ElementsAre("1|HLO|fusion.1 = f32[8]{0} fusion(x)"));
  EXPECT_THAT(rows("SELECT * FROM labels"), IsEmpty());
}

TEST_F(CudaStandIns, TheProgramsOwnProfilerGetsItsKernels) {
  set_variable("GUEST_LIBRARY", WG_FAKE_CUDA_HOME "/guest/libtorch_cpu.so");
  EXPECT_THAT(run_recorded("own_profiler", "").out, testing::StartsWith("1\n1\n"));
  EXPECT_EQ(number("SELECT count(*) FROM passes WHERE duration_ns > 0"), 4);
}

}  // namespace
}  // namespace wg
