// Advice as data, for scripts and agents: what to change, which flags to run again with, and which command says more.
#pragma once

#include "app/cli/output.h"
#include "capture/analysis/findings.h"
#include "capture/analysis/memory/out_of_memory.h"
#include "capture/analysis/time/bottlenecks.h"

namespace wg::capture {
struct Job;
struct JobFinding;
struct Stoppage;
}  // namespace wg::capture

namespace wg::cli {

// Each gives a list. No word of a command comes from the capture, which may be untrusted.
Json actions_json(const capture::Reader& reader, const capture::Fault& fault);
Json actions_json(const capture::Reader& reader, const capture::Finding& finding);
Json actions_json(const capture::Reader& reader, const capture::Bottleneck& finding);
Json actions_json(const capture::Reader& reader, const capture::OutOfMemory& error);
Json actions_json(const capture::Reader& reader, const capture::Stoppage& stoppage);
Json actions_json(const capture::Job& job, const capture::JobFinding& finding);

}  // namespace wg::cli
