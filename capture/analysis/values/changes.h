// What a pass changed at a slot, in elements and in words.
#pragma once

#include "capture/analysis/values/slices.h"
#include "capture/analysis/values/values.h"

namespace wg::capture {

// The elements of the value, which may be another reading of the slot's bytes, that the ranges touch. In order.
std::vector<ElementRange> changed_elements(const std::vector<ByteRange>& changes, const Value& value);

// "1.00 KiB in 3 ranges", "64 B", or "nothing".
std::string describe_changes(const std::vector<ByteRange>& changes);
int64_t changed_bytes(const std::vector<ByteRange>& changes);

// A sentence for a launch that has none.
std::string why_no_bindings(const Reader& reader, Id launch);

// These two take a pass's snapshots as the reader gives them. This is the slot's after the pass, or else before it, or
// null.
const Snapshot* latest_snapshot(const std::vector<Snapshot>& snapshots, int64_t slot);
// Whether the capture compared the slot's bytes before and after the pass, so that no ranges mean no change.
bool has_changes(const std::vector<Snapshot>& snapshots, int64_t slot);

// The slot after the pass less the slot before it, both read as `layout` unless that is empty. Throws where either's
// bytes were not kept.
Value change_of(const Reader& reader, Id pass, int64_t slot, std::string_view layout,
                const Progress& progress = no_progress);

}  // namespace wg::capture
