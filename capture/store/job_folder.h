// A job's folder, which holds a capture of each rank or host.
#pragma once

#include <string>
#include <vector>

namespace wg::capture {

// Whether it is a folder that holds a .wgcap file.
bool is_job_folder(const std::string& path);

// The paths of a folder's captures, with rank-2 before rank-10. NAME.partial.wgcap is newer than NAME.wgcap, and stands
// in its place. A file is a job of one capture. Throws for a folder that holds none.
std::vector<std::string> list_job_captures(const std::string& path);

// The paths of a folder's files, in the same order. Hidden ones are left out.
std::vector<std::string> list_folder(const std::string& folder);

// Whether its writer is still there.
bool is_being_written(const std::string& capture);

}  // namespace wg::capture
