#include "capture/sources/replay/expectation.h"

#include <algorithm>
#include <charconv>

#include "engine/base/error.h"
#include "engine/base/text.h"
#include "engine/tensor/npy.h"

namespace wg::capture {
namespace {

// NumPy lacks the narrow floats, so a slot whose type is known takes any numbers. Another is read as the file's type.
Tensor in_type_of(const Scene::Slot& slot, const Tensor& values) {
  const Value& layout = slot.layout;
  const bool is_known = slot.binding.tensor != 0 || (is_float(layout.dtype) && is_float(values.dtype)) ||
                        (!layout.is_guess && layout.dtype != DType::U8 && !is_float(values.dtype));
  return is_known ? convert(values, layout.dtype) : values;
}

int64_t size_of(const Tensor& values) { return std::ssize(values.bytes.span); }

// A file of the tensor's own shape is in the program's order, which need not be that of memory.
bool has_shape_of_view(const Scene::Slot& slot, const Tensor& values) {
  return slot.view && slot.view->shape == values.shape && bits_of(slot.view->dtype) >= 8 &&
         slot.view->dtype == in_type_of(slot, values).dtype &&
         size_in_bytes(slot.view->dtype, slot.view->span()) <= slot.binding.size;
}

bool is_output(const Scene::Slot& slot) { return slot.binding.written && !slot.is_scratch; }

Expectation expectation_of(const Scene& scene, size_t index, const std::string& path, const Tensor& values) {
  const Scene::Slot& slot = scene.slots[index];
  return {path, index, in_type_of(slot, values),
          has_shape_of_view(slot, values) ? slot.view->strides : strides_of(values.shape)};
}

// A recorded binding may be longer than its tensor.
bool fits(const Scene::Slot& slot, const Tensor& values, bool exactly) {
  if (has_shape_of_view(slot, values)) return true;
  const int64_t size = size_of(in_type_of(slot, values));
  return exactly || slot.binding.tensor != 0 ? size == slot.binding.size : size > 0 && size <= slot.binding.size;
}

std::string list_outputs(const Scene& scene) {
  std::vector<std::string> outputs;
  for (const Scene::Slot& slot : scene.slots) {
    if (is_output(slot)) {
      outputs.push_back(fmt::format("slot {} ('{}', {} {})", slot.binding.slot, slot.name, name_of(slot.layout.dtype),
                                    format_shape(slot.layout.shape)));
    }
  }
  return join(outputs, ", ");
}

Expectation read_expectation(const Scene& scene, const std::string& given) {
  int64_t number = 0;
  const auto [end, error] = std::from_chars(given.data(), given.data() + given.size(), number);
  const bool names_slot = error == std::errc() && *end == '=';
  const std::string path = names_slot ? end + 1 : given;
  const Tensor values = read_npy(path);
  for (const bool exactly : {true, false}) {
    std::vector<size_t> fitting;
    for (size_t index = 0; index < scene.slots.size(); ++index) {
      const Scene::Slot& slot = scene.slots[index];
      if (is_output(slot) && (!names_slot || slot.binding.slot == number) && fits(slot, values, exactly))
        fitting.push_back(index);
    }
    if (fitting.size() == 1) return expectation_of(scene, fitting[0], path, values);
    if (fitting.size() > 1)
      throw bad_input("{} fits several outputs, so give --expect SLOT={}; the pass writes {}", path, path,
                      list_outputs(scene));
  }
  throw bad_input("{} holds {} {}, which fits no output{}; the pass writes {}", path, name_of(values.dtype),
                  format_shape(values.shape), names_slot ? " at that slot" : "", list_outputs(scene));
}

}  // namespace

std::vector<Expectation> read_expectations(const Scene& scene, const std::vector<std::string>& given) {
  std::vector<Expectation> expectations;
  expectations.reserve(given.size());
  for (const std::string& one : given) expectations.push_back(read_expectation(scene, one));
  return expectations;
}

}  // namespace wg::capture
