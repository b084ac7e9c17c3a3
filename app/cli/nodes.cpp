// warpglass nodes: a model's graph as its file states it, without running it.
#include <map>

#include "app/cli/command.h"
#include "app/cli/output.h"
#include "engine/base/text.h"
#include "engine/onnx/outline.h"

namespace wg::cli {
namespace {

Json outline_json(const Outline& outline) {
  std::vector<Json> tensors;
  for (const OutlineTensor& tensor : outline.tensors) {
    tensors.push_back(Json::object({{"name", tensor.name},
                                    {"kind", tensor.kind},
                                    {"dtype", tensor.dtype.empty() ? Json() : Json(tensor.dtype)},
                                    {"dims", tensor.dims ? Json::array(*tensor.dims) : Json()}}));
  }
  std::vector<Json> nodes;
  for (const OutlineNode& node : outline.nodes) {
    std::vector<Json> attributes;
    for (const auto& [name, value] : node.attributes)
      attributes.push_back(Json::object({{"name", name}, {"value", value}}));
    nodes.push_back(Json::object({{"name", node.name},
                                  {"op", node.op},
                                  {"supported", node.is_supported},
                                  {"attributes", Json::array(attributes)},
                                  {"inputs", Json::array(node.inputs)},
                                  {"outputs", Json::array(node.outputs)}}));
  }
  return Json::object({{"opset", outline.opset},
                       {"refusals", Json::array(outline.refusals)},
                       {"tensors", Json::array(tensors)},
                       {"nodes", Json::array(nodes)}});
}

void print_outline(const Outline& outline) {
  std::map<std::string_view, const OutlineTensor*> weights;
  for (const OutlineTensor& tensor : outline.tensors) {
    if (tensor.kind == "weight") weights[tensor.name] = &tensor;
  }
  Table table({"Node", "Operator", "Weights", "Attributes"});
  for (const OutlineNode& node : outline.nodes) {
    std::vector<std::string> shapes;
    for (const std::string& input : node.inputs) {
      if (const auto weight = weights.find(input); weight != weights.end())
        shapes.push_back(fmt::format("{} [{}]", weight->second->dtype, join(weight->second->dims.value(), ", ")));
    }
    std::vector<std::string> attributes;
    for (const auto& [name, value] : node.attributes) attributes.push_back(name + "=" + value);
    table.add(
        {node.name, node.op + (node.is_supported ? "" : " (unsupported)"), join(shapes, ", "), join(attributes, " ")});
  }
  table.print();
  if (!outline.refusals.empty()) print_lines("\nNot supported:\n");
  for (const std::string& refusal : outline.refusals) print_line("  " + refusal);
}

}  // namespace

void add_nodes_command(Commands& commands) {
  const auto path = std::make_shared<std::string>();
  Command& command =
      commands.add("nodes", "List a model's nodes, attributes and weights, whether or not it can be run");
  command.required("MODEL", *path, "The .onnx file");
  command.action([path](const Context& context) {
    const Outline outline = read_outline(*path);
    context.json ? outline_json(outline).print() : print_outline(outline);
    return 0;
  });
}

}  // namespace wg::cli
