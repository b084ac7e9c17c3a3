#include "engine/onnx/origin.h"

#include <algorithm>

#include "engine/base/scan.h"

namespace wg {
namespace {

constexpr size_t kNone = std::string::npos;

// The scopes are a Python list, "['', 'encoder', 'encoder.norm', 'layer_norm_1']", whose last item is the operation.
std::string innermost_scope(const std::string& scopes) {
  const size_t end = scopes.rfind("', '");
  const size_t quote = end == kNone || end == 0 ? kNone : scopes.rfind('\'', end - 1);
  return quote == kNone ? "" : scopes.substr(quote + 1, end - quote - 1);
}

}  // namespace

std::string module_of(const std::string& node_name, const Metadata& metadata) {
  if (const auto scopes = metadata.find("pkg.torch.onnx.name_scopes"); scopes != metadata.end()) {
    return innermost_scope(scopes->second);
  }
  // TorchScript names a node "/encoder/layer1/layer1.0/conv/Conv": an item of a Sequential repeats its parent's name.
  if (!node_name.starts_with('/')) return "";
  std::string module;
  std::string parent;
  for (size_t start = 1, end = 0; (end = node_name.find('/', start)) != kNone; start = end + 1) {
    const std::string part = node_name.substr(start, end - start);
    if (!parent.empty() && part.starts_with(parent + ".")) {
      module += part.substr(parent.size());
    } else {
      module += (module.empty() ? "" : ".") + part;
    }
    parent = part;
  }
  return module;
}

std::vector<Frame> stack_of(const Metadata& metadata) {
  const auto found = metadata.find("pkg.torch.onnx.stack_trace");
  if (found == metadata.end()) return {};
  std::vector<Frame> stack;
  // Python writes a frame as: File "net.py", line 123, in forward
  for (std::string_view trace = found->second; !trace.empty();) {
    const std::string_view frame = scan::after(scan::next_line(trace), "File \"");
    const size_t file_end = frame.find("\", line ");
    if (file_end == kNone) continue;
    const std::string_view rest = frame.substr(file_end);
    stack.push_back({.file = std::string(frame.substr(0, file_end)),
                     .line = scan::number_after(rest, ", line "),
                     .function = std::string(scan::trimmed(scan::after(rest, ", in ")))});
  }
  std::ranges::reverse(stack);
  return stack;
}

std::string source_line_of(const std::vector<Frame>& stack) {
  if (stack.empty()) return "";
  // The innermost frame that is not PyTorch's own says more than the line of nn.Linear that every layer shares.
  const auto own =
      std::ranges::find_if(stack, [](const Frame& frame) { return !scan::contains(frame.file, "torch/nn/"); });
  const Frame& frame = own != stack.end() ? *own : stack.back();
  return frame.file + ":" + std::to_string(frame.line);
}

}  // namespace wg
