// The ways to show one slot: its values, the parts of a quantised tensor, the reference and the difference from it, or
// what the pass changed.
#pragma once

#include "capture/analysis/values/members.h"
#include "capture/analysis/values/slices.h"
#include "capture/analysis/values/values.h"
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
  AccumulatedDifference,
  Change
};

// Whether element i of the form is element i of the slot.
inline bool keeps_elements(Form form) { return form != Form::Scales && form != Form::ZeroPoints; }

// Those that the selected slot has, with their names.
std::vector<std::pair<Form, QString>> forms_of(const OpenCapture& capture, const Selection& selection);

struct Reading {
  std::optional<capture::Value> value;  // Empty where nothing was kept.
  // Where the slot was compared before and after the pass, the bytes that differ and the value's elements among them.
  std::optional<std::vector<capture::ByteRange>> changes;
  std::vector<capture::ElementRange> changed;
  bool capture_has_values = true;
  std::vector<capture::BufferMember> members;  // Where the slot is a struct.
};

// `form` is one of forms_of(), and `layout`, unless it is empty, another type or shape, or else the name of a member.
// Reads the file, so it belongs in a job.
Reading read_slot(const OpenCapture& capture, const Selection& selection, Form form, const std::string& layout,
                  const Progress& progress);

// "blocks of 32 along axis 0", "local error 1.2e-07".
QString describe_form(const OpenCapture& capture, const Selection& selection, Form form);

}  // namespace wg
