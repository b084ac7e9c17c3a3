#include "capture/store/pass_rows.h"

#include "capture/store/integer_rows.h"
#include "capture/store/shared_records.h"

namespace wg::capture {
namespace {

// A loop returns to the same few contexts, so most need no query.
class Contexts {
 public:
  explicit Contexts(const Database& database) : database_(database) {}

  PassContext operator[](Id id) {
    constexpr size_t kMostCached = 65536;
    if (id == 0) return {};
    if (const auto found = cached_.find(id); found != cached_.end()) return found->second;
    if (cached_.size() == kMostCached) cached_.clear();
    if (!select_) select_.emplace(database_, "SELECT scope, stack, arguments, bindings FROM context WHERE id = ?");
    if (!select_->with(id).step()) throw bad_input("the capture is damaged: some of its records are missing");
    return cached_[id] = {select_->integer(0), select_->integer(1), select_->integer(2), select_->integer(3)};
  }

 private:
  const Database& database_;
  std::optional<Statement> select_;
  std::unordered_map<Id, PassContext> cached_;
};

}  // namespace

void read_passes(const Database& database, const Catalog& catalog, Id first, Id last,
                 const std::function<void(const Pass&)>& visit) {
  Contexts contexts(database);
  IntegerRows rows(database,
                   "SELECT 1 FROM pass WHERE id BETWEEN ?2 AND ?3 AND keep_row(?1, id, run, step_base, launch, queue, "
                   "start_ns, duration_ns, disturbed, correlation, context) ORDER BY id",
                   {first, last});
  while (const int64_t* row = rows.next()) {
    const Id id = checked_amount(row[0]);
    const Launch& launch = by_id(catalog.launches, row[3], "launch");
    const PassContext context = contexts[row[9]];
    visit({.id = id,
           .run = by_id(catalog.runs, row[1], "run").id,
           .step = id - checked_amount(row[2]),
           .launch = launch.id,
           .queue = row[4],
           .start_ns = checked_amount(row[5]),
           .duration_ns = checked_amount(row[6]),
           .disturbed = row[7] != 0,
           .correlation = row[8],
           .scope = context.scope,
           .stack = context.stack,
           .arguments = context.arguments != 0 ? context.arguments : launch.arguments,
           .bindings = context.bindings != 0 ? context.bindings : launch.bindings});
  }
}

}  // namespace wg::capture
