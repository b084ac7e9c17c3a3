// wgmma, the product that four warps compute from shared memory. Each warp computes its 16 rows as it issues it,
// under the ticket of its group.
#include <algorithm>
#include <cstring>

#include "engine/emulator/ptx/fragments.h"
#include "engine/emulator/ptx/swizzle.h"

namespace wg::emulator::ptx {
namespace {

constexpr int kWarpRows = 16;
constexpr int kWarps = 4;
constexpr int kDepthBytes = 32;

// The four warps' products of one group are complete together, so one warp's wait speaks for them all.
class ProductGroups {
 public:
  static ProductGroups& of(Subgroup& warp) {
    return warp.workgroup().state<std::map<uint32_t, ProductGroups>>()[warp.index() / kWarps];
  }

  Ticket ticket(const Subgroup& warp) { return ticket_of(warp, committed_[warp.index() % kWarps]); }
  void commit(const Subgroup& warp) { ++committed_[warp.index() % kWarps]; }

  // For all groups but the latest `left`.
  Custom::Status wait(Subgroup& warp, uint64_t left) {
    const uint32_t own = warp.index() % kWarps;
    const uint64_t end = committed_[own] - std::min(left, committed_[own]);
    const std::span<Subgroup> warps = warp.workgroup().subgroups().subspan(warp.index() - own);
    for (size_t other = 0; other < std::min<size_t>(kWarps, warps.size()); ++other) {
      if (warps[other].live() != 0 && committed_[other] < end) return Custom::Status::Waiting;
    }
    for (uint64_t& group = waited_[own]; group < end; ++group) warp.complete(ticket_of(warp, group), warp.present());
    return Custom::Status::Done;
  }

 private:
  Ticket ticket_of(const Subgroup& warp, uint64_t group) {
    while (tickets_.size() <= group) tickets_.push_back(warp.new_ticket());
    return tickets_[group];
  }

  std::vector<Ticket> tickets_;
  std::array<uint64_t, kWarps> committed_{};
  std::array<uint64_t, kWarps> waited_{};
};

// An operand in shared memory, as its descriptor gives it. Its outer axis is m for the left one, and n for the right.
class SharedTile {
 public:
  SharedTile(uint64_t descriptor, bool is_transposed)
      : start_(field(descriptor, 0)),
        leading_bytes_(field(descriptor, 16)),
        stride_bytes_(field(descriptor, 32)),
        first_line_(descriptor >> 49 & 7),
        span_(descriptor >> 62 == 0 ? kChunkBytes : 256 >> (descriptor >> 62)),
        is_transposed_(is_transposed) {}

  // Calls put(outer, depth, value) for `count` places along the outer axis, which it counts from `first`.
  template <typename Put>
  void read(Subgroup& warp, int lane, Type type, int first, int count, Put put) const {
    const int size = bytes_of(type);
    const int per_chunk = kChunkBytes / size;
    const Ticket ticket = ProductGroups::of(warp).ticket(warp);
    for (int outer = 0; outer < count; outer += is_transposed_ ? per_chunk : 1) {
      for (int depth = 0; depth < kDepthBytes / size; depth += is_transposed_ ? 1 : per_chunk) {
        const uint64_t offset =
            is_transposed_ ? along_outer((first + outer) * size, depth) : along_depth(first + outer, depth * size);
        std::array<std::byte, kChunkBytes + sizeof(uint32_t)> chunk{};
        warp.read(lane, Space::Shared, swizzled(start_ + offset, span_, first_line_), {chunk.data(), kChunkBytes},
                  ticket);
        for (int i = 0; i < per_chunk; ++i) {
          uint32_t bits = 0;
          std::memcpy(&bits, &chunk[i * size], sizeof bits);
          put(outer + (is_transposed_ ? i : 0), depth + (is_transposed_ ? 0 : i), to_real(type, bits));
        }
      }
    }
  }

 private:
  static uint64_t field(uint64_t descriptor, int first_bit) { return (descriptor >> first_bit & 0x3fff) * kChunkBytes; }

  // Where rows run along k. They lie in groups of eight.
  uint64_t along_depth(int row, int byte) const {
    const uint64_t within_row = span_ == kChunkBytes ? byte / kChunkBytes * leading_bytes_ : byte;
    return row / 8 * stride_bytes_ + row % 8 * span_ + within_row;
  }

  // Where rows run along the outer axis. With a swizzle, the two strides change roles.
  uint64_t along_outer(int byte, int row) const {
    const bool is_plain = span_ == kChunkBytes;
    const uint64_t within_row = byte / span_ * (is_plain ? stride_bytes_ : leading_bytes_) + byte % span_;
    return row / 8 * (is_plain ? leading_bytes_ : stride_bytes_) + row % 8 * span_ + within_row;
  }

