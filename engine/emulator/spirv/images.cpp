// Lowers reads, samples and writes of images and texel buffers. A texel outside its image is not written, and reads
// as zeros. That is an overrun where the program has not asked the device for those zeros.
#include <fmt/core.h>
#include <vulkan/vulkan_core.h>

#include <algorithm>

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
  std::optional<Sampler> sampler;
  bool is_undefined_outside = false;
};

std::vector<Candidate> candidates_of(SpirvContext& context, uint32_t image_id) {
  const Pointer descriptor = pointer_of(context, image_id);
  std::vector<Candidate> found;
  for (const auto& [element, index] : bindings_of(context, descriptor.variable)) {
    const Reg is_chosen = context.compare(Type::U32, kEqual, descriptor.element, context.constant(element));
    if (is_chosen == 0) continue;
    const std::optional<Image>& image = context.launch.bindings[index].image;
    const std::optional<TexelFormat> format = image ? texel_format(image->format) : std::nullopt;
    if (format)
      found.push_back({image->size, *format, object_of(context, descriptor.variable, index), is_chosen, image->sampler,
                       image->is_undefined_outside});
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
  if (!format.is_normalised()) return context.convert(type, stored, code);
  const Reg value = context.emit(Op::Divide, Type::F32, context.convert(Type::F32, stored, code),
                                 largest_code(context, format, bits));
  return context.convert(type, Type::F32, context.emit(Op::Maximum, Type::F32, value, context.real(Type::F32, -1)));
}

Reg encode_channel(SpirvContext& context, const TexelFormat& format, int bits, Type type, Reg value) {
  if (!format.is_normalised()) return context.convert(stored_type(format, bits), type, value);
  const Reg lowest = context.real(Type::F32, format.encoding == Encoding::Snorm ? -1 : 0);
  value = context.emit(Op::Maximum, Type::F32, context.convert(Type::F32, type, value), lowest);
  value = context.emit(Op::Minimum, Type::F32, value, context.real(Type::F32, 1));
  value = context.emit(Op::Multiply, Type::F32, value, largest_code(context, format, bits));
  return context.convert(stored_type(format, bits), Type::F32, value);
}

void assume(SpirvContext& context, const std::string& what) {
  if (std::ranges::count(context.program.assumptions, what) == 0) context.program.assumptions.push_back(what);
}

// The capture holds one level of an image, and one sample of a texel.
Regs coordinates_of(SpirvContext& context, const Spirv& at, size_t first_option) {
  Regs coordinates = context.regs(at[1]);
  const uint32_t options = at[first_option];
  size_t next = first_option + 1;
  if ((options & spv::ImageOperandsLodMask) != 0 && context.reg(at[next++]) != 0)
    assume(context, "images are read at their first level");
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
    Pointer texel = point_at_texel(context, image, coordinates);
    if (image.is_undefined_outside) {
      const Object& object = context.program.objects[image.object];
      texel.base = context.select(Type::U64, texel.guard, texel.base, context.constant(object.address + object.size));
      texel.guard = context.compute(Op::Move, Type::Bool, image.is_chosen);
    }
    for (size_t index = 0; index < value.size(); ++index) {
      const Reg is_read = index < image.format.channels.size() ? texel.guard : image.is_chosen;
      value[index] =
          context.select(type, is_read, read_channel(context, image.format, texel, index, type), value[index]);
    }
  }
  context.define(at, std::move(value));
}

// Lowers one sample of one image, from its first level.
class Sample {
 public:
  Sample(SpirvContext& context, const Candidate& image, Type type) : context_(context), image_(image), type_(type) {
    if (!image.sampler)
      assume(context, "a sampler that was not recorded is taken to be linear, and to clamp to the edge");
    sampler_ = image.sampler.value_or(Sampler{VK_FILTER_LINEAR, VK_SAMPLER_ADDRESS_MODE_CLAMP_TO_EDGE});
  }

  // Coordinates past the first `axes` choose a layer.
  Regs at(const Regs& coordinates, const Regs& offsets, size_t axes) {
    const Dim3 extent = extent_of(image_, coordinates.size());
    const bool is_linear = sampler_.filter == VK_FILTER_LINEAR && is_float(type_);
    for (size_t axis = 0; axis < coordinates.size(); ++axis) {
      Reg place = coordinates[axis];
      if (axis >= axes) {
        axes_.push_back({clamped(context_.convert(Type::I32, Type::F32, place), extent.at(axis))});
        continue;
      }
      const Reg scale = context_.real(Type::F32, sampler_.is_unnormalised ? 1 : extent.at(axis));
      place = context_.emit(Op::MultiplyAdd, Type::F32, place, scale, context_.real(Type::F32, is_linear ? -0.5 : 0));
      const Reg whole = context_.math(Math::Floor, Type::F32, place);
      const Reg low = add(context_.convert(Type::I32, Type::F32, whole), axis < offsets.size() ? offsets[axis] : 0);
      Axis& along = axes_.emplace_back(Axis{wrapped(low, extent.at(axis))});
      if (!is_linear) continue;
      along.high = wrapped(add(low, context_.constant(1)), extent.at(axis));
      along.weight = context_.convert(type_, Type::F32, context_.emit(Op::Subtract, Type::F32, place, whole));
    }
    return blend({});
  }

