// The memory of a kernel that is being followed: its variables, its push constants and its buffers.
#pragma once

#include <deque>

#include "engine/spirv/accesses.h"
#include "engine/spirv/arithmetic.h"
#include "engine/spirv/control_flow.h"

namespace wg::spirv {

// One lane of a variable.
struct Cell {
  Lane any;   // all that is ever stored in it
  Lane last;  // what the latest store gave it, which holds wherever that store is sure to have run
  std::optional<Points::Point> last_point;
};

struct Variable {
  std::vector<Cell> cells;
  bool is_shared = false;  // Other invocations write it.
};

struct Pointer {
  enum class Space { Opaque, Variable, PushConstants, Buffer };

  Space space = Space::Opaque;
  Part part;  // what it leads to, with the constant part of its offset

  // Into a variable. An index that varies makes several lanes possible.
  Variable* variable = nullptr;
  std::vector<size_t> lane_choices{0};

  // Into a buffer or the push constants. The outermost index that varies goes into `offset`. Short ones within it are
  // listed in `offset_choices`, which keeps the members of a struct apart.
  Expression offset = 0;
  bool has_varying_index = false;
  std::vector<int64_t> offset_choices{0};
  bool is_descriptor_array = false;
  std::string_view declared;
};

class Memory {
 public:
  // Where an access is made: the id of its pointer or image, and the point in the code.
  struct Site {
    uint32_t id;
    Points::Point point;
  };

  Memory(const Module& module, const Reflection& reflection, Lanes& lanes, Expressions& expressions, ByteFlow& flow,
         Arithmetic& arithmetic, const Points& points);

  Pointer declare(const Instruction& variable);
  // `address` is a value of that pointer type.
  Pointer from_address(uint32_t pointer_type, Expression address);
  Pointer index(Pointer pointer, Expression index);
  // To the neighbours of what it leads to.
  Pointer advance(Pointer pointer, Expression count, int64_t stride);
  Expression offset_of(const Pointer& pointer);

  // `result` is the id of the load, which may be a port.
  Value load(const Pointer& pointer, const Site& site, uint32_t result);
  void store(const Pointer& pointer, const Site& site, const Value& value);
  // The elements of a matrix, from the pointer on. Each has the one lane of `element`.
  Value load_elements(const Pointer& pointer, const Site& site, const Value& element);
  void store_elements(const Pointer& pointer, const Site& site, const Value& element);
  // An access of which only the values are known, as of an image.
  void touch(const Site& site, bool is_store, const Value& value);
  // A loop may have written it by now.
  void forget(Variable& variable, Points::Point point);

  // After the flow of bytes is solved.
  std::vector<Access> accesses() const;
  size_t size() const { return size_; }

 private:
  struct Pending {
    Access access;
    std::vector<ByteFlow::Byte> bytes;  // by offset
    std::vector<int64_t> offset_choices;
    bool is_placed = true;
  };

  Variable& add_variable(uint32_t type, bool is_shared);
  void set_built_in(Variable& variable, uint32_t built_in);
  Value load_variable(const Pointer& pointer, Points::Point point);
  void store_variable(const Pointer& pointer, Points::Point point, const Value& value);
  void add_access(const Pointer& pointer, const Site& site, bool is_store, const Value& value);
  Pending* add_pending(const Site& site, bool is_store, const Value& value);
  void add_elements(const Pointer& pointer, const Site& site, bool is_store, const Value& element);
  bool is_port(Port::Kind kind, int64_t binding) const;

  const Module& module_;
  const Reflection& reflection_;
  Lanes& lanes_;
  Expressions& expressions_;
  ByteFlow& flow_;
  Arithmetic& arithmetic_;
  const Points& points_;
  std::deque<Variable> variables_;
  std::vector<Pending> pending_;
  size_t size_ = 0;
};

}  // namespace wg::spirv
