// Spans of time in one row of a timeline. They lie packed in an index, and memory holds a summary of each stretch of
// them.
#pragma once

#include <cstdint>
#include <functional>
#include <vector>

namespace wg::capture {

class IndexFile;
class Packer;
class Unpacker;

struct Viewport {
  double start_ns = 0;
  double end_ns = 0;
  int pixels = 1;
};

struct Span {
  int64_t start_ns = 0;
  int64_t duration_ns = 0;
  int64_t number = 0;  // A pass's id, or an event's bytes.
  int64_t correlation = 0;
  int64_t subject = 0;  // A pass's launch, or the place of a text, from 1.
  bool disturbed = false;

  int64_t end_ns() const { return start_ns + duration_ns; }
};

// Its queries throw where the index is damaged.
class Track {
 public:
  // One span, or several that are too narrow to tell apart.
  struct Fold {
    int64_t start_ns = 0;
    int64_t end_ns = 0;
    int64_t count = 1;
    Span longest;
  };
  // The spans that have a part in the time, with a number in the range and, unless it is 0, that correlation.
  struct Filter {
    double start_ns = -1e300;
    double end_ns = 1e300;
    int64_t least_number = INT64_MIN;
    int64_t greatest_number = INT64_MAX;
    int64_t correlation = 0;
  };

  // In any order, though only a track that comes nearly sorted is never whole in memory.
  void add(IndexFile& file, Span span);
  // Comes between the last add() and the first query.
  void finish(IndexFile& file);

  void pack(Packer& packer) const;
  // No span's subject may be over `subjects`.
  void unpack(Unpacker& unpacker, int64_t subjects);

  // Neighbours narrower than three pixels fold together, over up to nine pixels where they are dense. A wider span
  // always stands alone.
  std::vector<Fold> fold(const IndexFile& file, const Viewport& viewport) const;
  // In order of start, as are the stretches.
  void for_each(const IndexFile& file, const Filter& filter, const std::function<void(const Span&)>& visit) const;
  size_t stretch_count() const { return stretches_.size(); }
  void read_stretch(const IndexFile& file, size_t place, std::vector<Span>& spans) const;

 private:
  struct Stretch {
    int64_t offset = 0;
    int64_t size = 0;
    int64_t count = 0;
    int64_t first_ns = 0;  // The first and the last start.
    int64_t last_ns = 0;
    int64_t end_ns = 0;
    int64_t least_number = 0;
    int64_t greatest_number = 0;
    int64_t least_correlation = 0;
    int64_t greatest_correlation = 0;
    Span longest;
    int64_t widest_step_ns = 0;  // From one start to the next.
    // These never fall from one stretch to the next, so they can be searched.
    int64_t latest_end_so_far_ns = 0;
    int64_t greatest_number_so_far = 0;
    int64_t least_number_from_here = 0;
  };
  static void list_fields(auto& visit, auto& stretch);
  void store_waiting(IndexFile& file, size_t count);
  void make_searchable();
  size_t first_stretch(const Filter& filter) const;

  std::vector<Stretch> stretches_;
  int64_t subjects_ = INT64_MAX;
  std::vector<Span> waiting_;
  bool is_sorted_ = true;
};

}  // namespace wg::capture
