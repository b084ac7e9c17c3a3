// A replay as a capture of its own: the original pass, and after it the edit.
#pragma once

#include "capture/sources/replay/replay.h"
#include "capture/store/writer.h"

namespace wg::capture {

// `source` is the capture that was replayed. The edit's reference is the original's output.
void save_replay(Writer& writer, const Reader& source, const Replay& replay);

}  // namespace wg::capture
