// The labels that are open on a queue: its own, and inside them those of its command buffers, which may span several.
#pragma once

#include <string>
#include <vector>

#include "capture/recorders/vulkan/session.h"

namespace wg::layer {

class Labels {
 public:
  enum Owner { kQueue, kCommands };

  void open(Session& session, Owner owner, std::string_view name);
  void close(Session& session, Owner owner);

  // For every pass, whether it is recorded or not.
  void note_pass();
  // The innermost one. A label is written to the spool only when a pass needs it.
  Id scope(Session& session);
  // Whether the request names any of them. It may be asked from any thread.
  bool is_chosen() const { return chosen_count_ > 0; }

 private:
  struct Label {
    std::string name;
    bool is_chosen = false;
    bool has_passes = false;
    int64_t replaced = 0;  // labels that were never closed, and whose place it took
    Id id = 0;
  };

  void pop(Session& session, Owner owner);

  std::vector<Label> open_[2];
  size_t written_[2] = {};  // how many of each, from the outermost, have their ids
  std::atomic<int64_t> chosen_count_ = 0;
};

}  // namespace wg::layer
