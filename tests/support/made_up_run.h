// Writes a recording pass by pass, on a device with an H100's limits and ceilings that are round numbers.
#pragma once

#include "capture/store/writer.h"

namespace wg {

inline constexpr int64_t kUs = 1000;
inline constexpr int64_t kMs = 1'000'000;

class MadeUpRun {
 public:
  using Id = capture::Id;
  using Counters = std::vector<std::pair<const char*, double>>;

  struct Shape {
    int64_t blocks = 100'000;
    int64_t threads = 256;
    int64_t registers = 32;
    int64_t shared_bytes = 0;
    int64_t local_bytes = 0;
    bool matrix_units = false;
  };

  // 1,000 bytes, 10,000 fp32 FLOPs or 100,000 tensor FLOPs in a nanosecond, on 100 multiprocessors.
  explicit MadeUpRun(const std::string& path) : writer(path) {
    for (const auto& [key, value] : {std::pair{"ceiling_bytes_per_second", "1000000000000"},
                                     {"ceiling_fp32_flops_per_second", "10000000000000"},
                                     {"ceiling_tensor_flops_per_second", "100000000000000"},
                                     {"multiprocessors", "100"},
                                     {"threads_per_multiprocessor", "2048"},
                                     {"registers_per_multiprocessor", "65536"},
                                     {"shared_bytes_per_multiprocessor", "233472"},
                                     {"blocks_per_multiprocessor", "32"},
                                     {"reserved_shared_bytes_per_block", "1024"}})
      writer.set_info(key, value);
  }

  Id launch(const std::string& name, const Shape& shape, const capture::Group& group = {}) {
    capture::Kernel kernel{
        .name = name,
        .api = "cuda",
        .workgroup = {shape.threads},
        .properties = {
            {"registers", shape.registers}, {"shared_bytes", shape.shared_bytes}, {"local_bytes", shape.local_bytes}}};
    if (shape.matrix_units) kernel.properties.emplace_back("matrix_units", 1);
    return writer.add_launch(
        {.group = writer.add_group(group), .kernel = writer.add_kernel(kernel), .name = name, .grid = {shape.blocks}});
  }

  // Each of the next three starts at `now_ns` and moves it on. Every pass has a call of its own.
  Id pass(Id launch, int64_t duration_ns, bool disturbed = false) {
    now_ns += duration_ns;
    ++calls_;
    return writer.add_pass({.run = run(),
                            .step = calls_ - 1,
                            .launch = launch,
                            .start_ns = now_ns - duration_ns,
                            .duration_ns = duration_ns,
                            .disturbed = disturbed,
                            .correlation = calls_});
  }
  // Reading counters takes far longer than the kernel does.
  Id counted_pass(Id launch, const Counters& counters) {
    const Id id = pass(launch, 50'000'000, true);
    for (const auto& [name, value] : counters) writer.add_counter(id, name, value);
    return id;
  }
  // A "launch" is that of the next pass.
  void event(const char* kind, int64_t duration_ns, int64_t bytes = 0) {
    writer.add_event({run(), kind, kind, 0, now_ns, duration_ns, bytes, calls_ + 1});
    now_ns += duration_ns;
  }

  capture::Writer writer;
  int64_t now_ns = 0;

 private:
  Id run() { return run_ != 0 ? run_ : run_ = writer.add_run(capture::RunKind::Recorded, 0); }

  Id run_ = 0;
  int64_t calls_ = 0;
};

// Passes 1 to 3 have counters, and take 400, 200 and 100 µs: "stream" at 80% of the memory ceiling, "<b>gemm</b>" at
// 70% of the tensor ceiling, and "chase" at 10% of the memory ceiling. Pass 4, "plain", has none, and takes 20 µs.
inline void write_counted_capture(const std::string& path) {
  MadeUpRun run(path);
  const auto add = [&](const char* name, double duration_ns, double bytes, const char* unit, double flops) {
    run.counted_pass(run.launch(name, {}), {{"duration_ns", duration_ns},
                                            {"dram_read_bytes", bytes * 0.75},
                                            {"dram_write_bytes", bytes * 0.25},
                                            {"l2_hit_percent", 25},
                                            {unit, flops}});
  };
  add("stream", 400'000, 320e6, "fp32_flops", 80e6);
  add("<b>gemm</b>", 200'000, 20e6, "tensor_flops", 14e9);
  add("chase", 100'000, 10e6, "fp32_flops", 20e6);
  run.pass(run.launch("plain", {}), 20'000);
  run.writer.finish();
}

}  // namespace wg
