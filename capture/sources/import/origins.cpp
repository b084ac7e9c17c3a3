#include "capture/sources/import/origins.h"

#include <algorithm>

namespace wg::capture {
namespace {

// Ids are under 2^61.
int64_t linked_id(Origins::Link link, int64_t id) { return static_cast<int64_t>(link) << 61 | id; }

void list_origin(auto& visit, auto& origin) {
  visit(origin.scope, origin.stack, origin.inputs, origin.correlation, origin.call.name, origin.call.queue,
        origin.call.start_ns, origin.call.duration_ns);
}

}  // namespace

void Origins::add(Link link, int64_t id, int64_t lane, int64_t time_ns, const Origin& origin) {
  if (id == 0) return;
  RecordBytes& record = added_.add({linked_id(link, id), time_ns});
  // Flows of different processes have different numbers.
  record(link == Link::Flow ? 0 : staging_.lanes[lane].process_number);
  list_origin(record, origin);
}

void Origins::store(const Entry& entry) {
  constexpr int64_t kEntriesPerBlock = 64;
  if (open_count_++ == 0) first_keys_.push_back(entry.key);
  open_block_(entry.key, entry.is_shared);
  list_origin(open_block_, entry.origin);
  if (open_count_ == kEntriesPerBlock) store_block();
}

void Origins::store_block() {
  if (open_count_ == 0) return;
  staging_.database.write("INSERT INTO origin_block VALUES (?, ?, ?)", int64_t{std::ssize(first_keys_) - 1},
                          open_count_, as_bytes(open_block_.text()));
  open_block_.clear();
  open_count_ = 0;
}

int64_t Origins::finish() {
  staging_.database.execute("CREATE TABLE origin_block (number INTEGER PRIMARY KEY, count, entries)");
  int64_t shared_count = 0;
  Entry waiting;  // With the key {0, 0} before the first.
  int64_t waiting_ns = 0;
  int64_t first_process = 0;
  bool is_shared = false;
  const auto end_id = [&] {
    if (waiting.key[0] != 0) store(waiting);
    if (is_shared) store({{waiting.key[0], INT64_MAX}, true});
    shared_count += std::exchange(is_shared, false) ? 1 : 0;
  };
  Origin origin;
  added_.for_each([&](const Key& key, RecordFields fields) {
    int64_t process = 0;
    fields(process);
    list_origin(fields, origin);
    const bool is_new_id = key[0] != waiting.key[0];
    if (is_new_id) {
      end_id();
      first_process = process;
    }
    is_shared |= process != first_process;
    if (!is_new_id && key[1] == waiting_ns) {
      // Of two at one time, the later is the inner.
      waiting.origin.scope = origin.scope;
      waiting.origin.inputs = origin.inputs;
      return;
    }
    if (!is_new_id) store(waiting);
    // Clocks can disagree, so an id's first use also counts for all earlier times.
    waiting.key = {key[0], is_new_id ? INT64_MIN : key[1]};
    waiting.origin = origin;
    waiting_ns = key[1];
  });
  end_id();
  store_block();
  added_ = RecordSorter();
  query_.emplace(staging_.database, "SELECT count, entries FROM origin_block WHERE number = ?");
  return shared_count;
}

// Null where the id has none. It is valid until the next call.
const Origins::Entry* Origins::last_up_to(const Key& key) {
  const int64_t number = std::ranges::upper_bound(first_keys_, key) - first_keys_.begin() - 1;
  if (number < 0) return nullptr;
  Block& block = cache_[number % cache_.size()];
  if (std::exchange(block.number, number) != number) {
    query_->with(number).step();
    block.entries.resize(query_->integer(0));
    RecordFields fields(as_text(query_->bytes(1)).data());
    for (Entry& entry : block.entries) {
      fields(entry.key, entry.is_shared);
      list_origin(fields, entry.origin);
    }
    query_->reset();
  }
  const Entry& entry = *std::prev(std::ranges::upper_bound(block.entries, key, {}, &Entry::key));
  return entry.key[0] == key[0] ? &entry : nullptr;
}

// An id may be used again, so this is its last use up to that time.
std::optional<Origin> Origins::find(Link link, int64_t id, int64_t time_ns) {
  const Entry* entry = id != 0 ? last_up_to({linked_id(link, id), INT64_MAX}) : nullptr;
  if (entry == nullptr || entry->is_shared) return std::nullopt;
  return (entry->key[1] <= time_ns ? entry : last_up_to({linked_id(link, id), time_ns}))->origin;
}

// The operator around the kernel's call is the surest evidence. The others count only where that is missing.
Origin Origins::of_kernel(const StagedKernel& kernel) {
  const auto rank = [&](const Origin& origin) {
    return std::tuple(staging_.tree.is_operator(origin.scope), origin.scope != 0, origin.correlation != 0);
  };
  Origin best = find(Link::Correlation, kernel.correlation, kernel.start_ns).value_or(Origin());
  if (staging_.tree.is_operator(best.scope)) return best;
  for (const int64_t flow : staging_.flows_into(kernel)) {
    std::optional<Origin> start = find(link_of_flow(flow), flow, kernel.start_ns);
    if (start && rank(*start) > rank(best)) best = std::move(*start);
  }
  // Some versions of torch.profiler repeat the correlation here, where it would name an unrelated operator.
  const bool repeats_correlation = staging_.has_correlated_calls && kernel.external_id == kernel.correlation;
  if (staging_.tree.is_operator(best.scope) || repeats_correlation) return best;
  const std::optional<Origin> named = find(Link::ExternalId, kernel.external_id, kernel.start_ns);
  if (!named || (best.scope != 0 && !staging_.tree.is_operator(named->scope))) return best;
  best.scope = named->scope;
  best.inputs = named->inputs;
  if (best.stack == 0) best.stack = named->stack;
  return best;
}

void Forwards::add(int64_t id, const Place& place) {
  constexpr size_t kGenerationSize = size_t{1} << 17;
  newer_[id] = place;
  if (newer_.size() < kGenerationSize) return;
  if (!older_.empty() && !query_) {
    database_.execute("CREATE TABLE forward (id INTEGER PRIMARY KEY, scope, stack)");
    query_.emplace(database_, "SELECT scope, stack FROM forward WHERE id = ?");
  }
  std::vector<std::pair<int64_t, Place>> leaving(older_.begin(), older_.end());
  std::ranges::sort(leaving, {}, &decltype(leaving)::value_type::first);
  for (const auto& [old_id, old] : leaving)
    database_.write("INSERT OR REPLACE INTO forward VALUES (?, ?, ?)", old_id, old.scope, old.stack);
  older_.swap(newer_);
  newer_.clear();
}

Forwards::Place Forwards::find(int64_t id) {
  for (const auto* places : {&newer_, &older_}) {
    if (const auto found = places->find(id); found != places->end()) return found->second;
  }
  if (!query_ || !query_->with(id).step()) return {};
  const Place place{query_->integer(0), query_->integer(1)};
  query_->reset();
  return place;
}

}  // namespace wg::capture
