// warpglass operators: the ONNX operators that a model may use.
#include "engine/onnx/operators.h"

#include "app/cli/command.h"
#include "app/cli/output.h"

namespace wg::cli {
namespace {

int show_operators(bool markdown, const Context& context) {
  Table table({"Operator", "Topic", ">From opset", "Note"});
  std::vector<Json> operators;
  for (const OperatorInfo& op : list_operators()) {
    table.add({std::string(op.name), std::string(op.topic), std::to_string(op.first_opset), std::string(op.note)});
    operators.push_back(
        Json::object({{"name", op.name}, {"topic", op.topic}, {"first_opset", op.first_opset}, {"note", op.note}}));
  }
  if (context.json) {
    Json::object({{"operators", Json::array(operators)}}).print();
  } else if (markdown) {
    print_lines(operators_as_markdown());
  } else {
    table.print();
  }
  return 0;
}

}  // namespace

void add_operators_command(Commands& commands) {
  const auto markdown = std::make_shared<bool>();
  Command& command = commands.add("operators", "List the ONNX operators that a model may use");
  command.flag("--markdown", *markdown, "Print the table as Markdown");
  command.action([markdown](const Context& context) { return show_operators(*markdown, context); });
}

}  // namespace wg::cli
