#include "capture/analysis/values/faults.h"

#include <fmt/format.h>

#include "engine/base/text.h"

namespace wg::capture {

std::string format_index(const Shape& index) { return fmt::format("[{}]", fmt::join(index, ", ")); }

std::string format_operands(const Fault& fault) {
  std::vector<std::string> parts;
  parts.reserve(fault.operands.size());
  for (const Fault::Operand& operand : fault.operands)
    parts.push_back(fmt::format("{} = {:.7g}", operand.name, operand.value));
  return join(parts, ", ");
}

std::string headline(const Reader& reader, const Fault& fault) {
  const std::string& maker =
      fault.node != 0 ? reader.node(fault.node).name : reader.launch(reader.pass(fault.pass).launch).name;
  const std::string elements = counted(fault.count, "element", "elements");
  const std::string place =
      fault.index ? fmt::format("{} at {}", fault.count > 1 ? ", the first" : "", format_index(*fault.index)) : "";
  if (fault.kind == "nan" || fault.kind == "inf") {
    const std::string what =
        fault.kind == "nan" ? counted(fault.count, "NaN", "NaNs") : counted(fault.count, "infinity", "infinities");
    if (fault.moment == Moment::Before) return fmt::format("{} arrives with {}{}", fault.tensor, what, place);
    return fmt::format("{} makes {}{}", maker, what, place);
  }
  if (fault.kind == "mismatch") return fmt::format("{} gets {} wrong{}", maker, elements, place);
  if (fault.kind == "unwritten") return fmt::format("{} leaves {} unwritten{}", maker, elements, place);
  if (fault.kind == "overrun")
    return fmt::format("{} writes {} past the end of {}", maker, counted(fault.count, "byte", "bytes"), fault.tensor);
  if (fault.kind == "out_of_range")
    return fmt::format("{} is given {} out of range{}", maker, counted(fault.count, "index", "indices"), place);
  if (fault.kind == "unstable") return fmt::format("{} differs from run to run{}", maker, place);
  if (fault.kind == "near_limit" && !reader.tensors().empty())
    return fmt::format("{} is near fp16's limit or past it", fault.tensor);
  if (fault.kind == "near_limit") return fmt::format("{} writes values near the limit of their type", maker);
  if (fault.kind == "underflow") return fmt::format("{} underflows to zero in {}", maker, elements);
  if (fault.kind == "growth") return fmt::format("{} writes larger values from iteration to iteration", maker);
  if (fault.kind == "skipped_step") return fmt::format("{} overflows in a step that the loss scaler skips", maker);
  if (fault.kind == "spread") return fmt::format("{} hands on NaN or Inf, in {}", maker, elements);
  return fmt::format("{}: {}", maker, fault.kind);
}

}  // namespace wg::capture
