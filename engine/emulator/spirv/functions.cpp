#include "engine/emulator/spirv/functions.h"

#include <algorithm>
#include <set>

#include "engine/base/error.h"
#include "engine/emulator/spirv/pointers.h"

namespace wg::emulator {
namespace {

constexpr uint32_t kMostCallDepth = 64;
constexpr uint32_t kReturn = 0;  // In the place of a label.

struct Case {
  uint64_t value = 0;
  uint32_t label = 0;
};

std::vector<Case> cases_of(const SpirvContext& context, const Spirv& at) {
  const size_t words = bytes_of(context.scalar_of(at[0])) == 8 ? 2 : 1;
  std::vector<Case> cases;
  for (size_t index = 2; index + words < at.operands.size(); index += words + 1)
    cases.push_back({at[index] | (words == 2 ? uint64_t{at[index + 1]} << 32 : 0), at[index + words]});
  return cases;
}

// One inlined call.
class Body {
 public:
  Body(SpirvContext& context, DebugInfo& debug, uint32_t function, uint32_t call)
      : context_(context), debug_(debug), code_(context.module.function(function)), call_(call) {
    if (code_.empty()) throw bad_input("the SPIR-V calls %{}, which is no function", function);
  }

  Regs lower(const std::vector<SpirvValue>& arguments) {
    result_ = context_.new_registers(code_[0].type);
    size_t next_argument = 0;
    uint32_t label = 0;
    for (const Spirv& at : code_) {
      if (at.op == spv::OpFunctionParameter) {
        context_.values[at.result] = arguments.at(next_argument++);
        debug_.name_value(at.result, call_);
      }
      if (at.op == spv::OpPhi) context_.define(at, context_.new_registers(at.type));
      if (at.op == spv::OpLabel) label = at.result;
      if (label != 0) blocks_[label].push_back(&at);
      if (label != 0 && first_label_ == 0) first_label_ = label;
    }
    jumps_[first_label_];
    for (const uint32_t block : ordered_blocks()) {
      // A branch on a constant leaves some out.
      if (jumps_.contains(block)) lower_block(block);
    }
    start(kReturn);
    for (const auto& [target, jumps] : jumps_) {
      for (const Pc jump : jumps) context_.program.instructions[jump].target = starts_.at(target);
    }
    debug_.leave(call_);
    return result_;
  }

 private:
  // The block that is listed first here is placed last.
  std::vector<uint32_t> successors(uint32_t label) const {
    std::vector<uint32_t> found;
    for (const Spirv* at : blocks_.at(label)) {
      if (at->op == spv::OpSelectionMerge || at->op == spv::OpBranch) found.push_back((*at)[0]);
      if (at->op == spv::OpLoopMerge) found.insert(found.end(), {(*at)[0], (*at)[1]});
      if (at->op == spv::OpBranchConditional) found.insert(found.end(), {(*at)[2], (*at)[1]});
      if (at->op != spv::OpSwitch) continue;
      found.push_back((*at)[1]);
      const std::vector<Case> cases = cases_of(context_, *at);
      for (auto one = cases.rbegin(); one != cases.rend(); ++one) found.push_back(one->label);
    }
    return found;
  }

  // A merge block follows all of its construct, and a continue block the loop's body, so that lanes meet again there.
  std::vector<uint32_t> ordered_blocks() const {
    struct Visit {
      uint32_t label = 0;
      std::vector<uint32_t> successors;
      size_t next = 0;
    };
    std::vector<uint32_t> order;
    std::set<uint32_t> seen{first_label_};
    std::vector<Visit> stack{{first_label_, successors(first_label_)}};
    while (!stack.empty()) {
      Visit& top = stack.back();
      if (top.next == top.successors.size()) {
        order.push_back(top.label);
        stack.pop_back();
      } else if (const uint32_t label = top.successors[top.next++]; seen.insert(label).second) {
        stack.push_back({label, successors(label)});
      }
    }
    std::ranges::reverse(order);
    return order;
  }

  // A jump to the very next instruction is taken out.
  void start(uint32_t label) {
    std::vector<Pc>& jumps = jumps_[label];
    std::vector<Instruction>& code = context_.program.instructions;
    if (!jumps.empty() && jumps.back() + 1 == code.size() && jumps.back() >= last_target_ && code.back().guard == 0) {
      code.pop_back();
      jumps.pop_back();
    }
    starts_[label] = context_.next_pc();
    if (!jumps.empty()) last_target_ = context_.next_pc();
  }

  void lower_block(uint32_t label) {
    start(label);
    label_ = label;
    for (const Spirv* at : blocks_.at(label)) {
      context_.check_length();
      const bool only_marks = at->op == spv::OpLabel || at->op == spv::OpSelectionMerge || at->op == spv::OpLoopMerge;
      if (only_marks || debug_.lower_non_semantic(*at, call_)) continue;
      debug_.set_place(*at, call_);
      lower_instruction(*at);
      if (at->result != 0) debug_.name_value(at->result, call_);
    }
  }

