// Runs a program's groups through the float64 reference, in host buffers that follow the same memory plan.
#include <algorithm>
#include <chrono>

#include "engine/base/error.h"
#include "engine/gpu/runner.h"
#include "engine/reference/reference.h"

namespace wg {
namespace {

class ReferenceRunner : public Runner {
 public:
  explicit ReferenceRunner(Program program) : Runner(std::move(program)), buffers_(program_.buffers.size()) {
    for (const ProgramTensor& tensor : program_.tensors) {
      if (tensor.kind > TensorKind::Weight)
        buffers_[tensor.range.buffer].resize(program_.buffers[tensor.range.buffer].size);
    }
  }

  RunTimes run(bool time_each) override {
    RunTimes times = observe({}, {});
    if (!time_each) times.passes.clear();
    return times;
  }

  RunTimes observe(std::span<const Probe> probes, const Observer& observer) override {
    const auto start = std::chrono::steady_clock::now();
    const auto now_ns = [&] { return std::chrono::nanoseconds(std::chrono::steady_clock::now() - start).count(); };
    size_t next = 0;
    const auto look = [&](int step, bool after) {
      for (; next < probes.size() && probes[next].step == step && probes[next].after == after; ++next) {
        const Tensor tensor = read(program_.tensors[probes[next].tensor]);
        observer.stats(next, compute_stats(tensor));
        if (probes[next].wants_bytes) observer.bytes(next, tensor.bytes.span);
      }
    };
    RunTimes times;
    for (int step = 0; step < std::ssize(program_.passes); ++step) {
      look(step, false);
      const int64_t start_ns = now_ns();
      execute(program_.passes[step]);
      times.passes.push_back({start_ns, now_ns() - start_ns});
      look(step, true);
    }
    times.duration_ns = now_ns();
    return times;
  }

  void run_steps(int first, int end) override {
    for (int step = first; step < end; ++step) execute(program_.passes[step]);
  }

  Figures count_step(int /*step*/) override { throw bad_input("the reference has no counters"); }

  std::vector<std::byte> read_range(const BufferRange& range) override {
    return {place_of(range).begin(), place_of(range).end()};
  }

  void write_range(const BufferRange& range, ByteSpan bytes) override {
    std::ranges::copy(bytes, place_of(range).begin());
  }

 private:
  std::span<std::byte> place_of(const BufferRange& range) {
    return std::span(buffers_[range.buffer]).subspan(range.offset, range.size);
  }

  Tensor view(const ProgramTensor& tensor) {
    if (tensor.kind <= TensorKind::Weight) return program_.given.at(tensor.value);
    return {tensor.stored.dtype, program_.plan.graph[tensor.value].shape, {place_of(tensor.range), nullptr}};
  }

  void execute(const ProgramPass& pass) {
    const ProgramTensor& output = program_.tensors[pass.tensors.back()];
    TensorMap known;
    for (const int index : pass.tensors) {
      if (index != pass.tensors.back()) known[program_.tensors[index].value] = view(program_.tensors[index]);
    }
    const Tensor result = convert(evaluate(program_.plan.definition, known, {output.value})[0], output.stored.dtype);
    std::ranges::copy(result.bytes.span, place_of(output.range).begin());
  }

  std::vector<std::vector<std::byte>> buffers_;  // inputs and weights are read where they lie
};

}  // namespace

std::unique_ptr<Runner> make_reference_runner(Program program, const DeviceInfo& info) {
  require_memory(program, info);
  return std::make_unique<ReferenceRunner>(std::move(program));
}

}  // namespace wg
