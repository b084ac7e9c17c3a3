// Lets SQLite read a capture without creating, changing or deleting any file. Private to the store.
//
// The write-ahead log of a live or a killed writer is indexed in this process's memory, once, so the connection goes on
// seeing that commit. A killed writer's journal is rolled back in memory too.
#pragma once

#include <memory>

namespace wg::capture {

class Vfs;

// The connection must be opened for writing, or SQLite would refuse to roll a journal back.
std::shared_ptr<Vfs> make_reading_vfs();

}  // namespace wg::capture
