#include "engine/emulator/ptx/lowering.h"

#include <algorithm>

#include "engine/base/error.h"

namespace wg::emulator::ptx {
namespace {

using Kind = PtxOperand::Kind;

class ActionCustom : public Custom {
 public:
  ActionCustom(Action action, std::function<Status(Subgroup&, Mask)> run) : run_(std::move(run)) {
    operands = std::move(action.operands);
    results = std::move(action.results);
    flow = action.flow;
    writes_global_memory = action.writes_global_memory;
  }
  Status run(Subgroup& subgroup, Mask lanes) const override { return run_(subgroup, lanes); }

 private:
  std::function<Status(Subgroup&, Mask)> run_;
};

bool mentions(const PtxOperand& operand, std::string_view name) {
  return operand.name == name ||
         std::ranges::any_of(operand.parts, [&](const PtxOperand& part) { return mentions(part, name); });
}

bool is_format(std::string_view word) { return format_named(word).has_value(); }

const PtxOperand& unwrapped(const PtxOperand& operand) {
  return operand.kind == Kind::List && operand.parts.size() == 1 ? operand.parts[0] : operand;
}

}  // namespace

Lowering::Lowering(const Kernel& kernel, const PtxInstruction& instruction)
    : kernel_(kernel), instruction_(instruction), modifiers_(instruction.words.begin() + 1, instruction.words.end()) {
  if (!instruction.guard) return;
  guard_ = destination(*instruction.guard);
  // It must hold for all that the instruction becomes.
  if (operand_count() > 0 && mentions(instruction.operands[0], instruction.guard->name))
    guard_ = kernel.builder.compute({.op = Op::Move, .type = Type::Bool, .flags = kHidden, .a = guard_});
}

void Lowering::finish() const {
  if (!modifiers_.empty()) throw Lacking{};
  if (operands_taken_ < operand_count())
    throw Lacking{fmt::format("{} with {} operands", instruction_.form(), operand_count())};
}

void Lowering::fail(const std::string& problem) const {
  throw bad_input("line {} of the PTX is malformed: {} {}", instruction_.line, instruction_.form(), problem);
}

bool Lowering::has(std::string_view word) const { return std::ranges::count(modifiers_, word) > 0; }

bool Lowering::take(std::string_view word) { return take_any({word}).has_value(); }

std::optional<int> Lowering::take_any(std::initializer_list<std::string_view> words) {
  const auto found = std::ranges::find_first_of(modifiers_, words);
  if (found == modifiers_.end()) return std::nullopt;
  const auto position = static_cast<int>(std::ranges::find(words, *found) - words.begin());
  modifiers_.erase(found);
  return position;
}

int Lowering::take_one(std::initializer_list<std::string_view> words) {
  const std::optional<int> position = take_any(words);
  if (!position) throw Lacking{};
  return *position;
}

void Lowering::ignore(std::initializer_list<std::string_view> starts) {
  for (const std::string_view start : starts)
    std::erase_if(modifiers_, [&](std::string_view word) { return word.starts_with(start); });
}

void Lowering::ignore_the_rest() {
  modifiers_.clear();
  operands_taken_ = operand_count();
}

std::string_view Lowering::take_starting(std::string_view start) {
  const auto found = std::ranges::find_if(modifiers_, [&](std::string_view word) { return word.starts_with(start); });
  const std::string_view word = found == modifiers_.end() ? "" : *found;
  take(word);
  return word;
}

bool Lowering::has_format() const { return std::ranges::any_of(modifiers_, is_format); }

Format Lowering::take_format() {
  const auto found = std::ranges::find_if(modifiers_, is_format);
  if (found == modifiers_.end()) throw Lacking{};
  const Format format = format_named(*found).value_or(Format{});
  modifiers_.erase(found);
  return format;
}

std::optional<Rounding> Lowering::take_rounding() {
  const std::optional<int> position = take_any({"rn", "rz", "rm", "rp", "rna"});
  return position ? std::optional(static_cast<Rounding>(*position)) : std::nullopt;
}

Space Lowering::take_space() {
  using enum Space;
  constexpr Space kSpaces[] = {Global, Global, Shared, Shared, Shared, Private, Parameter, Parameter, Private};
  const std::optional<int> position = take_any(
      {"global", "const", "shared", "shared::cta", "shared::cluster", "local", "param", "param::entry", "param::func"});
  return position ? kSpaces[*position] : Generic;
}

int Lowering::take_vector_length() { return 1 << (take_any({"v2", "v4", "v8"}).value_or(-1) + 1); }

const PtxOperand& Lowering::operand(size_t index) {
  if (index >= operand_count()) fail("has too few operands");
  operands_taken_ = std::max(operands_taken_, index + 1);
  return instruction_.operands[index];
}

uint64_t Lowering::literal(size_t index) {
  if (operand(index).kind != Kind::Integer) fail(fmt::format("needs a number as its operand {}", index + 1));
  return operand(index).bits;
}

std::optional<Symbol> Lowering::find(const PtxOperand& operand) {
  if (operand.kind != Kind::Name && operand.kind != Kind::Element) return std::nullopt;
  return kernel_.names.find(operand.name, instruction_.block);
}

Symbol Lowering::symbol(const PtxOperand& operand) {
  if (operand.name == "_") return {kernel_.builder.new_register(), true};
  if (const std::optional<Symbol> found = find(operand)) return *found;
  if (operand.name.empty()) throw Lacking{instruction_.form() + " with an operand that cannot be read"};
  fail(fmt::format("names '{}', which is not declared", operand.name));
}

Reg Lowering::source(const PtxOperand& given, Type type) {
  const PtxOperand& operand = unwrapped(given);
  if (const std::optional<uint64_t> bits = literal_bits(operand, type)) return constant(*bits);
  const bool is_special = operand.name.starts_with('%') && !find(operand);
  const std::optional<Reg> special = is_special ? special_register(*this, operand.name) : std::nullopt;
  const Symbol named = special ? Symbol{*special} : symbol(operand);
  if (operand.is_negated) return compute(Op::Not, Type::Bool, named.reg);
  const uint64_t offset = operand.bits * (operand.kind == Kind::Element ? bytes_of(named.type) * named.lanes : 1);
  return offset == 0 ? named.reg : compute(Op::Add, type, named.reg, constant(offset));
}

Reg Lowering::destination(const PtxOperand& operand) {
  const Symbol found = symbol(unwrapped(operand));
  if (!found.is_register) fail(fmt::format("needs a register for '{}'", operand.name));
  return found.reg;
}

std::pair<Reg, Reg> Lowering::destination_pair(size_t index) {
  const PtxOperand& given = operand(index);
  if (given.kind != Kind::Pair) return {destination(given), 0};
  return {destination(given.parts[0]), destination(given.parts[1])};
}

std::vector<Symbol> Lowering::destinations(size_t index) {
  const PtxOperand& given = operand(index);
  std::vector<Symbol> found;
  for (const PtxOperand& part : given.kind == Kind::List ? std::span(given.parts) : std::span(&given, 1)) {
    const Symbol whole = symbol(part);
    if (!whole.is_register) fail(fmt::format("needs a register for '{}'", part.name));
    for (uint32_t lane = 0; lane < whole.lanes; ++lane) found.push_back({whole.reg + lane, true, whole.type});
  }
  if (found.empty()) fail("has an empty list");
  return found;
}

std::vector<Reg> Lowering::sources(const PtxOperand& operand, Type type) {
  std::vector<Reg> found;
  for (const PtxOperand& part : operand.kind == Kind::List ? std::span(operand.parts) : std::span(&operand, 1)) {
    const std::optional<Symbol> whole = find(part);
    const uint32_t lanes = whole && whole->is_register ? whole->lanes : 1;
    for (uint32_t lane = 0; lane < lanes; ++lane) found.push_back(source(part, type) + lane);
  }
  if (found.empty()) fail("has an empty list");
  return found;
}

Address Lowering::address(size_t index, Space space) {
  const PtxOperand& given = operand(index);
  const PtxOperand& place = given.kind == Kind::Address && !given.parts.empty() ? given.parts[0] : given;
  if (place.kind == Kind::Integer) return {space, 0, static_cast<int64_t>(place.bits)};
  const Symbol base = symbol(place);
  const int64_t step = place.kind == Kind::Element ? bytes_of(base.type) * base.lanes : 1;
  return {base.is_register ? space : base.space, base.reg, static_cast<int64_t>(place.bits * step)};
}

Instruction& Lowering::emit(Instruction instruction) {
  instruction.guard = guard_;
  if (guard_ != 0 && instruction_.guard->is_negated) instruction.flags |= kGuardIsNegated;
  return kernel_.builder.add(instruction);
}

void Lowering::assign(Reg result, Instruction instruction) {
  instruction.result = result;
  emit(instruction);
}

Reg Lowering::compute(const Instruction& instruction) {
  Instruction& added = emit(instruction);
  added.flags |= kHidden;
  return added.result = kernel_.builder.new_register();
}

Reg Lowering::convert(Type to, Type from, Reg value) {
  const auto known = kernel_.builder.program.constants.find(value);
  if (known != kernel_.builder.program.constants.end() && !is_float(to) && !is_float(from))
    return constant(to_integer(from, known->second) & low_bits(bits_of(to)));
  return compute({.op = Op::Convert, .type = to, .from = from, .a = value});
}

Reg Lowering::element(Reg packed, Format format, int index) {
  if (format.count == 1) return packed;
  const uint64_t bits = bits_of(format.type);
  return compute(Op::Extract, Type::U64, packed, constant(index * bits), constant(bits));
}

void Lowering::assign_extended(const Symbol& result, const Instruction& instruction) {
  if (!is_signed(instruction.type) || bytes_of(result.type) <= bytes_of(instruction.type))
    return assign(result.reg, instruction);
  const Type wide = integer_type(bytes_of(result.type), true);
  assign(result.reg, {.op = Op::Convert, .type = wide, .from = instruction.type, .a = compute(instruction)});
}

void Lowering::pack(Reg result, Type element, const std::vector<Reg>& elements) {
  const int bits = bits_of(element);
  const Type whole = integer_type(bytes_of(element) * static_cast<int>(elements.size()));
  Instruction packed{.op = Op::Move, .type = whole, .a = elements[0]};
  for (int64_t i = 1; i < std::ssize(elements); ++i) {
    const Reg lower = i == 1 ? elements[0] : compute(packed);
    packed = {
        .op = Op::Insert, .type = whole, .mode = mode_of(bits), .a = lower, .b = elements[i], .immediate = i * bits};
  }
  assign(result, packed);
}

Instruction Lowering::function(LaneFunction called, Type type, Reg a, Reg b, Reg c, int64_t immediate) const {
  const uint32_t target = kernel_.builder.add_function(called);
  return {.op = Op::Function, .type = type, .a = a, .b = b, .c = c, .target = target, .immediate = immediate};
}

void Lowering::emit_action(Action action, std::function<void(Subgroup&, Mask)> run) {
  emit_waiting_action(std::move(action), [run = std::move(run)](Subgroup& warp, Mask lanes) {
    run(warp, lanes);
    return Custom::Status::Done;
  });
}

void Lowering::emit_waiting_action(Action action, std::function<Custom::Status(Subgroup&, Mask)> run) {
  const Space space = action.space;
  const uint32_t target = kernel_.builder.add_custom(std::make_shared<ActionCustom>(std::move(action), std::move(run)));
  emit({.op = Op::Custom, .space = space, .target = target});
}

void Lowering::require_lone_block() const {
  if (count_of(kernel_.cluster) > 1) throw Lacking{instruction_.form() + " in a cluster of several blocks"};
}

}  // namespace wg::emulator::ptx
