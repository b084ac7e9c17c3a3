#include "capture/store/memory_orders.h"

#include "capture/store/database.h"
#include "engine/base/error.h"

namespace wg::capture {

std::map<Id, MemoryOrder> read_memory_orders(const Reader& reader) {
  std::map<Id, MemoryOrder> orders;
  if (reader.tensors().empty()) return orders;
  const auto database = reader.connect();
  // A capture that is still growing may have tensors that the reader has not seen.
  for (Statement row = database->query("SELECT tensor, name, length, inner_size FROM memory_order WHERE tensor <= ?",
                                       int64_t{std::ssize(reader.tensors())});
       row.step();) {
    const PlannedTensor& tensor = reader.tensor(row.integer(0));
    const MemoryOrder order{row.text(1), row.integer(2), row.integer(3)};
    const int64_t count = element_count(tensor.shape);
    if (order.length < 1 || order.inner < 1 || count % order.length != 0 || count / order.length % order.inner != 0)
      throw bad_input("the capture's memory order of '{}' does not fit its shape", tensor.name);
    orders[tensor.id] = order;
  }
  return orders;
}

}  // namespace wg::capture
