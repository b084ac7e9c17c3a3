// A value of any type as a row of scalars, and where each of them lies in a buffer.
#pragma once

#include "engine/spirv/byte_flow.h"
#include "engine/spirv/expressions.h"

namespace wg::spirv {

// One scalar of a value, with what is known of it.
struct Lane {
  std::string_view dtype;  // "f32", "u8", "pointer"; empty for a bool
  uint8_t size = 0;
  bool is_float = false;
  bool is_in_array = false;  // It stands for that scalar of every element.
  Expression number = 0;
  std::array<ByteFlow::Byte, 8> bytes{};

  ByteFlow::Byte top() const { return size == 0 ? 0 : bytes[size - 1]; }
  IntegerType integer_type(bool is_signed) const {
    return {static_cast<uint8_t>(size == 0 ? 64 : 8 * size), is_signed};
  }
};

using Value = std::vector<Lane>;

// The strides of a matrix are told by the struct that holds it.
struct MatrixLayout {
  int64_t column_stride = 0;
  int64_t row_stride = 0;  // 0 where a column's scalars lie side by side
};

// One step of an index into a composite type.
struct Part {
  uint32_t type = 0;
  size_t first_lane = 0;
  int64_t offset = 0;
  MatrixLayout matrix;
};

struct Elements {
  uint32_t type = 0;
  int64_t count = 0;  // 0 for an array of unknown length
  int64_t stride = 0;
  size_t lane_stride = 0;  // 0 for an array, whose elements share their lanes
};

class Lanes {
 public:
  struct Placed {
    size_t lane;
    int64_t offset;
  };

  explicit Lanes(const Module& module) : module_(module) {}

  // A value of which only the types are known. It is cut short where a type has too many lanes.
  const Value& blank(uint32_t type, int depth = 0);
  Part member(const Part& structure, uint32_t index);
  // Of a vector, a matrix or an array.
  Elements elements(const Part& whole);
  // Every scalar of a part, with its offset. False where there are too many.
  bool place(const Part& part, std::vector<Placed>& placed, int depth = 0);

 private:
  const Module& module_;
  std::unordered_map<uint32_t, Value> blanks_;
};

}  // namespace wg::spirv
