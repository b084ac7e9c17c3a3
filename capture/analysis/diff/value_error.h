// How far one captured value is from another, by their bytes or else by their statistics.
#pragma once

#include "capture/analysis/diff/alignment.h"
#include "capture/store/tensor_view.h"

namespace wg::capture {

class FactReader;
struct PassFacts;

// Two fp32 programs that differ only in the order of their sums stay within this relative error.
inline constexpr double kRoundingError = 1e-5;

inline constexpr std::string_view kComparingStage = "Comparing values";

// What an error was worked out from.
enum class Evidence {
  Hash,        // The bytes are the same.
  Bytes,       // Every element.
  Statistics,  // The bytes differ and were not kept, so the error is a lower bound.
  Shape,       // The element counts differ, or an output's shapes, and the error is infinite.
};
std::string_view name_of(Evidence evidence);

struct ValueError {
  Evidence evidence = Evidence::Hash;
  double error = 0;  // |B - A| / |A|, as relative_l2_error() has it.
  // With Evidence::Bytes, the element that differs most, and what it holds.
  std::optional<int64_t> flat_index;
  Shape index;
  Both<double> elements{};

  bool differs() const { return error > 0 || evidence == Evidence::Statistics; }
  // Whether it is known to be within the tolerance.
  bool within(double tolerance) const { return evidence != Evidence::Statistics && error <= tolerance; }
};

// Where a value lies.
struct ValuePlace {
  Id launch = 0;
  Id pass = 0;
  int64_t slot = 0;
  Moment moment = Moment::After;

  bool operator==(const ValuePlace&) const = default;
};

// A source that takes no hashes leaves them 0.
inline bool same_hash(uint64_t a, uint64_t b) { return a == b && a != 0; }

// A value, with what else its capture knows of it.
struct HeldValue {
  Value value;
  double rms = NAN;
  std::optional<TensorView> view;
  // Where a pass is known to have written only these bytes. The rest is stale data, which may differ for no reason.
  std::optional<std::vector<ByteRange>> written;

  // Whether its elements lie in another order than the program's, or with gaps.
  bool is_strided() const;
  int64_t count() const { return view ? view->stored_count() : element_count(value.shape); }
};

// For one thread.
class HeldValues {
 public:
  explicit HeldValues(const Reader& reader);

  HeldValue at(const ValuePlace& place, Id value);

 private:
  const Reader& reader_;
  std::shared_ptr<FactReader> facts_;
  std::shared_ptr<const PassFacts> last_;
};

// The same elements, dense and in the program's order. They are held in memory.
HeldValue in_program_order(const Reader& reader, const HeldValue& held);
// Whether the two can be compared only in that order. Those of different shapes are compared as they lie in memory.
bool needs_program_order(const HeldValue& a, const HeldValue& b);
// For an array in memory.
Value value_of(const Tensor& tensor);

ValueError compare_values(const Readers& readers, Both<HeldValue> values, const Progress& progress);
// Of planned tensors. Codes are compared by the numbers that they stand for.
ValueError compare_planned(const Readers& readers, const Both<Id>& tensors, Both<Value> values,
                           const Progress& progress);

}  // namespace wg::capture