 private:
  struct Axis {
    Reg low = 0;
    std::optional<Reg> high;
    Reg weight = 0;
  };

  Reg add(Reg a, Reg b) { return context_.emit(Op::Add, Type::I32, a, b); }
  Reg clamped(Reg index, uint32_t length) {
    return context_.emit(Op::Minimum, Type::I32, context_.emit(Op::Maximum, Type::I32, index, 0),
                         context_.constant(length - 1));
  }

  Reg wrapped(Reg index, uint32_t length) {
    switch (sampler_.wrap) {
      case VK_SAMPLER_ADDRESS_MODE_REPEAT:
        return context_.emit(Op::Modulo, Type::I32, index, context_.constant(length));
      case VK_SAMPLER_ADDRESS_MODE_MIRRORED_REPEAT: {
        const Reg within = context_.emit(Op::Modulo, Type::I32, index, context_.constant(2 * length));
        const Reg mirrored = context_.emit(Op::Subtract, Type::I32, context_.constant(2 * length - 1), within);
        return context_.emit(Op::Minimum, Type::I32, within, mirrored);
      }
      case VK_SAMPLER_ADDRESS_MODE_CLAMP_TO_EDGE: return clamped(index, length);
      case VK_SAMPLER_ADDRESS_MODE_CLAMP_TO_BORDER: return index;
      default:
        return clamped(context_.emit(Op::Maximum, Type::I32, index, context_.emit(Op::Not, Type::I32, index)), length);
    }
  }

  Regs texel_at(const Regs& indices) {
    const Pointer texel = point_at_texel(context_, image_, indices);
    const Reg one = is_float(type_) ? context_.real(type_, 1) : context_.constant(1);
    Regs value;
    for (size_t index = 0; index < 4; ++index) {
      value.push_back(read_channel(context_, image_.format, texel, index, type_));
      const bool is_one =
          sampler_.border >= (index == 3 ? VK_BORDER_COLOR_FLOAT_OPAQUE_BLACK : VK_BORDER_COLOR_FLOAT_OPAQUE_WHITE);
      if (index < image_.format.channels.size())
        value.back() = context_.select(type_, texel.guard, value.back(), is_one ? one : 0);
    }
    return value;
  }

  // Along the axes that have no index yet.
  Regs blend(Regs indices) {
    if (indices.size() == axes_.size()) return texel_at(indices);
    const Axis& axis = axes_[indices.size()];
    indices.push_back(axis.low);
    Regs value = blend(indices);
    if (!axis.high) return value;
    indices.back() = *axis.high;
    const Regs high = blend(indices);
    for (size_t index = 0; index < value.size(); ++index) {
      const Reg step = context_.emit(Op::Subtract, type_, high[index], value[index]);
      value[index] = context_.emit(Op::MultiplyAdd, type_, step, axis.weight, value[index]);
    }
    return value;
  }

  SpirvContext& context_;
  const Candidate& image_;
  Type type_;
  Sampler sampler_;
  std::vector<Axis> axes_;
};

void lower_sample(SpirvContext& context, const Spirv& at) {
  const spirv::Module& module = context.module;
  const Spirv& image_type = module.definition(module.type_of(at[0])[0]);
  const uint32_t options = at[2];
  if (image_type[1] > spv::Dim3D || (options & spv::ImageOperandsLodMask) == 0)
    context.lacks("sampling of cube maps, or by gradients");
  if (context.reg(at[3]) != 0) assume(context, "images are read at their first level");
  const size_t axes = std::min<size_t>(image_type[1] + 1, 3);
  Regs coordinates = context.regs(at[1]);
  coordinates.resize(axes + (image_type[3] != 0));
  const Regs offsets = at.operands.size() > 4 ? context.regs(at[4]) : Regs();
  const Type type = context.types[at.type].scalar;
  Regs value(4, 0);
  for (const Candidate& image : candidates_of(context, at[0])) {
    const Regs sampled = Sample(context, image, type).at(coordinates, offsets, axes);
    for (size_t index = 0; index < value.size(); ++index)
      value[index] = context.select(type, image.is_chosen, sampled[index], value[index]);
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
    case spv::OpImageSampleExplicitLod: lower_sample(context, at); break;
    case spv::OpImageWrite: lower_write(context, at); break;
    case spv::OpImageQuerySize:
    case spv::OpImageQuerySizeLod: lower_size(context, at); break;
    case spv::OpImageTexelPointer: lower_texel_pointer(context, at); break;
    default: return false;
  }
  return true;
}

}  // namespace wg::emulator
