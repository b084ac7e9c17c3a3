// The calls by which the ranks of a job exchange data. The same call has one communicator and sequence on every rank.
#pragma once

#include "capture/store/records.h"

namespace wg::capture {

class Database;
class Reader;

// How the calls of a communicator were numbered.
enum class SequenceSource {
  Guessed,   // By the order of the kernels of one function, whose group is not known.
  Inferred,  // By the order of the kernels of a named group, from wherever the capture begins.
  Stated,    // From the communicator's creation.
};

// A group of ranks, as one of them holds it.
struct Communicator {
  Id id = 0;
  Id process = 0;
  std::string name;   // The same on each of them.
  int64_t size = 0;   // 0 where it is unknown.
  int64_t rank = -1;  // Of its holder, within it. -1 where it is unknown.
  SequenceSource source = SequenceSource::Stated;
  // Sends and receives are counted apart, as communicators of their own within a parent.
  std::string parent;
  int64_t peer = -1;  // The other one's rank in the parent, or -1 for all the others.
};

struct Collective {
  Id pass = 0;  // 0 until its kernel is known, and for good if none was launched.
  Id communicator = 0;
  int64_t sequence = 0;       // From 1. It is 0 where the other ranks cannot be told.
  std::string_view function;  // "AllReduce", "AllToAll", "Send", ...
  int64_t bytes = 0;          // Of the whole buffer. 0 where it is unknown.
  // When and where the host made the call.
  int64_t entered_ns = 0;
  Id stack = 0;
  bool is_launched = false;  // Even where its pass is not written yet.
};

// These take a Writer's next_record().
Id add_communicator(Database& database, const Communicator& communicator);
Id add_collective(Database& database, const Collective& collective);
// Gives it the communicator, sequence and function of `known`.
void renumber_collective(Database& database, Id collective, const Collective& known);
void set_collective_launched(Database& database, Id collective);
void set_collective_pass(Database& database, Id collective, Id pass);
void set_process_rank(Database& database, Id process, int64_t rank);

// In order of id.
std::vector<Communicator> read_communicators(const Reader& reader);
// In the order of the calls. Each is of one of the first `communicator_count` communicators.
void for_each_collective(const Reader& reader, int64_t communicator_count,
                         const std::function<void(const Collective&)>& visit);

// For both, the capture must have been opened by a Reader, be of the newest format, and have no writer.

// The collectives name these communicators by their places, from 1.
void append_collectives(const std::string& path, const std::vector<Communicator>& communicators,
                        const std::vector<Collective>& collectives);
// Gives the collectives of those passes other sequence numbers.
void replace_sequences(const std::string& path, const std::map<Id, int64_t>& by_pass);

}  // namespace wg::capture
