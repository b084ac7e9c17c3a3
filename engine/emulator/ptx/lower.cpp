// Kernels, calls and branches. The other instructions have files of their own.
#include "engine/emulator/ptx/lower.h"

#include <algorithm>
#include <set>

#include "engine/base/error.h"
#include "engine/emulator/ptx/lowering.h"
#include "engine/emulator/ptx/places.h"
#include "engine/ptx/module.h"

namespace wg::emulator {
namespace ptx {
namespace {

constexpr size_t kMostInstructions = 4'000'000;
constexpr uint32_t kDeepestCalls = 200;

const Lowerers& all_lowerers() {
  static const Lowerers all = [] {
    Lowerers merged;
    for (const auto family :
         {arithmetic_lowerers, bit_lowerers, comparison_lowerers, conversion_lowerers, memory_lowerers, warp_lowerers,
          matrix_lowerers, warpgroup_lowerers, mbarrier_lowerers, copy_lowerers})
      merged.merge(family());
    return merged;
  }();
  return all;
}

void collect_names(const PtxOperand& operand, std::set<std::string_view>& names) {
  if (!operand.name.empty() && operand.name[0] != '%') names.insert(operand.name);
  for (const PtxOperand& part : operand.parts) collect_names(part, names);
}

// Those that a call through a pointer may reach.
std::vector<const PtxFunction*> functions_with_addresses(const PtxModule& module) {
  std::set<std::string_view> names;
  for (const PtxVariable& variable : module.variables) {
    if (variable.initialiser) collect_names(*variable.initialiser, names);
  }
  for (const PtxFunction& function : module.functions) {
    for (const PtxInstruction& instruction : function.instructions) {
      if (instruction.words[0] == "mov" && instruction.operands.size() == 2)
        collect_names(instruction.operands[1], names);
    }
  }
  std::vector<const PtxFunction*> found;
  for (const PtxFunction& function : module.functions) {
    if (function.has_body && !function.is_entry && names.contains(function.name)) found.push_back(&function);
  }
  return found;
}

// An untyped store is of floats if only floats are written to its register. Outputs are compared in that type.
void type_stores(Program& program) {
  std::vector<std::optional<Type>> written(program.register_count);
  for (const Instruction& instruction : program.instructions) {
    for (const Operand& result : results_of(program, instruction)) {
      const bool is_alike = written[result.reg].value_or(result.type) == result.type && result.count == 1;
      written[result.reg] = is_alike ? result.type : Type::Bool;
    }
  }
  for (Instruction& store : program.instructions) {
    if (store.op != Op::Store) continue;
    const Type type = written[store.b].value_or(Type::Bool);
    if (is_float(type) && bytes_of(type) == bytes_of(store.type)) store.type = type;
  }
}

// A call's operands.
struct Arguments {
  std::vector<Symbol> results;
  std::vector<Symbol> parameters;

  bool fit(const PtxFunction& function) const {
    return results.size() == function.results.size() && parameters.size() == function.parameters.size();
  }
};

// A function as it is being inlined.
struct Body {
  const PtxFunction& function;
  std::map<std::pair<uint32_t, std::string_view>, const PtxLabel*> labels;  // By block and name.
  std::vector<std::pair<Pc, uint32_t>> jumps;                               // With the instruction that each goes to.
};

class Inliner {
 public:
  Inliner(const PtxModule& module, Launch& launch, const CudaState& state, const Dim3& cluster)
      : module_(module),
        names_(module, builder_, launch, state.variables),
        places_(module, builder_),
        kernel_{builder_, names_, launch, cluster} {}

  Program lower_kernel(const PtxFunction& entry) {
    Program& program = builder_.program;
    program.block = kernel_.launch.block;
    program.may_exit_before_barriers = true;
    program.calls[0].function = plain_name(entry.name);
    if (module_.address_bits != 64) builder_.lacks("32-bit addresses");
    kernel_.lane = builder_.compute({.op = Op::Builtin, .mode = mode_of(Builtin::Lane), .flags = kHidden});
    kernel_.carry = builder_.compute({.op = Op::Move, .type = Type::Bool, .flags = kHidden});
    names_.enter(entry, 0);
    lower_body(entry, 0);
    type_stores(program);
    names_.finish();
    return std::move(program);
  }

 private:
  void lower_body(const PtxFunction& function, uint32_t call) {
    Body body{function};
    for (const PtxLabel& label : function.labels) body.labels[{label.block, label.name}] = &label;
    std::vector<Pc> starts;
    for (const PtxInstruction& instruction : function.instructions) {
      if (builder_.program.places.size() > kMostInstructions) throw bad_input("the kernel is too long to emulate");
      starts.push_back(builder_.next_pc());
      places_.move_to(instruction, call);
      try {
        lower_instruction(body, instruction);
      } catch (const Lacking& lacking) {
        builder_.lacks(lacking.what.empty() ? instruction.form() : lacking.what);
      }
    }
    starts.push_back(builder_.next_pc());
    for (const auto& [pc, instruction] : body.jumps) builder_.program.instructions[pc].target = starts[instruction];
  }

