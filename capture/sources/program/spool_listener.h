// Takes in the spools that the program's processes hand over, as capture/recorders/spool/handover.h describes.
#pragma once

#include <chrono>
#include <vector>

#include "capture/recorders/spool/request.h"
#include "engine/base/descriptor.h"

namespace wg::capture {

struct Arrival {
  Descriptor spool;
  int process = 0;   // by its number here; 0 if it had ended before it could be told
  Descriptor pidfd;  // where the kernel has those
  Descriptor tail;
};

class SpoolListener {
 public:
  explicit SpoolListener(spool::Request request);
  SpoolListener(const SpoolListener&) = delete;
  SpoolListener& operator=(const SpoolListener&) = delete;
  ~SpoolListener();

  // With what a recorder needs to find this listener.
  const spool::Request& request() const { return request_; }
  // Oldest first. The folder is searched only now and then, unless the search must be thorough.
  std::vector<Arrival> take(bool is_thorough);

 private:
  void take_from_socket(std::vector<Arrival>& arrivals);
  void take_from_folder(std::vector<Arrival>& arrivals, bool is_last = false);

  spool::Request request_;
  Descriptor socket_;
  Descriptor folder_;
  // Each stays open for as long as its process, which learns from it whether anyone still reads.
  std::vector<Descriptor> connections_;
  std::chrono::steady_clock::time_point next_search_at_;
};

}  // namespace wg::capture
