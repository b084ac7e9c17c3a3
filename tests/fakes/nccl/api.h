// The part of NCCL's interface that the stand-in libnccl has. Its only type is ncclFloat32, and its only operation a
// sum.
#pragma once

#include <cuda.h>

#include <cstddef>

// NOLINTBEGIN(readability-identifier-naming): nccl.h names these.
struct ncclComm;
struct ncclUniqueId {
  char internal[128];  // Here, the name of a file in which the ranks meet.
};
constexpr int ncclFloat32 = 7;
constexpr int ncclSum = 0;

extern "C" {
int ncclCommInitRank(ncclComm** comm, int size, ncclUniqueId id, int rank);
int ncclAllReduce(const void* from, void* to, size_t count, int type, int operation, ncclComm* comm, CUstream stream);
int ncclAllGather(const void* from, void* to, size_t count, int type, ncclComm* comm, CUstream stream);
int ncclSend(const void* from, size_t count, int type, int peer, ncclComm* comm, CUstream stream);
int ncclRecv(void* to, size_t count, int type, int peer, ncclComm* comm, CUstream stream);
int ncclGroupStart();
int ncclGroupEnd();
}
// NOLINTEND(readability-identifier-naming)
