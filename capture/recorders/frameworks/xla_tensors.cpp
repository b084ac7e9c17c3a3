#include "capture/recorders/frameworks/xla_tensors.h"

#include <algorithm>
#include <charconv>
#include <optional>

#include "capture/recorders/frameworks/thread.h"

namespace wg::frameworks {
namespace {

struct XlaType {
  std::string_view name;
  std::string_view dtype;
  int width;
};
constexpr auto kTypes = std::to_array<XlaType>({{"f32", "f32", 4},
                                                {"bf16", "bf16", 2},
                                                {"f16", "f16", 2},
                                                {"f64", "f64", 8},
                                                {"f8e4m3fn", "f8e4m3", 1},
                                                {"f8e5m2", "f8e5m2", 1},
                                                {"pred", "bool", 1},
                                                {"s8", "i8", 1},
                                                {"s16", "i16", 2},
                                                {"s32", "i32", 4},
                                                {"s64", "i64", 8},
                                                {"u8", "u8", 1},
                                                {"u16", "u16", 2},
                                                {"u32", "u32", 4},
                                                {"u64", "u64", 8},
                                                {"c64", "f32", 4},
                                                {"c128", "f64", 8}});

// Takes "[4,8]" or "{1,0}" off the start of the text.
std::vector<int64_t> take_numbers(std::string_view& text, char close) {
  std::vector<int64_t> numbers;
  const size_t end = std::min(text.find(close), text.size() - 1);
  for (const char* at = text.data(); at < text.data() + end && *at != ':';) {
    int64_t number = 0;
    const auto [next, error] = std::from_chars(at + 1, text.data() + end, number);
    if (error != std::errc()) break;
    numbers.push_back(number);
    at = next;
  }
  text.remove_prefix(end + 1);
  return numbers;
}

// Takes "f32[4,8]{1,0}" off the start of the text. The braces list the axes from the innermost.
std::optional<Tensor> take_tensor(std::string_view& text) {
  const size_t bracket = text.find('[');
  const auto* type = std::ranges::find(kTypes, text.substr(0, bracket), &XlaType::name);
  if (bracket == std::string_view::npos || type == kTypes.end()) return std::nullopt;
  text.remove_prefix(bracket);
  if (text.find(']') == std::string_view::npos) return std::nullopt;
  const std::vector<int64_t> shape = take_numbers(text, ']');
  const std::vector<int64_t> order = text.starts_with('{') ? take_numbers(text, '}') : std::vector<int64_t>();
  if (order.size() != shape.size() || std::ssize(shape) > Tensor::kMostAxes) return std::nullopt;
  Tensor tensor{.dtype = type->dtype, .width = type->width, .rank = static_cast<int>(shape.size())};
  int64_t stride = 1;
  for (const int64_t axis : order) {
    if (axis < 0 || axis >= tensor.rank || shape[axis] < 1) return std::nullopt;
    tensor.shape[axis] = shape[axis];
    tensor.strides[axis] = stride;
    stride *= shape[axis];
  }
  if (type->name.starts_with('c') && !tensor.split_complex()) return std::nullopt;
  return tensor;
}

std::vector<Tensor> results_of(std::string_view hlo) {
  const size_t equals = hlo.find(" = ");
  if (equals == std::string_view::npos) return {};
  hlo.remove_prefix(equals + 3);
  std::vector<Tensor> results;
  do {
    hlo.remove_prefix(std::min(hlo.find_first_not_of("(, "), hlo.size()));
    // A long tuple has comments such as /*index=5*/.
    if (hlo.starts_with("/*")) hlo.remove_prefix(std::min(hlo.find("*/"), hlo.size() - 2) + 2);
    const std::optional<Tensor> tensor = take_tensor(hlo);
    if (!tensor) return {};
    results.push_back(*tensor);
    while (hlo.starts_with(')')) hlo.remove_prefix(1);
  } while (hlo.starts_with(','));
  return results;
}

// From "add.1 = f32[8]{0} add(a, b)", the text from "add(" on.
std::string_view call_in(std::string_view line) {
  const size_t equals = line.find(" = ");
  if (equals == std::string_view::npos) return {};
  line.remove_prefix(equals + 3);
  const std::string_view end_of_type = line.starts_with('(') ? ") " : " ";
  const size_t end = line.find(end_of_type);
  return end == std::string_view::npos ? std::string_view() : line.substr(end + end_of_type.size());
}

// Each element of their result comes from one of each operand, and none serves more often than a broadcast has it.
bool is_elementwise(std::string_view opcode) {
  constexpr auto kOpcodes = std::to_array<std::string_view>({"abs",
                                                             "add",
                                                             "and",
                                                             "bitcast",
                                                             "broadcast",
                                                             "clamp",
                                                             "compare",
                                                             "constant",
                                                             "convert",
                                                             "cosine",
                                                             "divide",
                                                             "erf",
                                                             "iota",
                                                             "is-finite",
                                                             "exponential",
                                                             "log",
                                                             "logistic",
                                                             "log-plus-one",
                                                             "maximum",
                                                             "minimum",
                                                             "negate",
                                                             "multiply",
                                                             "not",
                                                             "or",
                                                             "parameter",
                                                             "power",
                                                             "reshape",
                                                             "rsqrt",
                                                             "select",
                                                             "sign",
                                                             "sine",
                                                             "sqrt",
                                                             "subtract",
                                                             "tanh",
                                                             "tuple",
                                                             "floor",
                                                             "exponential-minus-one"});
  return std::ranges::count(kOpcodes, opcode) > 0;
}

void read_fused_instruction(std::string_view line, XlaOperation& fusion) {
  constexpr size_t kMostOperands = 4096;
  const std::string_view call = call_in(line);
  const size_t bracket = call.find('(');
  if (bracket == std::string_view::npos) return;
  const std::string_view opcode = call.substr(0, bracket);
  fusion.is_elementwise &= is_elementwise(opcode);
  fusion.tests_finiteness |= opcode == "is-finite";
  fusion.writes_in_part |= opcode == "dynamic-update-slice" || opcode == "scatter";
  fusion.casts_bits |= opcode == "bitcast-convert";
  size_t number = kMostOperands;
  if (opcode == "parameter") std::from_chars(call.data() + bracket + 1, call.data() + call.size(), number);
  if (number >= kMostOperands) return;
  fusion.operands.resize(std::max(fusion.operands.size(), number + 1));
  const std::vector<Tensor> tensors = results_of(line);
  if (tensors.size() == 1) fusion.operands[number] = tensors[0];
}

}  // namespace

XlaOperation read_xla_operation(std::string_view hlo, std::string_view body) {
  XlaOperation operation{.results = results_of(hlo), .is_fusion = call_in(hlo).starts_with("fusion(") && !body.empty()};
  if (!operation.is_fusion) return operation;
  operation.is_elementwise = true;
  for (size_t start = 0, end = 0; start < body.size(); start = end + 1) {
    end = std::min(body.find('\n', start), body.size());
    read_fused_instruction(body.substr(start, end - start), operation);
  }
  return operation;
}

bool is_xla_tuning(std::string_view kernel) {
  thread_local bool has_tuned = false;
  has_tuned |= kernel == "RepeatBufferKernelImpl" || kernel == "RedzoneAllocatorKernelImpl";
  if (!has_tuned) return false;
  // The thread may go on to run the program's own modules, which JAX names after the call that compiled them.
  Thread& thread = Thread::current();
  for (size_t depth = 0; const OpenScope* open = thread.open_scope(depth); ++depth) {
    const bool is_programs = open->name.find("jit") != std::string::npos || open->name.starts_with("pmap");
    if (open->kind == ScopeKind::Range && is_programs) return false;
  }
  return thread.open_scope(0) != nullptr || kernel.ends_with("KernelImpl") || kernel.starts_with("xla_");
}

std::shared_ptr<const XlaOperation> current_xla_operation() {
  Thread& thread = Thread::current();
  const OpenScope* open = thread.open_scope(0);
  if (open == nullptr || open->hlo == nullptr) return nullptr;
  return thread.xla_operations.find_or(mix(mix(open->is_transposed ? 1 : 0, open->hlo), open->called_hlo), [&] {
    XlaOperation operation = read_xla_operation(open->hlo, open->called_hlo != nullptr ? open->called_hlo : "");
    operation.is_backward = open->is_transposed;
    return operation.results.empty() ? nullptr : std::make_shared<const XlaOperation>(std::move(operation));
  });
}

}  // namespace wg::frameworks
