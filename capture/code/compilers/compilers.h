// The compilers that come as libraries. They may crash and they load drivers, so only a child process calls them.
#pragma once

#include <string>
#include <vector>

namespace wg::capture {

// What follows `warpglass compile-step`, as capture/code/own_compilers.h lays out. Returns the exit status.
int run_compile_step(const std::vector<std::string>& arguments);

void save_radv_stages(const std::string& family, const std::string& entry);

}  // namespace wg::capture
