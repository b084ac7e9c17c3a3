// Walks a trace's spans in order of time, to learn what lies inside what on each thread.
#pragma once

#include "capture/sources/import/origins.h"
#include "engine/base/progress.h"

namespace wg::capture {

// In a trace with no recognised kernel, the spans that hold no other stand as the passes.
enum class Leaves { None, OnDevices, All };

// Writes the labels and events, binds the flows, and gives `origins` the scope and stack of every link.
void nest_spans(Staging& staging, Leaves leaves, Origins& origins, Writer& writer, Id run, const Progress& progress);

}  // namespace wg::capture
