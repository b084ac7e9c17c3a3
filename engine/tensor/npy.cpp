#include "engine/tensor/npy.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cstring>

#include "engine/base/error.h"

namespace wg {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";

struct TypeCode {
  std::string_view code;
  DType dtype;
};
constexpr std::array<TypeCode, 12> kTypeCodes{{{"f8", DType::F64},
                                               {"f4", DType::F32},
                                               {"f2", DType::F16},
                                               {"i8", DType::I64},
                                               {"i4", DType::I32},
                                               {"i2", DType::I16},
                                               {"i1", DType::I8},
                                               {"u8", DType::U64},
                                               {"u4", DType::U32},
                                               {"u2", DType::U16},
                                               {"u1", DType::U8},
                                               {"b1", DType::Bool}}};

// The header is a Python dictionary. This gives the text from a key's value onwards.
std::string_view value_of(std::string_view header, std::string_view key) {
  const size_t colon = header.find(':', header.find(key));
  const size_t start = colon == std::string_view::npos ? colon : header.find_first_not_of(' ', colon + 1);
  if (start == std::string_view::npos) throw bad_input("its header has no {}", key);
  return header.substr(start);
}

Shape parse_shape(std::string_view text) {
  Shape shape;
  for (size_t at = 0; (at = text.find_first_not_of("(, L", at)) != std::string_view::npos;) {
    if (text[at] == ')') return shape;
    const auto [end, error] = std::from_chars(&text[at], text.data() + text.size(), shape.emplace_back());
    if (error != std::errc()) break;
    at = end - text.data();
  }
  throw bad_input("its header has a malformed shape");
}

Tensor to_native_order(const Tensor& stored, bool big_endian, bool column_major) {
  const int64_t width = bits_of(stored.dtype) / 8;
  const int64_t count = stored.count();
  const Shape strides = strides_of(stored.shape);
  std::vector<std::byte> bytes(stored.bytes.span.size());
  for (int64_t from = 0; from < count; ++from) {
    int64_t to = column_major ? 0 : from;
    for (int64_t axis = 0, rest = from; column_major && rest > 0; rest /= stored.shape[axis++]) {
      to += rest % stored.shape[axis] * strides[axis];
    }
    std::byte* element = &bytes[to * width];
    std::memcpy(element, &stored.bytes.span[from * width], width);
    if (big_endian) std::reverse(element, element + width);
  }
  return tensor_from_bytes(stored.dtype, stored.shape, std::move(bytes));
}

const TypeCode& numpy_type_for(DType dtype) {
  const auto* found = std::ranges::find(kTypeCodes, dtype, &TypeCode::dtype);
  if (found != kTypeCodes.end()) return *found;
  const DType narrow_integer = is_signed_integer(dtype) ? DType::I8 : DType::U8;
  return *std::ranges::find(kTypeCodes, is_float(dtype) ? DType::F32 : narrow_integer, &TypeCode::dtype);
}

}  // namespace

Tensor parse_npy(const SharedBytes& file) {
  const std::string_view text = as_text(file.span);
  if (text.size() < 12 || !text.starts_with(kMagic)) throw bad_input("it is not a .npy file");
  const size_t length_size = text[6] == 1 ? 2 : 4;
  size_t header_size = 0;
  std::memcpy(&header_size, &text[8], length_size);
  const size_t data_start = 8 + length_size + header_size;
  if (data_start > text.size()) throw bad_input("it is cut short inside its header");
  const std::string_view header = text.substr(8 + length_size, header_size);

  std::string_view type = value_of(header, "descr").substr(1);
  type = type.substr(0, type.find_first_of("'\""));
  const auto* found = std::ranges::find(kTypeCodes, type.substr(type.empty() ? 0 : 1), &TypeCode::code);
  if (found == kTypeCodes.end()) throw bad_input("its element type '{}' is not supported", type);

  Tensor tensor{found->dtype, parse_shape(value_of(header, "shape")), {file.span.subspan(data_start), file.owner}};
  const int64_t size = size_in_bytes(tensor.dtype, tensor.count());
  if (size > std::ssize(tensor.bytes.span)) {
    throw bad_input("it is cut short: {} {} needs {} bytes, and it has {}", name_of(tensor.dtype),
                    format_shape(tensor.shape), size, tensor.bytes.span.size());
  }
  tensor.bytes.span = tensor.bytes.span.first(size);
  const bool big_endian = type[0] == '>';
  const bool column_major = value_of(header, "fortran_order").starts_with("True");
  return big_endian || column_major ? to_native_order(tensor, big_endian, column_major) : tensor;
}

Tensor read_npy(const std::string& path) {
  const SharedBytes file = map_file(path);
  try {
    return parse_npy(file);
  } catch (const Error& error) {
    throw bad_input("cannot read {}: {}", path, error.what());
  }
}

void write_npy(const std::string& path, const Tensor& tensor) { write_file(path, as_bytes(encode_npy(tensor))); }

std::string encode_npy(const Tensor& tensor) {
  const TypeCode& type = numpy_type_for(tensor.dtype);
  std::string sizes;
  for (const int64_t size : tensor.shape) sizes += fmt::format("{}{}", sizes.empty() ? "" : ", ", size);
  std::string header =
      fmt::format("{{'descr': '{}{}', 'fortran_order': False, 'shape': ({}{}), }}",
                  bits_of(type.dtype) == 8 ? '|' : '<', type.code, sizes, tensor.shape.size() == 1 ? "," : "");
  // The format aligns the data to 64 bytes, counting the 10 before the header and its closing newline.
  header.resize(round_up(std::ssize(header) + 11, 64) - 11, ' ');
  header += '\n';

  std::string file(kMagic);
  file += {1, 0, static_cast<char>(header.size() % 256), static_cast<char>(header.size() / 256)};
  file += header;
  file += as_text(convert(tensor, type.dtype).bytes.span);
  return file;
}

}  // namespace wg
