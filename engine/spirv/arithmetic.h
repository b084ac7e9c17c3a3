// What is known of the result of an instruction that touches no memory, given what is known of its operands.
#pragma once

#include <functional>

#include "engine/spirv/lanes.h"

namespace wg::spirv {

class Arithmetic {
 public:
  // Gives the value of an id, which is empty where it has none.
  using Lookup = std::function<const Value&(uint32_t)>;

  Arithmetic(const Module& module, Lanes& lanes, Expressions& expressions, ByteFlow& flow)
      : module_(module), lanes_(lanes), expressions_(expressions), flow_(flow) {}

  // Constants too. An instruction that is not known gives `computed`.
  Value evaluate(const Instruction& at, const Lookup& value_of);
  // A value that arithmetic made.
  Value computed(uint32_t type);
  Lane computed(Lane lane);
  // One that was read from memory. Its bytes are its own, so that they can learn what the code takes them for.
  Lane loaded(Lane lane);
  // The bytes of either one, with the first one's type and number.
  Lane join(Lane first, const Lane& second);
  // Lays the bytes of one value, over and over, onto the lanes of another.
  Value bitcast(const Value& from, Value to);

 private:
  Value evaluate_composite(const Instruction& at, const Lookup& value_of);
  Value evaluate_extended(const Instruction& at, const Lookup& value_of);
  // `operands` are the matching lanes of the instruction's first four.
  Lane evaluate_integer(uint32_t op, Lane result, const std::array<Lane, 4>& operands);
  Lane evaluate_float(uint32_t op, const Lane& result, const std::array<Lane, 4>& operands);
  Expression number_of(uint32_t op, const Lane& result, const Lane& left, const Lane& right);

  Lane constant(Lane lane, uint64_t bits);
  Lane carry(const Lane& result, std::initializer_list<std::pair<Lane, ByteFlow::Step>> operands);
  Lane convert_float(const Lane& from, Lane result);
  Lane shift(const Lane& from, const Range& bits, bool is_left, Lane result);
  Lane mask(uint32_t op, const Lane& from, uint64_t bits, Lane result);
  Lane combine_bits(uint32_t op, const Lane& left, const Lane& right, Lane result);
  Lane scramble(const Lane& first, const Lane& second, Lane result);

  const Module& module_;
  Lanes& lanes_;
  Expressions& expressions_;
  ByteFlow& flow_;
};

}  // namespace wg::spirv
