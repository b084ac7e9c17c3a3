// Einsum, as matmuls from left to right. Views do the transposes, diagonals and broadcasts.
#include <algorithm>
#include <cctype>

#include "engine/onnx/lowering.h"

namespace wg {
namespace {

// A letter's code, or for an axis under the ellipsis its distance from the ellipsis' end, which is negative.
using Labels = std::vector<int64_t>;

struct Term {
  ValueId id;
  Labels labels;
};

bool holds(const Labels& labels, int64_t label) { return std::ranges::count(labels, label) > 0; }

Labels operator+(Labels first, const Labels& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

int64_t letter_count(std::string_view text) {
  return std::ranges::count_if(text, [](unsigned char letter) { return std::isalpha(letter) != 0; });
}

Labels parse_labels(std::string_view text, int64_t ellipsis_rank) {
  Labels labels;
  for (size_t i = 0; i < text.size(); ++i) {
    if (text.substr(i).starts_with("...")) {
      labels = labels + range(-ellipsis_rank, 0);
      i += 2;
    } else if (letter_count(text.substr(i, 1)) == 1) {
      labels.push_back(text[i]);
    } else {
      throw bad_input("its equation has the malformed term '{}'", text);
    }
  }
  return labels;
}

class Einsum {
 public:
  explicit Einsum(Lowering& node) : node_(node) {
    auto equation = node.attribute<std::string>("equation");
    std::erase(equation, ' ');
    const size_t arrow = equation.find("->");
    const std::string operands = equation.substr(0, arrow) + ',';
    if (std::ranges::count(operands, ',') != node.operand_count()) {
      throw bad_input("its equation '{}' does not have a term for each operand", equation);
    }
    for (size_t start = 0; start < operands.size(); start = operands.find(',', start) + 1) {
      add_term(operands.substr(start, operands.find(',', start) - start));
    }
    if (arrow == std::string::npos) {
      const Labels all = labels_from(0);
      for (const auto& [label, size] : sizes_) {
        if (label < 0 || std::ranges::count(all, label) == 1) output_.push_back(label);
      }
      return;
    }
    output_ =
        parse_labels(equation.substr(arrow + 2), sizes_.empty() ? 0 : std::max<int64_t>(-sizes_.begin()->first, 0));
    for (const int64_t label : output_) {
      if (!sizes_.contains(label) || std::ranges::count(output_, label) > 1) {
        throw bad_input("the result of its equation '{}' has a new or a repeated letter", equation);
      }
    }
  }

  ValueId lower() {
    Term result = terms_[0];
    for (size_t i = 1; i < terms_.size(); ++i) result = multiply(result, terms_[i], output_ + labels_from(i + 1));
    Labels order = output_;
    for (const int64_t label : result.labels) {
      if (!holds(order, label)) order.push_back(label);
    }
    const ValueId arranged = arrange(result, order);
    if (order == output_) return arranged;
    return node_.reduce(Reduce::Kind::Sum, arranged, range(std::ssize(output_), std::ssize(order)), false);
  }

 private:
  void add_term(const std::string& text) {
    const ValueId id = node_[std::ssize(terms_)];
    const Shape shape = node_.shape(id);
    const Labels labels = parse_labels(text, std::ssize(shape) - letter_count(text));
    if (labels.size() != shape.size()) throw bad_input("the term '{}' does not fit {}", text, format_shape(shape));
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      int64_t& size = sizes_.emplace(labels[axis], 1).first->second;
      if (size == 1) size = shape[axis];
      if (shape[axis] != 1 && shape[axis] != size) {
        throw bad_input("axis {} of the term '{}' is {} long, and elsewhere {}", axis, text, shape[axis], size);
      }
    }
    terms_.push_back({id, labels});
  }

  Labels labels_from(size_t first_term) const {
    Labels labels;
    for (size_t i = first_term; i < terms_.size(); ++i) labels = labels + terms_[i].labels;
    return labels;
  }

  Shape shape_of(Labels labels) const {
    for (int64_t& label : labels) label = sizes_.at(label);
    return labels;
  }

  ValueId arrange(const Term& term, const Labels& order) {
    const Shape from = node_.shape(term.id);
    const Shape dense = strides_of(from);
    View view{0, Shape(order.size(), 0)};
    for (size_t axis = 0; axis < from.size(); ++axis) {
      if (from[axis] != 1) view.strides[std::ranges::find(order, term.labels[axis]) - order.begin()] += dense[axis];
    }
    return node_.add(std::move(view), {term.id}, node_.dtype(term.id), shape_of(order));
  }

  // Sums over the labels that are not kept.
  Term multiply(const Term& left, const Term& right, const Labels& kept) {
    Labels batch;
    Labels rows;
    Labels columns;
    Labels depth;
    for (const auto& [label, size] : sizes_) {
      const bool in_left = holds(left.labels, label);
      const bool in_right = holds(right.labels, label);
      if (!in_left && !in_right) continue;
      (!holds(kept, label) ? depth : !in_right ? rows : !in_left ? columns : batch).push_back(label);
    }
    const auto matrices = [&](const Term& term, const Labels& down, const Labels& across) {
      const Shape matrix{element_count(shape_of(down)), element_count(shape_of(across))};
      return node_.reshape(arrange(term, batch + down + across), shape_of(batch) + matrix);
    };
    const ValueId first = matrices(left, rows, depth);
    const ValueId product = node_.matmul(first, matrices(right, depth, columns));
    const Labels labels = batch + rows + columns;
    return {node_.reshape(product, shape_of(labels)), labels};
  }

  Lowering& node_;
  std::vector<Term> terms_;
  std::map<int64_t, int64_t> sizes_;
  Labels output_;
};

}  // namespace

std::vector<Operator> einsum_operators() {
  return {{"Einsum", 12, [](Lowering& node) { return Einsum(node).lower(); }}};
}

}  // namespace wg
