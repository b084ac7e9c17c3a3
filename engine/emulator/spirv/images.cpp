// Lowers reads and writes of images and texel buffers. A texel outside its image reads as zeros and is not written,
// which kernels rely on, so it is no fault.
#include <fmt/core.h>

#include "engine/emulator/spirv/pointers.h"
#include "engine/emulator/spirv/texels.h"

namespace wg::emulator {
namespace {

using Encoding = TexelFormat::Encoding;

// An image that an instruction may take.
struct Candidate {
  Dim3 size{};
  TexelFormat format;
  uint32_t object = 0;
  Reg is_chosen = 0;
};

std::vector<Candidate> candidates_of(SpirvContext& context, uint32_t image_id) {
  const Pointer descriptor = pointer_of(context, image_id);
  std::vector<Candidate> found;
  for (const auto& [element, index] : bindings_of(context, descriptor.variable)) {
    const Reg is_chosen = context.compare(Type::U32, kEqual, descriptor.element, context.constant(element));
    if (is_chosen == 0) continue;
    const std::optional<Image>& image = context.launch.bindings[index].image;
    const std::optional<TexelFormat> format = image ? texel_format(image->format) : std::nullopt;
    if (format) found.push_back({image->size, *format, object_of(context, descriptor.variable, index), is_chosen});
    if (!format && image) context.lacks(fmt::format("images of the VkFormat numbered {}", image->format));
    if (!image) found.clear();
  }
  if (found.empty()) context.lacks("the format and texels of an image");
  return found;
}

// The layers of a one-dimensional image are its second coordinate.
Dim3 extent_of(const Candidate& image, size_t coordinates) {
  return coordinates == 2 && image.size[1] == 1 ? Dim3{image.size[0], image.size[2], 1} : image.size;
}

Pointer point_at_texel(SpirvContext& context, const Candidate& image, const Regs& coordinates) {
  const Dim3 extent = extent_of(image, coordinates.size());
  Pointer pointer{.base = context.program.objects[image.object].pointer, .object = image.object, .flags = kRobust};
  Reg is_inside = image.is_chosen;
  uint64_t stride = image.format.bytes;
  for (size_t axis = 0; axis < std::min<size_t>(coordinates.size(), 3); ++axis) {
    const Reg fits = context.compare(Type::U32, kLess, coordinates[axis], context.constant(extent[axis]));
    is_inside = context.emit(Op::And, Type::Bool, is_inside, fits);
    pointer.base = context.emit(Op::MultiplyAdd, Type::U64, coordinates[axis], context.constant(stride), pointer.base);
    stride *= extent[axis];
  }
  // As a guard, the constant 0 would stand for none.
  pointer.guard = context.compute(Op::Move, Type::Bool, is_inside);
  return pointer;
}

Type stored_type(const TexelFormat& format, int bits) {
  if (format.is_packed) return Type::U32;
  if (format.encoding == Encoding::Float) return bits == 16 ? Type::F16 : (bits == 32 ? Type::F32 : Type::F64);
  return integer_type(bits / 8, format.encoding == Encoding::Snorm || format.encoding == Encoding::Sint);
}

bool is_normalised(const TexelFormat& format) {
  return format.encoding == Encoding::Unorm || format.encoding == Encoding::Snorm;
}

Reg largest_code(SpirvContext& context, const TexelFormat& format, int bits) {
  return context.real(Type::F32, static_cast<double>(low_bits(bits - (format.encoding == Encoding::Snorm))));
}

Reg read_channel(SpirvContext& context, const TexelFormat& format, const Pointer& texel, size_t index, Type type) {
  if (index >= format.channels.size())
    return index < 3 ? 0 : (is_float(type) ? context.real(type, 1) : context.constant(1));
  const auto [first_bit, bits] = format.channels[index];
  const Type stored = stored_type(format, bits);
  Reg code = context.compute(access_through(texel, Op::Load, stored, format.is_packed ? 0 : first_bit / 8));
  if (format.is_packed)
    code = context.emit(Op::Extract, stored, code, context.constant(first_bit), context.constant(bits));
  if (!is_normalised(format)) return context.convert(type, stored, code);
  const Reg value = context.emit(Op::Divide, Type::F32, context.convert(Type::F32, stored, code),
                                 largest_code(context, format, bits));
  return context.convert(type, Type::F32, context.emit(Op::Maximum, Type::F32, value, context.real(Type::F32, -1)));
}

Reg encode_channel(SpirvContext& context, const TexelFormat& format, int bits, Type type, Reg value) {
  if (!is_normalised(format)) return context.convert(stored_type(format, bits), type, value);
  const Reg lowest = context.real(Type::F32, format.encoding == Encoding::Snorm ? -1 : 0);
  value = context.emit(Op::Maximum, Type::F32, context.convert(Type::F32, type, value), lowest);
  value = context.emit(Op::Minimum, Type::F32, value, context.real(Type::F32, 1));
  value = context.emit(Op::Multiply, Type::F32, value, largest_code(context, format, bits));
  return context.convert(stored_type(format, bits), Type::F32, value);
}

// The capture holds one level of an image, and one sample of a texel.
Regs coordinates_of(SpirvContext& context, const Spirv& at, size_t first_option) {
  Regs coordinates = context.regs(at[1]);
  const uint32_t options = at[first_option];
  size_t next = first_option + 1;
  if ((options & spv::ImageOperandsLodMask) != 0 && context.reg(at[next++]) != 0)
    context.program.assumptions.emplace_back("images are read at their first level");
  if ((options & (spv::ImageOperandsConstOffsetMask | spv::ImageOperandsOffsetMask)) != 0) {
    size_t axis = 0;
    for (const Reg offset : context.regs(at[next])) {
      coordinates.at(axis) = context.emit(Op::Add, Type::I32, coordinates.at(axis), offset);
      ++axis;
    }
  }
  if ((options & spv::ImageOperandsSampleMask) != 0) context.lacks("multisampled images");
  return coordinates;
}

void lower_read(SpirvContext& context, const Spirv& at) {
  const Type type = context.types[at.type].scalar;
  const Regs coordinates = coordinates_of(context, at, 2);
  Regs value(context.types.scalars(at.type).size(), 0);
  for (const Candidate& image : candidates_of(context, at[0])) {
    const Pointer texel = point_at_texel(context, image, coordinates);
    for (size_t index = 0; index < value.size(); ++index) {
      const Reg is_read = index < image.format.channels.size() ? texel.guard : image.is_chosen;
      value[index] =
          context.select(type, is_read, read_channel(context, image.format, texel, index, type), value[index]);
    }
  }
  context.define(at, std::move(value));
}

void lower_write(SpirvContext& context, const Spirv& at) {
  const Regs coordinates = coordinates_of(context, at, 3);
  Regs value = context.regs(at[2]);
  value.resize(4);
  for (const Candidate& image : candidates_of(context, at[0])) {
    const TexelFormat& format = image.format;
    const Pointer texel = point_at_texel(context, image, coordinates);
    Reg word = 0;
    for (size_t index = 0; index < format.channels.size(); ++index) {
      const auto [first_bit, bits] = format.channels[index];
      const Reg code = encode_channel(context, format, bits, context.scalar_of(at[2]), value[index]);
      if (format.is_packed) {
        word = context.emit(
            {.op = Op::Insert, .mode = static_cast<uint8_t>(bits), .a = word, .b = code, .immediate = first_bit});
      } else {
        context.add(access_through(texel, Op::Store, stored_type(format, bits), first_bit / 8)).b = code;
      }
    }
    if (format.is_packed) context.add(access_through(texel, Op::Store, Type::U32)).b = word;
  }
}

void lower_size(SpirvContext& context, const Spirv& at) {
  Regs size(context.types.scalars(at.type).size(), 0);
  for (const Candidate& image : candidates_of(context, at[0])) {
    const Dim3 extent = extent_of(image, size.size());
    for (size_t axis = 0; axis < size.size(); ++axis)
      size[axis] = context.select(Type::U32, image.is_chosen, context.constant(extent.at(axis)), size[axis]);
  }
  context.define(at, std::move(size));
}

void lower_texel_pointer(SpirvContext& context, const Spirv& at) {
  const std::vector<Candidate> images = candidates_of(context, at[0]);
  if (images.size() > 1) context.lacks("atomics on an image that is chosen at run time");
  Pointer texel = images.empty() ? Pointer() : point_at_texel(context, images[0], context.regs(at[1]));
  texel.type = context.types[at.type].element;
  context.define(at, std::move(texel));
}

}  // namespace

bool lower_image(SpirvContext& context, const Spirv& at) {
  switch (at.op) {
    case spv::OpImage:
    case spv::OpSampledImage: context.define(at, pointer_of(context, at[0])); break;
    case spv::OpImageRead:
    case spv::OpImageFetch: lower_read(context, at); break;
    case spv::OpImageWrite: lower_write(context, at); break;
    case spv::OpImageQuerySize:
    case spv::OpImageQuerySizeLod: lower_size(context, at); break;
    case spv::OpImageTexelPointer: lower_texel_pointer(context, at); break;
    default: return false;
  }
  return true;
}

}  // namespace wg::emulator
