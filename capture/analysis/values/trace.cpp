#include "capture/analysis/values/trace.h"

#include <set>

#include "capture/analysis/search.h"
#include "capture/analysis/values/definition.h"
#include "engine/base/error.h"
#include "engine/base/text.h"

namespace wg::capture {
namespace {

using Element = Definition::Element;

// In order of term, which puts operands before their uses.
std::set<Element> elements_behind(Definition& definition, Element output) {
  constexpr size_t kMostElements = 10'000;
  std::set<Element> elements;
  for (std::vector<Element> pending{output}; !pending.empty();) {
    const Element element = pending.back();
    pending.pop_back();
    if (!elements.insert(element).second) continue;
    if (elements.size() > kMostElements)
      throw bad_input("this element takes over {} steps, too many to list; run again with --no-fuse", kMostElements);
    for (const Element& source : definition.sources_of(element)) pending.push_back(source);
  }
  return elements;
}

}  // namespace

Trace trace_element(const Reader& reader, Id tensor, int64_t element, const Progress& progress) {
  const PlannedTensor& output = reader.tensor(tensor);
  const std::optional<TensorUse> writer = origin_of(reader, tensor);
  if (!writer || !writer->written) throw bad_input("no pass writes '{}': it is given to the program", output.name);
  if (element < 0 || element >= element_count(output.shape))
    throw bad_input("'{}' has no element {}", output.name, element);
  Trace trace{.group = reader.launch(writer->launch).group};
  Definition definition(reader, trace.group, progress);
  if (definition.terms().back().tensor != tensor)
    throw bad_input("only a group's output can be traced, and '{}' is its working space", output.name);

  const ValueId last = definition.graph().size() - 1;
  std::map<Element, size_t> line_of;
  for (const Element& at : elements_behind(definition, {last, element})) {
    const Term& term = definition.terms()[at.first];
    TraceLine line{.operation = term.primitive,
                   .node = term.node,
                   .tensor = term.name,
                   .index = unravel(at.second, term.shape),
                   .value = definition.value_of(at),
                   .elements_read = definition.elements_read(at.first)};
    for (const Element& source : definition.sources_of(at)) line.operands.push_back(line_of.at(source));
    // Broadcasts and the like move an element without being anything in the user's model.
    if (term.primitive == "view" && term.name.empty() && at.first != last) {
      line_of[at] = line.operands[0];
      continue;
    }
    if (term.tensor != 0) {
      line.tensor = reader.tensor(term.tensor).name;
      line.index = unravel(at.second, reader.tensor(term.tensor).shape);
    }
    if (term.primitive == "input") {
      line.stored_in = term.tensor;
      line.element = at.second;
    }
    // A node that ends by reshaping its result gets one line, under the name and the index that the model has.
    if (term.primitive == "view") {
      TraceLine& result = trace.lines[line.operands[0]];
      if (result.tensor.empty() && result.node == term.node) {
        result.tensor = line.tensor;
        result.index = line.index;
        line_of[at] = line.operands[0];
        continue;
      }
    }
    line_of[at] = trace.lines.size();
    trace.lines.push_back(std::move(line));
  }
  if (const TraceLine result = trace.lines.back(); is_float(output.dtype) && output.dtype != result.value.dtype) {
    trace.lines.push_back({.operation = "store",
                           .node = result.node,
                           .tensor = result.tensor,
                           .index = result.index,
                           .value = convert(result.value, output.dtype),
                           .operands = {trace.lines.size() - 1}});
  }
  trace.captured = definition.stored_element(tensor, element);
  return trace;
}

std::string describe(const TraceLine& line) {
  std::vector<std::string> operands;
  operands.reserve(line.operands.size());
  for (const size_t operand : line.operands) operands.push_back(fmt::format("#{}", operand + 1));
  if (line.operation == "store") return fmt::format("{} stored as {}", operands[0], name_of(line.value.dtype));
  const std::string call =
      operands.empty() ? line.operation : fmt::format("{}({})", line.operation, join(operands, ", "));
  return line.elements_read == 0 ? call : fmt::format("{} over {}", call, line.elements_read);
}

}  // namespace wg::capture
