#include "capture/sources/import/nesting.h"

#include <algorithm>

#include "capture/sources/import/relay.h"
#include "engine/base/scan.h"

namespace wg::capture {
namespace {

using NestedEvent = CallTree::Node;
using Link = Origins::Link;

constexpr std::string_view kModulePrefix = "nn.Module: ";

int64_t end_of(const StagedSpan& span) { return span.start_ns + span.duration_ns; }
bool is_point(const StagedSpan& span) { return span.role >= Role::FlowStart; }

// By its middle, since two clocks can let a call outlast its operator a little.
bool holds(const StagedSpan& outer, const StagedSpan& inner) {
  if (is_point(inner)) return inner.start_ns <= end_of(outer);
  return inner.start_ns + inner.duration_ns / 2 < end_of(outer);
}

bool can_hold_up_the_device(const StagedSpan& call) {
  return call.kind == "wait" || call.kind == "allocate" || call.kind == "free" || scan::contains(call.name, "Memcpy") ||
         scan::contains(call.name, "Memset");
}

struct OpenSpan {
  StagedSpan span;
  int64_t order = 0;  // Of opening.
  bool is_leaf = false;
  NestedEvent forward = 0;
  NestedEvent forward_stack = 0;
  NestedEvent stack = 0;  // Of a frame: itself and its callers.
  // Its scope as last worked out, and what that lay in.
  NestedEvent scope = 0;
  NestedEvent parent = -1;

  bool is_module() const { return span.name.starts_with(kModulePrefix); }
};

// A range begins in one Python call and ends in another, so frames nest apart from the other spans.
struct Thread {
  std::vector<OpenSpan> spans;
  std::vector<OpenSpan> frames;
  // The last call, copy or kernel. An event is written once no flow can start in it any more.
  std::optional<StagedSpan> latest;
  std::vector<StagedSpan> waiting_flows;  // They end at the next span.
  Origin latest_origin;                   // Of an event that can hold up the device.
  std::optional<int64_t> call_lane;
  int64_t last_device_call_ns = INT64_MIN;  // When it last launched, copied or waited.
  int64_t last_host_work_ns = INT64_MIN;    // The start of the last span that was written as such.
};

// A label or an event on its way to the writer.
struct TimedRow {
  bool is_label = false;
  Label label;
  Event event;
};

class Nesting {
 public:
  Nesting(Staging& staging, Leaves leaves, Origins& origins, Writer& writer, Id run)
      : staging_(staging),
        leaves_(leaves),
        origins_(origins),
        forwards_(staging.database),
        writer_(writer),
        run_(run),
        threads_(staging.lanes.thread_count()),
        rows_([this](const TimedRow& row) {
          const std::scoped_lock lock(writer_mutex_);
          row.is_label ? writer_.add_label(row.label) : writer_.add_event(row.event);
        }) {}

  void add(StagedSpan& span) {
    Thread& thread = threads_[staging_.lanes[span.lane].thread_number];
    if (span.role == Role::Frame) end_with_its_caller(thread, span);
    close_before(thread, span);
    switch (span.role) {
      case Role::FlowStart: return start_flow(thread, span, span.flow);
      case Role::FlowEnd: return end_flow(thread, span);
      case Role::FlowEndBefore: return wait_for_span(thread, span);
      case Role::Event:
      case Role::Kernel: return add_work(thread, span);
      default: return open(thread, span);
    }
  }

  void finish() {
    for (Thread& thread : threads_) {
      write_latest(thread);
      while (!thread.spans.empty()) close(thread, thread.spans);
      while (!thread.frames.empty()) close(thread, thread.frames);
    }
    rows_.finish();
  }

 private:
  bool is_on_device(const StagedSpan& span) const { return staging_.lanes[span.lane].is_device; }
  bool can_link(const StagedSpan& span) const { return leaves_ != Leaves::All && !is_on_device(span); }
  bool is_named(int64_t id) const { return id != 0 && staging_.may_be_named(id); }

  // torch.profiler misses some returns while torch.compile works, and lets those frames last until the trace ends.
  static void end_with_its_caller(const Thread& thread, StagedSpan& frame) {
    constexpr int64_t kRoundingNs = 2000;
    const auto caller = std::find_if(thread.frames.rbegin(), thread.frames.rend(), [&](const OpenSpan& open) {
      return end_of(open.span) > frame.start_ns + kRoundingNs;
    });
    if (caller != thread.frames.rend() && !holds(caller->span, frame))
      frame.duration_ns = end_of(caller->span) - frame.start_ns;
  }

