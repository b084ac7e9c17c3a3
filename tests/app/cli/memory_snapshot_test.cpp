// Importing PyTorch's memory snapshots, as Python's own pickle writes them.
#include <fstream>

#include "tests/app/cli/program.h"

namespace wg {
namespace {

using testing::HasSubstr;

// One segment of 100 MiB holds 4 MiB of weights. In each of six steps, line 20 takes 10 MiB less 100 bytes, the
// backward pass leaves a gradient of 4 MiB, and line 30 keeps 2 MiB. Stacks and frames are shared, as in PyTorch's.
constexpr const char* kSnapshotScript = R"(
import gzip, pickle
M, BASE = 1 << 20, 0x7F0000000000
def at(line, *inner):
    return [{"filename": "Objects/call.c", "line": 214, "name": "PyObject_Call"}, *inner,
            {"filename": "/home/a/tr\u00e4in.py", "line": line, "name": "main"}]
in_torch = lambda name: {"filename": "/lib/site-packages/torch/nn/modules/module.py", "line": 9, "name": name}
weights, forward, kept = at(10, in_torch("_apply")), at(20, in_torch("_call_impl")), at(30)
trace = []
def add(action, mib, size, frames):
    trace.append({"action": action, "addr": BASE + mib * M, "size": size, "stream": 0, "frames": frames,
                  "time_us": 1790000000000000 + len(trace) // 2, "compile_context": "N/A", "pool_id": (0, 0)})
def free(mib, size):
    add("free_requested", mib, size, kept)
    add("free_completed", mib, size, kept)
add("segment_alloc", 0, 100 * M, weights)
add("alloc", 0, 4 * M, weights)
for step in range(6):
    add("alloc", 10, 10 * M - 100, forward)
    add("alloc", 4, 4 * M, [])
    add("alloc", 30 + 2 * step, 2 * M, kept)
    free(10, 10 * M - 100)
    free(4, 4 * M)
block = lambda size, state, frames: {"size": size * M, "state": state, "frames": frames}
blocks = [block(4, "active_allocated", weights), block(26, "inactive", [])]
blocks += [block(2, "active_allocated", kept) for _ in range(6)] + [block(58, "inactive", [])]
segments = [{"device": 1, "address": BASE, "total_size": 100 * M, "is_expandable": False, "blocks": blocks}]
snapshot = {"segments": segments, "device_traces": [[], trace], "allocator_settings": {"fraction": 0.5, "x": None}}
def save(value, protocol=4, opener=open):
    with opener("s.pickle", "wb") as file:
        pickle.dump(value, file, protocol)
)";

class MemorySnapshots : public ProgramTest {
 protected:
  void make(const std::string& ending) const {
    std::ofstream(dir / "make.py") << kSnapshotScript << ending << "\n";
    ASSERT_EQ(std::system(("cd '" + dir.path() + "' && python3 make.py").c_str()), 0);
  }
  nlohmann::json imported(const std::string& ending) const {
    make(ending);
    run("import s.pickle -o s.wgcap --force");
    return json("memory s.wgcap");
  }
  static constexpr int64_t kM = 1 << 20;
};

TEST_F(MemorySnapshots, ThePeakTheKindsAndTheLeakAreFound) {
  for (const char* ending : {"save(snapshot, 0)", "save(snapshot, 1)", "save(snapshot, 2)", "save(snapshot, 4)",
                             "save(snapshot, 5, gzip.open)"}) {
    const nlohmann::json report = imported(ending);
    EXPECT_THAT(contents("err"), HasSubstr("kinds are inferred"));
    EXPECT_EQ(report["devices"][0]["name"], "cuda:1");
    EXPECT_EQ(report["peak"]["bytes"], 30 * kM);
    std::map<std::string, int64_t> kinds;
    for (const auto& row : report["peak"]["kinds"]) kinds[row["name"]] = row["bytes"].get<int64_t>() / kM;
    EXPECT_EQ(kinds, (std::map<std::string, int64_t>{
                         {"parameters", 4}, {"activations", 10}, {"gradients", 4}, {"other", 12}}));
    ASSERT_EQ(report["growth"]["lines"].size(), 1U);
    EXPECT_EQ(report["growth"]["lines"][0]["source"], "/home/a/träin.py:30");
    EXPECT_EQ(report["growth"]["lines"][0]["bytes_per_iteration"], 2 * kM);
  }
}

// Line 50 allocates three times in a row in each step, as a line of a model's layers does.
TEST_F(MemorySnapshots, LayersAreNotTakenForIterations) {
  const nlohmann::json growth = imported(
      "del trace[2:]; blocks[1:] = [block(96, 'inactive', [])]\n"
      "for step in range(3):\n"
      "  for frames in [at(49)] + [at(50), at(51)] * 3 + [[]] * 20: add('alloc', 10, M, frames); free(10, M)\n"
      "save(snapshot)")["growth"];
  EXPECT_EQ(growth["iterations"].size(), 2U);
  EXPECT_EQ(growth["judged"], false);
}

TEST_F(MemorySnapshots, FramesOfCppShowAWorkspace) {
  const nlohmann::json report = imported(
      "maker = {'filename': 'CublasHandlePool.cpp', 'line': 0, 'name': 'at::cuda::getCurrentCUDABlasHandle()'}\n"
      "add('alloc', 42, 58 * M, at(20, maker)); blocks[-1]['state'] = 'active_allocated'; save(snapshot)");
  EXPECT_EQ(report["peak"]["kinds"][0]["name"], "workspaces");
}

TEST_F(MemorySnapshots, WhatIsOlderThanTheHistoryStillCounts) {
  EXPECT_EQ(imported("del trace[:-5]; save(snapshot)")["peak"]["bytes"], 30 * kM);
  EXPECT_THAT(contents("err"), HasSubstr("does not reach back"));
  EXPECT_EQ(imported("save(segments)")["peak"]["bytes"], 16 * kM);
}

TEST_F(MemorySnapshots, APeakThatMayHaveBeenMissedDecidesNoGate) {
  make("save(snapshot)");
  run("import s.pickle -o whole.wgcap");
  make("trace.clear(); save(snapshot)");
  run("import s.pickle -o end.wgcap");
  EXPECT_THAT(run("diff whole.wgcap end.wgcap --peak-over 5", 2), HasSubstr("does not reach back"));
  EXPECT_THAT(run("diff end.wgcap whole.wgcap --peak-over 5", 2), HasSubstr("does not reach back"));
  run("diff end.wgcap whole.wgcap --peak-over 100");

  make("trace.clear(); blocks[:] = [block(100, 'inactive', [])]; save(snapshot)");
  run("import s.pickle -o idle.wgcap");
  EXPECT_THAT(run("diff whole.wgcap idle.wgcap --peak-over 5", 2), HasSubstr("does not reach back"));
}

TEST_F(MemorySnapshots, ADeviceIsChosenByPyTorchsNameForIt) {
  imported(
      "segments += [dict(segments[0], device=0, total_size=M, blocks=[block(1, 'active_allocated', kept)])]\n"
      "save(snapshot)");
  EXPECT_EQ(json("memory s.wgcap --device cuda:0")["peak"]["bytes"], kM);
  EXPECT_EQ(json("memory s.wgcap --device cuda:1")["peak"]["bytes"], 30 * kM);
  EXPECT_THAT(run("memory s.wgcap --device 0", 2), HasSubstr("1 for cuda:0"));
}

TEST_F(MemorySnapshots, ALargeBlockKeepsARestThatIsTooSmallToSplitOff) {
  const char* ending =
      "add('alloc', 42, 57 * M + 1, forward); blocks[-1]['state'] = 'active_allocated'; save(snapshot)";
  EXPECT_EQ(imported(ending)["peak"]["bytes"], (16 + 58) * kM);
}

TEST_F(MemorySnapshots, AnOutOfMemoryEntryGetsItsAccount) {
  const nlohmann::json error = imported(
      "add('segment_map', 200, 40 * M, kept); add('segment_unmap', 210, 20 * M, kept)\n"
      "segments += [dict(segments[0], address=BASE + mib * M, total_size=10 * M, is_expandable=True,\n"
      "                  blocks=[block(10, 'inactive', [])]) for mib in (200, 230)]\n"
      "trace.append({'action': 'oom', 'size': 60 * M, 'device_free': M, 'frames': at(40)}); save(snapshot)")
      ["out_of_memory"][0];
  EXPECT_EQ(error["source"], "/home/a/träin.py:40");
  EXPECT_EQ(error["fatal"], true);
  EXPECT_EQ(error["fragmented_bytes"], (120 - 16) * kM);
  EXPECT_EQ(error["live"]["largest_gap_bytes"], 58 * kM);
  EXPECT_EQ(error["device_free_bytes"], kM);
}

TEST_F(MemorySnapshots, AGraphsOwnPoolIsNoFragmentation) {
  const nlohmann::json error = imported(
      "segments += [dict(segments[0], address=BASE + 200 * M, total_size=500 * M, segment_pool_id=(0, 1),\n"
      "                  blocks=[block(500, 'inactive', [])])]\n"
      "trace.append({'action': 'oom', 'size': 90 * M, 'device_free': M, 'frames': at(40)}); save(snapshot)")
      ["out_of_memory"][0];
  EXPECT_EQ(error["fragmented_bytes"], (100 - 16) * kM);
  EXPECT_THAT(error["detail"].get<std::string>(), HasSubstr("CUDA graphs kept 500 MiB"));
}

TEST_F(MemorySnapshots, NothingInAPickleIsRun) {
  make("class Call:\n  def __reduce__(self): return open, ('ran', 'w')\nsave(dict(snapshot, extra=Call()))");
  EXPECT_THAT(run("import s.pickle -o s.wgcap", 2), HasSubstr("Nothing was run"));
  EXPECT_FALSE(std::filesystem::exists(dir / "ran"));
  EXPECT_FALSE(std::filesystem::exists(dir / "s.wgcap"));
}

TEST_F(MemorySnapshots, OtherAndBrokenPicklesAreRefused) {
  for (const auto& [ending, message] :
       std::map<std::string, std::string>{{"save({'weights': [1, 2]})", "no memory snapshot"},
                                          {"loop = []; loop.append(loop); save(loop)", "damaged"},
                                          {"open('s.pickle', 'wb').write(pickle.dumps(snapshot)[:700])", "cut short"},
                                          {"trace[3]['size'] = -1; save(snapshot)", "impossible \"size\""},
                                          {"blocks[0]['size'] *= 2; save(snapshot)", "overrun"},
                                          {"snapshot['device_traces'].append(trace); save(snapshot)", "twice"}}) {
    make(ending);
    EXPECT_THAT(run("import s.pickle -o s.wgcap", 2), HasSubstr(message)) << ending;
  }
}

}  // namespace
}  // namespace wg
