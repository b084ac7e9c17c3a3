// A model's nodes and tensors as its file states them, which can be read of one that cannot be run.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace wg {

struct OutlineTensor {
  std::string name;
  std::string kind;                              // "input", "weight", "output" or "activation"
  std::string dtype;                             // Empty where the file does not say.
  std::optional<std::vector<std::string>> dims;  // Each a number, a symbol or "?".
};

struct OutlineNode {
  std::string name;
  std::string op;
  bool is_supported = true;
  std::vector<std::pair<std::string, std::string>> attributes;  // As text. A long list loses its end.
  std::vector<std::string> inputs;  // After its own come the outer tensors that its subgraphs read.
  std::vector<std::string> outputs;
};

struct Outline {
  int64_t opset = 0;
  std::vector<std::string> refusals;   // Why it cannot be run, whatever its inputs are.
  std::vector<OutlineTensor> tensors;  // Those of which the file says anything.
  std::vector<OutlineNode> nodes;      // Of the main graph, in the file's order.
};

Outline read_outline(const std::string& path);

}  // namespace wg
