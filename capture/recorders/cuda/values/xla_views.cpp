#include "capture/recorders/cuda/values/xla_views.h"

#include <algorithm>

namespace wg::cuda_recorder {

bool take_fusion_views(Step& step, std::vector<Pointer>& pointers, const frameworks::XlaOperation& fusion) {
  const size_t operand_count = fusion.operands.size();
  if (!fusion.is_fusion || pointers.size() != operand_count + fusion.results.size() ||
      pointers.size() != step.kernel->spans.size())
    return false;
  const auto tensor_at = [&](size_t index) {
    std::optional<Tensor> tensor =
        index < operand_count ? fusion.operands[index] : fusion.results[index - operand_count];
    if (tensor) tensor->address = pointers[index].slot.pointer;
    return tensor;
  };
  // A library's kernel may run in the place of a fusion.
  for (size_t index = 0; index < pointers.size(); ++index) {
    const Slot& slot = pointers[index].slot;
    const auto is_its_result = [&](const Pointer& result) { return result.slot.pointer == slot.pointer; };
    const bool may_be_written = std::ranges::any_of(std::span(pointers).subspan(operand_count), is_its_result);
    const std::optional<Tensor> tensor = tensor_at(index);
    if (slot.location.number != static_cast<int64_t>(index) || (tensor && !fits(*tensor, slot)) ||
        (slot.use.writes == Access::Yes && !may_be_written))
      return false;
  }
  for (size_t index = 0; index < pointers.size(); ++index) {
    Slot& slot = pointers[index].slot;
    if (slot.use.writes == Access::Maybe) slot.use.writes = index < operand_count ? Access::No : Access::Yes;
    if (slot.use.reads == Access::Maybe && index < operand_count) slot.use.reads = Access::Yes;
    if (!slot.is_written()) slot.floats = {};
    if (const std::optional<Tensor> tensor = tensor_at(index)) take_view(slot, *tensor);
  }
  step.unseen.clear();
  return true;
}

void take_result_views(std::vector<Pointer>& pointers, std::vector<Tensor> results, const KnownTensors& known) {
  const Tensor first_result = results.front();
  for (Pointer& pointer : pointers) {
    Slot& slot = pointer.slot;
    const KnownTensors::Entry* last = known.at(slot.region, slot.pointer);
    if (last == nullptr || (slot.is_written() && slot.use.reads != Access::Yes)) continue;
    if (!slot.is_written()) {
      const bool is_typed = !last->view.dtype.empty();
      take_view(slot, is_typed ? last->view : flat_tensor(slot.pointer, last->view.bytes(), first_result.dtype),
                last->type_source, TypeSource::Inferred);
    } else if (results.size() > 1) {
      // It is updated in place, so it need not stand among the arguments where it does among the results.
      const auto result = std::ranges::find(results, last->view.bytes(), &Tensor::bytes);
      if (result == results.end()) continue;
      result->address = slot.pointer;
      if (take_view(slot, *result)) results.erase(result);
    }
  }
  const auto is_output = [](const Pointer& pointer) { return pointer.slot.is_unknown && pointer.slot.is_written(); };
  // A library's kernel has other arguments than the operation has results, and a workspace among both.
  const bool is_one_to_one = std::ranges::count_if(pointers, is_output) == std::ssize(results);
  size_t next = 0;
  for (Pointer& pointer : pointers) {
    if (!is_output(pointer)) continue;
    Tensor result = is_one_to_one ? results[next++] : first_result;
    result.address = pointer.slot.pointer;
    take_view(pointer.slot, result, TypeSource::Stated, is_one_to_one ? TypeSource::Stated : TypeSource::Inferred);
  }
}

void add_purposes(Step& step, const frameworks::XlaOperation& operation) {
  if (operation.is_backward) step.attributes.push_back({"is_backward", 1});
  if (operation.is_elementwise) step.attributes.push_back({"is_elementwise", 1});
  if (operation.tests_finiteness) step.attributes.push_back({"tests_finiteness", 1});
}

}  // namespace wg::cuda_recorder
