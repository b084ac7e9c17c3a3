// The ways to show one slot: its values, the parts of a quantised tensor, or the reference and the difference from it.
#pragma once

#include "views/common/session.h"

namespace wg {

enum class Form {
  Values,
  Scales,
  ZeroPoints,
  Decoded,
  LocalReference,
  LocalDifference,
  AccumulatedReference,
  AccumulatedDifference
};

// Whether element i of the form is element i of the slot.
inline bool keeps_elements(Form form) { return form != Form::Scales && form != Form::ZeroPoints; }

// Those that the selected slot has, with their names.
std::vector<std::pair<Form, QString>> forms_of(const OpenCapture& capture, const Selection& selection);

// `form` is one of forms_of(), and `value` is what the slot holds. Reads the file, so it belongs in a job.
capture::Value in_form(const OpenCapture& capture, const Selection& selection, const capture::Value& value, Form form,
                       const Progress& progress);

// "blocks of 32 along axis 0", "local error 1.2e-07".
QString describe_form(const OpenCapture& capture, const Selection& selection, Form form);

}  // namespace wg
