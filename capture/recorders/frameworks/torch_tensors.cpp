#include "capture/recorders/frameworks/torch_tensors.h"

#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>

#include "capture/recorders/frameworks/cpython.h"
#include "capture/recorders/frameworks/library.h"
#include "capture/recorders/frameworks/torch_layout.h"

// Fields are read directly, as in torch_inputs.cpp. A recorder uses a tensor only if it lies in memory that it knows.
namespace wg::frameworks {
namespace {

using namespace torch_layout;

struct ElementType {
  std::string_view dtype;
  int width = 1;
  bool is_complex = false;
};

// By c10::ScalarType. The types that a capture cannot name are taken as unsigned integers.
ElementType element_type(uint16_t type) {
  constexpr auto kTypes = std::to_array<ElementType>(
      {{"u8", 1},     {"i8", 1},  {"i16", 2},       {"i32", 4},       {"i64", 8},       {"f16", 2},
       {"f32", 4},    {"f64", 8}, {"f16", 2, true}, {"f32", 4, true}, {"f64", 8, true}, {"bool", 1},
       {"i8", 1},     {"u8", 1},  {"i32", 4},       {"bf16", 2},      {"u8", 1},        {"u8", 1},
       {"u8", 1},     {"u8", 1},  {"u8", 1},        {"u8", 1},        {"u16", 2},       {"f8e5m2", 1},
       {"f8e4m3", 1}, {"u8", 1},  {"u8", 1},        {"u16", 2},       {"u32", 4},       {"u64", 8}});
  return type < kTypes.size() ? kTypes[type] : ElementType{"u8", 1};
}

void add_tensor(const void* impl, const TorchLayout& layout, std::vector<Tensor>& tensors) {
  const void* storage = field_at(impl, kFirstMember);
  const size_t base = layout.tensor_rank;
  if (storage == nullptr || field_at<int64_t>(impl, base + kElementCount) <= 0) return;
  const auto data = field_at<uint64_t>(storage, kFirstMember);
  const auto rank = field_at<int64_t>(impl, base);
  if (data == 0 || rank > Tensor::kMostAxes) return;
  const ElementType type = element_type(field_at<uint16_t>(impl, base + kType));
  const int64_t offset = field_at<int64_t>(impl, base + kStorageOffset) * type.width * (type.is_complex ? 2 : 1);
  Tensor tensor{data + offset, type.dtype, type.width, static_cast<int>(rank)};
  const void* sizes = static_cast<const std::byte*>(impl) + base + kSizes;
  if (rank > kInlineRank) sizes = field_at(sizes, 0);
  for (int64_t axis = 0; axis < rank; ++axis) {
    tensor.shape[axis] = field_at<int64_t>(sizes, axis * sizeof(int64_t));
    tensor.strides[axis] = field_at<int64_t>(sizes, (std::max(rank, kInlineRank) + axis) * sizeof(int64_t));
    if (tensor.shape[axis] < 1 || tensor.strides[axis] < 0) return;
  }
  if (!type.is_complex || tensor.split_complex()) tensors.push_back(tensor);
}

void add_tensors(std::span<const IValue> values, const TorchLayout& layout, std::vector<Tensor>& tensors) {
  for (const IValue& value : values) {
    if (value.tag == kTensorTag) add_tensor(value.payload, layout, tensors);
    if (value.tag != layout.list_tag) continue;
    add_tensors({field_at<const IValue*>(value.payload, kFirstMember),
                 field_at<const IValue*>(value.payload, kFirstMember + sizeof(void*))},
                layout, tensors);
  }
}

struct OpenOperator {
  const void* record = nullptr;
  std::string_view name;
  size_t first_input = 0;
  std::shared_ptr<OperatorCall> call;  // once it has launched
};

struct OpenOperators {
  std::vector<OpenOperator> operators;  // the outermost first
  std::vector<Tensor> inputs;
  std::vector<cpython::Frame> frames;
  std::vector<cpython::Object> objects;
};

// It is no thread_local object, since programs launch after those have been destroyed.
OpenOperators& open_operators() {
  thread_local OpenOperators* own = nullptr;
  static const pthread_key_t key = [] {
    pthread_key_t made = 0;
    pthread_key_create(&made, [](void* /*value*/) { delete std::exchange(own, nullptr); });
    return made;
  }();
  if (own == nullptr) pthread_setspecific(key, own = new OpenOperators);
  return *own;
}

std::atomic<const TorchLayout*> known_layout = nullptr;

// torch.Tensor, or null while Python has not made it.
cpython::Object tensor_class() {
  static std::atomic<cpython::Object*> variable = nullptr;
  if (variable == nullptr) {
    void* library = dlopen("libtorch_python.so", RTLD_NOW | RTLD_NOLOAD);
    if (library != nullptr) variable = static_cast<cpython::Object*>(dlsym(library, "THPVariableClass"));
  }
  return variable != nullptr ? *variable : nullptr;
}

// The TensorImpl follows the object's head. Before PyTorch 2.10, a flag stands between them.
const void* impl_of(cpython::Object tensor) {
  constexpr size_t kHead = 16;
  return field_at<uint64_t>(tensor, kHead) > 1 ? field_at(tensor, kHead) : field_at(tensor, kHead + sizeof(void*));
}

std::vector<Tensor> python_arguments(OpenOperators& open, const TorchLayout& layout) {
  constexpr size_t kFrames = 2;
  const cpython::Visit visit;
  cpython::Object type = visit ? tensor_class() : nullptr;
  if (type == nullptr) return {};
  open.frames.clear();
  visit.read_frames(open.frames);
  std::vector<Tensor> tensors;
  for (size_t depth = 0; depth < std::min(kFrames, open.frames.size()); ++depth) {
    open.objects.clear();
    cpython::arguments_of(open.frames[depth], open.objects);
    for (cpython::Object object : open.objects) {
      if (object == nullptr || cpython::api().PyType_IsSubtype(cpython::type_of(object), type) == 0) continue;
      if (const void* impl = impl_of(object)) add_tensor(impl, layout, tensors);
    }
  }
  return tensors;
}

std::shared_ptr<OperatorCall> call_of(std::string_view name) {
  auto call = std::make_shared<OperatorCall>();
  call->is_built_in = name.starts_with("aten::") || name.starts_with("c10d::");
  for (const std::string_view word : {"index_", "scatter", "::put", "masked_"})
    call->writes_in_part |= name.find(word) != std::string_view::npos;
  return call;
}

// c10::Allocator::allocate returns a DataPtr, which starts with the address, in memory that the caller names first.
using Allocate = void* (*)(void* result, void* allocator, size_t size);
Allocate original_allocate = nullptr;
void (*block_listener)(uint64_t address, uint64_t size) = nullptr;

void* allocate_and_tell(void* result, void* allocator, size_t size) {
  original_allocate(result, allocator, size);
  if (const auto address = field_at<uint64_t>(result, 0); address != 0) block_listener(address, size);
  return result;
}

}  // namespace

void note_operator_start(const void* record, std::string_view name, const TorchLayout& layout) {
  known_layout.store(&layout, std::memory_order_relaxed);
  // The others are ranges, such as a compiled graph's.
  if (name.find("::") == std::string_view::npos || name.starts_with("autograd::")) return;
  OpenOperators& open = open_operators();
  open.operators.push_back({record, name, open.inputs.size()});
  add_tensors({field_at<const IValue*>(record, layout.sequence_number + kInputsStart),
               field_at<size_t>(record, layout.sequence_number + kInputCount)},
              layout, open.inputs);
}

void note_operator_end(const void* record, const TorchLayout& layout) {
  OpenOperators& open = open_operators();
  if (std::ranges::count(open.operators, record, &OpenOperator::record) == 0) return;
  for (bool is_found = false; !is_found; open.operators.pop_back()) {
    const OpenOperator& last = open.operators.back();
    is_found = last.record == record;
    open.inputs.resize(last.first_input);
    if (!last.call) continue;
    if (is_found) {
      add_tensors({field_at<const IValue*>(record, layout.sequence_number + kOutputsStart),
                   field_at<const IValue*>(record, layout.sequence_number + kOutputsEnd)},
                  layout, last.call->outputs);
    }
    last.call->has_ended = true;
  }
}

LaunchTensors tensors_of_this_thread() {
  const TorchLayout* layout = known_layout.load(std::memory_order_relaxed);
  if (layout == nullptr) return {};
  OpenOperators& open = open_operators();
  LaunchTensors found;
  if (!open.operators.empty()) {
    OpenOperator& innermost = open.operators.back();
    if (!innermost.call) innermost.call = call_of(innermost.name);
    found.call = innermost.call;
    found.inputs = std::span(open.inputs).subspan(innermost.first_input);
    found.outer_inputs = std::span(open.inputs).first(innermost.first_input);
  }
  if (!found.call || !found.call->is_built_in) found.arguments = python_arguments(open, *layout);
  return found;
}

uint64_t storage_address_of(void* object) {
  cpython::Object type = tensor_class();
  if (type == nullptr || cpython::api().PyType_IsSubtype(cpython::type_of(object), type) == 0) return 0;
  const void* impl = impl_of(object);
  const void* storage = impl != nullptr ? field_at(impl, kFirstMember) : nullptr;
  return storage != nullptr ? field_at<uint64_t>(storage, kFirstMember) : 0;
}

// PyTorch's own hook for this is a virtual function whose place differs between versions. `allocate` has always been
// the first after the destructors.
void follow_torch_allocator([[maybe_unused]] void (*on_block)(uint64_t address, uint64_t size)) {
#ifdef __x86_64__
  void* library = dlopen("libc10_cuda.so", RTLD_NOW | RTLD_NOLOAD);
  void** allocator = nullptr;
  if (library == nullptr || original_allocate != nullptr ||
      !load_symbol(library, "_ZN3c104cuda20CUDACachingAllocator9allocatorE", allocator) || *allocator == nullptr)
    return;
  Allocate* entry = field_at<Allocate*>(*allocator, 0) + 2;
  const auto page_bytes = static_cast<size_t>(getpagesize());
  char* page = reinterpret_cast<char*>(entry) - reinterpret_cast<uintptr_t>(entry) % page_bytes;
  if (mprotect(page, page_bytes, PROT_READ | PROT_WRITE) != 0) return;
  block_listener = on_block;
  original_allocate = *entry;
  std::atomic_ref(*entry).store(allocate_and_tell);
#endif
}

}  // namespace wg::frameworks
