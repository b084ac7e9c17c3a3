#include "engine/gpu/trial.h"

#include <algorithm>
#include <random>

#include "engine/plan/memory.h"

namespace wg {
namespace {

// After each tensor, so that a small overrun gives a wrong result and does not lose the device.
constexpr int64_t kSlackBytes = 64 << 10;

// The whole of a small range. Of a large one, both ends and some pieces between them.
std::vector<BufferRange> sample_of(const BufferRange& range) {
  constexpr int64_t kPieces = 4;
  constexpr int64_t kTrialPieceBytes = 32 << 10;
  constexpr int64_t kAlignment = 16;
  if (range.size <= kPieces * kTrialPieceBytes) return {range};
  std::vector<BufferRange> pieces;
  for (int64_t piece = 0; piece < kPieces; ++piece) {
    const int64_t start = round_up((range.size - kTrialPieceBytes) * piece / (kPieces - 1), kAlignment);
    pieces.push_back({range.buffer, range.offset + start, std::min(kTrialPieceBytes, range.size - start)});
  }
  return pieces;
}

// Wider integers may be indices.
bool takes_any_bits(DType dtype) { return is_float(dtype) || (bits_of(dtype) <= 8 && dtype != DType::Bool); }

// Outputs have the first buffer, so that they spoil no input's data and it need not be written again.
size_t scratch_of(const ProgramPass& pass, size_t slot) { return pass.source.slots[slot].writes ? 0 : slot + 1; }

}  // namespace

TrialBench::TrialBench(std::unique_ptr<Device> device, const Program& program,
                       const std::vector<const ProgramPass*>& passes)
    : device_(std::move(device)), program_(program) {
  std::vector<int64_t> sizes;
  for (const ProgramPass* pass : passes) {
    for (size_t slot = 0; slot < pass->tensors.size(); ++slot) {
      const size_t index = scratch_of(*pass, slot);
      sizes.resize(std::max(sizes.size(), index + 1));
      sizes[index] = std::max(sizes[index], program.tensors[pass->tensors[slot]].range.size);
    }
  }
  for (const int64_t size : sizes)
    scratch_.push_back({device_->allocate(std::max(size, std::min(size + kSlackBytes, program.limits.buffer_bytes)))});

  // More than any GPU's cache.
  constexpr int64_t kLargestRing = int64_t{128} << 20;
  for (const ProgramTensor& tensor : program.tensors) {
    if (tensor.kind == TensorKind::Weight) ring_.size += round_up(tensor.range.size, kBlockAlignment);
  }
  ring_.size = std::min({ring_.size, kLargestRing, program.limits.buffer_bytes});
  if (ring_.size == 0) return;
  ring_.buffer = device_->allocate(ring_.size + kSlackBytes);
  fill(ring_, DType::F16);
}

// A few megabytes, whose period is twice a prime so that no two rows of a matrix are alike.
const std::vector<std::byte>& TrialBench::data_of(DType dtype) {
  constexpr int64_t kPeriod = int64_t{2} * 32749;
  constexpr int kPeriods = 32;
  std::vector<std::byte>& data = data_[dtype];
  if (!data.empty()) return data;
  std::vector<std::byte> period(size_in_bytes(dtype, kPeriod));
  std::mt19937 random(static_cast<unsigned>(dtype));
  std::uniform_real_distribution<double> real(-1, 1);
  // Wider integers may be indices, and stay zero.
  for (int64_t i = 0; i < kPeriod; ++i) {
    if (is_float(dtype)) {
      store_real(dtype, period.data(), i, real(random));
    } else if (bits_of(dtype) <= 8) {
      store_integer(dtype, period.data(), i, static_cast<int64_t>(random() % (dtype == DType::Bool ? 2 : 256)));
    }
  }
  for (int i = 0; i < kPeriods; ++i) data.insert(data.end(), period.begin(), period.end());
  return data;
}

void TrialBench::fill(const BufferRange& range, DType dtype) {
  const ByteSpan data = data_of(dtype);
  for (int64_t start = 0; start < range.size; start += std::ssize(data))
    device_->write(range.buffer, start, data.first(std::min<int64_t>(std::ssize(data), range.size - start)));
}

void TrialBench::prepare(const ProgramPass& pass) {
  ranges_.clear();
  weights_.clear();
  int64_t largest = 0;
  for (size_t slot = 0; slot < pass.tensors.size(); ++slot) {
    const ProgramTensor& tensor = program_.tensors[pass.tensors[slot]];
    Scratch& scratch = scratch_[scratch_of(pass, slot)];
    ranges_[pass.tensors[slot]] = {scratch.buffer, 0, tensor.range.size};
    if (pass.source.slots[slot].writes) {
      output_ = pass.tensors[slot];
    } else if (scratch.dtype != tensor.stored.dtype || scratch.filled_bytes < tensor.range.size) {
      scratch = {scratch.buffer, tensor.stored.dtype, tensor.range.size};
      fill(ranges_[pass.tensors[slot]], tensor.stored.dtype);
    }
    if (tensor.kind == TensorKind::Weight && takes_any_bits(tensor.stored.dtype) && tensor.range.size <= ring_.size) {
      weights_.push_back(pass.tensors[slot]);
      largest = std::max(largest, tensor.range.size);
    }
  }
  std::erase_if(weights_, [&](int tensor) { return ranges_[tensor].size < largest; });
}

Dispatch TrialBench::dispatch_of(const ProgramPass& variant) const {
  Dispatch dispatch{.kernel = variant.compiled.handle,
                    .grid_x = variant.grid_x,
                    .grid_y = variant.grid_y,
                    .page_bytes = program_.limits.page_bytes};
  for (const int tensor : variant.tensors) dispatch.bindings.push_back(ranges_.at(tensor));
  return dispatch;
}

std::unique_ptr<Sequence> TrialBench::record(const ProgramPass& variant) {
  return device_->record(std::vector{dispatch_of(variant)}, false);
}

std::unique_ptr<Sequence> TrialBench::record_repeats(const ProgramPass& variant, int64_t repeats) {
  std::vector dispatches(repeats, dispatch_of(variant));
  for (Dispatch& dispatch : dispatches) {
    for (const int tensor : weights_) {
      BufferRange& range = dispatch.bindings[std::ranges::find(variant.tensors, tensor) - variant.tensors.begin()];
      if (ring_.offset + range.size > ring_.size) ring_.offset = 0;
      range = {ring_.buffer, ring_.offset, range.size};
      ring_.offset += round_up(range.size, kBlockAlignment);
    }
  }
  return device_->record(dispatches, false);
}

std::vector<std::byte> TrialBench::run_over(Sequence& sequence, std::byte poison) {
  const std::vector<BufferRange> pieces = sample_of(ranges_.at(output_));
  for (const BufferRange& piece : pieces) device_->write(piece.buffer, piece.offset, std::vector(piece.size, poison));
  sequence.run();
  std::vector<std::byte> bytes;
  for (const BufferRange& piece : pieces)
    device_->read(piece, [&](ByteSpan read) { bytes.insert(bytes.end(), read.begin(), read.end()); });
  return bytes;
}

// An element may equal one poison by right, so it is unwritten only if it keeps a second one too.
TrialResult TrialBench::result_of(Sequence& sequence) {
  constexpr std::byte kFirstPoison{0x7b};
  constexpr std::byte kSecondPoison{0xf6};
  const DType dtype = program_.tensors[output_].stored.dtype;
  const int64_t width = divide_up(bits_of(dtype), 8);
  const auto keeps = [width](const std::vector<std::byte>& bytes, int64_t at, std::byte poison) {
    return std::all_of(&bytes[at], &bytes[at] + width, [poison](std::byte byte) { return byte == poison; });
  };
  std::vector<std::byte> first = run_over(sequence, kFirstPoison);
  std::vector<std::byte> second;
  int64_t unwritten_bytes = 0;
  for (int64_t at = 0; at + width <= std::ssize(first); at += width) {
    if (!keeps(first, at, kFirstPoison)) continue;
    if (second.empty()) second = run_over(sequence, kSecondPoison);
    if (keeps(second, at, kSecondPoison)) unwritten_bytes += width;
  }
  const int64_t count = std::ssize(first) * 8 / bits_of(dtype);
  return {tensor_from_bytes(dtype, {count}, std::move(first)), unwritten_bytes * 8 / bits_of(dtype)};
}

double variant_tolerance(const Program& program, const ProgramPass& pass) {
  double tolerance = takes_tf32(pass.source) ? 5e-3 : 1e-4;
  for (size_t slot = 0; slot < pass.tensors.size(); ++slot) {
    const DType dtype = program.tensors[pass.tensors[slot]].stored.dtype;
    if (dtype == DType::F16) tolerance = std::max(tolerance, 5e-3);
    // A sum that lands between two codes may round either way.
    if (dtype == DType::BF16 || (pass.source.slots[slot].writes && bits_of(dtype) <= 8)) tolerance = 2e-2;
  }
  return tolerance;
}

}  // namespace wg
