// Follows each NaN and infinity from the instruction that makes it to where it is stored.
#pragma once

#include "engine/emulator/workgroup.h"

namespace wg::emulator {

// One instruction's making of NaNs, or of infinities of one sign, with the first time that it did so.
struct NonFiniteOrigin {
  enum class How {
    Constant,  // The code holds it.
    Loaded,    // It was in global memory or the parameters, or was put together from bits.
    Computed,
  };

  How how = How::Computed;
  Pc pc = 0;  // Unless it is computed, the first instruction that takes it.
  double value = 0;
  Type type = Type::F32;
  std::vector<double> operands;  // Empty for an instruction across lanes.
  ThreadId thread;
  uint32_t cause = kNone;  // Of a NaN that is computed from an infinity: that one's origin.
  Pc lost_at = kNone;      // Of a NaN: the minimum, maximum or conversion that turned it into an ordinary number.
};

class NonFiniteWatch : public Observer {
 public:
  explicit NonFiniteWatch(const Program& program);

  const std::vector<NonFiniteOrigin>& origins() const { return origins_; }
  // The origin of what was last stored in global memory at an address, or kNone. Where several values share a register,
  // the finite ones among them get an origin too, so look at the memory first.
  uint32_t origin_at(uint64_t address) const;
  // What this thread makes gets origins of its own, so that they give its operands.
  void focus_on(const ThreadId& thread) { focus_ = thread; }
  // Whether a value that an instruction computed has been stored in global memory.
  bool has_stored_computed() const { return !computed_stores_.empty(); }
  // Of those, or of any bits that were made from one: the lowest address and the count of stores, by origin and Pc.
  struct Stores {
    uint64_t address = UINT64_MAX;
    int64_t count = 0;
  };
  const std::map<std::pair<uint32_t, Pc>, Stores>& computed_stores() const { return computed_stores_; }

  // The origins of the NaNs that were lost on the way to a store in global memory, each with one such address.
  const std::map<uint32_t, uint64_t>& lost_nans() const { return lost_nans_; }

  bool watches_instructions() const override { return true; }
  void start(Workgroup& workgroup) override;
  void before(Subgroup& subgroup, const Instruction& at, Mask lanes) override;
  void after(Subgroup& subgroup, const Instruction& at, Mask lanes) override;
  void access(Subgroup& subgroup, const Access& access) override;

 private:
  // An origin's index, or kNone.
  using Tag = uint32_t;
  using TaggedMemory = std::unordered_map<uint64_t, Tag>;  // By pair of bytes.

  struct Input {
    double value = 0;
    Type type = Type::F32;
    Tag tag = kNone;
  };
  struct Registers {
    std::vector<Operand> operands;
    std::vector<Operand> results;
    bool computes_floats = false;
    bool overwrites_operand = false;
  };

  Tag& slot(const Subgroup& subgroup, Reg reg, int lane);
  Tag tag_of(const Subgroup& subgroup, Reg reg, int lane);
  void set(const Subgroup& subgroup, Reg reg, int lane, Tag tag);
  Tag stronger(Tag first, Tag second) const;
  Tag record(NonFiniteOrigin origin);
  Tag lose(Tag tag, Pc pc);
  Mask follow_lost(Subgroup& subgroup, const Instruction& at, Mask lanes);
  void copy_tags(Subgroup& subgroup, const Instruction& at, Mask lanes);
  std::vector<Input> inputs_of(Subgroup& subgroup, const Registers& registers, Mask lanes);
  Tag explain(const Subgroup& subgroup, int lane, Type type, double value, std::span<const Input> inputs);
  void follow_atomic(Subgroup& subgroup, const Access& access, int lane, Tag& tag);

  const Program& program_;
  std::vector<Registers> registers_;  // By Pc.
  std::vector<Mask> fresh_;
  std::vector<std::vector<Mask>> tagged_;  // By subgroup and register.
  std::unique_ptr<Tag[]> tags_;
  std::vector<uint64_t> saved_;         // The operands that the instruction is about to overwrite.
  Tag read_tag_ = kNone;                // Of what a Custom has read from memory.
  std::array<TaggedMemory, 3> memory_;  // By Space.
  std::vector<NonFiniteOrigin> origins_;
  std::map<std::array<uint32_t, 4>, Tag> known_;
  std::map<Tag, Tag> lost_forms_;
  std::map<uint32_t, uint64_t> lost_nans_;
  std::optional<ThreadId> focus_;
  std::map<std::pair<uint32_t, Pc>, Stores> computed_stores_;
};

}  // namespace wg::emulator
