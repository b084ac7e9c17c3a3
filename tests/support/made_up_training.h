// A recording of a training loop whose scopes, lines and times are all known.
#pragma once

#include "capture/store/source_files.h"
#include "capture/store/writer.h"

namespace wg {

inline constexpr const char* kTrainingFile = "/far/away/project/model.py";
inline constexpr const char* kTrainingText = R"(import torch

def forward(x):
    x = x @ weight
    return x.tanh()

def backward(gradient):
    return gradient @ weight.T

loss = model(x)
optimiser.step()
)";

// Eight iterations of six passes, each followed by 1 µs of nothing. The first iteration takes ten times as long.
//
//   layers.0  aten::mm       line 4, from 10    10 µs
//   layers.1  aten::mm       line 4, from 10    10 µs
//   layers.1  aten::tanh     line 5, from 10    50 µs
//   layers.1  TanhBackward0  line 5, from 10    20 µs
//   layers.0  MmBackward0    line 8              6 µs, written in Python
//             aten::add_     line 11             4 µs
//
// On the host, each iteration has the labels "launching N" and "depth 1" to "depth 19", around the launch of its tanh.
// In the first iteration alone, the addition is on line 1.
// With `faults`, the tanh of iteration 4, which is pass 21, makes a NaN.
inline void write_training_capture(const std::string& path, bool keeps_source = true, bool faults = false) {
  using namespace capture;
  Writer writer(path);
  const int64_t stream = writer.add_queue({"stream 7"});
  const int64_t thread = writer.add_queue({"main thread", true});
  const Id model = writer.add_scope({.kind = ScopeKind::Module, .name = "Model", .path = "Model"});
  const auto add_operator = [&](const std::string& layer, const char* name) {
    const Id module = writer.add_scope({.parent = model, .kind = ScopeKind::Module, .name = layer, .path = layer});
    return writer.add_scope({.parent = module, .kind = ScopeKind::Operator, .name = name, .path = layer});
  };
  const auto add_gradient = [&](const char* layer, const std::string& name, Id forward) {
    const Id wrapper = writer.add_scope({.name = "autograd::engine::evaluate_function: " + name});
    return writer.add_scope(
        {.parent = wrapper, .kind = ScopeKind::Operator, .name = name, .path = layer, .forward = forward});
  };
  const auto called_at = [&](int64_t line) {
    return writer.add_stack({{"/lib/python3.12/site-packages/torch/_ops.py", 7, "call"},
                             {kTrainingFile, line, "forward"},
                             {kTrainingFile, 10, "<module>"}});
  };
  const Id first_mm = add_operator("layers.0", "aten::mm");
  const Id tanh = add_operator("layers.1", "aten::tanh");
  struct Work {
    const char* kernel;
    Id scope;
    Id stack;
    int64_t duration_us;
  };
  const std::vector<Work> iteration{
      {"gemm", first_mm, called_at(4), 10},
      {"gemm", add_operator("layers.1", "aten::mm"), called_at(4), 10},
      {"tanh", tanh, called_at(5), 50},
      {"tanh_gradient", add_gradient("layers.1", "TanhBackward0", tanh), called_at(5), 20},
      {"gemm_nt", add_gradient("layers.0", "MmBackward0", first_mm), writer.add_stack({{kTrainingFile, 8, "backward"}}),
       6},
      {"add", writer.add_scope({.kind = ScopeKind::Operator, .name = "aten::add_"}),
       writer.add_stack({{kTrainingFile, 11, "<module>"}}), 4}};
  std::map<std::string, Id> launches;
  for (const Work& work : iteration) {
    Id& launch = launches[work.kernel];
    if (launch != 0) continue;
    launch = writer.add_launch({.group = writer.add_group({.name = work.kernel}),
                                .kernel = writer.add_kernel({.name = work.kernel}),
                                .name = work.kernel});
  }
  const Id run = writer.add_run(RunKind::Recorded, 0);
  int64_t now_ns = 10'000;
  for (int64_t number = 1, step = 0; number <= 8; ++number) {
    for (const Work& work : iteration) {
      const int64_t duration_ns = work.duration_us * (number == 1 ? 10'000 : 1000);
      writer.add_event({run, "launch", "cuLaunchKernel", thread, now_ns - 2000, 500, 0, ++step});
      const Id stack = step == 6 ? writer.add_stack({{kTrainingFile, 1, "warm_up"}}) : work.stack;
      const Id pass = writer.add_pass(
          {0, run, step - 1, launches[work.kernel], stream, now_ns, duration_ns, false, step, work.scope, stack});
      for (int64_t depth = 0; depth < 20 && work.scope == tanh; ++depth) {
        writer.add_label({run, depth == 0 ? "launching " + std::to_string(number) : "depth " + std::to_string(depth),
                          depth, now_ns - 3000, 20'000, thread});
      }
      if (faults && pass == 21) writer.add_fault({.kind = "nan", .pass = pass, .tensor = "result", .count = 3});
      now_ns += duration_ns + 1000;
    }
  }
  writer.set_run_duration(run, now_ns);
  if (keeps_source) add_source_text(writer.next_record(), kTrainingFile, kTrainingText);
  writer.finish();
}

}  // namespace wg
