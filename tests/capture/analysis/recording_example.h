// A small recording with known figures, for the tests of the analysis, the command line and the window.
#pragma once

#include <array>

#include "capture/store/writer.h"

namespace wg::capture {

// | Pass | Kernel, grid | Queue    | Start, time (ns) | Reads      | Writes      |
// | 1    | scale, 4     | stream 1 | 1000, 100        | arena 0+32 | arena 64+32 |
// | 2    | sum, 1       | stream 2 | 1200, 300        | arena 80+8 | total       |
// | 3    | scale, 4     | stream 1 | 2000, disturbed  | as pass 1  | as pass 1   |
// | 4    | scale, 8     | stream 1 | 8000, 400        | arena 0+32 | arena 32+32 |
// | 5    | sum, 1       | stream 2 | 8500, 50         | as pass 2  | total       |
//
// Pass n is launched by the thread at 100 n. Pass 3 alone has values: 16 zeros, guessed to be bf16, of which it sets
// elements 10 and 11 to 1.5 and -2.
inline void write_recording_example(const std::string& path) {
  Writer writer(path);
  writer.set_info("source", "program");
  writer.set_command("program", {"./app", "two words", "--counters"});
  writer.set_command("command", {"warpglass", "record", "-o", "old.wgcap", "--force", "--code", "--", "./app",
                                 "two words", "--counters"});
  const int64_t thread = writer.add_queue({"thread 7", true});
  const std::array streams{writer.add_queue({"stream 1"}), writer.add_queue({"stream 2"})};
  const Id arena = writer.add_buffer({.name = "arena", .size = 96});
  const Id total = writer.add_buffer({.name = "total", .size = 4});
  const Id scale = writer.add_kernel(
      {.name = "void ns::scale<float>(float*, float*)", .api = "cuda", .workgroup = {32, 1, 1}, .short_name = "scale"});
  const Id sum = writer.add_kernel({.name = "sum", .api = "cuda"});
  const Id layer = writer.add_group({.name = "<i>layer</i>", .kind = "label"});
  const auto argument = [](int64_t number) { return Location{.kind = Location::Kind::Argument, .number = number}; };
  const auto add_scale = [&](int64_t grid, int64_t offset) {
    return writer.add_launch(
        {.group = layer,
         .kernel = scale,
         .name = "scale",
         .grid = {grid, 1, 1},
         .arguments = writer.add_arguments({.bytes = "x", .values = {{"n", "16"}, {"factor", "0.5"}}}),
         .bindings = writer.add_bindings({{0, "input", arena, 0, 32, 0, false, argument(0), "from"},
                                          {1, "output", arena, offset, 32, 0, true, argument(1), "to"}})});
  };
  const Id small = add_scale(4, 64);
  const Id adds =
      writer.add_launch({.group = writer.add_group({.name = "sum", .kind = "kernel"}),
                         .kernel = sum,
                         .name = "sum",
                         .bindings = writer.add_bindings({{0, "input", arena, 80, 8}, {1, "output", total, 0, 4}})});
  const Id large = add_scale(8, 32);

  const Id run = writer.add_run(RunKind::Recorded, 8450);
  int64_t step = 0;
  const auto add_pass = [&](Id launch, int64_t start_ns, int64_t duration_ns, bool disturbed = false) {
    const int64_t id = step + 1;
    writer.add_event({run, "launch", "cuLaunchKernel", thread, 100 * id, 20, 0, id});
    writer.add_pass({0, run, step++, launch, streams.at(launch == adds ? 1 : 0), start_ns, duration_ns, disturbed, id});
  };
  add_pass(small, 1000, 100);
  add_pass(adds, 1200, 300);
  add_pass(small, 2000, 5000, true);
  add_pass(large, 8000, 400);
  add_pass(adds, 8500, 50);
  writer.add_event({run, "copy", "host to device", streams[0], 700, 200, 32});
  writer.add_label({run, "<i>layer</i>", 0, 1000, 7400, streams[0]});
  writer.add_loss({"graph_launch", 2, "launches inside graphs cannot be read"});

  const auto add_snapshot = [&](int64_t slot, Moment moment, const std::vector<double>& elements) {
    const Tensor tensor = tensor_from_reals(DType::BF16, {16}, elements);
    const Id value =
        writer.add_value({.dtype = DType::BF16, .shape = {16}, .stats = compute_stats(tensor), .is_guess = true});
    writer.append_bytes(value, tensor.bytes.span);
    writer.add_snapshot(3, slot, moment, value);
  };
  std::vector<double> elements(16);
  add_snapshot(0, Moment::Before, std::vector<double>(16, 3));
  add_snapshot(1, Moment::Before, elements);
  elements[10] = 1.5;
  elements[11] = -2;
  add_snapshot(1, Moment::After, elements);
  writer.add_change(3, 1, {20, 4});
  writer.finish();
}

}  // namespace wg::capture
