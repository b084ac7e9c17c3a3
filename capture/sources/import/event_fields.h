// The numbers in a trace's event, in the several ways that profilers write them.
#pragma once

#include "capture/sources/import/trace_reader.h"
#include "capture/store/records.h"

namespace wg::capture {

// Nothing where the text is no number, or is too large.
std::optional<int64_t> nanoseconds(std::string_view microseconds);

// Its "grid" or its "block".
Extent extent_of(const TraceEvent& event, const std::string& name);
// With the resources that the event states.
Kernel kernel_of(const TraceEvent& event, std::string_view api);

// Each is 0 where the event has none.
int64_t correlation_of(const TraceEvent& event);
int64_t external_id_of(const TraceEvent& event);
// A number that autograd's forward operator shares with its backward one, for which it is negated.
int64_t sequence_of(const TraceEvent& event);

// Those of the named arguments that it has, as bytes to stage. Two such can be joined.
std::string pack_values(const TraceEvent& event, std::initializer_list<std::string_view> names);
std::vector<std::pair<std::string, std::string>> unpack_values(const std::string& packed);

}  // namespace wg::capture