  void lower_instruction(Body& body, const PtxInstruction& instruction) {
    Lowering at(kernel_, instruction);
    const std::string_view name = at.name();
    if (name == "bra" || name == "brx" || name == "ret" || name == "call") at.take("uni");
    if (name == "bra") {
      jump(at, body, find_label(at, body, at.operand(0).name, instruction.block).instruction);
    } else if (name == "brx") {
      branch_by_index(at, body, instruction.block);
    } else if (name == "ret") {
      jump(at, body, body.function.instructions.size());
    } else if (name == "call") {
      lower_call(at);
    } else if (name == "exit" || name == "trap" || name == "brkpt") {
      at.emit({name == "exit" ? Op::Exit : Op::Trap});
    } else if (const auto lowerer = all_lowerers().find(name); lowerer != all_lowerers().end()) {
      lowerer->second(at);
    } else {
      throw Lacking{};
    }
    at.finish();
  }

  static const PtxLabel& find_label(const Lowering& at, const Body& body, std::string_view name, uint32_t block) {
    for (;; block = body.function.parent_blocks[block]) {
      if (const auto label = body.labels.find({block, name}); label != body.labels.end()) return *label->second;
      if (block == 0) at.fail(fmt::format("names '{}', which is no label", name));
    }
  }

  // A jump to a kernel's return is an exit, so that no barrier waits for those threads in the meantime.
  void jump(Lowering& at, Body& body, size_t target) {
    const std::vector<PtxInstruction>& code = body.function.instructions;
    const bool returns = target == code.size() || (code[target].words[0] == "ret" && !code[target].guard);
    if (returns && body.function.is_entry) {
      at.emit({Op::Exit});
    } else {
      body.jumps.emplace_back(builder_.next_pc(), target);
      at.emit({Op::Jump});
    }
  }

  // Its target is still to be set.
  Pc jump_if(Reg condition, uint16_t flags = 0) {
    builder_.add({.op = Op::Jump, .flags = static_cast<uint16_t>(flags | kHidden), .guard = condition});
    return builder_.next_pc() - 1;
  }

  void land(Pc jump) { builder_.program.instructions[jump].target = builder_.next_pc(); }

  // Lanes that fail the instruction's guard jump. What follows, until they land, needs no guard.
  Pc skip_unless_guarded(Lowering& at) {
    Instruction& skip = at.emit({.op = Op::Jump, .flags = kHidden});
    skip.flags ^= kGuardIsNegated;
    if (skip.guard == 0) skip.op = Op::Nop;
    return builder_.next_pc() - 1;
  }

  Reg equals(Reg value, uint64_t number) {
    Instruction test = comparison(Type::U64, kEqual, value, builder_.constant(number));
    test.flags = kHidden;
    return builder_.compute(test);
  }

  void branch_by_index(Lowering& at, Body& body, uint32_t block) {
    at.take("idx");
    const Reg index = at.source(0, Type::U32);
    const std::vector<std::string_view>& targets = find_label(at, body, at.operand(1).name, block).branch_targets;
    const Pc skip = skip_unless_guarded(at);
    for (size_t i = 0; i < targets.size(); ++i)
      body.jumps.emplace_back(jump_if(equals(index, i)), find_label(at, body, targets[i], block).instruction);
    builder_.add({Op::Trap});
    land(skip);
  }

  static std::vector<Symbol> symbols_of(Lowering& at, const PtxOperand& list) {
    std::vector<Symbol> symbols;
    for (const PtxOperand& part : list.parts) {
      const bool is_named = part.kind == PtxOperand::Kind::Name;
      const Type literal = part.kind == PtxOperand::Kind::Float32 ? Type::F32 : Type::U64;
      symbols.push_back(is_named ? at.symbol(part) : Symbol{at.source(part, literal), true});
    }
    return symbols;
  }

  // "call (results), function, (parameters), prototype", of which only the function is always there.
  void lower_call(Lowering& at) {
    const auto is_list = [&](size_t i) {
      return i < at.operand_count() && at.operand(i).kind == PtxOperand::Kind::List;
    };
    const size_t place = is_list(0) ? 1 : 0;
    const PtxOperand& callee = at.operand(place);
    Arguments arguments;
    if (place == 1) arguments.results = symbols_of(at, at.operand(0));
    if (is_list(place + 1)) arguments.parameters = symbols_of(at, at.operand(place + 1));
    const Symbol pointer = at.symbol(callee);
    const PtxFunction* function = pointer.is_register ? nullptr : module_.function(callee.name);
    const Pc skip = skip_unless_guarded(at);
    if (function == nullptr) {
      at.operand(at.operand_count() - 1);
      call_through(pointer.reg, arguments);
    } else if (!arguments.fit(*function)) {
      at.fail(fmt::format("does not fit the parameters of '{}'", callee.name));
    } else {
      function->has_body ? inline_call(*function, arguments) : call_runtime(*function, arguments);
    }
    land(skip);
  }

