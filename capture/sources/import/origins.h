// Where on the host each kernel came from, by the several ids with which traces link the two.
#pragma once

#include "capture/sources/import/staging.h"

namespace wg::capture {

struct Origin {
  CallTree::Node scope = 0;
  CallTree::Node stack = 0;
  std::string inputs;       // Of the innermost operator, packed.
  int64_t correlation = 0;  // Of the call.
  // A span that only this link shows to be a call, and that so has no event yet. Its name is empty otherwise.
  Event call;
};

// All are added first. Then they are sorted and stored in blocks, which kernels ask for nearly in order.
class Origins {
 public:
  enum class Link : int64_t { Correlation, ExternalId, Flow };

  explicit Origins(Staging& staging) : staging_(staging) {}

  // An id of 0 links nothing.
  void add(Link link, int64_t id, int64_t lane, int64_t time_ns, const Origin& origin);
  // Each process counts for itself, and a kernel does not say which one launched it. So an id that several use links
  // nothing. Returns how many such there are.
  int64_t finish();

  Origin of_kernel(const StagedKernel& kernel);

  static Link link_of_flow(int64_t flow) { return flow < kFirstFlow ? Link::Correlation : Link::Flow; }

 private:
  using Key = RecordSorter::Key;  // A link with its id, and a time.
  struct Entry {
    Key key{};
    bool is_shared = false;  // The last entry of an id that several processes use.
    Origin origin;
  };
  struct Block {
    int64_t number = -1;
    std::vector<Entry> entries;
  };

  void store(const Entry& entry);
  void store_block();
  const Entry* last_up_to(const Key& key);
  std::optional<Origin> find(Link link, int64_t id, int64_t time_ns);

  Staging& staging_;
  RecordSorter added_;
  std::vector<Key> first_keys_;  // Of each block.
  RecordBytes open_block_;
  int64_t open_count_ = 0;
  std::vector<Block> cache_ = std::vector<Block>(256);
  std::optional<Statement> query_;
};

// The scope and stack of each forward operator, for its backward one. The most recent are held in memory.
class Forwards {
 public:
  struct Place {
    CallTree::Node scope = 0;
    CallTree::Node stack = 0;
  };

  explicit Forwards(Database& database) : database_(database) {}

  // By a sequence number or a flow, which never coincide. The last with that id counts.
  void add(int64_t id, const Place& place);
  Place find(int64_t id);

 private:
  Database& database_;
  std::unordered_map<int64_t, Place> newer_;
  std::unordered_map<int64_t, Place> older_;
  std::optional<Statement> query_;
};

}  // namespace wg::capture
