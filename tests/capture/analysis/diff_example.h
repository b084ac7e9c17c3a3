// Captures that are spelled out pass by pass, for the tests of the diff, its command and its view.
#pragma once

#include <functional>
#include <map>

#include "capture/store/writer.h"

namespace wg::capture {

struct PassWork {
  std::string name;
  double duration_ns = 10'000;
  std::vector<double> result = {3, 4};
  std::vector<std::string> nodes;  // Besides the one of its name.
  std::string code = "void main() {}\n";
  std::vector<double> input = {1};
  int64_t grid = 1;
  int64_t queue = 0;
};

struct Making {
  int64_t runs = 20;
  bool keep_bytes = true;
  bool finish = true;
  std::string stage = "glsl";
  // Turns a true duration into a measured one.
  std::function<double(double)> measure = [](double duration_ns) { return duration_ns; };
};

inline Id add_reals(Writer& writer, const std::vector<double>& reals, bool keep_bytes) {
  return writer.add_value(tensor_from_reals(DType::F32, {std::ssize(reals)}, reals), keep_bytes);
}

inline Id add_kernel_of(Writer& writer, const PassWork& work, const Making& making) {
  const Id kernel = writer.add_kernel({.name = work.name, .api = making.stage == "glsl" ? "vulkan" : "cuda"});
  writer.add_code(kernel, {making.stage, work.code});
  return kernel;
}

// A group for each work, which reads the input "x" and writes "NAME.out". The last is the model's output.
inline void write_model(const std::string& path, const std::vector<PassWork>& works, const Making& making = {}) {
  Writer writer(path);
  std::map<std::string, Id> nodes;
  std::vector<Id> launches;
  const Id x = writer.add_tensor({.name = "x", .kind = "input"});
  for (const PassWork& work : works) {
    Group group{.name = work.name, .kind = "matmul"};
    std::vector<std::string> names = work.nodes;
    names.push_back(work.name);
    for (const std::string& name : names) {
      if (!nodes.contains(name)) nodes[name] = writer.add_node({.name = name});
      group.nodes.push_back(nodes[name]);
    }
    const Id out =
        writer.add_tensor({.name = work.name + ".out", .kind = &work == &works.back() ? "output" : "activation"});
    launches.push_back(
        writer.add_launch({.group = writer.add_group(group),
                           .kernel = add_kernel_of(writer, work, making),
                           .name = work.name,
                           .bindings = writer.add_bindings({{.slot = 0, .role = "input", .tensor = x},
                                                            {.slot = 1, .role = "output", .tensor = out}})}));
  }
  for (int64_t i = 0; i <= making.runs; ++i) {
    const bool is_timed = i < making.runs;
    const Id run = writer.add_run(is_timed ? RunKind::Timed : RunKind::Values, 0);
    int64_t total_ns = 0;
    for (int64_t step = 0; step < std::ssize(works); ++step) {
      const auto duration_ns = static_cast<int64_t>(making.measure(works[step].duration_ns));
      const Id pass = writer.add_pass({0, run, step, launches[step], 0, total_ns, duration_ns});
      total_ns += duration_ns;
      if (is_timed) continue;
      writer.add_snapshot(pass, 0, Moment::Before, add_reals(writer, works[0].input, making.keep_bytes));
      writer.add_snapshot(pass, 1, Moment::After, add_reals(writer, works[step].result, making.keep_bytes));
    }
    writer.set_run_duration(run, total_ns);
    if (is_timed) writer.add_run(RunKind::Uninstrumented, total_ns);
  }
  if (making.finish) writer.finish();
}

// One recorded run, with no nodes and no tensors. The pass of work i has the id i + 1.
inline void write_recording(const std::string& path, const std::vector<PassWork>& works, const Making& making = {}) {
  Writer writer(path);
  const Id run = writer.add_run(RunKind::Recorded, 0);
  std::map<std::pair<std::string, int64_t>, Id> launches;
  for (int64_t step = 0; step < std::ssize(works); ++step) {
    const PassWork& work = works[step];
    Id& launch = launches[{work.name, work.grid}];
    if (launch == 0) {
      launch = writer.add_launch(
          {.group = writer.add_group({.name = work.name}),
           .kernel = add_kernel_of(writer, work, making),
           .grid = {work.grid},
           .bindings = writer.add_bindings({{.slot = 0, .role = "input"}, {.slot = 1, .role = "output"}})});
    }
    const Id pass =
        writer.add_pass({0, run, step, launch, work.queue, 0, static_cast<int64_t>(making.measure(work.duration_ns))});
    if (work.result.empty()) continue;
    writer.add_snapshot(pass, 0, Moment::Before, add_reals(writer, work.input, making.keep_bytes));
    writer.add_snapshot(pass, 1, Moment::After, add_reals(writer, work.result, making.keep_bytes));
  }
  writer.finish();
}

}  // namespace wg::capture
