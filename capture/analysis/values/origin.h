// Who wrote an element and from what, back through copies, collectives and earlier iterations to its first cause.
#pragma once

#include "capture/analysis/values/site.h"
#include "engine/base/progress.h"

namespace wg::capture {

struct OriginStep {
  enum class Kind { Pass, Copy, Fill, FromHost };
  struct Input {
    int64_t slot = 0;
    std::string name;
    std::optional<TensorStats> stats;
    bool is_followed = false;
  };

  Kind kind = Kind::Pass;
  Id pass = 0;  // Of the other kinds, the last one before.
  std::string name;
  // The rest is of a pass. Where the element is unknown, it is one of the tensor's NaNs or infinities.
  int64_t slot = 0;
  std::string tensor;
  std::optional<int64_t> element;  // Flat, in the slot's snapshot.
  std::optional<Shape> index;      // In the program's own shape.
  std::optional<double> value;
  // Whether it surely wrote this element, and the later step surely took its own from this one. Of a matmul or a
  // reduction, only the tensor is sure.
  bool is_exact = true;
  Id node = 0;
  PassSite site;
  std::vector<Input> inputs;
};
std::string_view name_of(OriginStep::Kind kind);

struct ValueOrigin {
  // What the last step tells.
  enum class Cause {
    Computed,
    Constant,
    Host,
    Input,  // A model's input or weight.
    Unwritten,
    OtherRank,
    Unknown,  // It lies before what was recorded.
  };

  std::optional<Shape> index;
  std::optional<double> value;
  std::vector<OriginStep> steps;  // The last writer first. A long chain loses its middle.
  int64_t omitted = 0;
  Cause cause = Cause::Unknown;
  std::string summary;  // A sentence.

  static constexpr size_t kStepsAtEachEnd = 200;
};
std::string_view name_of(ValueOrigin::Cause cause);

struct ElementPlace {
  Id pass = 0;
  int64_t slot = 0;
  Moment moment = Moment::After;  // A slot that the pass only reads holds the same at both.
  std::optional<int64_t>
      element;  // Flat, in the slot's snapshot. Left out, the first NaN or infinity, or else the first.
};

// Throws where there is no such element, or the slot has no snapshot.
ValueOrigin find_origin(const Reader& reader, const ElementPlace& place, const Progress& progress = no_progress);

// The element that an index in the program's own shape names. One number counts through all the axes.
int64_t element_at_index(const Reader& reader, Id pass, int64_t slot, const Shape& index);

// "NaN", "-Inf", "1.5", or "" where it is unknown.
std::string format_value(std::optional<double> value);
// "[3, 5]", or "~[3, 5]" where the step is not exact.
std::string format_place(const OriginStep& step);
// The input that was followed, or else all of them.
std::string format_inputs(const OriginStep& step);

}  // namespace wg::capture
