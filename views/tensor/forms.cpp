#include "views/tensor/forms.h"

#include <algorithm>

#include "capture/analysis/values/changes.h"
#include "engine/base/error.h"
#include "views/common/widgets.h"

namespace wg {
namespace {

using namespace capture;

const Quantisation* quantisation_of(const OpenCapture& capture, const Selection& selection) {
  return selection.slot ? quantisation_at(capture.reader, selection.launch, *selection.slot) : nullptr;
}

const Comparison* comparison_of(const OpenCapture& capture, const Selection& selection) {
  if (!selection.slot) return nullptr;
  return capture.comparisons.find(capture.reader, selection.launch, *selection.slot, selection.moment);
}

bool is_local(Form form) { return form == Form::LocalReference || form == Form::LocalDifference; }

Value in_form(const OpenCapture& capture, const Selection& selection, const Value& value, Form form,
              const Progress& progress) {
  const Reader& reader = capture.reader;
  if (form == Form::Values || form == Form::Change) return value;
  if (form <= Form::Decoded) {
    const Quantisation& quantisation = *quantisation_of(capture, selection);
    if (form == Form::Decoded) return decoded(reader, value, quantisation, progress);
    return parameter_value(reader, (form == Form::Scales ? quantisation.scales : quantisation.zero_points).tensor);
  }
  const Value reference = reference_value(reader, *comparison_of(capture, selection),
                                          is_local(form) ? Reference::Local : Reference::Accumulated);
  const bool is_difference = form == Form::LocalDifference || form == Form::AccumulatedDifference;
  return is_difference ? difference(reader, value, reference, progress) : reference;
}

}  // namespace

std::vector<std::pair<Form, QString>> forms_of(const OpenCapture& capture, const Selection& selection) {
  const Quantisation* quantisation = quantisation_of(capture, selection);
  std::vector<std::pair<Form, QString>> forms{{Form::Values, quantisation == nullptr ? "Values" : "Codes"}};
  if (quantisation != nullptr) {
    if (quantisation->scales.tensor != 0) forms.emplace_back(Form::Scales, "Scales");
    if (quantisation->zero_points.tensor != 0) forms.emplace_back(Form::ZeroPoints, "Zero points");
    forms.emplace_back(Form::Decoded, "Decoded");
  }
  if (comparison_of(capture, selection) != nullptr) {
    forms.insert(forms.end(), {{Form::LocalReference, "Local reference"},
                               {Form::LocalDifference, "Local difference"},
                               {Form::AccumulatedReference, "Accum. reference"},
                               {Form::AccumulatedDifference, "Accum. difference"}});
  }
  if (selection.slot && std::ranges::binary_search(capture.passes_with_values, selection.pass)) {
    const std::vector<Binding> bindings = capture.bindings_of(selection.pass);
    const auto binding = std::ranges::find(bindings, *selection.slot, &Binding::slot);
    if (binding != bindings.end() && binding->written) forms.emplace_back(Form::Change, "After − before");
  }
  return forms;
}

Reading read_slot(const OpenCapture& capture, const Selection& selection, Form form, const std::string& layout,
                  const Progress& progress) {
  const Reader& reader = capture.reader;
  const int64_t slot = *selection.slot;
  const auto snapshot = reader.snapshot(selection.pass, slot, selection.moment);
  if (!snapshot) return {.capture_has_values = reader.has_snapshots()};
  Value value = in_form(capture, selection, snapshot->value, form, progress);
  Reading reading;
  if (value.has_bytes) reading.members = list_members(reader, selection.pass, slot, value.size());
  if (const auto member = std::ranges::find(reading.members, layout, &BufferMember::name);
      member != reading.members.end()) {
    reading.value = member_value(reader, value, *member, progress);
    if (form != Form::Change) return reading;
    const auto at = [&](Moment moment) {
      const std::optional<Snapshot> whole = reader.snapshot(selection.pass, slot, moment);
      if (!whole) throw bad_input("the slot was not kept both before and after the pass");
      return member_value(reader, whole->value, *member, progress);
    };
    reading.value = difference(reader, at(Moment::After), at(Moment::Before), progress);
    return reading;
  }
  if (!layout.empty() && value.has_bytes) value = reinterpret(reader, value, layout, progress);
  reading.value = value;
  if (capture.has_tensors() || !has_changes(reader.snapshots(selection.pass), slot)) return reading;
  reading.changes = reader.changes(selection.pass, slot);
  reading.changed = changed_elements(*reading.changes, value);
  if (form == Form::Change && value.has_bytes)
    reading.value = change_of(reader, selection.pass, slot, layout, progress);
  return reading;
}

QString describe_form(const OpenCapture& capture, const Selection& selection, Form form) {
  if (form == Form::Change) return {};
  if (form <= Form::Decoded) {
    const Quantisation* quantisation = quantisation_of(capture, selection);
    return quantisation == nullptr ? QString() : qs(describe(*quantisation));
  }
  const Comparison& comparison = *comparison_of(capture, selection);
  return is_local(form) ? "local error " + format_error(comparison.local_error)
                        : "accumulated error " + format_error(comparison.accumulated_error);
}

}  // namespace wg
