// Comparisons, tests of floats, and choices.
#include <cmath>

#include "engine/emulator/ptx/lowering.h"

namespace wg::emulator::ptx {
namespace {

// What set and setp share: "lt.and.ftz ... a, b, c".
class Test {
 public:
  Test(Lowering& at, Format format) : at_(at), format_(format) {
    // The floats' tests stand at their own Relation bits.
    const int position = at.take_one({"", "lt", "eq", "le", "gt", "ne", "ge", "num", "nan", "ltu", "equ", "leu", "gtu",
                                      "neu", "geu", "lo", "ls", "hi", "hs"});
    constexpr int kFirstUnsigned = 15;
    constexpr uint8_t kUnsignedRelations[] = {kLess, kLess | kEqual, kGreater, kGreater | kEqual};
    const uint8_t relations = position < kFirstUnsigned ? position : kUnsignedRelations[position - kFirstUnsigned];
    compare_ = comparison(format.type, relations, at.source(1, format.whole()), at.source(2, format.whole()));
    if (at.take("ftz")) compare_.flags |= kFlush;
    if (const std::optional<int> joiner = at.take_any({"and", "or", "xor"})) {
      constexpr Op kJoiners[] = {Op::And, Op::Or, Op::Xor};
      join_ = {.op = kJoiners[*joiner], .type = Type::Bool, .b = at.source(3, Type::Bool)};
    }
  }

  // The last instruction of the test of one element.
  Instruction of_element(int index, bool is_inverted = false) {
    Instruction compare = compare_;
    compare.a = at_.element(compare.a, format_, index);
    compare.b = at_.element(compare.b, format_, index);
    if (is_inverted) compare.mode ^= kLess | kEqual | kGreater | kUnordered;
    if (join_.op == Op::Nop) return compare;
    Instruction join = join_;
    join.a = at_.compute(compare);
    return join;
  }

 private:
  Lowering& at_;
  Format format_;
  Instruction compare_;
  Instruction join_;
};

// Of a pair of results, the second is the test of the second element, or else the opposite test.
void lower_set_predicate(Lowering& at) {
  const Format format = at.take_format();
  Test test(at, format);
  const auto [first, second] = at.destination_pair(0);
  const Reg other = second == 0 ? 0 : at.compute(test.of_element(format.count - 1, format.count == 1));
  at.assign(first, test.of_element(0));
  if (second != 0) at.assign(second, {.op = Op::Move, .type = Type::Bool, .a = other});
}

void lower_set(Lowering& at) {
  Type type = at.take_format().type;
  const Format format = at.take_format();
  if (format.count == 2 && !is_float(type)) type = Type::U16;
  Test test(at, format);
  const Reg truth = at.constant(is_float(type) ? from_real(type, 1) : low_bits(bits_of(type)));
  std::vector<Reg> elements(format.count);
  for (int index = 0; index < format.count; ++index)
    elements[index] = at.compute(Op::Select, type, truth, 0, at.compute(test.of_element(index)));
  at.pack(at.destination(0), type, elements);
}

void lower_select(Lowering& at) {
  const Type type = at.take_type();
  Reg condition = 0;
  if (at.name() == "slct") {
    const Type tested = at.take_type();
    Instruction test = comparison(tested, kGreater | kEqual, at.source(3, tested), 0);
    if (at.take("ftz")) test.flags |= kFlush;
    condition = at.compute(test);
  } else {
    condition = at.source(3, Type::Bool);
  }
  at.assign(at.destination(0),
            {.op = Op::Select, .type = type, .a = at.source(1, type), .b = at.source(2, type), .c = condition});
}

void lower_logical_not(Lowering& at) {
  const Type type = at.take_type();
  at.assign(at.destination(0), comparison(type, kEqual, at.source(1, type), 0));
}

// A zero counts as normal.
uint64_t is_of_class(uint64_t bits, uint64_t type, uint64_t /*c*/, int64_t which) {
  const double value = to_real(static_cast<Type>(type), bits);
  const bool is_subnormal = value != 0 && std::abs(value) < (type == mode_of(Type::F32) ? 0x1p-126 : 0x1p-1022);
  const bool classes[] = {std::isfinite(value),
                          std::isinf(value),
                          !std::isnan(value),
                          std::isnan(value),
                          std::isfinite(value) && !is_subnormal,
                          is_subnormal};
  return classes[which];
}

void lower_test_class(Lowering& at) {
  const Type type = at.take_type();
  const int which = at.take_one({"finite", "infinite", "number", "notanumber", "normal", "subnormal"});
  at.assign(at.destination(0),
            at.function(is_of_class, Type::U64, at.source(1, type), at.constant(mode_of(type)), 0, which));
}

}  // namespace

Lowerers comparison_lowerers() {
  return {{"setp", lower_set_predicate}, {"set", lower_set},          {"selp", lower_select},
          {"slct", lower_select},        {"cnot", lower_logical_not}, {"testp", lower_test_class}};
}

}  // namespace wg::emulator::ptx
