#include "capture/store/value_scans.h"

#include "capture/store/catalog.h"
#include "capture/store/format.h"

namespace wg::capture {

struct TransferCursor::State {
  State(const Reader& reader, Direction direction)
      : is_forward(direction == Direction::Forward),
        database(reader.connect()),
        rows(*database, is_forward ? "SELECT after_pass, is_fill, to_buffer, to_start, from_buffer, from_start, size "
                                     "FROM transfer ORDER BY id"
                                   : "SELECT after_pass, is_fill, to_buffer, to_start, from_buffer, from_start, size "
                                     "FROM transfer ORDER BY id DESC") {}

  bool is_forward;
  std::shared_ptr<const Database> database;
  Statement rows;
  bool has_row = rows.step();
};

TransferCursor::TransferCursor(const Reader& reader, Direction direction)
    : state_(std::make_unique<State>(reader, direction)) {}
TransferCursor::~TransferCursor() = default;

std::optional<Transfer> TransferCursor::next_until(Id pass) {
  Statement& row = state_->rows;
  if (!state_->has_row || (row.integer(0) < pass) != state_->is_forward) return std::nullopt;
  const Transfer transfer{.after_pass = row.integer(0),
                          .is_fill = row.integer(1) != 0,
                          .to_buffer = row.integer(2),
                          .to_offset = checked_amount(row.integer(3)),
                          .from_buffer = row.integer(4),
                          .from_offset = checked_amount(row.integer(5)),
                          .size = checked_amount(row.integer(6))};
  state_->has_row = row.step();
  return transfer;
}

void for_each_output(const Reader& reader, const std::function<void(const OutputRow&)>& visit) {
  constexpr size_t kMostRememberedValues = 4096;
  const std::shared_ptr<const Database> database = reader.connect();
  std::map<std::string, int64_t, std::less<>> counts;  // By shape.
  for (Statement row = database->query(
           "SELECT s.pass, p.launch, c.stack, s.slot, v.dtype, v.shape, v.min, v.max, v.nan_count, v.inf_count, "
           "v.zero_count, r.rms FROM inspected_pass i CROSS JOIN snapshot s ON s.pass = i.pass "
           "CROSS JOIN value v ON v.id = s.value CROSS JOIN pass p ON p.id = i.pass "
           "LEFT JOIN context c ON c.id = p.context LEFT JOIN value_rms r ON r.value = v.id "
           "WHERE s.moment = 1 AND NOT v.is_guess AND p.launch <= ? ORDER BY i.pass",
           std::ssize(reader.launches()));
       row.step();) {
    const DType dtype = decode_dtype(as_text(row.bytes(4)));
    if (!is_float(dtype)) continue;
    if (counts.size() > kMostRememberedValues) counts.clear();
    const std::string_view shape = as_text(row.bytes(5));
    auto count = counts.find(shape);
    if (count == counts.end()) count = counts.emplace(shape, element_count(decode_shape(shape))).first;
    visit({.pass = row.integer(0),
           .launch = row.integer(1),
           .stack = row.integer(2),
           .slot = row.integer(3),
           .dtype = dtype,
           .count = count->second,
           .stats = {.min = row.real(6),
                     .max = row.real(7),
                     .nan_count = checked_amount(row.integer(8)),
                     .inf_count = checked_amount(row.integer(9)),
                     .zero_count = checked_amount(row.integer(10))},
           .rms = row.real(11)});
  }
}

}  // namespace wg::capture
