// Records one block of a process that has loaded the recorders itself, as Python's `warpglass.record` does.
//
// The recorders leave their spools in a folder, where they stay from block to block. The process opens and closes a
// block by changing the request in its environment, and then calling each recorder's `warpglass_follow_request`.
#pragma once

#include "capture/sources/program/record.h"

namespace wg::capture {

struct SelfRecordingProcess {
  int id = 0;
  std::string spool_folder;
  Keep level = Keep::Stats;  // The most that its recorders can keep.
};

// "NAME=VALUE" of each variable that the process must set for the recorders to load, outside any block.
std::vector<std::string> block_environment(const SelfRecordingProcess& process);

// `open` gets the value of the request that opens the block. The block is over at a byte on `end_descriptor`. At the
// end of that file, or of the process, the capture is incomplete. Returns the capture's path.
std::string record_block(const SelfRecordingProcess& process, const ProgramOptions& options, int end_descriptor,
                         const std::function<void(const std::string&)>& open);

}  // namespace wg::capture
