#include "capture/store/scanned_passes.h"

#include <unistd.h>

#include <array>

#include "capture/store/packing.h"

namespace wg::capture {
namespace {

// Each is packed as its difference from the pass before. The differences wrap, so any values come back.
constexpr std::array kFields{&Pass::launch, &Pass::start_ns, &Pass::duration_ns, &Pass::correlation,
                             &Pass::scope,  &Pass::stack,    &Pass::arguments,   &Pass::bindings,
                             &Pass::queue,  &Pass::id,       &Pass::step};
constexpr int64_t kDisturbedBit = 1 << kFields.size();

}  // namespace

ScannedPasses::ScannedPasses(const std::function<void(const Visit&)>& read) {
  constexpr size_t kBlockBytes = size_t{1} << 16;
  // Each pass has a mask of the fields that differ from the pass before, and then only those.
  Packer block;
  const auto write_block = [&] {
    const std::string& bytes = block.bytes();
    is_whole_ = is_whole_ && std::fwrite(bytes.data(), 1, bytes.size(), file_.get()) == bytes.size();
    block_sizes_.push_back(bytes.size());
    block = {};
  };
  Pass last;
  read([&](const Pass& pass) {
    ++last.id;
    ++last.step;
    int64_t mask = pass.disturbed ? kDisturbedBit : 0;
    for (size_t i = 0; i < kFields.size(); ++i) mask |= pass.*kFields[i] != last.*kFields[i] ? 1 << i : 0;
    block(mask);
    for (auto rest = static_cast<uint64_t>(mask & ~kDisturbedBit); rest != 0; rest &= rest - 1) {
      const auto field = kFields[std::countr_zero(rest)];
      block(static_cast<int64_t>(static_cast<uint64_t>(pass.*field) - static_cast<uint64_t>(last.*field)));
    }
    last = pass;
    if (block.bytes().size() >= kBlockBytes) write_block();
  });
  run_ = last.run;
  write_block();
  is_whole_ = is_whole_ && std::fflush(file_.get()) == 0;
}

void ScannedPasses::scan(const Visit& visit) const {
  Pass pass{.run = run_};
  off_t offset = 0;
  for (const size_t size : block_sizes_) {
    std::string bytes(size, 0);
    if (pread(fileno(file_.get()), bytes.data(), size, offset) != std::ssize(bytes))
      throw system_failure("cannot read a temporary file");
    offset += std::ssize(bytes);
    for (Unpacker block(std::move(bytes)); !block.is_at_end();) {
      ++pass.id;
      ++pass.step;
      const int64_t mask = block.word();
      pass.disturbed = (mask & kDisturbedBit) != 0;
      for (auto rest = static_cast<uint64_t>(mask & ~kDisturbedBit); rest != 0; rest &= rest - 1) {
        const auto field = kFields[std::countr_zero(rest)];
        pass.*field = static_cast<int64_t>(static_cast<uint64_t>(pass.*field) + static_cast<uint64_t>(block.word()));
      }
      visit(pass);
    }
  }
}

}  // namespace wg::capture