  void close_before(Thread& thread, const StagedSpan& next) {
    for (std::vector<OpenSpan>* open : {&thread.spans, &thread.frames}) {
      // Across the two kinds, a span may outlast one that was open when it began.
      const bool is_own_kind = (open == &thread.frames) == (next.role == Role::Frame);
      const bool is_work = next.role == Role::Event || is_point(next);
      const auto is_over = [&](const StagedSpan& span) {
        return is_own_kind || is_work ? !holds(span, next) : end_of(span) < next.start_ns;
      };
      while (!open->empty() && is_over(open->back().span)) close(thread, *open);
    }
  }

  NestedEvent scope_of(OpenSpan& open, NestedEvent parent) {
    if (std::exchange(open.parent, parent) == parent) return open.scope;
    const std::string_view name = open.span.name;
    if (open.is_module())
      return open.scope = staging_.tree.scope(parent, ScopeKind::Module, name.substr(kModulePrefix.size()));
    const ScopeKind kind = open.span.role == Role::Operator ? ScopeKind::Operator : ScopeKind::Range;
    return open.scope = staging_.tree.scope(parent, kind, name, open.forward);
  }

  // The scope and stack made by what is open, as far as it opened before `order`. A frame counts only if it holds
  // `inner`, which the call that began a range does not.
  Origin context_before(Thread& thread, int64_t order, const StagedSpan& inner) {
    Origin context;
    NestedEvent stated_stack = 0;
    auto frame = thread.frames.begin();
    const auto enter_frames_before = [&](int64_t limit) {
      for (; frame != thread.frames.end() && frame->order < limit && holds(frame->span, inner); ++frame) {
        if (frame->is_module()) context.scope = scope_of(*frame, context.scope);
        context.stack = frame->stack;
      }
    };
    const std::string* inputs = &context.inputs;
    for (OpenSpan& open : thread.spans) {
      if (open.order >= order) break;
      if (open.span.role == Role::DeviceNote) continue;
      enter_frames_before(open.order);
      context.scope = scope_of(open, context.scope);
      inputs = &open.span.inputs;
      // A backward operator has the lines of its forward one, unless Python code runs inside it.
      if (open.forward_stack != 0) context.stack = open.forward_stack;
      if (open.span.stack != 0) stated_stack = open.span.stack;
    }
    enter_frames_before(order);
    context.inputs = *inputs;
    if (context.stack == 0) context.stack = stated_stack;
    return context;
  }

  Origin context_inside(Thread& thread, const OpenSpan& open) {
    return context_before(thread, open.order + 1, open.span);
  }

  // The innermost span is itself the call. If it is no operator or range, the work belongs to what is around it.
  Origin innermost_as_call(Thread& thread) {
    OpenSpan& open = thread.spans.back();
    StagedSpan& span = open.span;
    const bool is_only_a_call = span.role == Role::Plain && thread.spans.size() > 1;
    Origin origin = is_only_a_call ? context_before(thread, open.order, span) : context_inside(thread, open);
    origin.correlation = correlation_for(span);
    origin.call = {.name = span.name,
                   .queue = span.lane,
                   .start_ns = span.start_ns - staging_.origin_ns,
                   .duration_ns = span.duration_ns};
    return origin;
  }

  int64_t correlation_for(StagedSpan& call) {
    if (call.correlation == 0) call.correlation = ++last_correlation_;
    return call.correlation;
  }

  void open(Thread& thread, StagedSpan& span) {
    constexpr size_t kDeepest = 1024;
    std::vector<OpenSpan>& stack = span.role == Role::Frame ? thread.frames : thread.spans;
    if (stack.size() == kDeepest) close(thread, stack);
    const bool is_work = span.role != Role::Frame && span.role != Role::DeviceNote;
    OpenSpan opened{.order = ++last_order_, .is_leaf = is_work && span.duration_ns > 0};
    if (!stack.empty() && opened.is_leaf) stack.back().is_leaf = false;
    if (span.role == Role::Frame) opened.stack = staging_.tree.frame(stack.empty() ? 0 : stack.back().stack, span.name);
    if (span.sequence < 0) {
      const Forwards::Place forward = forward_of(-span.sequence);
      opened.forward = forward.scope;
      opened.forward_stack = forward.stack;
    }
    opened.span = std::move(span);
    stack.push_back(std::move(opened));
    if (is_work) link_innermost(thread);
  }

