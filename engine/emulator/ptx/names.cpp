#include "engine/emulator/ptx/names.h"

#include <algorithm>
#include <charconv>
#include <cstring>
#include <set>

#include "engine/base/error.h"
#include "engine/ptx/module.h"

namespace wg::emulator::ptx {
namespace {

// Both are low, since a 32-bit register may hold a constant's address.
constexpr uint64_t kFirstFunctionAddress = 1 << 16;
constexpr uint64_t kFirstGlobalAddress = 1 << 24;
constexpr uint64_t kGapBytes = 4096;
constexpr uint64_t kMostVariableBytes = uint64_t{1} << 28;

uint64_t aligned(uint64_t address, uint64_t alignment) { return (address + alignment - 1) / alignment * alignment; }

// A function's own variable has the symbol of "function(parameters)::name".
std::string source_name(const PtxVariable& variable) {
  const std::string full = demangled(std::string(variable.name));
  return full.substr(full.rfind(':') + 1);
}

Lacking too_large(const PtxVariable& variable) {
  return {fmt::format("room for the variable '{}', of {} bytes", variable.name, variable.bytes())};
}

uint32_t take_room(uint32_t& used, const PtxVariable& variable) {
  const uint64_t address = aligned(used, variable.alignment);
  if (address + variable.bytes() > kMostVariableBytes) throw too_large(variable);
  used = address + variable.bytes();
  return address;
}

Type type_of(const PtxVariable& variable) {
  const std::optional<Format> format = format_named(variable.type);
  if (!format) throw Lacking{fmt::format("variables of the type .{}", variable.type)};
  return format->whole();
}

// "%r12" may be declared as such, or by "%r<13>" or "%r1<3>".
const PtxVariable* declaration_of(const std::map<std::string_view, const PtxVariable*>& declared,
                                  std::string_view name) {
  for (size_t cut = name.size(); cut > 0 && name.size() - cut < 10; --cut) {
    uint64_t index = 0;
    const char* end = name.data() + name.size();
    if (std::from_chars(name.data() + cut, end, index).ptr != end) break;
    const auto found = declared.find(name.substr(0, cut));
    if (found == declared.end()) continue;
    if (cut == name.size() ? found->second->range == 0 : index < found->second->range) return found->second;
  }
  return nullptr;
}

}  // namespace

Names::Names(const PtxModule& module, Builder& builder, Launch& launch, const Contents& contents)
    : module_(module),
      builder_(builder),
      launch_(launch),
      contents_(contents),
      next_global_address_(kFirstGlobalAddress) {
  for (const PtxVariable& variable : module.variables) module_block_.declared[variable.name] = &variable;
}

void Names::enter(const PtxFunction& function, uint32_t call) {
  Frame& frame = frames_.emplace_back(Frame{&function, call, std::vector<Block>(function.parent_blocks.size())});
  for (const auto* variables : {&function.results, &function.parameters, &function.variables}) {
    for (const PtxVariable& variable : *variables) frame.blocks[variable.block].declared[variable.name] = &variable;
  }
  if (!function.is_entry) return;
  for (const PtxVariable& parameter : function.parameters) {
    const Type element = format_named(parameter.type).value_or(Format{Type::U8}).whole();
    bind(parameter, {.reg = builder_.constant(parameter.offset), .type = element, .space = Space::Parameter});
  }
}

bool Names::is_inside(const PtxFunction& function) const {
  return std::ranges::count(frames_, &function, &Frame::function) > 0;
}

void Names::bind(const PtxVariable& parameter, const Symbol& argument) {
  frames_.back().blocks[0].symbols[parameter.name] = argument;
}

std::optional<Symbol> Names::find(std::string_view name, uint32_t block) {
  if (const size_t dot = name.find('.'); dot != std::string_view::npos) {
    std::optional<Symbol> vector = find(name.substr(0, dot), block);
    const size_t lane = std::string_view("xyzwrgba").find(name.substr(dot + 1));
    if (!vector || !vector->is_register || lane == std::string_view::npos || lane % 4 >= vector->lanes) return {};
    return Symbol{vector->reg + static_cast<Reg>(lane % 4), true, vector->type};
  }
  Frame& frame = frames_.back();
  for (;; block = frame.function->parent_blocks[block]) {
    if (const std::optional<Symbol> symbol = find_in(frame.blocks[block], name)) return symbol;
    if (block == 0) return find_in_module(name);
  }
}

std::optional<Symbol> Names::find_in(Block& block, std::string_view name) {
  if (const auto known = block.symbols.find(name); known != block.symbols.end()) return known->second;
  const PtxVariable* variable = declaration_of(block.declared, name);
  if (variable == nullptr) return std::nullopt;
  return block.symbols[name] = variable->space == "reg" ? add_register(*variable, name) : place(*variable);
}

std::optional<Symbol> Names::find_in_module(std::string_view name) {
  if (const std::optional<Symbol> variable = find_in(module_block_, name)) return variable;
  const PtxFunction* function = name.starts_with('%') ? nullptr : module_.function(name);
  if (function == nullptr) return std::nullopt;
  return Symbol{builder_.constant(address_of(*function))};
}

Symbol Names::reserved_shared_memory() {
  static const PtxVariable reserved{
      .name = "reserved shared memory", .space = "shared", .type = "b8", .alignment = 16, .shape = {kReservedBytes}};
  return place(reserved);
}

uint64_t Names::address_of(const PtxFunction& function) const {
  return kFirstFunctionAddress + 16 * static_cast<uint64_t>(&function - module_.functions.data());
}

Symbol Names::add_register(const PtxVariable& variable, std::string_view name) {
  const Symbol symbol{builder_.program.register_count, true, type_of(variable), variable.lanes};
  Variable shown{std::string(name), frames_.back().call};
  for (uint32_t lane = 0; lane < variable.lanes; ++lane)
    shown.parts.push_back(
        {variable.lanes == 1 ? "" : fmt::format("[{}]", lane), {builder_.new_register(), symbol.type}});
  builder_.program.variables.push_back(std::move(shown));
  return symbol;
}

Symbol Names::place(const PtxVariable& variable) {
  if (const auto known = placed_.find(&variable); known != placed_.end()) return known->second;
  Program& program = builder_.program;
  Object object{.name = source_name(variable), .size = variable.bytes(), .element = type_of(variable)};
  const auto index = static_cast<uint32_t>(program.objects.size());
  if (variable.space == "shared" && variable.is_extern) {
    object.space = Space::Shared;
    object.size = launch_.dynamic_shared_bytes;
    dynamic_objects_.push_back(index);
    dynamic_alignment_ = std::max(dynamic_alignment_, variable.alignment);
  } else if (variable.space == "shared") {
    object.space = Space::Shared;
    object.address = take_room(program.shared_bytes, variable);
  } else if (variable.space == "local" || variable.space == "param") {
    object.space = Space::Private;
    object.address = take_room(program.private_bytes, variable);
  } else {
    object.address = add_region(variable);
    if (!contents_.contains(std::string(variable.name))) assumed_objects_[index] = &variable;
  }
  builder_.add_object(object);
  if (variable.space != "param") program.variables.push_back({.name = object.name, .object = index});
  const Symbol symbol{program.objects[index].pointer, false, object.element, variable.lanes, object.space};
  placed_[&variable] = symbol;
  if (object.space == Space::Global) fill(variable, object.address);
  return symbol;
}

void Names::fill(const PtxVariable& variable, uint64_t address) {
  std::vector<std::byte> bytes(variable.bytes());
  if (bytes.empty()) return;
  if (const auto kept = contents_.find(std::string(variable.name)); kept != contents_.end()) {
    std::memcpy(bytes.data(), kept->second.data(), std::min(bytes.size(), kept->second.size()));
  } else if (variable.initialiser) {
    std::vector<uint64_t> shape = variable.shape;
    if (variable.lanes > 1) shape.push_back(variable.lanes);
    initialise(bytes, type_of(variable), shape, *variable.initialiser);
  }
  std::ranges::copy(bytes, launch_.memory.bytes_at(address, bytes.size()).begin());
}

uint64_t Names::add_region(const PtxVariable& variable) {
  if (variable.is_extern) throw Lacking{fmt::format("the variable '{}' of another module", variable.name)};
  const uint64_t size = std::max<uint64_t>(variable.bytes(), 1);
  if ((global_bytes_ += size) > kMostVariableBytes) throw too_large(variable);
  uint64_t address = next_global_address_;
  for (const Memory::Region& region : launch_.memory.regions()) {
    const uint64_t past = aligned(region.address + region.bytes.size() + kGapBytes, kGapBytes);
    if (address < past && region.address < address + size + kGapBytes) address = past;
  }
  launch_.memory.add({address, std::vector<std::byte>(size)});
  next_global_address_ = aligned(address + size + kGapBytes, kGapBytes);
  return address;
}

void Names::initialise(std::span<std::byte> bytes, Type type, std::span<const uint64_t> shape,
                       const PtxOperand& value) {
  if (bytes.empty()) return;
  if (value.kind == PtxOperand::Kind::List) {
    const uint64_t count = shape.empty() ? 1 : shape[0];
    const uint64_t step = bytes.size() / count;
    for (uint64_t i = 0; i < std::min<uint64_t>(count, value.parts.size()); ++i)
      initialise(bytes.subspan(i * step, step), type, shape.subspan(shape.empty() ? 0 : 1), value.parts[i]);
    return;
  }
  std::optional<uint64_t> bits = literal_bits(value, type);
  if (value.kind == PtxOperand::Kind::Name) {
    const std::optional<Symbol> other = find_in_module(value.name);
    if (other && !other->is_register) bits = builder_.program.constants.at(other->reg) + value.bits;
  }
  if (!bits) throw Lacking{"an initialiser that is neither a number nor an address"};
  std::memcpy(bytes.data(), &*bits, bytes_of(type));
}

void Names::finish() {
  Program& program = builder_.program;
  const uint64_t start = aligned(program.shared_bytes, dynamic_alignment_);
  for (const uint32_t index : dynamic_objects_) {
    Object& object = program.objects[index];
    program.constants[object.pointer] = object.address = start;
  }
  if (launch_.dynamic_shared_bytes > kMostVariableBytes) throw bad_input("no GPU has so much shared memory");
  if (!dynamic_objects_.empty()) program.shared_bytes = start + launch_.dynamic_shared_bytes;
  attribute_accesses(program, launch_);
  state_assumptions();
  find_live_ranges();
}

// The host or an earlier kernel may have changed a variable. The compiler's strings and tables stay as they are.
void Names::state_assumptions() {
  std::set<uint32_t> accessed;
  for (const Instruction& instruction : builder_.program.instructions) accessed.insert(instruction.object);
  for (const auto& [index, variable] : assumed_objects_) {
    if (variable->initialiser && (!accessed.contains(index) || variable->name.starts_with("__cudart"))) continue;
    builder_.program.assumptions.push_back(
        fmt::format("the variable '{}' holds its initial value", source_name(*variable)));
  }
}

// A register is shown from its first mention to its last. An untyped one is a float if any instruction takes it for
// one.
void Names::find_live_ranges() {
  Program& program = builder_.program;
  std::vector<Variable*> owners(program.register_count);
  for (Variable& variable : program.variables) {
    for (const Variable::Part& part : variable.parts) owners[part.value.reg] = &variable;
    if (!variable.parts.empty()) variable.first = kNone;
  }
  for (Pc pc = 0; pc < program.instructions.size(); ++pc) {
    const Instruction& instruction = program.instructions[pc];
    const std::vector<Operand> guard{{instruction.guard, Type::Bool}};
    for (const auto& mentions : {operands_of(program, instruction), results_of(program, instruction), guard}) {
      for (const Operand& mention : mentions) {
        Variable* owner = owners[mention.reg];
        if (owner == nullptr) continue;
        owner->first = std::min(owner->first, pc);
        owner->end = pc + 2;
        Operand& shown = owner->parts[mention.reg - owner->parts[0].value.reg].value;
        if (is_float(mention.type) && bytes_of(mention.type) * mention.count == bytes_of(shown.type)) shown = mention;
      }
    }
  }
  std::erase_if(program.variables, [](const Variable& variable) { return variable.first == kNone; });
}

}  // namespace wg::emulator::ptx
