#include "capture/recorders/cuda/sass/machine.h"

#include <bit>
#include <cstring>
#include <utility>

#include "capture/recorders/cuda/sass/float_bits.h"

namespace wg::cuda_recorder::sass {
namespace {

using spool::Access;
using Kind = Operand::Kind;

constexpr int kStackPointer = 1;
constexpr int kFirstModuleBank = 3;  // the module's constants, and then the addresses of its variables
constexpr const char* kUnfollowed = "it may write through an address that is not among its arguments";

bool is_stack_pointer(const Operand& operand) {
  return operand.kind == Kind::Register && operand.number == kStackPointer;
}

Value with_types(Value value, Types types) {
  value.types = types;
  return value;
}

bool is_mixed(Types types) { return (types & AnyFloat) != 0 && (types & (Int | Copied)) != 0; }

bool has_result(Effect effect) {
  return effect == Effect::Unknown || effect == Effect::Atomic ||
         (effect >= Effect::Move && effect <= Effect::LoadLocal);
}

// A 16-bit float is nearly always rounded from an f32, and some of that one's bits may seem to reach the store.
const char* dtype_of(Types types) {
  switch (types & AnyFloat) {
    case F16:
    case F16 | F32: return "f16";
    case BF16:
    case BF16 | F32: return "bf16";
    case F32: return "f32";
    case F64: return "f64";
    case F8E4M3: return "f8e4m3";
    case F8E5M2: return "f8e5m2";
    default: return types == Int ? "i32" : "";
  }
}

}  // namespace

Machine::Machine(const MachineCode& code, const Arguments& arguments)
    : code_(code), arguments_(arguments), slots_(arguments.slot_count) {}

Value Machine::read(const Operand& operand, const Registers& registers) const {
  if (operand.kind == Kind::Register) return registers.read(operand.number, guard_);
  if (operand.kind == Kind::Constant) return read_constant(operand);
  return {.bits = static_cast<uint32_t>(operand.number)};
}

KnownOperands Machine::known_operands(const Instruction& instruction, const Registers& registers) const {
  if (instruction.logic() == Logic::Other) return {};
  return {read(instruction.a(), registers).bits, read(instruction.b(), registers).bits,
          read(instruction.c(), registers).bits};
}

Value Machine::read_constant(const Operand& constant, int size) const {
  if (constant.bank != 0) {
    const bool is_of_module = constant.bank >= kFirstModuleBank;
    return {.types = Copied, .may_be_unknown = is_of_module, .may_be_variable = is_of_module};
  }
  const int64_t offset = constant.number - code_.parameter_base;
  // Below the arguments lie the driver's own constants. One of them is the address of the arguments.
  if (offset < 0) return {.bank_offset = 0};
  Value value{.types = Copied};
  if (offset + size > std::ssize(arguments_.bytes)) return value;
  read_words_.insert(offset / 8 * 8);
  if (arguments_.knows_values) std::memcpy(&value.bits.emplace(0), &arguments_.bytes[offset], size);
  if (size < 4 || offset % 8 != 4) return value;
  if (const auto slot = arguments_.slots.find(offset - 4); slot == arguments_.slots.end()) {
    value.may_be_null = arguments_.bytes.compare(offset - 4, 8, std::string(8, 0)) == 0;
  } else if (slot->second == Arguments::kForeignAddress) {
    value.may_be_unknown = true;
  } else {
    value.slots = Value::bit_of(slot->second);
  }
  return value;
}

// An array among the arguments starts at the constant's offset, and may reach to their end.
Value Machine::read_indexed_constant(const Operand& constant) const {
  if (constant.bank != 0) return read_constant(constant);
  Value value{.types = Copied};
  // Where the offset lies below the arguments, the index holds the array's place, so either half may be meant.
  if (constant.number >= code_.parameter_base && constant.number % 8 == 0) return value;
  indexed_from_ = std::min(indexed_from_, constant.number - code_.parameter_base - 4);
  for (const auto& [offset, slot] : arguments_.slots) {
    // The unused entries of such an array hold whatever lay on the host's stack, so host addresses are passed over.
    if (slot != Arguments::kForeignAddress && code_.parameter_base + offset + 4 >= constant.number)
      value.slots |= Value::bit_of(slot);
  }
  return value;
}

Value Machine::load_constant(const Instruction& instruction, int word) const {
  const Operand constant = instruction.constant().next(word);
  const int size = std::min(instruction.access_bytes(), 4);
  if (instruction.is_indexed()) return size < 4 ? Value{.types = Copied} : read_indexed_constant(constant);
  Value value = read_constant(constant, size);
  if (value.bits && instruction.extends_sign() && *value.bits >> (8 * size - 1) != 0) *value.bits |= ~0U << (8 * size);
  return value;
}

Value Machine::add(const Instruction& instruction, int word, const Registers& registers) const {
  const Operand b = instruction.b().next(word);
  const Operand c = instruction.effect() == Effect::Add ? instruction.c().next(word) : Operand{};
  const Value first = read(instruction.a().next(word), registers);
  const Value second = read(b, registers);
  const Value third = read(c, registers);
  Value result = sum(sum(first, second), third);
  constexpr int64_t kBankBytes = 1 << 16;
  if (first.bank_offset >= 0 && b.kind == Kind::Immediate && c.kind == Kind::Zero) {
    if (const int64_t offset = first.bank_offset + b.number; offset >= 0 && offset < kBankBytes)
      result.bank_offset = static_cast<int32_t>(offset);
  }
  return with_types(result, types_of_sum({first.types, second.types, third.types}));
}

// The compiler moves and adds with this instruction too.
Value Machine::multiply_add(const Instruction& instruction, int word, const Registers& registers) const {
  const Operand a = instruction.a();
  const Operand b = instruction.b();
  Value addend = read(instruction.c().next(word), registers);
  if (instruction.logic() != Logic::Copy) addend.bits.reset();
  if (a.kind == Kind::Zero || b.kind == Kind::Zero) return addend;
  const Value factor = read(a, registers);
  const bool is_addition = b.kind == Kind::Immediate && b.number == 1 && word == 0;
  const bool is_shift = b.kind == Kind::Immediate && std::has_single_bit(static_cast<uint32_t>(b.number));
  const auto shift = is_shift ? std::optional(std::countr_zero(static_cast<uint32_t>(b.number))) : std::nullopt;
  // A factor is no address.
  return with_types(sum(is_addition ? factor : Value{}, addend),
                    types_of_scaled_sum(factor.types, shift, addend.types));
}

Value Machine::load_local(const Instruction& instruction, int word, const Registers& registers) const {
  const auto spilled = registers.stack.find(instruction.address_offset() + int64_t{4} * word);
  const bool is_spill = is_stack_pointer(instruction.a()) && spilled != registers.stack.end();
  return is_spill ? either(spilled->second, indexed_local_) : local_;
}

Value Machine::compute(const Instruction& instruction, int word, const Registers& registers) const {
  const auto operand = [&](const Operand& which) { return read(which.next(word), registers); };
  switch (instruction.effect()) {
    case Effect::Move:
    case Effect::Shuffle: {
      Value moved = operand(instruction.effect() == Effect::Move ? instruction.b() : instruction.a());
      if (instruction.logic() != Logic::Copy || instruction.words() > 1) moved.bits.reset();
      return moved;
    }
    case Effect::Select: {
      const bool is_choice = instruction.logic() == Logic::Choose;
      const std::optional<bool> takes_a = is_choice ? registers.test(instruction.condition()) : std::nullopt;
      Value chosen = takes_a ? operand(*takes_a ? instruction.a() : instruction.b())
                             : either(operand(instruction.a()), operand(instruction.b()));
      if (!is_choice || instruction.words() > 1) chosen.bits.reset();
      return chosen;
    }
    case Effect::Add:
    case Effect::AddTwo: return add(instruction, word, registers);
    case Effect::MultiplyAdd: return multiply_add(instruction, word, registers);
    case Effect::ShiftAdd: {
      const Value addend = operand(instruction.b());
      return with_types(sum({}, addend), types_of_scaled_sum(operand(instruction.a()).types,
                                                             instruction.shift_before_add(), addend.types));
    }
    case Effect::Bitwise: {
      const std::array operands{operand(instruction.a()), operand(instruction.b()), operand(instruction.c())};
      Value mixed = sum(sum(operands[0], operands[1]), operands[2]);
      mixed.bank_offset = Value::kNoOffset;
      mixed.types = types_of_bitwise(instruction, {operands[0].types, operands[1].types, operands[2].types});
      mixed.bits = bitwise_result(instruction, known_operands(instruction, registers));
      return mixed;
    }
    case Effect::Integer:
      // As when an exponent gets another bias.
      if (instruction.adds_and_clamps()) return {.types = types_of_sum({operand(instruction.a()).types})};
      return {.types = Int};
    case Effect::Clear: return {};
    case Effect::Float:
    case Effect::Matrix: {
      const Type type = instruction.float_result();
      return {.types = static_cast<Types>(type == Int ? Int : type | Intact)};
    }
    case Effect::LoadConstant: return load_constant(instruction, word);
    case Effect::LoadLocal: return load_local(instruction, word, registers);
    case Effect::LoadShared: return {.types = static_cast<Types>(shared_.types | Copied), .may_be_unknown = true};
    case Effect::LoadGlobal:
    case Effect::Atomic: return {.types = Copied, .may_be_unknown = true};
    default: return {.types = OtherFloat, .may_be_unknown = true};
  }
}

void Machine::execute(const Instruction& instruction, Registers& registers) {
  guard_ = instruction.guard();
  if (registers.test(guard_) == false) return;
  touch_memory(instruction, registers);
  may_wait_ |=
      instruction.effect() == Effect::Atomic || (instruction.effect() == Effect::LoadGlobal && instruction.is_strong());
  const KnownOperands operands = known_operands(instruction, registers);
  const Effect effect = instruction.effect();
  if (const Operand result = instruction.result(); has_result(effect) && result.kind == Kind::Register) {
    // An operand may be one of the results, so all are worked out before any is written. Past four they are alike.
    std::array<Value, 4> values;
    const int words = std::min<int>(instruction.words(), kRegisterCount - static_cast<int>(result.number));
    for (int word = 0; word < std::min(words, 4); ++word) values[word] = compute(instruction, word, registers);
    // An unknown instruction may have no result at all.
    const Predicate guard = effect == Effect::Unknown ? Predicate{Predicate::kUnknown} : guard_;
    for (int word = 0; word < words; ++word) registers.write(result.number + word, values[std::min(word, 3)], guard);
  }
  write_predicates(instruction, operands, registers);
  if (effect == Effect::Unknown || effect == Effect::OtherStore || effect == Effect::ExternalCall)
    registers.forget_bits();
}

void Machine::touch_memory(const Instruction& instruction, Registers& registers) {
  switch (instruction.effect()) {
    case Effect::LoadGlobal:
    case Effect::CopyToShared: return note_read(address_of(instruction, registers));
    case Effect::StoreGlobal:
      return note_write(address_of(instruction, registers), stored_types(instruction, registers), instruction);
    case Effect::Atomic:
    case Effect::Reduction: {
      // Floats are also added by comparing and swapping their bits.
      const Types own = instruction.atomic_type();
      const Types given =
          read(instruction.stored(), registers).types | read(instruction.stored().next(), registers).types;
      note_read(address_of(instruction, registers));
      return note_write(address_of(instruction, registers),
                        own == Int && (given & AnyFloat) != 0 ? Types{OtherFloat} : own, instruction);
    }
    case Effect::StoreShared:
      has_memory_changed_ |= widen(shared_, {.types = stored_types(instruction, registers)});
      if (instruction.words() == 2) {
        const Value upper_half = read(instruction.stored().next(), registers);
        has_memory_changed_ |= widen(staged_, {.slots = upper_half.slots, .may_be_unknown = upper_half.may_be_unknown});
      }
      return;
    case Effect::StoreLocal: return store_local(instruction, registers);
    case Effect::BulkCopy:
      if (instruction.copies_to_global())
        return note_write(read(instruction.bulk_destination().next(), registers), shared_.types, instruction);
      return note_read(read(instruction.bulk_source().next(), registers));
    case Effect::TensorLoad: return note_read(tensor_address_of(instruction, registers));
    case Effect::TensorReduction:
      note_read(tensor_address_of(instruction, registers));
      return note_write(tensor_address_of(instruction, registers), OtherFloat, instruction);
    case Effect::TensorStore: return note_write(tensor_address_of(instruction, registers), shared_.types, instruction);
    case Effect::OtherStore:
      unseen_ = kUnfollowed;
      writes_past_tables_ = true;
      return;
    case Effect::ExternalCall: return note_external_call();
    case Effect::Unknown:
    case Effect::Matrix: has_untraced_results_ = true; return;
    default: return;
  }
}

Value Machine::address_of(const Instruction& instruction, const Registers& registers) const {
  const Value uniform = read(instruction.uniform_address().next(), registers);
  return instruction.has_wide_address() ? sum(read(instruction.a().next(), registers), uniform) : uniform;
}

// A tensor map starts with the address of its tensor.
Value Machine::tensor_address_of(const Instruction& instruction, const Registers& registers) {
  const Value map = read(instruction.bulk_source(), registers);
  const Value upper_half = read(instruction.bulk_source().next(), registers);
  // Triton builds a map in shared memory, and copies it to a workspace.
  if (upper_half.is_pointer() && staged_.is_pointer()) return staged_;
  if (map.bank_offset == Value::kNoOffset || upper_half.slots != 0 || upper_half.may_be_unknown)
    return {.may_be_unknown = true};
  if (map.bank_offset == Value::kAnyOffset) return read_indexed_constant({Kind::Constant, 0});
  // Compilers count from the start of the arguments, and cuBLAS from that of the bank.
  constexpr int64_t kMapAlignment = 64;
  Value address;
  for (const int64_t offset : {int64_t{map.bank_offset}, map.bank_offset - code_.parameter_base}) {
    const auto slot = arguments_.slots.find(offset);
    if (offset >= 0 && offset % 8 == 0) read_words_.insert(offset);
    if (slot == arguments_.slots.end() || slot->second < 0 || (code_.parameter_base + offset) % kMapAlignment != 0)
      continue;
    slots_[slot->second].use.tensor_map = offset;
    address.slots |= Value::bit_of(slot->second);
  }
  address.may_be_unknown = address.slots == 0;
  return address;
}

Types Machine::stored_types(const Instruction& instruction, const Registers& registers) const {
  Types types = 0;
  for (int word = 0; word < instruction.words(); ++word)
    types |= read(instruction.stored().next(word), registers).types;
  return types;
}

void Machine::store_local(const Instruction& instruction, Registers& registers) {
  for (int word = 0; word < instruction.words(); ++word) {
    const Value value = read(instruction.stored().next(word), registers);
    has_memory_changed_ |= widen(local_, value);
    if (!is_stack_pointer(instruction.a())) {
      has_memory_changed_ |= widen(indexed_local_, value);
      continue;
    }
    Value& spilled = registers.stack[instruction.address_offset() + int64_t{4} * word];
    spilled = registers.test(guard_) == true ? value : either(spilled, value);
  }
}

void Machine::note_read(const Value& address) {
  has_unknown_loads_ |= address.may_be_unknown;
  for (size_t slot = 0; slot < slots_.size(); ++slot) {
    if ((address.slots & Value::bit_of(slot)) != 0) slots_[slot].use.reads = Access::Yes;
  }
}

void Machine::note_write(const Value& address, Types types, const Instruction& instruction) {
  const bool is_explained = address.slots != 0 || address.may_be_null || instruction.is_generic();
  if (address.may_be_unknown || !is_explained) unseen_ = kUnfollowed;
  writes_past_tables_ |= address.may_be_variable;
  const bool is_certain = std::has_single_bit(address.slots) && address.slots != Value::bit_of(Value::kLastSlotBit);
  for (size_t index = 0; index < slots_.size(); ++index) {
    if ((address.slots & Value::bit_of(index)) == 0) continue;
    Slot& slot = slots_[index];
    slot.use.writes = std::max(slot.use.writes, is_certain ? Access::Yes : Access::Maybe);
    slot.stored_types |= types;
    slot.has_wide_stores |= instruction.effect() != Effect::StoreGlobal || instruction.access_bytes() > 1;
  }
}

void Machine::note_external_call() {
  bool is_harmless = !code_.external_functions.empty();
  for (const std::string& function : code_.external_functions) {
    prints_ |= function == "vprintf";
    is_harmless &= function == "vprintf" || function == "__assertfail";
  }
  if (!is_harmless) unseen_ = "it calls a function that was compiled separately";
  writes_past_tables_ |= !is_harmless;
}

bool Machine::take_memory_change() { return std::exchange(has_memory_changed_, false); }

MemoryUse Machine::result() const {
  MemoryUse result{.unseen = unseen_,
                   .is_unseen_loaded = !writes_past_tables_,
                   .prints = prints_,
                   .may_wait = may_wait_,
                   .read_words = read_words_,
                   .indexed_from = indexed_from_};
  for (const Slot& slot : slots_) {
    SlotUse use = slot.use;
    if (use.writes != Access::No) {
      const bool is_integer_or_copy = (slot.stored_types & AnyFloat) == 0;
      const bool is_traced = !(is_integer_or_copy && has_untraced_results_) && unseen_.empty();
      use.only_copies = is_traced && is_integer_or_copy && (slot.stored_types & Int) == 0;
      use.dtype = !is_traced && is_integer_or_copy ? "" : dtype_of(slot.stored_types);
      const unsigned types = slot.stored_types & ~unsigned{AnyForm};
      use.is_dtype_sure = is_traced && std::has_single_bit(types) && !use.dtype.empty();
      // All that goes through shared or local memory is lumped together, such as a maximum and its index.
      const bool may_be_others = !std::has_single_bit(types) && (is_mixed(shared_.types) || is_mixed(local_.types));
      const bool is_wide_enough = slot.has_wide_stores || use.dtype.starts_with("f8");
      use.stores_floats = (slot.stored_types & Intact) != 0 && !may_be_others && is_wide_enough && !use.dtype.empty();
      use.encodes_floats = (slot.stored_types & (Encoded | Intact)) == Encoded && !may_be_others;
      // Other single bytes are flags, small integers, or floats that cannot be told apart here.
      if (!is_wide_enough) use.dtype = (slot.stored_types & (OtherFloat | Copied)) == 0 ? "u8" : "";
    }
    // An address that was not followed may be an argument that went through memory.
    if (!unseen_.empty()) use.writes = std::max(use.writes, Access::Maybe);
    if (has_unknown_loads_) use.reads = std::max(use.reads, Access::Maybe);
    result.slots.push_back(use);
  }
  return result;
}

}  // namespace wg::cuda_recorder::sass