  void link_innermost(Thread& thread) {
    const StagedSpan& span = thread.spans.back().span;
    end_waiting_flows(thread, span);
    if (is_on_device(span)) return;
    if (span.sequence > 0) {
      const Origin context = context_inside(thread, thread.spans.back());
      forwards_.add(span.sequence, {context.scope, context.stack});
    }
    if (!can_link(span)) return;
    if (is_named(span.correlation))
      origins_.add(Link::Correlation, span.correlation, span.lane, span.start_ns, innermost_as_call(thread));
    if (span.flow != 0) origins_.add(Link::Flow, span.flow, span.lane, span.start_ns, innermost_as_call(thread));
  }

  Forwards::Place forward_of(int64_t id) {
    const Forwards::Place found = forwards_.find(id);
    return staging_.tree.is_operator(found.scope) ? found : Forwards::Place();
  }

  // The innermost long spans that leave the device alone say where the host is while the device idles. A data loader's
  // range counts whole, since it may consist of many short ones.
  void note_host_work(Thread& thread, const OpenSpan& open) {
    constexpr int64_t kLeastNs = 500'000;
    const StagedSpan& span = open.span;
    if (span.duration_ns < kLeastNs || !thread.call_lane || span.role == Role::DeviceNote) return;
    const bool is_innermost = std::max(thread.last_device_call_ns, thread.last_host_work_ns) < span.start_ns;
    if (!is_innermost && !span.name.starts_with("enumerate(DataLoader)")) return;
    thread.last_host_work_ns = std::max(thread.last_host_work_ns, span.start_ns);
    const Origin origin = span.role == Role::Frame ? Origin{.stack = open.stack} : context_inside(thread, open);
    write_event(
        {run_, "host", "the host's own work", *thread.call_lane, span.start_ns - staging_.origin_ns, span.duration_ns},
        origin);
  }

  void write_event(Event event, const Origin& origin) {
    if (origin.scope != 0 || origin.stack != 0) {
      const std::scoped_lock lock(writer_mutex_);
      event.scope = staging_.tree.write_scope(writer_, origin.scope);
      event.stack = staging_.tree.write_stack(writer_, origin.stack);
    }
    TimedRow& row = rows_.next();
    row.is_label = false;
    row.event = std::move(event);
  }

  void close(Thread& thread, std::vector<OpenSpan>& stack) {
    OpenSpan& open = stack.back();
    StagedSpan& span = open.span;
    // Only now is it known which forward operator a flow gave it.
    if (is_named(span.external_id) && span.role != Role::Frame && can_link(span))
      origins_.add(Link::ExternalId, span.external_id, span.lane, span.start_ns, context_inside(thread, open));
    if (leaves_ == Leaves::None) note_host_work(thread, open);
    if (open.is_leaf && leaves_ == Leaves::All) {
      const Origin context = context_before(thread, open.order, span);
      staging_.add_leaf(span, kSpanApi, context.scope, context.stack);
    } else if (open.is_leaf && leaves_ == Leaves::OnDevices && is_on_device(span)) {
      staging_.add_leaf(span, "device", 0, 0);
    } else {
      TimedRow& row = rows_.next();
      row.is_label = true;
      row.label = {
          run_,     std::move(span.name), std::ssize(stack) - 1, span.start_ns - staging_.origin_ns, span.duration_ns,
          span.lane};
    }
    stack.pop_back();
  }

  void add_work(Thread& thread, StagedSpan& span) {
    write_latest(thread);
    const StagedSpan& work = thread.latest.emplace(std::move(span));
    end_waiting_flows(thread, work);
    thread.latest_origin = {};
    if (!can_link(work)) return;
    thread.call_lane = work.lane;
    if (can_hold_up_the_device(work)) thread.latest_origin = context_before(thread, INT64_MAX, work);
    if (can_hold_up_the_device(work) || work.kind == "launch") thread.last_device_call_ns = work.start_ns;
    if (is_named(work.correlation)) link_latest(thread, Link::Correlation, work.correlation, work.start_ns);
    if (work.flow != 0) link_latest(thread, Link::Flow, work.flow, work.start_ns);
  }

