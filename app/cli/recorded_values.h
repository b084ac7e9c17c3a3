// The parts of `warpglass tensor` for a recording, which has snapshots of slots and no named tensors.
#pragma once

#include "capture/store/reader.h"

namespace wg::cli {

// Each slot of the first passes that have snapshots.
void list_snapshots(const capture::Reader& reader, bool json);

// The last snapshot of a binding or a buffer of that name. Throws if there is none.
capture::Snapshot last_snapshot_named(const capture::Reader& reader, const std::string& name);

void print_changes(const std::vector<capture::ByteRange>& changes);

// Some rows of a flat value, from that of the element on: the start of a large buffer may be of no interest.
void print_wrapped(const capture::Reader& reader, const capture::Value& value, int64_t element);

}  // namespace wg::cli
