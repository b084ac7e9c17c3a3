// Writes a recording with allocations: a training loop whose every byte is known.
#pragma once

#include "capture/store/allocation_log.h"
#include "capture/store/iteration_runs.h"
#include "capture/store/writer.h"

namespace wg {

inline constexpr int64_t kMiB = 1 << 20;

// The pool has one segment of 256 MiB, and NCCL takes 10 MiB beside it. Each of two layers has 4 MiB of weights, 4 of
// gradients and 8 of state, and saves `activation` for the backward pass, which needs 2 MiB more for a while.
struct MadeUpAllocations {
  int64_t steps = 6;
  int64_t activation = 16 * kMiB;
  int64_t leak = 0;     // What train.py:30 keeps after each step.
  int64_t cache = 0;    // What train.py:35 adds to each of its two blocks in each step but the first.
  int64_t refused = 0;  // What train.py:40 asks for in vain, after the last.

  void write(const std::string& path) const {
    using namespace capture;
    Writer writer(path);
    const Id process = writer.add_process({.pid = 7});
    const Id device = writer.add_device({.process = process, .name = "H100", .api = "cuda"});
    const int64_t queue = writer.add_queue({.name = "stream", .process = process, .device = device});
    const Id run = writer.add_run(RunKind::Recorded, 1'000'000);
    const Id launch = writer.add_launch({.group = writer.add_group({.name = "step", .kind = "kernel"}),
                                         .kernel = writer.add_kernel({.name = "step", .api = "cuda"}),
                                         .name = "step"});
    AllocationLog log(writer);
    int64_t now_ns = 0;
    const auto stack = [&](int64_t line) { return writer.add_stack({{"train.py", line, "main"}}); };
    const auto take = [&](MemoryLevel level, int64_t address, int64_t size, int64_t line, Id scope = 0,
                          const std::string& library = {}) {
      log.allocate({.device = device,
                    .level = level,
                    .address = address,
                    .size = size,
                    .start_ns = now_ns += 100,
                    .scope = scope,
                    .stack = stack(line)},
                   library);
    };
    const auto block = [&](int64_t mib, int64_t size, int64_t line, Id scope = 0) {
      take(MemoryLevel::Framework, kBase + mib * kMiB, size, line, scope);
    };
    const auto drop = [&](int64_t mib) { log.free(MemoryLevel::Framework, kBase + mib * kMiB, 1, now_ns += 100); };
    const auto name = [](int64_t layer) { return "layers." + std::to_string(layer); };
    const auto forward = [&](int64_t layer) {
      const Id module = writer.add_scope({.kind = ScopeKind::Module, .name = name(layer), .path = name(layer)});
      return writer.add_scope(
          {.parent = module, .kind = ScopeKind::Operator, .name = "aten::linear", .path = name(layer)});
    };
    const auto backward = [&](int64_t layer) {
      return writer.add_scope(
          {.kind = ScopeKind::Operator, .name = "MmBackward0", .path = name(layer), .forward = forward(layer)});
    };

    take(MemoryLevel::Driver, 2 * kBase, 10 * kMiB, 5, 0, "libnccl.so.2");
    take(MemoryLevel::Driver, kBase, 256 * kMiB, 10);
    for (const int64_t layer : {0, 1}) {
      block(4 * layer, 4 * kMiB, 10);
      log.state_purpose(kBase + 4 * layer * kMiB, Purpose::kParameters, name(layer), 0);
    }
    for (int64_t step = 0; step < steps; ++step) {
      for (const int64_t layer : {0, 1}) block(40 + 32 * layer, activation, 20, forward(layer));
      for (const int64_t layer : {1, 0}) {
        block(8 + 4 * layer, 4 * kMiB, 20, backward(layer));
        log.state_purpose(kBase + (8 + 4 * layer) * kMiB, Purpose::kGradients, {}, 0);
        block(32, 2 * kMiB, 20, backward(layer));
        drop(32);
        drop(40 + 32 * layer);
      }
      for (int64_t layer = 0; layer < 2 && step == 0; ++layer) {
        block(16 + 8 * layer, 8 * kMiB, 25);
        log.state_purpose(kBase + (16 + 8 * layer) * kMiB, Purpose::kOptimiserState, {}, kBase + 4 * layer * kMiB);
      }
      for (int64_t half = 0; half < 2 && cache > 0 && step > 0; ++half) block(200 + 20 * half, step * cache, 35);
      if (leak > 0) block(104 + 20 * step, leak, 30);
      writer.add_pass({.run = run,
                       .step = step,
                       .launch = launch,
                       .queue = queue,
                       .start_ns = now_ns += 100,
                       .duration_ns = 50,
                       .stack = stack(25)});
      for (const int64_t layer : {0, 1}) drop(8 + 4 * layer);
    }
    if (refused > 0)
      log.refuse({.device = device,
                  .level = MemoryLevel::Framework,
                  .size = refused,
                  .time_ns = now_ns + 100,
                  .stack = stack(40)});
    log.flush();
    writer.set_info("exit_status", refused > 0 ? "1" : "0");
    writer.finish();
    replace_iteration_runs(path, {{process, 1, steps, 1, 1}});
  }

  static constexpr int64_t kBase = int64_t{1} << 40;
};

}  // namespace wg
