// Where a recorded program's buffers lay in the device's memory. Its kernels' arguments and tables hold such addresses.
#pragma once

#include "capture/store/records.h"

namespace wg::capture {

class Database;
class Reader;

// Takes a Writer's next_record(). An address of 0 is none, and is not kept.
void set_buffer_address(Database& database, Id buffer, uint64_t address);

// A binding lies at this plus its offset. 0 where the capture does not say.
uint64_t buffer_address(const Reader& reader, Id buffer);

}  // namespace wg::capture
