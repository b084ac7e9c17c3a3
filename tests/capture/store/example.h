// A small capture with known figures, for the tests of the store, the analysis and the command line.
#pragma once

#include <array>

#include "capture/store/module_scopes.h"
#include "capture/store/writer.h"

namespace wg::capture {

// The group `matmul` (step 0) makes h from x, and `softmax` (steps 1 and 2) makes y from h.
// Runs 1 to 3 are uninstrumented, 4 to 6 are timed (passes 1 to 9), and 7 has the values (passes 10 to 12).
inline void write_example(Writer& writer) {
  writer.set_info("device", "Test GPU");
  const Id node = writer.add_node({.name = "fc",
                                   .op = "MatMul",
                                   .module = "net.fc",
                                   .source = "net.py:7",
                                   .inputs = {"x", "w"},
                                   .outputs = {"hidden"}});
  const Id scope = add_node_scopes({.id = node, .op = "MatMul", .module = "net.fc"},
                                   [&](const Scope& one) { return writer.add_scope(one); });
  const Id matmul = writer.add_group(
      {.name = "fc", .kind = "matmul", .module = "net.fc", .flops = 4000, .bytes = 1000, .nodes = {node}});
  const Id softmax = writer.add_group({.name = "soft\x1b[2Jmax", .kind = "softmax"});
  const Id kernel =
      writer.add_kernel({.name = "k", .api = "vulkan", .workgroup = {64, 1, 1}, .properties = {{"shared_bytes", 256}}});
  writer.add_code(kernel, {"glsl", "void main() {\n}\n"});
  writer.add_code(kernel, {"cubin", std::string("\0\1\2", 3), true});
  const Id arena = writer.add_buffer({.name = "arena", .size = 72});
  const auto plan = [&](const char* name, int64_t offset) {
    return writer.add_tensor(
        {.name = name, .kind = "activation", .shape = {2, 3}, .buffer = arena, .offset = offset, .size = 24});
  };
  const Id x = plan("x", 0);
  const Id hidden = plan("hidden", 24);
  const Id y = plan("y", 48);
  const Binding reads_hidden{0, "input", arena, 24, 24, hidden};
  const std::array launches{
      writer.add_launch(
          {.group = matmul,
           .kernel = kernel,
           .name = "fc",
           .grid = {4, 2, 1},
           .bindings = writer.add_bindings({{0, "input", arena, 0, 24, x}, {1, "output", arena, 24, 24, hidden}})}),
      writer.add_launch(
          {.group = softmax, .kernel = kernel, .name = "pass 1", .bindings = writer.add_bindings({reads_hidden})}),
      writer.add_launch({.group = softmax,
                         .kernel = kernel,
                         .name = "pass 2",
                         .bindings = writer.add_bindings({reads_hidden, {1, "output", arena, 48, 24, y}})})};

  for (const int64_t duration_ns : {900, 800, 700}) writer.add_run(RunKind::Uninstrumented, duration_ns);
  const auto add_run = [&](RunKind kind, int64_t duration_ns, std::array<int64_t, 3> passes_ns) {
    const Id run = writer.add_run(kind, duration_ns);
    int64_t start_ns = 0;
    for (int64_t step = 0; const int64_t pass_ns : passes_ns) {
      writer.add_pass({.run = run,
                       .step = step,
                       .launch = launches.at(step),
                       .start_ns = start_ns,
                       .duration_ns = pass_ns,
                       .scope = step == 0 ? scope : 0});
      start_ns += pass_ns;
      ++step;
    }
  };
  add_run(RunKind::Timed, 950, {100, 200, 600});
  add_run(RunKind::Timed, 1000, {200, 300, 400});
  add_run(RunKind::Timed, 1500, {500, 100, 800});
  add_run(RunKind::Values, 90000, {30000, 30000, 30000});

  const Id hidden_value = writer.add_value(tensor_from_reals(DType::F32, {2, 3}, {1, 2, 3, 4, NAN, 6.5}));
  writer.add_snapshot(10, 0, Moment::Before,
                      writer.add_value(tensor_from_reals(DType::F32, {2, 3}, {1, 2, 3, 4, 5, 6})));
  writer.add_snapshot(10, 1, Moment::After, hidden_value);
  writer.add_snapshot(11, 0, Moment::Before, hidden_value);
  writer.add_snapshot(12, 1, Moment::After,
                      writer.add_value(tensor_from_reals(DType::F32, {2, 3}, {0, 0, 1, 0, 1, 0}), false));
  writer.add_fault({.kind = "nan",
                    .pass = 10,
                    .slot = 1,
                    .element = 4,
                    .node = node,
                    .tensor = "hidden",
                    .index = Shape{1, 1},
                    .count = 1,
                    .operands = {{"x", 5}, {"w", -INFINITY}},
                    .detail = "MatMul has no result for its operands."});
  writer.set_info("examined", "values");
}

inline void write_example(const std::string& path) {
  Writer writer(path);
  write_example(writer);
  writer.finish();
}

}  // namespace wg::capture
