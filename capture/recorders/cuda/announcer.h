// Writes each launch when it is made, so that the capture can name it if it never finishes.
#pragma once

#include "capture/recorders/cuda/graph_outlines.h"
#include "capture/recorders/cuda/stream_order.h"

namespace wg::cuda_recorder {

// For any number of threads.
class Announcer {
 public:
  // What the recorder has given a call.
  struct Numbered {
    int64_t number = 0;
    spool::Id scope = 0;
    spool::Id origin = 0;
  };

  Announcer(spool::Writer& spool, Catalog& catalog, Graphs& graph_nodes, Modules* modules)
      : functions(spool, catalog, modules),
        streams(spool, catalog),
        graphs(spool, graph_nodes, functions),
        spool_(spool) {}

  Functions functions;
  StreamOrder streams;
  GraphOutlines graphs;

  // Before the driver gets them.
  void announce(const CUpti_CallbackData& call, const KernelLaunch& launch, const Numbered& numbered);
  void announce_replay(const CUpti_CallbackData& call, int64_t kernel_count, const Numbered& numbered);
  // At the end of the call that this thread has announced.
  void conclude(CUcontext context, bool succeeded);

  // After a call that succeeded. `last` is the number of the last launch before it.
  void note_wait(CUpti_CallbackId id, const CUpti_CallbackData& call, int64_t last);

 private:
  void send(const CUpti_CallbackData& call, CUstream stream, const Numbered& numbered, spool::Record& record);

  spool::Writer& spool_;
};

}  // namespace wg::cuda_recorder
