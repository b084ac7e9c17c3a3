// What is known of a thread's registers and predicates at one instruction, over all paths that lead to it.
#pragma once

#include <array>
#include <map>

#include "capture/recorders/cuda/sass/value.h"

namespace wg::cuda_recorder::sass {

class Registers {
 public:
  // As an instruction under that guard sees it.
  const Value& read(int64_t number, const Predicate& guard) const;
  void write(int64_t number, const Value& value, const Predicate& guard);

  // Nothing where it may be either.
  std::optional<bool> test(const Predicate& predicate) const;
  void set(int predicate, std::optional<bool> truth);
  // After an instruction that may have written anything.
  void forget_bits();

  // Makes this stand for both. Returns whether it changed.
  bool merge(const Registers& other);

  std::map<int64_t, Value> stack;  // spilled words, by their offset from the stack pointer

 private:
  // Short branches become runs of instructions under one guard, which see each other's results and no older ones.
  struct GuardedValue {
    Predicate guard;
    Value value;
  };

  std::array<Value, kRegisterCount> values_;
  std::map<int64_t, GuardedValue> guarded_;  // by register
  std::array<std::optional<bool>, Predicate::kCount> predicates_;
};

}  // namespace wg::cuda_recorder::sass
