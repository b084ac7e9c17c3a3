// One thread's Python stack, and the module that it is in.
#pragma once

#include "capture/recorders/frameworks/cpython.h"
#include "capture/recorders/frameworks/inductor.h"
#include "capture/recorders/frameworks/nodes.h"

namespace wg::frameworks {

struct PythonPlace {
  Place place;
  // Inside code that torch.compile generated: the operators that the running line stands for.
  std::shared_ptr<const std::string> fused_operators;
};

// Stands for a PythonPlace. All zeros for none.
struct PlaceKey {
  Hash hash = 0;  // equal for equal places
  Hash entry = 0;
  bool is_fused = false;  // whether it names fused operators
};

// Where the thread is, which says whether it may take the GIL.
enum class Moment {
  OperatorStart,  // PyTorch holds no lock, and may take the GIL here itself
  TorchLaunch,    // in a program that uses PyTorch; only generated code is known to launch under no lock
  TorchCall,      // any other call of the driver in such a program, perhaps under the allocator's lock
  Launch,
};

class PythonStacks {
 public:
  PlaceKey read(const cpython::Visit& visit, Moment moment);
  // Empty once thousands of other places have been read since.
  PythonPlace place_of(const PlaceKey& key);

 private:
  // All that follows from the positions of a frame and its callers.
  struct Known {
    CallPtr stack;
    std::vector<uint16_t> module_calls;  // the depths of those frames, from the outermost
    std::shared_ptr<const std::string> fused_operators;
    bool ends_in_source = false;  // of generated code, so deeper frames are only its launcher's
  };

  struct Entry {
    PlaceKey key;
    PythonPlace place;
  };

  Hash hash_of_frames(Moment moment) const;
  PlaceKey add_entry(Moment moment);
  Known find(size_t depth, Moment moment);
  void add_frame(Known& known, size_t depth, Moment moment);

  std::vector<cpython::Frame> frames_;  // the innermost first
  std::vector<Hash> keys_;              // the outermost first
  Cache<Known, 16384> known_;
  Cache<Entry, 16384> entries_;
  cpython::Object module_call_code_ = nullptr;
  inductor::GeneratedFile generated_file_;
};

}  // namespace wg::frameworks
