#include "capture/analysis/values/members.h"

#include <algorithm>

#include "capture/analysis/values/cursor.h"
#include "capture/analysis/values/values.h"
#include "engine/spirv/module.h"

namespace wg::capture {
namespace {

class MemberLister {
 public:
  MemberLister(const spirv::Module& module, int64_t size) : module_(module), size_(size) {}

  std::vector<BufferMember> list(uint32_t block) {
    add(block, {}, {}, 0);
    return std::move(members_);
  }

 private:
  // A struct says this of the matrices in a member.
  struct MatrixLayout {
    int64_t stride = 0;
    bool is_row_major = false;
  };

  static BufferMember with_axis(BufferMember member, int64_t count, int64_t stride) {
    member.shape.push_back(count);
    member.byte_strides.push_back(stride);
    return member;
  }

  void add(uint32_t type, const BufferMember& around, const MatrixLayout& matrix, int depth) {
    constexpr int kDeepestType = 12;
    constexpr int kMostSteps = 4096;
    if (depth > kDeepestType || ++steps_ > kMostSteps) return;
    const spirv::Instruction& at = module_.definition(type);
    const int64_t array_stride = module_.decoration(type, spv::DecorationArrayStride).value_or(0);
    switch (at.op) {
      case spv::OpTypeStruct: return add_struct(at, around, depth);
      case spv::OpTypeArray:
        return add(at[0], with_axis(around, module_.integer(at[1]).value_or(1), array_stride), matrix, depth + 1);
      case spv::OpTypeRuntimeArray: return add(at[0], with_axis(around, size_, array_stride), matrix, depth + 1);
      case spv::OpTypeMatrix: {
        const spirv::Instruction& column = module_.definition(at[0]);
        const auto width = static_cast<int64_t>(module_.size_of(column[0]));
        const BufferMember columns = with_axis(around, at[1], matrix.is_row_major ? width : matrix.stride);
        return add_scalar(column[0], with_axis(columns, column[1], matrix.is_row_major ? matrix.stride : width));
      }
      case spv::OpTypeVector:
        return add_scalar(at[0], with_axis(around, at[1], static_cast<int64_t>(module_.size_of(at[0]))));
      default: return add_scalar(type, around);
    }
  }

  void add_struct(const spirv::Instruction& structure, const BufferMember& around, int depth) {
    for (uint32_t place = 0; place < structure.operands.size(); ++place) {
      const auto decoration = [&](spv::Decoration kind) { return module_.decoration(structure.result, kind, place); };
      const std::string name = module_.name(structure.result, place);
      BufferMember member = around;
      member.name += (around.name.empty() ? "" : ".") + (name.empty() ? "member " + std::to_string(place) : name);
      member.offset += decoration(spv::DecorationOffset).value_or(0);
      add(structure[place], member,
          {decoration(spv::DecorationMatrixStride).value_or(0), decoration(spv::DecorationRowMajor).has_value()},
          depth + 1);
    }
  }

  // Its outermost axis is cut to what the bytes hold.
  void add_scalar(uint32_t type, BufferMember member) {
    const std::string_view scalar = module_.scalar_of(type);
    const std::optional<DType> dtype = scalar == "pointer" ? DType::U64 : parse_dtype(scalar);
    if (!dtype || bits_of(*dtype) < 8) return;
    member.dtype = *dtype;
    int64_t room = size_ - member.offset - bits_of(*dtype) / 8;
    int64_t count = 1;
    for (size_t axis = member.shape.size(); axis-- > 0 && room >= 0;) {
      int64_t& length = member.shape[axis];
      const int64_t stride = member.byte_strides[axis];
      if (stride <= 0 || length < 1) return;
      if (axis == 0) length = std::min(length, room / stride + 1);
      if (length - 1 > room / stride || length > size_ / count) return;
      room -= (length - 1) * stride;
      count *= length;
    }
    if (room >= 0) members_.push_back(std::move(member));
  }

  const spirv::Module& module_;
  int64_t size_;
  int steps_ = 0;
  std::vector<BufferMember> members_;
};

}  // namespace

std::vector<BufferMember> list_members(const Reader& reader, Id pass, int64_t slot, int64_t size) {
  const Pass record = reader.pass(pass);
  const std::optional<Binding> binding = reader.binding(record, slot);
  if (!binding || binding->tensor != 0 || binding->location.kind != Location::Kind::Descriptor) return {};
  const Kernel& kernel = reader.kernel(reader.launch(record.launch).kernel);
  const std::vector<Code> code = reader.code(kernel.id);
  const auto binary = std::ranges::find(code, "spirv", &Code::stage);
  if (binary == code.end()) return {};
  const spirv::Words words = spirv::words_of(binary->content);
  const spirv::Module module(words, kernel.constants);
  for (const spirv::Instruction& variable : module.instructions()) {
    const auto is_at = [&](spv::Decoration kind, int64_t number) {
      const std::optional<uint32_t> stated = module.decoration(variable.result, kind);
      return stated && *stated == number;
    };
    if (variable.op != spv::OpVariable || !is_at(spv::DecorationDescriptorSet, binding->location.set) ||
        !is_at(spv::DecorationBinding, binding->location.number))
      continue;
    // An array around the block is one of descriptors.
    uint32_t block = module.pointee_of(variable.result);
    if (module.definition(block).op != spv::OpTypeStruct) block = module.definition(block)[0];
    if (module.definition(block).op != spv::OpTypeStruct) continue;
    if (std::vector<BufferMember> members = MemberLister(module, size).list(block); members.size() > 1) return members;
  }
  return {};
}

Value member_value(const Reader& reader, const Value& whole, const BufferMember& member, const Progress& progress) {
  Value bytes = whole;
  bytes.dtype = DType::U8;
  bytes.shape = {whole.size()};
  const auto source = [&reader, bytes, member](int64_t offset, std::span<std::byte> out) {
    const Progress silent = no_progress;
    Cursor cursor(reader, bytes, silent);
    const int64_t width = bits_of(member.dtype) / 8;
    int64_t start = 0;
    for (int64_t i = 0; i < std::ssize(out); ++i) {
      const int64_t within = (offset + i) % width;
      if (i == 0 || within == 0) {
        start = member.offset;
        int64_t element = (offset + i) / width;
        for (size_t axis = member.shape.size(); axis-- > 0; element /= member.shape[axis])
          start += element % member.shape[axis] * member.byte_strides[axis];
      }
      cursor.copy(start + within, out.data(), i);
    }
  };
  const Value result{.dtype = member.dtype,
                     .shape = member.shape,
                     .has_bytes = true,
                     .source = std::make_shared<const ByteSource>(source)};
  // Reading it as what it is takes its statistics.
  return reinterpret(reader, result, format_shape(member.shape), progress);
}

}  // namespace wg::capture
