#include "capture/recorders/cuda/nccl/communicator.h"

#include <algorithm>
#include <array>
#include <cinttypes>
#include <cstdio>
#include <string_view>

namespace wg::cuda_recorder {
namespace {

// NCCL calls its ncclUint8 "Unknown".
int64_t nccl_type_bytes(std::string_view type) {
  if (type.ends_with("64")) return 8;
  if (type.ends_with("32")) return 4;
  return type.ends_with("16") ? 2 : 1;
}

std::string hexadecimal_name(uint64_t hash) {
  std::array<char, 17> digits{};
  std::snprintf(digits.data(), digits.size(), "%016" PRIx64, hash);
  return digits.data();
}

}  // namespace

void Exchange::add(const NcclCall& call) {
  const std::string_view name = call.function != nullptr ? call.function : "Collective";
  const int64_t size = static_cast<int64_t>(call.count) * nccl_type_bytes(call.type != nullptr ? call.type : "");
  is_captured |= call.is_captured;
  if (name == "Send" || name == "Recv") {
    int64_t& total = name == "Send" ? sent_bytes : received_bytes;
    total = std::max<int64_t>(total, 0) + size;
    if (call.peer >= 0) ++(name == "Send" ? peers[call.peer].sends : peers[call.peer].receives);
    return;
  }
  if (collective_count++ == 0) function = name == "AlltoAll" ? "AllToAll" : name;
  const bool counts_one_share = name != "AllReduce" && name != "Broadcast" && name != "Reduce";
  bytes += counts_one_share ? size * std::max(communicator->size(), 1) : size;
}

NcclCommunicator::NcclCommunicator(uint64_t hash, int size, int rank, Describe describe)
    : name_(hexadecimal_name(hash)),
      size_(size),
      rank_(rank),
      describe_(std::move(describe)),
      id_(describe_({.name = name_, .size = size, .rank = rank})) {}

int64_t NcclCommunicator::child(int peer) {
  int64_t& id = children_[peer];
  if (id != 0) return id;
  if (peer < 0) return id = describe_({0, name_ + ":all", size_, rank_, name_, peer});
  const std::string pair = ":" + std::to_string(std::min(rank_, peer)) + "-" + std::to_string(std::max(rank_, peer));
  return id = describe_({0, name_ + pair, 2, rank_ < peer ? 0 : 1, name_, peer});
}

spool::Collective NcclCommunicator::count(const Exchange& exchange) {
  int others = 0;
  int both_ways = 0;
  int last_peer = -1;
  for (const auto& [peer, messages] : exchange.peers) {
    if (peer == rank_) continue;
    messages_[peer] += messages.sends + messages.receives;
    ++others;
    both_ways += messages.sends > 0 && messages.receives > 0 ? 1 : 0;
    last_peer = peer;
  }
  if (exchange.collective_count > 0) {
    collective_count_ += exchange.collective_count;
    return {.communicator = id_, .sequence = collective_count_, .function = exchange.function, .bytes = exchange.bytes};
  }
  spool::Collective call{
      .communicator = id_,
      .function = exchange.received_bytes < 0 ? "Send" : (exchange.sent_bytes < 0 ? "Recv" : "SendRecv"),
      .bytes = std::max(exchange.sent_bytes, exchange.received_bytes)};
  if (others == 1) {
    // The two may group their messages differently, but have counted equally many wherever both end a group.
    call.communicator = child(last_peer);
    call.sequence = messages_[last_peer];
  } else if (others > 1 && both_ways == size_ - 1) {
    call.communicator = child(-1);
    call.sequence = ++all_to_all_count_;
    call.function = "AllToAll";
  }
  return call;
}

}  // namespace wg::cuda_recorder