  void lower_instruction(const Spirv& at) {
    switch (at.op) {
      case spv::OpPhi: return;
      case spv::OpVariable: return lower_variable(context_, at, debug_.name(at.result));
      case spv::OpFunctionCall: return inline_call(at);
      case spv::OpBranch: return go_to(at[0]);
      case spv::OpBranchConditional:
        if (!go_to_if(context_.reg(at[0]), false, at[2])) go_to(at[1]);
        return;
      case spv::OpSwitch: return lower_switch(at);
      case spv::OpReturnValue: copy(code_[0].type, result_, context_.regs(at[0])); [[fallthrough]];
      case spv::OpReturn: return jump(kReturn);
      case spv::OpUnreachable: context_.add({.op = Op::Exit}); return;
      default: return lower_plain(context_, at);
    }
  }

  void inline_call(const Spirv& at) {
    Program& program = context_.program;
    const uint32_t depth = program.calls[program.places.back().call].depth + 1;
    if (depth > kMostCallDepth) throw bad_input("the SPIR-V's calls are recursive, or nest too deeply to emulate");
    std::vector<SpirvValue> arguments;
    for (const uint32_t id : at.from(1)) arguments.push_back(context_.value(id));
    // A debugger stops here before it steps in.
    context_.add({.op = Op::Nop});
    program.calls.push_back({debug_.name(at[0]), static_cast<uint32_t>(program.places.size() - 1), depth});
    context_.define(at,
                    Body(context_, debug_, at[0], static_cast<uint32_t>(program.calls.size() - 1)).lower(arguments));
  }

  void lower_switch(const Spirv& at) {
    const Type type = context_.scalar_of(at[0]);
    for (const Case& one : cases_of(context_, at)) {
      const Reg is_case = context_.compare(type, kEqual, context_.reg(at[0]), context_.constant(one.value));
      if (go_to_if(is_case, true, one.label)) return;
    }
    go_to(at[1]);
  }

  void copy(uint32_t type, const Regs& to, const Regs& from) {
    const std::vector<Scalar> scalars = context_.types.scalars(type);
    for (size_t index = 0; index < to.size(); ++index) context_.move(scalars[index].type, to[index], from.at(index));
  }

  std::vector<const Spirv*> phis_of(uint32_t label) const {
    std::vector<const Spirv*> phis = blocks_.at(label);
    std::erase_if(phis, [](const Spirv* at) { return at->op != spv::OpPhi; });
    return phis;
  }

  // They all change at once, so one that another takes its value from is copied first.
  void set_phis(uint32_t label) {
    std::set<Reg> targets;
    const std::vector<const Spirv*> phis = phis_of(label);
    for (const Spirv* phi : phis) std::ranges::copy(context_.regs(phi->result), std::inserter(targets, targets.end()));
    std::vector<Regs> sources;
    for (const Spirv* phi : phis) {
      size_t pair = 0;
      while (pair < phi->operands.size() && (*phi)[pair + 1] != label_) pair += 2;
      for (Reg& source : sources.emplace_back(context_.regs((*phi)[pair]))) {
        if (targets.contains(source)) source = context_.compute({.op = Op::Move, .flags = kHidden, .a = source});
      }
    }
    for (size_t index = 0; index < phis.size(); ++index)
      copy(phis[index]->type, context_.regs(phis[index]->result), sources[index]);
  }

  void jump(uint32_t label, Reg guard = 0, uint16_t flags = 0) {
    jumps_[label].push_back(context_.next_pc());
    context_.add({.op = Op::Jump, .flags = flags, .guard = guard});
  }

  void go_to(uint32_t label) {
    set_phis(label);
    jump(label);
  }

  // Says whether every lane goes.
  bool go_to_if(Reg condition, bool wanted, uint32_t label) {
    if (const std::optional<uint64_t> known = context_.known(condition)) {
      if ((*known != 0) == wanted) go_to(label);
      return (*known != 0) == wanted;
    }
    const auto guard_flags = [](bool passes_if) { return static_cast<uint16_t>(passes_if ? 0 : kGuardIsNegated); };
    if (phis_of(label).empty()) {
      jump(label, condition, guard_flags(wanted));
      return false;
    }
    const Pc skip = context_.next_pc();
    context_.add({.op = Op::Jump, .flags = guard_flags(!wanted), .guard = condition});
    go_to(label);
    last_target_ = context_.program.instructions[skip].target = context_.next_pc();
    return false;
  }

  SpirvContext& context_;
  DebugInfo& debug_;
  std::span<const Spirv> code_;
  uint32_t call_;
  Regs result_;
  std::unordered_map<uint32_t, std::vector<const Spirv*>> blocks_;
  uint32_t first_label_ = 0;
  uint32_t label_ = 0;
  std::map<uint32_t, std::vector<Pc>> jumps_;  // By the label that they go to.
  std::map<uint32_t, Pc> starts_;
  Pc last_target_ = 0;
};

}  // namespace

void lower_plain(SpirvContext& context, const Spirv& at) {
  if (at.op == spv::OpExtInst) {
    if (context.module.definition(at[0]).text(0) == "GLSL.std.450" && lower_glsl(context, at)) return;
  } else {
    for (const auto lower :
         {lower_memory, lower_arithmetic, lower_composite, lower_subgroup, lower_cooperative, lower_image}) {
      if (lower(context, at)) return;
    }
  }
  context.lacks(opcode_name(context.module, at));
  if (at.type != 0) context.define(at, context.new_registers(at.type));
}

void lower_entry_point(SpirvContext& context, DebugInfo& debug, uint32_t function) {
  context.is_in_function = true;
  context.program.calls[0].function = debug.name(function);
  Body(context, debug, function, 0).lower({});
}

}  // namespace wg::emulator
