// A SPIR-V module's types, as the scalars that they are made of and where those lie in memory.
#pragma once

#include "engine/emulator/numbers.h"
#include "engine/spirv/module.h"

namespace wg::emulator {

// How a matrix lies in a block, which the structure that holds it says. Without a stride, its columns are dense.
struct MatrixLayout {
  uint32_t stride = 0;
  bool is_row_major = false;
};

struct SpirvType {
  enum class Kind { Other, Scalar, Pointer, Vector, Matrix, Array, Structure, Cooperative, Image };

  struct Member {
    uint32_t type = 0;
    uint64_t offset = 0;
    uint64_t first_scalar = 0;
    MatrixLayout layout;
  };

  Kind kind = Kind::Other;
  Type scalar = Type::U32;  // Of all but a structure.
  uint32_t element = 0;     // Or what a pointer leads to.
  uint32_t length = 0;      // 0 for an array that runs to its buffer's end. Of a cooperative matrix, each lane's share.
  uint64_t stride = 0;
  std::vector<Member> members;
  uint64_t size = 0;
  uint64_t alignment = 1;
  uint64_t scalar_count = 0;
  uint32_t depth = 0;
  bool has_array = false;
  uint32_t storage_class = 0;  // Of a pointer.
  uint32_t rows = 0;           // These two are of a cooperative matrix.
  uint32_t columns = 0;
};

// One step into a composite.
struct Component {
  uint32_t type = 0;
  uint64_t offset = 0;
  uint64_t first_scalar = 0;
  MatrixLayout layout;
};

struct Scalar {
  Type type = Type::U32;
  uint64_t offset = 0;
};

class SpirvTypes {
 public:
  explicit SpirvTypes(const spirv::Module& module) : module_(module) {}

  // Throws for an id that is no type.
  const SpirvType& operator[](uint32_t id) const;

  // `lengths` are the values of its operands that are constants: an array's length, or a matrix's rows and columns.
  void add(const spirv::Instruction& at, std::array<uint32_t, 2> lengths, uint32_t subgroup_size);

  Component component(uint32_t type, uint64_t index, MatrixLayout layout = {}) const;
  // In order. These two throw for a type that is too large to be a value.
  std::vector<Scalar> scalars(uint32_t type, MatrixLayout layout = {}) const;
  std::vector<std::string> scalar_names(uint32_t type) const;  // ".x", "[2].id"

 private:
  SpirvType sequence(SpirvType::Kind kind, uint32_t element, uint32_t length, uint32_t stride) const;
  SpirvType structure(const spirv::Instruction& at) const;
  uint64_t component_count(uint32_t type) const;

  const spirv::Module& module_;
  std::unordered_map<uint32_t, SpirvType> types_;
};

}  // namespace wg::emulator
