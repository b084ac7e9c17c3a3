// A capture whose groups say what they compute.
#pragma once

#include "tests/support/made_up_run.h"

namespace wg {

// Pass 1 is "attention": [2, 3, 20, 8] by [2, 3, 8, 40], and that by [2, 3, 40, 8]. Pass 2 is "conv": [2, 6, 9, 9] by
// [4, 3, 3, 3] in two groups. Pass 3 is "relu". The terms are f32, however the tensors are stored.
inline void write_matmuls_capture(const std::string& path, DType stored = DType::F16) {
  MadeUpRun run(path);
  const capture::Id buffer = run.writer.add_buffer({0, "memory", 1 << 20});
  capture::Id group = 0;
  int tensors = 0;
  const auto add = [&](const std::string& name, std::vector<capture::Term> terms) {
    for (capture::Term& term : terms) {
      if (term.primitive != "input" && &term != &terms.back()) continue;
      term.tensor = run.writer.add_tensor({0, "t" + std::to_string(++tensors), "activation", stored, term.shape, buffer,
                                           0, size_in_bytes(stored, element_count(term.shape))});
    }
    run.pass(run.launch(name, {}, {.name = name, .kind = name}), 3000 - 500 * group);
    run.writer.add_definition(++group, terms);
  };
  const auto input = [](const Shape& shape) { return capture::Term{.primitive = "input", .shape = shape}; };
  add("attention", {input({2, 3, 20, 8}),
                    input({2, 3, 8, 40}),
                    input({2, 3, 40, 8}),
                    {"matmul", {}, {0, 1}, DType::F32, {2, 3, 20, 40}},
                    {"matmul", {}, {3, 2}, DType::F32, {2, 3, 20, 8}}});
  add("conv",
      {input({2, 6, 9, 9}), input({4, 3, 3, 3}), {"conv", {2, 0, 1, 1, 1, 1, 0, 0}, {0, 1}, DType::F32, {2, 4, 7, 7}}});
  add("relu", {input({8}), {"relu", {}, {0}, DType::F32, {8}}});
  run.writer.finish();
}

}  // namespace wg
