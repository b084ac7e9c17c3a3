// Writes the records that many passes share, each once. Private to the store.
#pragma once

#include <array>
#include <unordered_map>

#include "capture/store/database.h"
#include "capture/store/records.h"

namespace wg::capture {

// What a pass has beside its launch and its times.
struct PassContext {
  Id scope = 0;
  Id stack = 0;
  Id arguments = 0;
  Id bindings = 0;
  Id call = 0;  // An event type.
  bool operator==(const PassContext&) const = default;
};

// Its memory is bounded, so a record that returns after very many others is written again. An empty one has the id 0.
class SharedRecords {
 public:
  Id add(Database& database, const Scope& scope);
  Id add(Database& database, const Stack& stack);
  Id add(Database& database, const Arguments& arguments);
  Id add(Database& database, const std::vector<Binding>& bindings);
  Id add(Database& database, const PassContext& context);
  // All of the event but its run, times, bytes and correlation.
  Id add_type(Database& database, const Event& event);

 private:
  // The ids of the records that were asked for lately, by the hash of their fields.
  class RecentIds {
   public:
    // 0 for a new record. The place is valid until the next call.
    Id& operator[](std::string_view fields);

   private:
    using Hash = std::array<uint64_t, 2>;
    struct FirstWord {
      size_t operator()(const Hash& hash) const noexcept { return hash[0]; }
    };
    std::unordered_map<Hash, Id, FirstWord> newer_;
    std::unordered_map<Hash, Id, FirstWord> older_;
  };

  Id add(Database& database, const Frame& frame);

  RecentIds scopes_;
  RecentIds frames_;
  RecentIds stacks_;
  RecentIds arguments_;
  RecentIds bindings_;
  RecentIds contexts_;
  RecentIds event_types_;
  Id last_stack_ = 0;
  Id last_bindings_ = 0;
};

}  // namespace wg::capture