  void link_latest(Thread& thread, Link link, int64_t id, int64_t time_ns) {
    if (!thread.latest) return;
    Origin origin = context_before(thread, INT64_MAX, *thread.latest);
    origin.correlation = correlation_for(*thread.latest);
    origins_.add(link, id, thread.latest->lane, time_ns, origin);
  }

  void write_latest(const Thread& thread) {
    if (!thread.latest || thread.latest->role != Role::Event) return;
    const StagedSpan& span = *thread.latest;
    Event event{run_,       span.kind,       span.name, span.lane, span.start_ns - staging_.origin_ns, span.duration_ns,
                span.bytes, span.correlation};
    event.is_pageable = span.kind == "copy" && scan::contains(span.name, "Pageable");
    write_event(std::move(event), thread.latest_origin);
  }

  // Null where the point lies in none.
  static const StagedSpan* innermost_around(const Thread& thread, const StagedSpan& point) {
    const StagedSpan* open = thread.spans.empty() ? nullptr : &thread.spans.back().span;
    if (!thread.latest || !holds(*thread.latest, point)) return open;
    const bool is_open_inner =
        open != nullptr && open->role != Role::DeviceNote && open->start_ns > thread.latest->start_ns;
    return is_open_inner ? open : &*thread.latest;
  }

  void start_flow(Thread& thread, const StagedSpan& point, int64_t flow) {
    const StagedSpan* span = innermost_around(thread, point);
    if (span == nullptr || is_on_device(point)) return;
    const Link link = Origins::link_of_flow(flow);
    if (point.kind == kGradientFlow) {
      const Origin context = context_before(thread, INT64_MAX, point);
      forwards_.add(flow, {context.scope, context.stack});
    } else if (can_link(point) && span->role == Role::Event) {
      link_latest(thread, link, flow, point.start_ns);
    } else if (can_link(point) && !thread.spans.empty()) {
      origins_.add(link, flow, point.lane, point.start_ns, innermost_as_call(thread));
    }
  }

  void end_flow(Thread& thread, const StagedSpan& point) {
    if (const StagedSpan* span = innermost_around(thread, point)) bind(thread, point, *span);
  }

  static void wait_for_span(Thread& thread, StagedSpan& point) {
    constexpr size_t kMostWaiting = 8;
    if (thread.waiting_flows.size() < kMostWaiting) thread.waiting_flows.push_back(std::move(point));
  }

  void end_waiting_flows(Thread& thread, const StagedSpan& span) {
    for (const StagedSpan& point : thread.waiting_flows) bind(thread, point, span);
    thread.waiting_flows.clear();
  }

  void bind(Thread& thread, const StagedSpan& point, const StagedSpan& span) {
    if (is_on_device(span)) return staging_.bind_flow(span.lane, span.start_ns, point.flow);
    if (point.kind != kGradientFlow) return;
    const Forwards::Place forward = forward_of(point.flow);
    if (forward.scope == 0 || thread.spans.empty()) return;
    // The flow is surer than the sequence number, which each forward thread counts for itself. The engine's span
    // around the backward operator has the same number.
    const int64_t sequence = thread.spans.back().span.sequence;
    for (OpenSpan& open : thread.spans) {
      if (&open != &thread.spans.back() && (sequence >= 0 || open.span.sequence != sequence)) continue;
      open.forward = forward.scope;
      open.forward_stack = forward.stack;
      open.parent = -1;
    }
  }

  Staging& staging_;
  Leaves leaves_;
  Origins& origins_;
  Forwards forwards_;
  Writer& writer_;
  Id run_;
  std::vector<Thread> threads_;
  int64_t last_order_ = 0;
  int64_t last_correlation_ = kFirstFlow;  // For calls that have none.
  std::mutex writer_mutex_;
  Relay<TimedRow> rows_;
};

}  // namespace

void nest_spans(Staging& staging, Leaves leaves, Origins& origins, Writer& writer, Id run, const Progress& progress) {
  constexpr int64_t kSpansPerReport = 16384;
  Nesting nesting(staging, leaves, origins, writer, run);
  int64_t done = 0;
  staging.for_each_span([&](StagedSpan& span) {
    if (done++ % kSpansPerReport == 0) progress("Linking operators", 0, 0);
    nesting.add(span);
  });
  nesting.finish();
}

}  // namespace wg::capture