  uint64_t start_;
  uint64_t leading_bytes_;
  uint64_t stride_bytes_;
  uint64_t first_line_;
  uint32_t span_;
  bool is_transposed_;
};

struct Factor {
  Type type = Type::F16;
  Reg descriptor = 0;
  bool is_transposed = false;
};

struct Product {
  Shape shape;
  Fragment sums;
  Factor left;
  Factor right;
  std::optional<Fragment> left_in_registers;
  Reg keeps_sums = 0;
  double sign = 1;
  bool saturates = false;

  Matrix read_left(Subgroup& warp, int lane) const {
    if (left_in_registers) return left_in_registers->read(warp);
    Matrix matrix(kWarpRows, shape.k);
    const int first_row = static_cast<int>(warp.index() % kWarps) * kWarpRows;
    SharedTile(warp[left.descriptor][lane], left.is_transposed)
        .read(warp, lane, left.type, first_row, kWarpRows,
              [&](int row, int depth, double value) { matrix.values[row * shape.k + depth] = value; });
    return matrix;
  }

  void operator()(Subgroup& warp, Mask lanes) const {
    const int lane = std::countr_zero(lanes);
    Matrix factor(shape.k, shape.n);
    SharedTile(warp[right.descriptor][lane], right.is_transposed)
        .read(warp, lane, right.type, 0, shape.n,
              [&](int column, int depth, double value) { factor.values[depth * shape.n + column] = sign * value; });
    Matrix total = warp[keeps_sums][lane] != 0 ? sums.read(warp) : Matrix(kWarpRows, shape.n);
    multiply_add(read_left(warp, lane), factor, total);
    sums.write(warp, total, saturates);
    warp.defer_results(ProductGroups::of(warp).ticket(warp));
  }
};

// "d, a, b, keeps-d", for floats ", sign-a, sign-b", and for 16-bit ones ", [transposes-a,] transposes-b".
void lower_product(Lowering& at) {
  const Shape shape = take_shape(at);
  const Type sum_type = at.take_type();
  Product product{shape, {result_registers(at, 0), sum_type, Fragment::Layout::Sums, kWarpRows, shape.n}};
  Factor& left = product.left;
  Factor& right = product.right;
  left.type = at.take_type();
  right.type = at.take_type();
  if (shape.m != kWarps * kWarpRows || shape.k * bytes_of(left.type) != kDepthBytes ||
      bytes_of(right.type) != bytes_of(left.type) || bytes_of(left.type) > 4)
    throw Lacking{};
  if (at.operand(1).kind == PtxOperand::Kind::List) {
    product.left_in_registers.emplace(source_registers(at, 1, left.type), left.type, Fragment::Layout::Left, kWarpRows,
                                      shape.k);
  } else {
    left.descriptor = at.source(1, Type::U64);
  }
  right.descriptor = at.source(2, Type::U64);
  product.keeps_sums = at.source(3, Type::Bool);
  product.saturates = at.take("satfinite");
  if (is_float(left.type) && at.literal(4) != at.literal(5)) product.sign = -1;
  if (bytes_of(left.type) == 2) {
    left.is_transposed = !product.left_in_registers && at.literal(6) != 0;
    right.is_transposed = at.literal(product.left_in_registers ? 6 : 7) != 0;
  }

  Action action{
      .operands = {{left.descriptor, Type::U64}, {right.descriptor, Type::U64}, {product.keeps_sums, Type::Bool}},
      .flow = Custom::Flow::AcrossLanes};
  if (product.left_in_registers) product.left_in_registers->append_to(action.operands);
  if (product.keeps_sums != 0) product.sums.append_to(action.operands);
  product.sums.append_to(action.results);
  at.converge_warp();
  at.emit_action(std::move(action), std::move(product));
}

// One lane reads for the whole warp, so the fence and the wait order the lanes' accesses.
void lower_warpgroup(Lowering& at) {
  at.ignore({"sync", "aligned"});
  if (at.take("mma_async")) return lower_product(at);
  enum Verb { kCommit, kFence, kWait };
  const int verb = at.take_one({"commit_group", "fence", "wait_group"});
  at.converge_warp(verb == kCommit ? 0 : kOrders);
  if (verb == kCommit) at.emit_action({}, [](Subgroup& warp, Mask /*lanes*/) { ProductGroups::of(warp).commit(warp); });
  if (verb == kWait) {
    at.emit_waiting_action({}, [left = at.literal(0)](Subgroup& warp, Mask /*lanes*/) {
      return ProductGroups::of(warp).wait(warp, left);
    });
  }
}

}  // namespace

Lowerers warpgroup_lowerers() { return {{"wgmma", lower_warpgroup}}; }

}  // namespace wg::emulator::ptx