  void call_through(Reg pointer, const Arguments& arguments) {
    if (!with_addresses_) with_addresses_ = functions_with_addresses(module_);
    std::vector<Pc> returns;
    for (const PtxFunction* function : *with_addresses_) {
      if (!arguments.fit(*function)) continue;
      const Pc other = jump_if(equals(pointer, names_.address_of(*function)), kGuardIsNegated);
      inline_call(*function, arguments);
      returns.push_back(jump_if(0));
      land(other);
    }
    builder_.add({Op::Trap});
    for (const Pc jump : returns) land(jump);
  }

  void call_runtime(const PtxFunction& function, const Arguments& arguments) {
    if (function.name == "__assertfail") {
      builder_.add({Op::Trap});
    } else if (function.name == "vprintf") {
      // It prints nothing, and gives 0.
      for (const Symbol& result : arguments.results) {
        builder_.add(result.is_register ? Instruction{.op = Op::Move, .result = result.reg}
                                        : Instruction{.op = Op::Store, .space = result.space, .a = result.reg});
      }
    } else {
      throw Lacking{fmt::format("the function '{}' of another module", plain_name(function.name))};
    }
  }

  // Copies between a register of the caller's and the callee's own, or else gives the callee the caller's memory.
  void pass(const PtxVariable& own, const Symbol& argument, bool is_result) {
    if (own.space != "reg" && !argument.is_register) return names_.bind(own, argument);
    const Symbol inner = names_.find(own.name, 0).value_or(Symbol{});
    const Symbol& from = is_result ? inner : argument;
    const Symbol& to = is_result ? argument : inner;
    if (to.is_register && builder_.program.constants.contains(to.reg)) throw Lacking{};
    for (uint32_t lane = 0; lane < std::min(from.lanes, to.lanes); ++lane) {
      Instruction move{
          .op = Op::Move, .type = inner.type, .flags = kHidden, .result = to.reg + lane, .a = from.reg + lane};
      if (!from.is_register)
        move = {.op = Op::Load, .type = inner.type, .space = from.space, .result = to.reg, .a = from.reg};
      if (!to.is_register) move = {.op = Op::Store, .type = inner.type, .space = to.space, .a = to.reg, .b = from.reg};
      builder_.add(move);
    }
  }

  void inline_call(const PtxFunction& function, const Arguments& arguments) {
    const Place site = builder_.program.places.back();
    if (names_.is_inside(function) || depth_ == kDeepestCalls)
      throw Lacking{fmt::format("recursion, as in '{}'", plain_name(function.name))};
    const uint32_t call = places_.add_call(function.name);
    ++depth_;
    names_.enter(function, call);
    try {
      const auto is_copied = [&](size_t i) {
        return arguments.results[i].is_register || function.results[i].space == "reg";
      };
      for (size_t i = 0; i < function.parameters.size(); ++i)
        pass(function.parameters[i], arguments.parameters[i], false);
      for (size_t i = 0; i < function.results.size(); ++i) {
        if (!is_copied(i)) names_.bind(function.results[i], arguments.results[i]);
      }
      lower_body(function, call);
      builder_.set_place(site);
      for (size_t i = 0; i < function.results.size(); ++i) pass(function.results[i], arguments.results[i], true);
    } catch (const Lacking& lacking) {
      builder_.lacks(lacking.what.empty() ? site.opcode : lacking.what);
    }
    names_.leave();
    --depth_;
  }

  const PtxModule& module_;
  Builder builder_;
  Names names_;
  Places places_;
  Kernel kernel_;
  uint32_t depth_ = 0;
  std::optional<std::vector<const PtxFunction*>> with_addresses_;
};

const PtxFunction& find_entry(const PtxModule& module, const std::string& name) {
  for (const PtxFunction& function : module.functions) {
    if (function.is_entry && function.has_body && is_named(function.name, name)) return function;
  }
  throw bad_input("the PTX has no kernel called '{}'", name);
}

}  // namespace
}  // namespace ptx

Program lower_ptx(const PtxModule& module, Launch& launch, const CudaState& state) {
  const PtxFunction& entry = ptx::find_entry(module, launch.entry);
  if (!entry.parameters.empty()) {
    const uint64_t size = entry.parameters.back().offset + entry.parameters.back().bytes();
    if (size > launch.parameters.size())
      throw bad_input("the kernel takes {} bytes of arguments, and the launch has {}", size, launch.parameters.size());
  }
  Dim3 sides = state.cluster;
  for (size_t axis = 0; axis < 3; ++axis)
    sides[axis] = std::max(entry.cluster ? static_cast<uint32_t>((*entry.cluster)[axis]) : sides[axis], 1U);
  launch.subgroup_size = ptx::kWarpSize;
  return ptx::Inliner(module, launch, state, sides).lower_kernel(entry);
}

Program lower_ptx(std::string_view ptx, Launch& launch) { return lower_ptx(read_ptx(ptx), launch); }

}  // namespace wg::emulator
