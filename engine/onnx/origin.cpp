#include "engine/onnx/origin.h"

#include <algorithm>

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

std::string source_line_of(const Metadata& metadata) {
  const auto found = metadata.find("pkg.torch.onnx.stack_trace");
  if (found == metadata.end()) return "";
  const std::string& trace = found->second;
  constexpr std::string_view kBeforeFile = "File \"";
  constexpr std::string_view kBeforeLine = "\", line ";
  // The innermost frame that is not PyTorch's own says more than the line of nn.Linear that every layer shares.
  std::string line;
  for (size_t at = 0; (at = trace.find(kBeforeFile, at)) != kNone;) {
    const size_t start = at + kBeforeFile.size();
    at = trace.find(kBeforeLine, start);
    if (at == kNone) break;
    const std::string file = trace.substr(start, at - start);
    const size_t digits = at + kBeforeLine.size();
    at = std::min(trace.find_first_not_of("0123456789", digits), trace.size());
    if (line.empty() || file.find("torch/nn/") == kNone) line = file + ":" + trace.substr(digits, at - digits);
  }
  return line;
}

}  // namespace wg
