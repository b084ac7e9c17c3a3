#include "capture/store/scanned_passes.h"

#include <array>

#include "capture/store/packing.h"

namespace wg::capture {
namespace {

// Each is packed as its difference from the pass before. The differences wrap, so any values come back.
constexpr std::array kFields{&Pass::id,        &Pass::step,        &Pass::launch,     &Pass::queue,
                             &Pass::start_ns,  &Pass::duration_ns, &Pass::scope,      &Pass::stack,
                             &Pass::arguments, &Pass::bindings,    &Pass::correlation};

}  // namespace

void ScannedPasses::scan(Id run, const std::function<void(const Visit&)>& read, const Visit& visit) {
  run == run_ ? replay(visit) : read_and_keep(run, read, visit);
}

// With no room for the file, the next scan reads the capture again.
void ScannedPasses::read_and_keep(Id run, const std::function<void(const Visit&)>& read, const Visit& visit) {
  constexpr size_t kBlockBytes = size_t{1} << 16;
  run_ = 0;
  block_sizes_.clear();
  file_.reset(std::tmpfile());
  bool is_kept = file_ != nullptr;
  Packer block;
  const auto write_block = [&] {
    const std::string& bytes = block.bytes();
    is_kept = is_kept && std::fwrite(bytes.data(), 1, bytes.size(), file_.get()) == bytes.size();
    block_sizes_.push_back(bytes.size());
    block = {};
  };
  Pass last;
  read([&](const Pass& pass) {
    for (const auto field : kFields)
      block(static_cast<int64_t>(static_cast<uint64_t>(pass.*field) - static_cast<uint64_t>(last.*field)));
    block(pass.disturbed);
    last = pass;
    if (block.bytes().size() >= kBlockBytes) write_block();
    visit(pass);
  });
  write_block();
  if (is_kept && std::fflush(file_.get()) == 0) run_ = run;
}

void ScannedPasses::replay(const Visit& visit) {
  std::rewind(file_.get());
  Pass pass{.run = run_};
  for (const size_t size : block_sizes_) {
    std::string bytes(size, 0);
    if (std::fread(bytes.data(), 1, size, file_.get()) != size) throw system_failure("cannot read a temporary file");
    for (Unpacker block(std::move(bytes)); !block.is_at_end();) {
      for (const auto field : kFields)
        pass.*field = static_cast<int64_t>(static_cast<uint64_t>(pass.*field) + static_cast<uint64_t>(block.word()));
      pass.disturbed = block.word() != 0;
      visit(pass);
    }
  }
}

}  // namespace wg::capture
