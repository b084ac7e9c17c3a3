// A PTX module as it is written: its variables, functions, instructions and source lines.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace wg {

struct PtxOperand {
  enum class Kind : uint8_t {
    Malformed,
    Name,     // A register, variable, function or label, with `bits` added to it. "_" is the sink.
    Element,  // name[bits]
    Integer,
    Float32,
    Float64,
    List,     // {a, b} or (a, b)
    Pair,     // a|b
    Address,  // [a], or a tensor's [map, {x, y}]
  };

  Kind kind = Kind::Malformed;
  bool is_negated = false;  // !p
  bool is_generic = false;  // generic(name), in an initialiser
  std::string_view name;
  uint64_t bits = 0;
  std::vector<PtxOperand> parts;
};

struct PtxInstruction {
  int line = 0;
  uint32_t block = 0;
  uint32_t location = 0;
  std::optional<PtxOperand> guard;
  std::vector<std::string_view> words;  // The opcode and then its modifiers, without their dots.
  std::vector<PtxOperand> operands;

  std::string form() const;  // "ld.global.f32"
};

struct PtxVariable {
  std::string_view name;
  std::string_view space;  // "reg", "param", "local", "shared", "global" or "const"
  std::string_view type;   // "b32"
  int line = 0;
  uint32_t block = 0;
  uint32_t lanes = 1;  // 4 for .v4
  uint64_t alignment = 1;
  std::vector<uint64_t> shape;  // Empty for a scalar. An array of no stated size and no initialiser has a side of 0.
  uint64_t range = 0;           // N, where it declares name<N>.
  uint64_t offset = 0;          // Of a kernel's parameter, among the bytes of its arguments.
  bool is_extern = false;
  std::optional<PtxOperand> initialiser;

  uint64_t element_bytes() const;  // 0 for a predicate or an opaque type.
  uint64_t bytes() const;          // At most 2^48.
};

struct PtxLabel {
  std::string_view name;
  uint32_t block = 0;
  uint32_t instruction = 0;                      // The next one.
  std::vector<std::string_view> branch_targets;  // Where it names a .branchtargets list.
};

struct PtxFunction {
  std::string name;
  int line = 0;
  std::string_view text;  // From its header to its last brace.
  bool is_entry = false;
  bool has_body = false;
  std::vector<PtxVariable> results;
  std::vector<PtxVariable> parameters;
  std::optional<std::array<int64_t, 3>> block;    // From .reqntid or .maxntid.
  std::optional<std::array<int64_t, 3>> cluster;  // From .reqnctapercluster.

  // Each pair of braces is a block, which has names of its own. Block 0 is the body.
  std::vector<uint32_t> parent_blocks{0};
  std::vector<PtxVariable> variables;
  std::vector<PtxLabel> labels;
  std::vector<PtxInstruction> instructions;
};

// From a .loc. Location 0 is unknown.
struct PtxLocation {
  int file = 0;
  int line = 0;
  uint32_t inlined_at = 0;  // An earlier location, or 0.
  std::string function;     // The symbol of the function that was inlined.
};

struct PtxModule {
  int address_bits = 64;
  std::vector<PtxVariable> variables;
  std::vector<PtxFunction> functions;  // A declaration and its definition are both here.
  std::map<std::string_view, std::string_view> aliases;
  std::map<int, std::string> files;
  std::vector<PtxLocation> locations{PtxLocation{}};

  // The definition, or failing that a declaration. Null if there is neither.
  const PtxFunction* function(std::string_view name) const;
};

// Reads any text, and never throws for what it holds. The result points into the text.
PtxModule read_ptx(std::string_view ptx);

// The kernels alone, without what their bodies hold.
std::vector<PtxFunction> read_ptx_entries(std::string_view ptx);

}  // namespace wg
