// The order of a model's faults.
#include "capture/sources/model/findings.h"

#include <gtest/gtest.h>

namespace wg::capture {
namespace {

// As a norm is by the matmuls for queries, keys and values.
TEST(ModelFaultOrder, ANodeThatSeveralGroupsComputeHasItsFaultOnce) {
  const auto made = [](int group, Id node, const char* kind) {
    GroupFault finding{.group = group, .is_nodes_own = true};
    finding.fault.node = node;
    finding.fault.kind = kind;
    return finding;
  };
  ModelFindings findings{.list = {made(4, 7, "inf"), made(3, 7, "inf"), made(5, 7, "nan"), made(5, 9, "inf")}};
  sort_findings(findings);
  ASSERT_EQ(findings.list.size(), 3);
  EXPECT_EQ(findings.list[0].group, 3);
  EXPECT_EQ(findings.list[1].fault.kind, "nan");
  EXPECT_EQ(findings.list[2].fault.node, 9);
}

}  // namespace
}  // namespace wg::capture
