// A group's definition, checked, and evaluated an element at a time from the group's captured inputs.
#pragma once

#include <map>

#include "capture/store/reader.h"
#include "engine/base/progress.h"
#include "engine/graph/graph.h"

namespace wg::capture {

class Definition {
 public:
  // A term's place, and a flat index into it.
  using Element = std::pair<ValueId, int64_t>;

  // Throws if the capture has none, or a damaged one. The reader and `progress` must outlive this.
  Definition(const Reader& reader, Id group, const Progress& progress);

  const std::vector<Term>& terms() const { return terms_; }
  const Graph& graph() const { return graph_; }

  // A scalar: f32 for a float, or f64 where the group's output is kept so.
  Tensor value_of(Element element);
  // The single elements that it is made from. A matmul or a reduction has none.
  std::vector<Element> sources_of(Element element);
  // How many elements a matmul or a reduction reads for one of its own, and 0 for the rest.
  int64_t elements_read(ValueId id) const;
  // An element of a tensor in memory, in the tensor's own type. Empty if its bytes were not kept.
  std::optional<Tensor> stored_element(Id tensor, int64_t index);

 private:
  using Number = std::variant<double, int64_t>;

  Number number_at(Element element);
  Number compute(Element element);
  Number product(Element element);
  Number along_row(Element element);
  std::vector<Number> apply(ValueId id, const Primitive& primitive, const Shape& shape,
                            const std::vector<Tensor>& operands) const;
  Tensor gather(const std::vector<Element>& elements, DType dtype, const Shape& shape);
  void spend(int64_t work);

  const Reader& reader_;
  const Progress& progress_;
  std::vector<Term> terms_;
  Graph graph_;
  DType real_dtype_ = DType::F32;
  std::map<Element, Number> known_;
  std::map<Id, std::optional<Value>> values_;                        // By tensor.
  std::map<std::pair<Id, int64_t>, std::vector<std::byte>> chunks_;  // By tensor and position.
  int64_t work_ = 0;
  int depth_ = 0;
};

}  // namespace wg::capture
