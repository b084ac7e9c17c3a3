#include "capture/sources/import/staging.h"

#include <algorithm>

#include "capture/sources/import/event_fields.h"
#include "capture/sources/import/impossible_times.h"
#include "capture/store/module_scopes.h"
#include "engine/base/error.h"
#include "engine/base/scan.h"
#include "engine/base/utf8.h"

namespace wg::capture {
namespace {

constexpr std::pair kNoTimes{"no_times", "kernels, copies or calls of the trace have 0 for a time, and are left out"};

// A name that is cut ends with the FNV-1a hash of the whole, which is the same in every capture.
std::string cut_name(std::string_view name) {
  constexpr size_t kMostBytes = 512;
  if (name.size() <= kMostBytes) return std::string(name);
  uint64_t hash = 0xcbf29ce484222325;
  for (const char byte : name) hash = (hash ^ static_cast<unsigned char>(byte)) * 0x100000001b3;
  const std::string ending = fmt::format("…{:016x}", hash);
  return std::string(utf8_prefix(name, kMostBytes - ending.size())) + ending;
}

int64_t flow_number(const std::string& key) {
  return kFirstFlow + static_cast<int64_t>(std::hash<std::string>()(key) >> 4U);
}

// The format tells flows apart by category, scope and id. A local id counts only within its process.
int64_t flow_of_point(const TraceEvent& point) {
  const bool is_correlation = point.category == "ac2g" && !point.is_id_local && whole_number(point.id) != 0;
  if (is_correlation) return whole_number(point.id);
  return flow_number(fmt::format("{}\n{}\n{}\n{}", point.category, point.id_scope, point.id,
                                 point.is_id_local ? "in " + point.process : ""));
}

// Other operators' numbers, such as a learning rate, would make every call's inputs differ.
std::string inputs_of(const TraceEvent& event) {
  const bool numbers_matter = scan::contains(event.name, "conv") || scan::contains(event.name, "attention");
  const std::string_view strides = event.argument({"Input Strides"});
  const bool is_expanded =
      scan::contains(strides, "[0") || scan::contains(strides, " 0") || scan::contains(strides, ",0");
  return pack_values(event, {"Input Dims", "Input type"}) + (is_expanded ? pack_values(event, {"Input Strides"}) : "") +
         (numbers_matter ? pack_values(event, {"Concrete Inputs"}) : "");
}

// All that a beginning or an end has to keep until it is paired.
void list_edge(auto& visit, auto& event) {
  visit(event.phase, event.category, event.name, event.bind_id, event.flows_in, event.flows_out);
}

void list_span(auto& visit, auto& span) {
  visit(span.lane, span.role, span.kind, span.name, span.correlation, span.external_id, span.bytes, span.flow,
        span.sequence, span.stack, span.inputs);
}

void list_kernel_run(auto& visit, auto& run) {
  visit(run.lane, run.duration_ns, run.kernel, run.grid, run.correlation, run.external_id, run.stream, run.disturbed,
        run.scope, run.stack, run.group, run.figures);
}

}  // namespace

Staging::Staging() {
  database.execute("CREATE TABLE flow_end (lane, start, flow, PRIMARY KEY (lane, start, flow)) WITHOUT ROWID");
}

void Staging::insert(const StagedSpan& span) { list_span(spans_.add({span.start_ns, -span.duration_ns}), span); }

void Staging::for_each_span(const std::function<void(StagedSpan&)>& visit) {
  spans_.for_each([&](const RecordSorter::Key& key, RecordFields fields) {
    if (drops_zero_times_ && key[0] == 0) return;
    StagedSpan span{.start_ns = key[0], .duration_ns = -key[1]};
    list_span(fields, span);
    visit(span);
  });
}

void Staging::insert(const StagedKernel& run) { list_kernel_run(kernel_runs_.add({run.start_ns, 0}), run); }

void Staging::for_each_kernel(const std::function<void(const StagedKernel&)>& visit) {
  StagedKernel run;
  int64_t place = 0;
  kernel_runs_.for_each([&](const RecordSorter::Key& key, RecordFields fields) {
    if (drops_zero_times_ && key[0] == 0) return;
    run.start_ns = key[0];
    list_kernel_run(fields, run);
    if (std::ranges::binary_search(voided_kernels_, place++)) {
      run.duration_ns = 0;
      run.disturbed = true;
    }
    visit(run);
  });
}

void Staging::bind_flow(int64_t lane, int64_t start_ns, int64_t flow) {
  database.write("INSERT OR IGNORE INTO flow_end VALUES (?, ?, ?)", lane, start_ns, flow);
  if (!flows_query_) flows_query_.emplace(database, "SELECT flow FROM flow_end WHERE lane = ? AND start = ? LIMIT 8");
}

std::vector<int64_t> Staging::flows_into(const StagedKernel& kernel) {
  std::vector<int64_t> flows;
  if (!flows_query_) return flows;
  for (flows_query_->with(kernel.lane, kernel.start_ns); flows_query_->step();)
    flows.push_back(flows_query_->integer(0));
  return flows;
}

void Staging::require_room() const {
  constexpr size_t kMostHeldBytes = size_t{128} << 20;
  if (held_bytes_ + lanes.held_bytes() > kMostHeldBytes)
    throw bad_input("the trace's distinct kernels, names of threads and unfinished spans take over 128 MiB");
}

void Staging::add(const TraceEvent& event) {
  require_room();
  if (event.is_mended)
    ++losses[{"mended", "entries of the trace are not valid JSON, and were read as far as they make sense"}];
  const std::string_view phase = event.phase;
  if (phase == TraceEvent::kLoss) {
    int64_t& count = losses[{std::string(event.argument({"kind"})), event.name}];
    held_bytes_ += count == 0 ? bytes_of(event) : 0;
    count += whole_number(event.argument({"count"})) % INT32_MAX;
    return;
  }
  if (phase == "M" || phase == TraceEvent::kDevice || phase == TraceEvent::kHeader) return lanes.describe(event);
  // Instants take no time, and some writers close their list with an empty event.
  if (phase.empty() || phase == "i" || phase == "I" || phase == "R") return;
  const bool is_edge = phase == "B" || phase == "E";
  const bool is_flow = phase == "s" || phase == "t" || phase == "f";
  if (phase != "X" && !is_edge && !is_flow) {
    const char* what = phase == "C" ? "counter samples" : "asynchronous, object and other special events";
    ++losses[{"trace_events", fmt::format("the trace's {} have no place in a capture", what)}];
    return;
  }
  const std::optional<int64_t> start_ns = nanoseconds(event.start_us);
  const std::optional<int64_t> duration_ns = phase == "X" ? nanoseconds(event.duration_us) : 0;
  if (!start_ns || !duration_ns || *duration_ns < 0) {
    ++losses[{"malformed", "events of the trace have a time that is missing or no number, or a negative duration"}];
  } else if (is_edge) {
    add_edge(event, *start_ns);
  } else if (is_flow) {
    add_flow_point(event, *start_ns);
  } else {
    add_span(event, *start_ns, *duration_ns);
  }
}

void Staging::add_edge(const TraceEvent& event, int64_t time_ns) {
  RecordBytes& record = edges_.add({lanes.number_of(event.process, event.thread), time_ns});
  list_edge(record, event);
  record(event.arguments.size());
  for (const auto& [name, value] : event.arguments) record(name, value);
}

void Staging::pair_edges() {
  std::vector<std::pair<TraceEvent, int64_t>> begun;
  const auto give_up_begun = [&] {
    if (!begun.empty()) losses[{"in_flight", "spans of the trace begin and never end"}] += std::ssize(begun);
    for (; !begun.empty(); begun.pop_back()) held_bytes_ -= bytes_of(begun.back().first);
  };
  int64_t lane = -1;
  edges_.for_each([&](const RecordSorter::Key& key, RecordFields fields) {
    require_room();
    if (std::exchange(lane, key[0]) != key[0]) give_up_begun();
    TraceEvent event{.process = lanes[lane].process, .thread = lanes[lane].thread};
    list_edge(fields, event);
    size_t count = 0;
    fields(count);
    event.arguments.resize(count);
    for (auto& [name, value] : event.arguments) fields(name, value);
    if (event.phase == "B") {
      held_bytes_ += bytes_of(event);
      begun.emplace_back(std::move(event), key[1]);
    } else if (begun.empty()) {
      ++losses[{"malformed", "events of the trace end a span that had not begun"}];
    } else {
      auto& [whole, start_ns] = begun.back();
      held_bytes_ -= bytes_of(whole);
      whole.arguments.insert(whole.arguments.begin(), event.arguments.begin(), event.arguments.end());
      add_span(whole, start_ns, key[1] - start_ns);
      begun.pop_back();
    }
  });
  edges_ = RecordSorter();
  give_up_begun();
}

Staging::Link& Staging::recent_link(const Link& link) {
  return recent_links_[static_cast<size_t>(link.first + link.second * 257) % recent_links_.size()];
}

void Staging::add_flow_point(const TraceEvent& event, int64_t time_ns) {
  StagedSpan point{
      .lane = lanes.number_of(event.process, event.thread), .start_ns = time_ns, .flow = flow_of_point(event)};
  if (const Link link{point.flow, point.lane}; recent_link(link) == link) return;
  const bool binds_to_next = event.phase == "f" && event.binding_point != "e";
  // A step is one more end: the work still comes from where the flow started.
  point.role = event.phase == "s" ? Role::FlowStart : (binds_to_next ? Role::FlowEndBefore : Role::FlowEnd);
  // The duration sorts it before or after the spans that start with it.
  point.duration_ns = binds_to_next ? INT64_MAX : -1;
  const bool is_gradient = event.category == "fwdbwd" || event.category == "forward_backward";
  if (is_gradient) point.kind = kGradientFlow;
  has_flow_ends_ |= point.role != Role::FlowStart && !is_gradient;
  if (point.role != Role::FlowStart && point.flow < kFirstFlow) note_named(point.flow);
  insert(point);
}

void Staging::add_span(const TraceEvent& event, int64_t start_ns, int64_t duration_ns) {
  // torch.profiler's notes on itself lie in threads that do not exist.
  if (event.process == "Spans" || (event.category == "overhead" && event.process == "-1")) return;
  const SpanKind kind = kind_of(event);
  const bool is_disturbed = kind.role == Role::Kernel && event.argument({"disturbed"}) == "true";
  if (kind.role == Role::Kernel && start_ns == 0 && duration_ns == 0 && !is_disturbed) {
    ++losses[kNoTimes];
    return;
  }
  const int64_t lane = lanes.add_span(event, kind);
  if (start_ns == 0 && (kind.role == Role::Event || kind.is_on_device())) {
    ++spans_at_zero_;
  } else {
    origin_ns = std::min(origin_ns, start_ns);
  }
  latest_start_ns_ = std::max(latest_start_ns_, start_ns);
  const int64_t correlation = correlation_of(event);
  recent_link({correlation, lane}) = {correlation, lane};
  has_correlated_calls |= correlation != 0 && !kind.is_on_device();
  const int64_t flow = event.bind_id.empty() ? 0 : flow_number(event.bind_id);
  if (flow != 0 && event.flows_in) bind_flow(lane, start_ns, flow);
  const CallTree::Node stack = tree.stack(event.argument({"Call stack"}));
  if (kind.role == Role::Kernel) {
    return add_kernel_run(event, kind.name,
                          {.lane = lane,
                           .start_ns = start_ns,
                           .duration_ns = duration_ns,
                           .correlation = correlation,
                           .disturbed = is_disturbed,
                           .stack = stack});
  }
  insert(StagedSpan{.lane = lane,
                    .start_ns = start_ns,
                    .duration_ns = duration_ns,
                    .role = kind.role,
                    .kind = std::string(kind.name),
                    .name = cut_name(event.name),
                    .correlation = correlation,
                    .external_id = external_id_of(event),
                    .bytes = whole_number(event.argument({"bytes", "size"})),
                    .flow = event.flows_out && !event.flows_in ? flow : 0,
                    .sequence = sequence_of(event),
                    .stack = stack,
                    .inputs = inputs_of(event)});
}

// Proton lists a kernel's ranges, ONNX Runtime and XLA name its operator, and our own export gives both and its module.
CallTree::Node Staging::stated_scope(const TraceEvent& event) {
  std::span ranges(event.call_stack);
  if (!ranges.empty() && ranges.front() == "ROOT") ranges = ranges.subspan(1);
  if (!ranges.empty() && ranges.back() == event.name) ranges = ranges.first(ranges.size() - 1);
  CallTree::Node scope = 0;
  for (const std::string& range : ranges) scope = tree.scope(scope, ScopeKind::Range, cut_name(range));
  size_t name_start = 0;
  for (const std::string& path : enclosing_modules(std::string(event.argument({"module"})))) {
    scope = tree.scope(scope, ScopeKind::Module, cut_name(std::string_view(path).substr(name_start)));
    name_start = path.size() + 1;
  }
  const std::string_view name = event.argument({"operator", "op_name", "hlo_op"});
  return name.empty() ? scope : tree.scope(scope, ScopeKind::Operator, cut_name(name));
}

int64_t Staging::kernel_number(Kernel kernel) {
  std::string key = fmt::format("{} {} {}", kernel.workgroup.x, kernel.workgroup.y, kernel.workgroup.z);
  for (const auto& [name, value] : kernel.properties) key += fmt::format(" {}{}", name.front(), value);
  const auto [place, is_new] = kernel_numbers_.try_emplace(key + ':' + kernel.name, std::ssize(kernels));
  if (is_new) {
    held_bytes_ += 2 * (sizeof(kernel) + kernel.name.size());
    kernels.push_back(std::move(kernel));
  }
  return place->second;
}

void Staging::add_kernel_run(const TraceEvent& event, std::string_view api, StagedKernel run) {
  run.kernel = kernel_number(kernel_of(event, api));
  run.grid = extent_of(event, "grid");
  run.external_id = external_id_of(event);
  run.stream = whole_number(event.argument({"stream"}));
  run.scope = stated_scope(event);
  run.group = cut_name(event.argument({"group"}));
  run.figures = pack_values(event, {"blocks per SM", "warps per SM", "est. achieved occupancy %"});
  if (!event.argument({"Collective name"}).empty()) {
    run.figures += pack_values(event, {"Collective name", "Process Group Name", "Process Group Ranks", "Group size",
                                       "dtype", "In msg nelems", "Out msg nelems"});
  }
  insert(run);
  has_kernel_events_ = true;
  note_named(run.correlation);
  note_named(run.external_id);
  // Where each starts and ends after the last, none covers another, and a sort is saved.
  Interval& last = last_kernels_.try_emplace(run.lane, INT64_MIN, INT64_MIN).first->second;
  const Interval interval{run.start_ns, run.start_ns + run.duration_ns};
  kernels_may_overlap_ |= interval.first <= last.first || interval.second < last.second;
  last = interval;
}

void Staging::add_leaf(const StagedSpan& span, std::string_view api, CallTree::Node scope, CallTree::Node stack) {
  require_room();
  insert(StagedKernel{.lane = span.lane,
                      .start_ns = span.start_ns,
                      .duration_ns = span.duration_ns,
                      .kernel = kernel_number({.name = span.name, .api = std::string(api), .workgroup = kNoExtent}),
                      .correlation = span.correlation,
                      .external_id = lanes[span.lane].is_device ? span.external_id : 0,
                      .scope = scope,
                      .stack = stack});
}

// A lost timestamp is written as 0, which is plain to see where the clock has run for hours.
void Staging::drop_spans_without_times() {
  constexpr int64_t kHourNs = 3'600'000'000'000;
  if (spans_at_zero_ == 0) return;
  if (origin_ns < kHourNs || origin_ns == INT64_MAX) {
    origin_ns = std::min<int64_t>(origin_ns, 0);
    return;
  }
  drops_zero_times_ = true;
  losses[kNoTimes] += spans_at_zero_;
}

void Staging::void_impossible_durations() {
  ImpossibleTimes check;
  int64_t place = 0;
  for_each_kernel([&](const StagedKernel& run) {
    if (!run.disturbed)
      check.add({run.lane, run.stream, run.start_ns, run.start_ns + run.duration_ns, run.correlation, place});
    ++place;
  });
  voided_kernels_ = check.finish();
  if (voided_kernels_.empty()) return;
  losses[{"impossible_time",
          "kernels of the trace outlast later ones of their own stream, so their times are wrong "
          "and enter no figure"}] = std::ssize(voided_kernels_);
}

void Staging::finish() {
  pair_edges();
  drop_spans_without_times();
  if (origin_ns < 0 && latest_start_ns_ - origin_ns >= int64_t{1} << 61)
    throw bad_input("the trace's times lie over 70 years apart, which a capture cannot hold");
  if (kernels_may_overlap_) void_impossible_durations();
  // A flow binds to whatever span is there, so the kernels must be among the spans.
  if (has_flow_ends_) {
    for_each_kernel([&](const StagedKernel& run) {
      insert(
          StagedSpan{.lane = run.lane, .start_ns = run.start_ns, .duration_ns = run.duration_ns, .role = Role::Kernel});
    });
  }
}

}  // namespace wg::capture
