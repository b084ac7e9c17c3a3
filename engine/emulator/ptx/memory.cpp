// Moves, loads, stores, atomics, fences and the conversion of addresses.
#include <algorithm>

#include "engine/emulator/ptx/lowering.h"

namespace wg::emulator::ptx {
namespace {

// A copy of the register, if the instruction writes it before it is done reading it.
Reg kept_from(Lowering& at, Reg reg, const std::vector<Symbol>& written) {
  const bool is_written = written.size() > 1 && std::ranges::count(written, reg, &Symbol::reg) > 0;
  return is_written ? at.compute(Op::Move, Type::U64, reg) : reg;
}

void lower_move(Lowering& at) {
  const bool is_vector = at.take_vector_length() > 1;
  const Type type = at.take_type();
  const std::vector<Symbol> results = at.destinations(0);
  std::vector<Reg> values = at.sources(at.operand(1), type);
  const auto parts = static_cast<int>(std::max(results.size(), values.size()));
  if (results.size() == values.size()) {
    for (Reg& value : values) value = kept_from(at, value, results);
    for (int i = 0; i < parts; ++i) at.assign(results[i].reg, {.op = Op::Move, .type = type, .a = values[i]});
    return;
  }
  if (is_vector || std::min(results.size(), values.size()) > 1 || bytes_of(type) % parts != 0)
    at.fail("has vectors of unlike lengths");
  const Type part = integer_type(bytes_of(type) / parts);
  if (results.size() == 1) return at.pack(results[0].reg, part, values);
  const Reg whole = kept_from(at, values[0], results);
  const uint64_t bits = bits_of(part);
  for (int i = 0; i < parts; ++i)
    at.assign(results[i].reg, {.op = Op::Extract,
                               .type = integer_type(bytes_of(type)),
                               .a = whole,
                               .b = at.constant(i * bits),
                               .c = at.constant(bits)});
}

// Its flags. A cache policy is one more operand.
uint16_t take_ordering(Lowering& at) {
  constexpr uint16_t kOrdered = kCoherent | kOrders;
  constexpr uint16_t kFlags[] = {0, kVolatile, kCoherent, kOrdered, kOrdered, kOrdered};
  at.take_any({"cta", "cluster", "gpu", "sys"});
  if (at.take("L2::cache_hint")) at.operand(at.operand_count() - 1);
  at.take_any({"ca", "cg", "cs", "lu", "cv", "wb", "wt"});
  at.ignore({"L1::", "L2::", "nc", "mmio", "noftz"});
  return kFlags[at.take_any({"weak", "volatile", "relaxed", "acquire", "release", "acq_rel"}).value_or(0)];
}

Instruction access_of(Op op, Type type, uint16_t flags, const Address& address, size_t element) {
  const auto offset = static_cast<int64_t>(address.offset + element * bytes_of(type));
  return {.op = op, .type = type, .space = address.space, .flags = flags, .a = address.base, .immediate = offset};
}

void check_length(Lowering& at, size_t length) {
  if (length != static_cast<size_t>(at.take_vector_length())) at.fail("has a vector of another length");
}

void lower_load(Lowering& at) {
  const uint16_t flags = take_ordering(at);
  const Type type = at.take_type();
  const std::vector<Symbol> results = at.destinations(0);
  check_length(at, results.size());
  Address address = at.address(1, at.take_space());
  address.base = kept_from(at, address.base, results);
  for (size_t i = 0; i < results.size(); ++i)
    at.assign_extended(results[i], access_of(Op::Load, type, flags, address, i));
}

void lower_store(Lowering& at) {
  const uint16_t flags = take_ordering(at);
  const Type type = at.take_type();
  const Address address = at.address(0, at.take_space());
  const std::vector<Reg> values = at.sources(at.operand(1), type);
  check_length(at, values.size());
  for (size_t i = 0; i < values.size(); ++i) at.emit(access_of(Op::Store, type, flags, address, i)).b = values[i];
}

// atom and red. Each element of a vector or a pair is an atomic of its own.
void lower_atomic(Lowering& at) {
  using enum Combine;
  constexpr Combine kCombines[] = {Add, Minimum,  Maximum,         And,       Or,
                                   Xor, Exchange, CompareExchange, Increment, Decrement};
  const Combine how = kCombines[at.take_one({"add", "min", "max", "and", "or", "xor", "exch", "cas", "inc", "dec"})];
  const uint16_t flags = take_ordering(at) & kOrders;
  const Format format = at.take_format();
  const std::vector<Symbol> results = at.name() == "atom" ? at.destinations(0) : std::vector<Symbol>();
  size_t next = results.empty() ? 0 : 1;
  Address address = at.address(next++, at.take_space());
  address.base = kept_from(at, address.base, results);
  const Reg expected = how == CompareExchange ? at.source(next++, format.type) : 0;
  const std::vector<Reg> values = at.sources(at.operand(next), format.whole());
  check_length(at, values.size());
  if (!results.empty() && results.size() != values.size()) at.fail("has vectors of unlike lengths");

  for (size_t i = 0; i < values.size(); ++i) {
    std::vector<Reg> olds;
    for (int half = 0; half < format.count; ++half) {
      Instruction atomic = access_of(Op::Atomic, format.type, flags, address, i * format.count + half);
      atomic.mode = mode_of(how);
      atomic.b = at.element(values[i], format, half);
      atomic.c = expected;
      if (!results.empty()) atomic.result = format.count == 1 ? results[i].reg : at.kernel().builder.new_register();
      olds.push_back(at.emit(atomic).result);
    }
    if (!results.empty() && format.count > 1) at.pack(results[i].reg, format.type, olds);
  }
}

void lower_fence(Lowering& at) {
  if (!at.take("proxy")) {
    at.emit({Op::Fence});
  } else if (!at.take_starting("async").empty() && !at.has("global")) {
    at.emit_action({}, [](Subgroup& warp, Mask /*lanes*/) { warp.proxy_fence(); });
  }
  at.ignore_the_rest();
}

void lower_convert_address(Lowering& at) {
  const bool to_space = at.take("to");
  const Space space = at.take_space();
  const Type type = at.take_type();
  const uint64_t window = space == Space::Global ? 0 : window_of(space);
  at.assign(at.destination(0),
            {.op = Op::Add, .type = type, .a = at.source(1, type), .b = at.constant(to_space ? -window : window)});
}

// Constants lie in global memory here, so the two cannot be told apart.
void lower_is_in_space(Lowering& at) {
  if (at.has("const")) throw Lacking{};
  const Space space = at.take_space();
  const Reg address = at.source(1, Type::U64);
  if (space == Space::Global)
    return at.assign(at.destination(0), comparison(Type::U64, kLess, address, at.constant(window_of(Space::Shared))));
  const Reg offset = at.compute(Op::Subtract, Type::U64, address, at.constant(window_of(space)));
  at.assign(at.destination(0), comparison(Type::U64, kLess, offset, at.constant(kWindowBytes)));
}

// mapa and getctarank, where the only block is this one.
void lower_map_to_block(Lowering& at) {
  at.require_lone_block();
  const Type type = at.take_type();
  at.assign(at.destination(0), {.op = Op::Move, .type = type, .a = at.name() == "mapa" ? at.source(1, type) : 0});
  at.ignore_the_rest();
}

void lower_cache_policy(Lowering& at) {
  at.assign(at.destination(0), {.op = Op::Move, .type = Type::U64});
  at.ignore_the_rest();
}

// What changes only the timing.
void lower_hint(Lowering& at) { at.ignore_the_rest(); }

}  // namespace

Lowerers memory_lowerers() {
  return {{"mov", lower_move},
          {"ld", lower_load},
          {"ldu", lower_load},
          {"st", lower_store},
          {"atom", lower_atomic},
          {"red", lower_atomic},
          {"membar", lower_fence},
          {"fence", lower_fence},
          {"cvta", lower_convert_address},
          {"isspacep", lower_is_in_space},
          {"mapa", lower_map_to_block},
          {"getctarank", lower_map_to_block},
          {"createpolicy", lower_cache_policy},
          {"prefetch", lower_hint},
          {"prefetchu", lower_hint},
          {"applypriority", lower_hint},
          {"discard", lower_hint},
          {"nanosleep", lower_hint},
          {"pmevent", lower_hint},
          {"setmaxnreg", lower_hint},
          {"griddepcontrol", lower_hint}};
}

}  // namespace wg::emulator::ptx
