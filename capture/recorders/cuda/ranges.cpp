#include "capture/recorders/cuda/ranges.h"

#define NVTX_NO_IMPL
#include <nvtx3/nvToolsExt.h>

#include <atomic>

namespace wg::cuda_recorder {
namespace {

struct Range {
  std::string name;
  nvtxRangeId_t id = 0;  // 0 for one that was pushed
  spool::Id scope = 0;
};

// One that another thread ends stays open here, so their number is bounded.
constexpr size_t kMostOpen = 256;
thread_local std::vector<Range> open_ranges;

std::string name_of(const char* text) { return text != nullptr ? text : ""; }

std::string name_of(const wchar_t* text) {
  std::string name;
  for (; text != nullptr && *text != 0; ++text) name += *text > 0 && *text < 128 ? static_cast<char>(*text) : '?';
  return name;
}

std::string name_of(const nvtxEventAttributes_t* event) {
  switch (event == nullptr ? NVTX_MESSAGE_UNKNOWN : event->messageType) {
    case NVTX_MESSAGE_TYPE_ASCII: return name_of(event->message.ascii);
    case NVTX_MESSAGE_TYPE_UNICODE: return name_of(event->message.unicode);
    case NVTX_MESSAGE_TYPE_REGISTERED: return name_of(reinterpret_cast<const char*>(event->message.registered));
    default: return "range";
  }
}

void open_range(Range range) {
  if (open_ranges.size() >= kMostOpen) open_ranges.erase(open_ranges.begin());
  open_ranges.push_back(std::move(range));
}

int close_range(nvtxRangeId_t id) {
  for (size_t i = open_ranges.size(); i-- > 0;) {
    if (open_ranges[i].id != id) continue;
    open_ranges.erase(open_ranges.begin() + static_cast<ptrdiff_t>(i));
    for (size_t inner = i; inner < open_ranges.size(); ++inner) open_ranges[inner].scope = 0;
    return static_cast<int>(i);
  }
  return -1;
}

template <typename Text>
int push(Text text) {
  open_range({name_of(text)});
  return static_cast<int>(open_ranges.size()) - 1;
}

int pop() { return close_range(0); }

std::atomic<nvtxRangeId_t> started_count = 0;

template <typename Text>
nvtxRangeId_t start(Text text) {
  open_range({name_of(text), ++started_count});
  return open_ranges.back().id;
}

// The handle of a string or a domain is its text, which lasts as long as the process.
template <typename Text>
const char* intern(Text text) {
  static std::mutex mutex;
  static auto* const texts = new std::set<std::string>;
  const std::scoped_lock lock(mutex);
  return texts->insert(name_of(text)).first->c_str();
}

// All domains share one stack.
template <auto Function, typename... Arguments>
auto in_domain(nvtxDomainHandle_t /*domain*/, Arguments... arguments) {
  return Function(arguments...);
}

}  // namespace

spool::Id current_scope(Ledger& ledger) {
  spool::Id scope = 0;
  for (Range& range : open_ranges) {
    if (range.scope == 0) range.scope = ledger.add_scope(scope, range.name);
    scope = range.scope;
  }
  return scope;
}

std::vector<std::string> current_range_names() {
  std::vector<std::string> names;
  names.reserve(open_ranges.size());
  for (const Range& range : open_ranges) names.push_back(range.name);
  return names;
}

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
  using Event = const nvtxEventAttributes_t*;
  hook(NVTX_CB_MODULE_CORE, NVTX_CBID_CORE_RangePushA, &push<const char*>);
  hook(NVTX_CB_MODULE_CORE, NVTX_CBID_CORE_RangePushW, &push<const wchar_t*>);
  hook(NVTX_CB_MODULE_CORE, NVTX_CBID_CORE_RangePushEx, &push<Event>);
  hook(NVTX_CB_MODULE_CORE, NVTX_CBID_CORE_RangePop, &pop);
  hook(NVTX_CB_MODULE_CORE, NVTX_CBID_CORE_RangeStartA, &start<const char*>);
  hook(NVTX_CB_MODULE_CORE, NVTX_CBID_CORE_RangeStartEx, &start<Event>);
  hook(NVTX_CB_MODULE_CORE, NVTX_CBID_CORE_RangeEnd, &close_range);
  hook(NVTX_CB_MODULE_CORE2, NVTX_CBID_CORE2_DomainCreateA, &intern<const char*>);
  hook(NVTX_CB_MODULE_CORE2, NVTX_CBID_CORE2_DomainRegisterStringA, &in_domain<intern<const char*>, const char*>);
  hook(NVTX_CB_MODULE_CORE2, NVTX_CBID_CORE2_DomainRangePushEx, &in_domain<push<Event>, Event>);
  hook(NVTX_CB_MODULE_CORE2, NVTX_CBID_CORE2_DomainRangePop, &in_domain<pop>);
  hook(NVTX_CB_MODULE_CORE2, NVTX_CBID_CORE2_DomainRangeStartEx, &in_domain<start<Event>, Event>);
  hook(NVTX_CB_MODULE_CORE2, NVTX_CBID_CORE2_DomainRangeEnd, &in_domain<close_range, nvtxRangeId_t>);
  return 1;
}

}  // namespace wg::cuda_recorder
