#include "capture/analysis/time/roll_up.h"

#include <gmock/gmock.h>

#include "capture/analysis/scopes.h"
#include "capture/store/writer.h"
#include "tests/capture/store/example.h"
#include "tests/support/sql.h"
#include "tests/support/temp_dir.h"

namespace wg::capture {
namespace {

using testing::ElementsAre;
using testing::Pair;

std::vector<std::pair<std::string, double>> sums_of(const Reader& reader, RollUpBy by) {
  std::vector<std::pair<std::string, double>> sums;
  for (const RollUp& row : roll_up(reader, analyse_timing(reader), by)) sums.emplace_back(row.name, row.total_ns);
  return sums;
}

// One kernel at one grid, launched from several places.
void write_training_step(const std::string& path) {
  Writer writer(path);
  const Id launch = writer.add_launch({.group = writer.add_group({}), .kernel = writer.add_kernel({})});
  const Id run = writer.add_run(RunKind::Recorded, 0);
  const auto add_pass = [&](Id scope, int64_t duration_ns, bool disturbed = false) {
    writer.add_pass({.run = run,
                     .launch = launch,
                     .duration_ns = duration_ns,
                     .disturbed = disturbed,
                     .scope = scope,
                     .stack = writer.add_stack({{"net.py", 7, "forward"}, {"train.py", 30, "main"}})});
  };
  for (int iteration = 0; iteration < 2; ++iteration) {
    const Id net = writer.add_scope({.kind = ScopeKind::Module, .name = "net", .path = "net"});
    const Id fc = writer.add_scope({.parent = net, .kind = ScopeKind::Module, .name = "fc", .path = "net.fc"});
    const Id linear = writer.add_scope({.parent = fc, .kind = ScopeKind::Operator, .name = "linear", .path = "net.fc"});
    const Id mm = writer.add_scope({.parent = linear, .kind = ScopeKind::Operator, .name = "mm", .path = "net.fc"});
    const Id backward = writer.add_scope({.kind = ScopeKind::Operator, .name = "MmBackward", .forward = mm});
    add_pass(mm, 100);
    add_pass(mm, 9000, true);
    add_pass(writer.add_scope({.parent = net, .kind = ScopeKind::Range, .name = "mine", .path = "net"}), 20);
    add_pass(writer.add_scope({.parent = backward, .kind = ScopeKind::Operator, .name = "mm"}), 300);
    add_pass(0, 1);
  }
  writer.finish();
}

TEST(RollUps, EachPassCountsOnceAndBackwardGoesToItsForwardModule) {
  const TempDir dir;
  write_training_step(dir / "c.wgcap");
  const Reader reader(dir / "c.wgcap");
  EXPECT_THAT(sums_of(reader, RollUpBy::Module), ElementsAre(Pair("net.fc", 800), Pair("net", 40), Pair("(none)", 2)));
  EXPECT_THAT(sums_of(reader, RollUpBy::Operator), ElementsAre(Pair("mm", 800), Pair("(none)", 42)));
  EXPECT_EQ(analyse_timing(reader).total_ns, 842);
}

// The example's softmax takes 800, 700 and 900 ns in its three runs, while its two steps' medians add up to 800 too.
TEST(RollUps, RepeatedRunsGiveMedians) {
  const TempDir dir;
  write_example(dir / "c.wgcap");
  const Reader reader(dir / "c.wgcap");
  EXPECT_THAT(sums_of(reader, RollUpBy::Module), ElementsAre(Pair("(none)", 800), Pair("net.fc", 200)));
  EXPECT_THAT(sums_of(reader, RollUpBy::Operator), ElementsAre(Pair("(none)", 800), Pair("MatMul", 200)));
}

TEST(Scopes, WhatRepeatsIsStoredOnceAndShownInTheViews) {
  const TempDir dir;
  const std::string path = dir / "c.wgcap";
  write_training_step(path);
  EXPECT_EQ(sql(path, "SELECT count(*) FROM scopes"), "7\n");
  EXPECT_EQ(sql(path, "SELECT * FROM frames"), "1|0|net.py|7|forward\n1|1|train.py|30|main\n");
  EXPECT_EQ(sql(path,
                "SELECT s.path, sum(duration_ns) FROM passes JOIN scopes s ON s.id = scope_id "
                "WHERE s.kind = 'range'"),
            "net|40\n");
  const Reader reader(path);
  EXPECT_EQ(describe_scopes(scopes_around(reader, reader.pass(1))), "net › fc › linear › mm");
  EXPECT_EQ(describe(reader.stack(reader.pass(1).stack).at(0)), "net.py:7 in forward");
}

TEST(Scopes, ACycleIsRefused) {
  const TempDir dir;
  write_training_step(dir / "c.wgcap");
  sql(dir / "c.wgcap", "UPDATE scope SET parent = 4, kind = 'range' WHERE id = 1");
  const Reader reader(dir / "c.wgcap");
  EXPECT_THAT(error_of([&] { scopes_around(reader, reader.pass(1)); }), testing::HasSubstr("damaged"));
}

}  // namespace
}  // namespace wg::capture
