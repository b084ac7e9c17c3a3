// How long work tells its caller where it is, and learns that it should stop.
#pragma once

#include <cstdint>
#include <functional>
#include <string_view>

namespace wg {

// Called between steps of a stage. It stops the work by throwing an Error with Cause::Interrupted.
using Progress = std::function<void(std::string_view stage, int64_t done, int64_t total)>;

inline void no_progress(std::string_view /*stage*/, int64_t /*done*/, int64_t /*total*/) {}

}  // namespace wg
