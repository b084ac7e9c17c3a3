// Looks into a stored value a chunk at a time. `progress` is called for each chunk, and cancels by throwing.
#pragma once

#include "capture/store/reader.h"
#include "engine/base/progress.h"

namespace wg::capture {

// The same bytes read as "f16:2x64", "f16" (all of them, flat) or "2x64" (the same type). The new layout may cover
// only the start of the bytes. The result has statistics of its own, and serves wherever a value does.
Value reinterpret(const Reader& reader, const Value& value, std::string_view layout,
                  const Progress& progress = no_progress);

// The f32 elements that a value of codes stands for. Only the scales and zero points are held in memory. The result has
// statistics of its own, and serves wherever a value does, except in reinterpret().
Value decoded(const Reader& reader, const Value& codes, const Quantisation& quantisation,
              const Progress& progress = no_progress);

// The value of a tensor of scales or zero points. Throws if it was not kept.
Value parameter_value(const Reader& reader, Id tensor);

// Null unless the slot is bound to a tensor of codes.
const Quantisation* quantisation_at(const Reader& reader, Id launch, int64_t slot);

// "blocks of 32 along axis 0, zero point 8", "a scale for each of axis 0", "scale 0.5".
std::string describe(const Quantisation& quantisation);

// Equal bins from the least finite element to the greatest; no bins where there is none.
struct Histogram {
  double min = 0;
  double max = 0;
  std::vector<int64_t> counts;
};

Histogram histogram(const Reader& reader, const Value& value, int bins, const Progress& progress = no_progress);

// The flat index of the first NaN or infinity.
std::optional<int64_t> find_non_finite(const Reader& reader, const Value& value,
                                       const Progress& progress = no_progress);

// The whole value in memory, as for saving it.
Tensor read_tensor(const Reader& reader, const Value& value, const Progress& progress = no_progress);

// The shortest text that tells the element from its neighbours in its type.
std::string format_element(const Tensor& tensor, int64_t index);

}  // namespace wg::capture
