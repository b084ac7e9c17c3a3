// A program's allocations of device memory, and the requests that were refused.
#pragma once

#include "capture/store/records.h"

namespace wg::capture {

class Database;
class Reader;

enum class MemoryLevel { Driver, Framework };

struct Allocation {
  static constexpr int64_t kNeverFreed = INT64_MAX;

  Id id = 0;
  Id device = 0;
  MemoryLevel level = MemoryLevel::Driver;
  bool is_pooled = false;  // Of the driver's: whether a framework's pool cuts its blocks from it.
  Id buffer = 0;
  int64_t address = 0;  // 0 where the API gives none.
  int64_t size = 0;
  int64_t start_ns = 0;
  int64_t end_ns = kNeverFreed;
  Id scope = 0;
  Id stack = 0;
  Id purpose = 0;
};

// What the program stated of an allocation. Each text may be empty.
struct Purpose {
  static constexpr const char* kParameters = "parameters";
  static constexpr const char* kGradients = "gradients";
  static constexpr const char* kOptimiserState = "optimiser state";

  std::string kind;
  std::string module;   // Whose parameter or state it is.
  std::string library;  // That called the driver, such as "libnccl.so.2", or whose workspace a pool's block is.
  auto operator<=>(const Purpose&) const = default;
};

struct Refusal {
  static constexpr int64_t kUnknown = -1;

  Id device = 0;
  MemoryLevel level = MemoryLevel::Driver;
  int64_t size = 0;
  int64_t time_ns = 0;
  Id scope = 0;
  Id stack = 0;
  int64_t pool_allocated = kUnknown;
  int64_t pool_reserved = kUnknown;
  int64_t device_free = kUnknown;
  int64_t device_total = kUnknown;
  int64_t graph_bytes = 0;  // Of the pool, what is kept for CUDA graphs. No other request can have it.
};

// Takes a Writer's next_record().
void add_refusal(Database& database, const Refusal& refusal);

int64_t count_allocations(const Reader& reader);
// In order of start on each device. It stops once `visit` returns false.
void for_each_allocation(const Reader& reader, const std::function<bool(const Allocation&)>& visit, Id first = 1);
// Those of the device that have begun by then, and end later.
std::vector<Allocation> allocations_live_at(const Reader& reader, Id device, int64_t time_ns);
Purpose read_purpose(const Reader& reader, Id id);
bool has_purposes_of_kind(const Reader& reader, std::string_view kind);
// The last thousands, earliest first.
std::vector<Refusal> read_refusals(const Reader& reader);
// When the host asked for the pass, or else when it started.
int64_t call_time_ns(const Reader& reader, Id pass);

}  // namespace wg::capture
