#include "capture/sources/import/record_sorter.h"

#include <fcntl.h>

#include <algorithm>
#include <cstdlib>

#include "engine/base/error.h"

namespace wg::capture {
namespace {

Error scratch_failure() {
  return system_failure("cannot use a temporary file: {}; set TMPDIR to a folder with room", std::strerror(errno));
}

// Where SQLite puts its own. /tmp comes last, since it often lies in memory.
Descriptor open_scratch_file() {
  for (const char* folder : std::array<const char*, 3>{std::getenv("TMPDIR"), "/var/tmp", "/tmp"}) {
    if (folder == nullptr || *folder == '\0') continue;
    std::string path = std::string(folder) + "/warpglass-XXXXXX";
    Descriptor file(mkostemp(path.data(), O_CLOEXEC));
    if (!file) continue;
    unlink(path.c_str());
    return file;
  }
  throw scratch_failure();
}

}  // namespace

// Reads one sorted run of the file, in which each record follows its Entry.
class RecordSorter::RunCursor {
 public:
  RunCursor(int file, int64_t start, int64_t end, size_t piece_bytes)
      : file_(file), position_(start), end_(end), piece_bytes_(piece_bytes) {}

  bool advance() {
    at_ += entry_.size;
    if (at_ == bytes_.size() && position_ == end_) return false;
    require(sizeof entry_);
    std::memcpy(&entry_, bytes_.data() + at_, sizeof entry_);
    at_ += sizeof entry_;
    require(entry_.size);
    return true;
  }
  const Key& key() const { return entry_.key; }
  RecordFields fields() const { return RecordFields(bytes_.data() + at_); }

 private:
  void require(size_t size) {
    while (at_ + size > bytes_.size()) {
      bytes_.erase(0, std::exchange(at_, 0));
      const size_t kept = bytes_.size();
      bytes_.resize(kept + std::min(std::max(size, piece_bytes_), static_cast<size_t>(end_ - position_)));
      const ssize_t count = pread(file_, bytes_.data() + kept, bytes_.size() - kept, position_);
      if (count == 0 || (count < 0 && errno != EINTR)) throw scratch_failure();
      bytes_.resize(kept + std::max<ssize_t>(count, 0));
      position_ += std::max<ssize_t>(count, 0);
    }
  }

  int file_;
  int64_t position_;
  int64_t end_;
  size_t piece_bytes_;
  std::string bytes_;
  size_t at_ = 0;
  Entry entry_{};
};

RecordBytes& RecordSorter::add(const Key& key) {
  close_last();
  if (bytes_.text().size() + entries_.size() * sizeof(Entry) >= memory_bytes_) spill();
  entries_.push_back({key, static_cast<uint32_t>(bytes_.text().size())});
  is_last_open_ = true;
  return bytes_;
}

void RecordSorter::close_last() {
  if (std::exchange(is_last_open_, false))
    entries_.back().size = static_cast<uint32_t>(bytes_.text().size()) - entries_.back().offset;
}

// Profilers write long stretches in order, on which a merge sort is quickest.
void RecordSorter::sort() {
  if (!std::ranges::is_sorted(entries_, {}, &Entry::key)) std::ranges::stable_sort(entries_, {}, &Entry::key);
}

void RecordSorter::spill() {
  constexpr size_t kPieceBytes = size_t{1} << 18;
  if (!file_) file_ = open_scratch_file();
  sort();
  std::string piece;
  int64_t end = run_ends_.empty() ? 0 : run_ends_.back();
  for (const Entry& entry : entries_) {
    piece.append(reinterpret_cast<const char*>(&entry), sizeof entry)
        .append(bytes_.text().data() + entry.offset, entry.size);
    if (piece.size() < kPieceBytes && &entry != &entries_.back()) continue;
    if (!write_all(file_.get(), piece)) throw scratch_failure();
    end += std::ssize(piece);
    piece.clear();
  }
  run_ends_.push_back(end);
  entries_.clear();
  bytes_.clear();
}

void RecordSorter::for_each(const std::function<void(const Key&, RecordFields)>& visit) {
  close_last();
  if (run_ends_.empty()) {
    sort();
    for (const Entry& entry : entries_) visit(entry.key, RecordFields(bytes_.text().data() + entry.offset));
    return;
  }
  if (!entries_.empty()) spill();
  entries_.shrink_to_fit();
  bytes_ = {};

  const size_t piece_bytes = std::clamp(memory_bytes_ / run_ends_.size(), size_t{1} << 12, size_t{1} << 16);
  std::vector<RunCursor> runs;
  runs.reserve(run_ends_.size());
  std::vector<RunCursor*> waiting;  // A heap, with the least key on top.
  for (int64_t start = 0; const int64_t end : run_ends_) {
    RunCursor& run = runs.emplace_back(file_.get(), std::exchange(start, end), end, piece_bytes);
    if (run.advance()) waiting.push_back(&run);
  }
  const auto is_later = [](const RunCursor* one, const RunCursor* other) {
    return one->key() != other->key() ? one->key() > other->key() : one > other;
  };
  std::ranges::make_heap(waiting, is_later);
  while (!waiting.empty()) {
    std::ranges::pop_heap(waiting, is_later);
    RunCursor* run = waiting.back();
    bool has_more = true;
    while (has_more && (waiting.front() == run || !is_later(run, waiting.front()))) {
      visit(run->key(), run->fields());
      has_more = run->advance();
    }
    if (has_more) {
      std::ranges::push_heap(waiting, is_later);
    } else {
      waiting.pop_back();
    }
  }
}

}  // namespace wg::capture
