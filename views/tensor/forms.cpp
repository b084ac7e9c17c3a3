#include "views/tensor/forms.h"

#include "capture/analysis/values.h"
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
  return forms;
}

Value in_form(const OpenCapture& capture, const Selection& selection, const Value& value, Form form,
              const Progress& progress) {
  const Reader& reader = capture.reader;
  if (form == Form::Values) return value;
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

QString describe_form(const OpenCapture& capture, const Selection& selection, Form form) {
  if (form <= Form::Decoded) {
    const Quantisation* quantisation = quantisation_of(capture, selection);
    return quantisation == nullptr ? QString() : qs(describe(*quantisation));
  }
  const Comparison& comparison = *comparison_of(capture, selection);
  return is_local(form) ? "local error " + format_error(comparison.local_error)
                        : "accumulated error " + format_error(comparison.accumulated_error);
}

}  // namespace wg
