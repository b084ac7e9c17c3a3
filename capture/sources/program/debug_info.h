// Turns a recorded program's return addresses into frames, from its files' symbols and DWARF.
#pragma once

#include <map>
#include <memory>

#include "capture/recorders/spool/origins.h"
#include "capture/store/records.h"

struct Dwfl;

namespace wg::capture {

class DebugInfo {
 public:
  // Lines of source stay as they are. The frames of the recorder, the driver and CUDA's launch stubs are left out.
  Stack resolve(const std::vector<spool::CallSite>& sites);

 private:
  struct File {
    std::unique_ptr<Dwfl, void (*)(Dwfl*)> session{nullptr, nullptr};
    std::map<uint64_t, Stack> frames;  // By address. There are several where calls were inlined.
  };

  const Stack& frames_at(const spool::CallSite& site);

  std::map<std::string, File> files_;
};

}  // namespace wg::capture
