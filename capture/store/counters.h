// The hardware counters that were read for some passes.
#pragma once

#include <array>

#include "capture/store/reader.h"

namespace wg::capture {

// Each is NaN where the device did not give it.
struct Counters {
  double duration_ns = NAN;  // Of the kernel while it was being counted.
  double dram_read_bytes = NAN;
  double dram_write_bytes = NAN;
  double l2_hit_percent = NAN;
  double occupancy_percent = NAN;
  double sm_percent = NAN;
  double tensor_percent = NAN;
  double fp32_flops = NAN;
  double tensor_flops = NAN;
  double tensor_flops_as_fp16 = NAN;  // TF32's count twice, and those of 8 bits half.
};

struct CounterField {
  std::string_view name;  // As in the `counters` view.
  double Counters::*value;
};

inline constexpr std::array<CounterField, 10> kCounterFields{
    {{"duration_ns", &Counters::duration_ns},
     {"dram_read_bytes", &Counters::dram_read_bytes},
     {"dram_write_bytes", &Counters::dram_write_bytes},
     {"l2_hit_percent", &Counters::l2_hit_percent},
     {"occupancy_percent", &Counters::occupancy_percent},
     {"sm_percent", &Counters::sm_percent},
     {"tensor_percent", &Counters::tensor_percent},
     {"fp32_flops", &Counters::fp32_flops},
     {"tensor_flops", &Counters::tensor_flops},
     {"tensor_flops_as_fp16", &Counters::tensor_flops_as_fp16}}};

struct CountedPass {
  Id pass = 0;
  Id launch = 0;
  Counters counters;
};

bool has_counters(const Reader& reader);
// In order of pass. Counters of other names, and values that no device can give, are left out.
std::vector<CountedPass> read_counters(const Reader& reader);

}  // namespace wg::capture
