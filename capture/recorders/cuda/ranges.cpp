#include "capture/recorders/cuda/ranges.h"

#define NVTX_NO_IMPL
#include <nvtx3/nvToolsExt.h>
#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <set>

#include "capture/recorders/cuda/xla_payloads.h"
#include "capture/store/iteration_names.h"

namespace wg::cuda_recorder {
namespace {

using Domain = nvtxDomainHandle_t;
using Event = const nvtxEventAttributes_t*;

// Some programs never close their ranges.
constexpr size_t kMostOpen = 4096;

struct Range {
  std::string name;
  Domain domain = nullptr;
  nvtxRangeId_t id = 0;  // 0 for one that was pushed
  spool::Id scope = 0;
  bool is_xla = false;  // then it belongs to the origins of launches, and is no label
};

struct ThreadRanges {
  std::vector<Range> open;
  std::map<Domain, int> depths;  // of each domain's own stack, with the ranges that were left out of `open`
  std::map<Domain, int> kept_depths;
  uint64_t ends_seen = 0;
};

// Nothing here is ever destroyed, since libraries such as NCCL use NVTX while the process exits.
struct ProcessRanges {
  std::mutex mutex;
  std::set<std::string> texts;
  std::map<nvtxRangeId_t, std::string> started;  // and not yet ended, which any thread may do
  std::atomic<nvtxRangeId_t> start_count = 0;
  std::atomic<uint64_t> end_count = 0;
  std::atomic<int64_t> dropped_count = 0;
  std::atomic<RangeListener> listener = nullptr;
};

ProcessRanges& process_ranges() {
  static auto* const ranges = new ProcessRanges;
  return *ranges;
}

void tell_listener(std::string_view name, bool is_opening) {
  if (const RangeListener listener = process_ranges().listener) listener(name, is_opening);
}

// A thread_local object would be destroyed before the exit handlers run. A key's value outlasts them, and is made anew
// if a thread's last destructors need it.
ThreadRanges& thread_ranges() {
  static const pthread_key_t key = [] {
    pthread_key_t made = 0;
    pthread_key_create(&made, [](void* ranges) { delete static_cast<ThreadRanges*>(ranges); });
    return made;
  }();
  auto* ranges = static_cast<ThreadRanges*>(pthread_getspecific(key));
  if (ranges == nullptr) pthread_setspecific(key, ranges = new ThreadRanges);
  return *ranges;
}

// Those that were opened later get new scopes, under another parent.
void close_range(std::vector<Range>& open, size_t index) {
  open.erase(open.begin() + static_cast<ptrdiff_t>(index));
  for (size_t inner = index; inner < open.size(); ++inner) open[inner].scope = 0;
}

std::vector<Range>& open_ranges() {
  ThreadRanges& thread = thread_ranges();
  ProcessRanges& process = process_ranges();
  if (thread.open.empty() || thread.ends_seen == process.end_count) return thread.open;
  const std::scoped_lock lock(process.mutex);
  thread.ends_seen = process.end_count;
  for (size_t i = thread.open.size(); i-- > 0;) {
    if (thread.open[i].id != 0 && !process.started.contains(thread.open[i].id)) close_range(thread.open, i);
  }
  return thread.open;
}

// Returns whether there was room.
bool open_range(Range range) {
  std::vector<Range>& open = open_ranges();
  if (open.size() >= kMostOpen) {
    ++process_ranges().dropped_count;
    return false;
  }
  tell_listener(range.name, true);
  open.push_back(std::move(range));
  return true;
}

std::string name_of(const char* text) { return text != nullptr ? text : ""; }

// As UTF-8. The C library would need the program's locale changed for that.
std::string name_of(const wchar_t* text) {
  std::string name;
  for (; text != nullptr && *text != 0; ++text) {
    const bool is_valid = *text > 0 && *text <= 0x10ffff && (*text < 0xd800 || *text > 0xdfff);
    const uint32_t letter = is_valid ? *text : 0xfffd;
    const int trailing = (letter >= 0x80 ? 1 : 0) + (letter >= 0x800 ? 1 : 0) + (letter >= 0x10000 ? 1 : 0);
    const uint32_t lead = trailing == 0 ? 0 : 0xff80 >> trailing;
    name += static_cast<char>(lead | letter >> (6 * trailing));
    for (int i = trailing - 1; i >= 0; --i) name += static_cast<char>(0x80 | (letter >> (6 * i) & 0x3f));
  }
  return name;
}

std::string name_of(Event event) {
  switch (event == nullptr ? NVTX_MESSAGE_UNKNOWN : event->messageType) {
    case NVTX_MESSAGE_TYPE_ASCII: return name_of(event->message.ascii);
    case NVTX_MESSAGE_TYPE_UNICODE: return name_of(event->message.unicode);
    case NVTX_MESSAGE_TYPE_REGISTERED: return name_of(reinterpret_cast<const char*>(event->message.registered));
    default: return "range";
  }
}

// This and pop() return the range's depth in its domain, from 0.
template <typename Text>
int push(Domain domain, Text text) {
  ThreadRanges& thread = thread_ranges();
  const int depth = thread.depths[domain]++;
  if (int& kept = thread.kept_depths[domain]; kept < depth) {
    ++process_ranges().dropped_count;
  } else if (open_range({name_of(text), domain})) {
    ++kept;
    if constexpr (std::is_same_v<Text, Event>) {
      Range& range = thread.open.back();
      range.is_xla = frameworks::is_xla_range(range.name);
      if (range.is_xla) frameworks::open_xla_range(range.name, xla_payload_of(text));
    }
  }
  return depth;
}

int pop(Domain domain) {
  ThreadRanges& thread = thread_ranges();
  if (thread.depths[domain] == 0) return -1;
  const int depth = --thread.depths[domain];
  if (int& kept = thread.kept_depths[domain]; kept > depth) {
    --kept;
    size_t index = thread.open.size() - 1;
    while (thread.open[index].id != 0 || thread.open[index].domain != domain) --index;
    if (thread.open[index].is_xla) frameworks::close_xla_range();
    tell_listener(thread.open[index].name, false);
    close_range(thread.open, index);
  }
  return depth;
}

template <typename Text>
nvtxRangeId_t start(Domain domain, Text text) {
  ProcessRanges& process = process_ranges();
  const nvtxRangeId_t id = ++process.start_count;
  if (open_range({name_of(text), domain, id})) {
    const std::scoped_lock lock(process.mutex);
    process.started[id] = name_of(text);
  }
  return id;
}

void end(Domain /*domain*/, nvtxRangeId_t id) {
  ProcessRanges& process = process_ranges();
  std::unique_lock lock(process.mutex);
  const auto ended = process.started.extract(id);
  if (!ended) return;
  ++process.end_count;
  lock.unlock();
  tell_listener(ended.mapped(), false);
}

// The handle of a string or a domain is its text.
template <typename Text>
const char* intern(Domain /*domain*/, Text text) {
  ProcessRanges& process = process_ranges();
  const std::scoped_lock lock(process.mutex);
  return process.texts.insert(name_of(text)).first->c_str();
}

template <auto Function, typename... Arguments>
auto in_default_domain(Arguments... arguments) {
  return Function(nullptr, arguments...);
}

}  // namespace

spool::Id current_scope(Catalog& catalog) {
  spool::Id scope = 0;
  for (Range& range : open_ranges()) {
    if (range.is_xla) continue;
    if (range.scope == 0) range.scope = catalog.add_scope(scope, range.name);
    scope = range.scope;
  }
  return scope;
}

std::vector<std::string> current_range_names() {
  std::vector<std::string> names;
  for (const Range& range : open_ranges()) {
    if (!range.is_xla) names.push_back(range.name);
  }
  return names;
}

void tell_ranges_to(RangeListener listener) {
  process_ranges().listener = listener;
  for (const Range& range : open_ranges()) listener(range.name, true);
}

bool take_torch_range(std::string_view name, bool is_opening) {
  if (capture::iteration_stem(name).empty()) {
    tell_listener(name, is_opening);
    return false;
  }
  static char own_domain = 0;
  const auto domain = reinterpret_cast<Domain>(&own_domain);
  is_opening ? push(domain, std::string(name).c_str()) : pop(domain);
  return true;
}

int push_range_with_payload(void* domain, const void* /*payloads*/, size_t /*count*/) {
  return push(static_cast<Domain>(domain), "range");
}

int pop_range_with_payload(void* domain, const void* /*payloads*/, size_t /*count*/) {
  return pop(static_cast<Domain>(domain));
}

int64_t dropped_range_count() { return process_ranges().dropped_count; }

// Each library that uses NVTX has a table of its own, and calls this for it.
// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" __attribute__((visibility("default"))) int InitializeInjectionNvtx2(NvtxGetExportTableFunc_t export_table) {
  const auto* callbacks = static_cast<const NvtxExportTableCallbacks*>(export_table(NVTX_ETID_CALLBACKS));
  if (callbacks == nullptr) return 0;
  const auto hook = [&](NvtxCallbackModule module, unsigned index, auto function) {
    NvtxFunctionTable table = nullptr;
    unsigned size = 0;
    if (callbacks->GetModuleFunctionTable(module, &table, &size) != 0 && index < size && table[index] != nullptr)
      *table[index] = reinterpret_cast<NvtxFunctionPointer>(function);
  };
  using Narrow = const char*;
  using Wide = const wchar_t*;
  hook(NVTX_CB_MODULE_CORE, NVTX_CBID_CORE_RangePushA, &in_default_domain<push<Narrow>, Narrow>);
  hook(NVTX_CB_MODULE_CORE, NVTX_CBID_CORE_RangePushW, &in_default_domain<push<Wide>, Wide>);
  hook(NVTX_CB_MODULE_CORE, NVTX_CBID_CORE_RangePushEx, &in_default_domain<push<Event>, Event>);
  hook(NVTX_CB_MODULE_CORE, NVTX_CBID_CORE_RangePop, &in_default_domain<pop>);
  hook(NVTX_CB_MODULE_CORE, NVTX_CBID_CORE_RangeStartA, &in_default_domain<start<Narrow>, Narrow>);
  hook(NVTX_CB_MODULE_CORE, NVTX_CBID_CORE_RangeStartW, &in_default_domain<start<Wide>, Wide>);
  hook(NVTX_CB_MODULE_CORE, NVTX_CBID_CORE_RangeStartEx, &in_default_domain<start<Event>, Event>);
  hook(NVTX_CB_MODULE_CORE, NVTX_CBID_CORE_RangeEnd, &in_default_domain<end, nvtxRangeId_t>);
  hook(NVTX_CB_MODULE_CORE2, NVTX_CBID_CORE2_DomainCreateA, &in_default_domain<intern<Narrow>, Narrow>);
  hook(NVTX_CB_MODULE_CORE2, NVTX_CBID_CORE2_DomainCreateW, &in_default_domain<intern<Wide>, Wide>);
  hook(NVTX_CB_MODULE_CORE2, NVTX_CBID_CORE2_DomainRegisterStringA, &intern<Narrow>);
  hook(NVTX_CB_MODULE_CORE2, NVTX_CBID_CORE2_DomainRegisterStringW, &intern<Wide>);
  hook(NVTX_CB_MODULE_CORE2, NVTX_CBID_CORE2_DomainRangePushEx, &push<Event>);
  hook(NVTX_CB_MODULE_CORE2, NVTX_CBID_CORE2_DomainRangePop, &pop);
  hook(NVTX_CB_MODULE_CORE2, NVTX_CBID_CORE2_DomainRangeStartEx, &start<Event>);
  hook(NVTX_CB_MODULE_CORE2, NVTX_CBID_CORE2_DomainRangeEnd, &end);
  return 1;
}

}  // namespace wg::cuda_recorder
