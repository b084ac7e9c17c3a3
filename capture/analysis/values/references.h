// The reference's values beside a pass's own, and the difference between the two.
#pragma once

#include <map>

#include "capture/store/reader.h"
#include "engine/base/progress.h"

namespace wg::capture {

enum class Reference { Local, Accumulated };
std::string_view name_of(Reference reference);

struct LaunchComparison {
  Id launch = 0;
  Comparison comparison;
};

// A capture's comparisons, found by launch.
class Comparisons {
 public:
  explicit Comparisons(const Reader& reader);

  // In order of pass.
  const std::vector<LaunchComparison>& all() const { return all_; }
  // That of what the slot holds at that moment: for a slot that is only read, its writer's. Null where there is none.
  const Comparison* find(const Reader& reader, Id launch, int64_t slot, Moment moment) const;

 private:
  std::vector<LaunchComparison> all_;
  std::map<std::pair<Id, int64_t>, size_t> places_;
};

// Ends for a logarithmic scale that takes in all the positive, finite errors of those kinds. They are a decade apart at
// least.
struct ErrorRange {
  double least = 0;
  double most = 0;
};
ErrorRange error_range(const Comparisons& comparisons, std::initializer_list<double Comparison::*> kinds);

// The last launch before this one to write the tensor that the slot is bound to.
std::optional<TensorUse> writer_of(const Reader& reader, Id launch, int64_t slot);

// Throws if the reference's values were not kept.
Value reference_value(const Reader& reader, const Comparison& comparison, Reference reference);

// `value` less `reference`, computed as it is read, so the reader must outlive it. NaNs and equal infinities in the
// same place differ by 0. The result has statistics of its own, and serves wherever a value does.
Value difference(const Reader& reader, const Value& value, const Value& reference,
                 const Progress& progress = no_progress);

}  // namespace wg::capture
