// One call of Ascend's load_gm_to_ca, and the facts about it that Huawei publishes. Nothing here has met hardware.
#pragma once

#include <array>
#include <string>

#include "engine/tensor/dtype.h"

namespace wg::tiles {

inline constexpr std::string_view kModelNotice =
    "A model of an Ascend 910B1 core, from Huawei's documents; not run on hardware.";

inline constexpr int64_t kFractalBytes = 512;
inline constexpr int64_t kFractalRows = 16;
inline constexpr int64_t kSlots = 128;  // Fractals that L0A holds.
inline constexpr int64_t kMostRepeats = 255;
inline constexpr int64_t kMostIndex = 65535;  // Of baseIdx and the strides.

struct ElementType {
  DType dtype;
  std::string_view name;  // In C.
};
inline constexpr std::array<ElementType, 7> kTypes = {{{DType::F16, "half"},
                                                       {DType::BF16, "bfloat16_t"},
                                                       {DType::F32, "float"},
                                                       {DType::I8, "int8_t"},
                                                       {DType::U8, "uint8_t"},
                                                       {DType::I32, "int32_t"},
                                                       {DType::U32, "uint32_t"}}};

// Empty for a type that is not one of the seven.
std::string_view c_name_of(DType dtype);
// One of the seven by its C name, with or without the "_t".
std::optional<DType> find_type(std::string_view name);
// The same, or by its name in captures. Throws, naming the seven.
DType read_type(std::string_view name);

inline int64_t element_bytes(DType dtype) { return bits_of(dtype) / 8; }
inline int64_t fractal_columns(DType dtype) { return kFractalBytes / kFractalRows / element_bytes(dtype); }

// The values are the numbers of arguments.
enum class Form { Short = 6, Long = 8, LongWithWait = 9 };

// Fields are as they were written, so they may be out of range.
struct Call {
  Form form = Form::Short;
  DType dtype = DType::F16;
  int64_t dst_bytes = 0;  // From the start of L0A.
  int64_t src_bytes = 0;  // From the start of the operand in global memory.
  int64_t base_index = 0;
  int64_t repeat = 0;
  int64_t src_stride = 0;
  int64_t dst_gap = 0;
  int64_t sid = 0;
  int64_t wait = 0;
  int64_t mode = 0;  // 0 is inc, and 1 dec.

  // Where step i reads and writes, given fields in range and aligned pointers.
  int64_t fractal(int64_t i) const {
    return src_bytes / kFractalBytes + base_index + (mode == 0 ? i : -i) * src_stride;
  }
  int64_t slot(int64_t i) const { return dst_bytes / kFractalBytes + i * (dst_gap + 1); }
};

// As a statement of C on the pointers `dst` and `src`.
std::string format_call(const Call& call);

// Huawei's table, linear between its entries and level after the last.
double bytes_per_cycle(int64_t repeat);

struct Cost {
  int64_t calls = 0;
  int64_t bytes = 0;
  double cycles = 0;  // Of the MTE2 pipe, with no overlap between calls.

  void add(const Cost& other, int64_t times = 1);
};
Cost cost_of(const Call& call);
// "2 calls, 3.00 KiB, 83 modelled MTE2 cycles (37.1 B a cycle)".
std::string describe(const Cost& cost);

}  // namespace wg::tiles
