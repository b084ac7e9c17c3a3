#include "engine/check/bounds.h"

#include <cmath>
#include <random>

#include "engine/plan/plan.h"
#include "engine/reference/numbers.h"

namespace wg {
namespace {

// For each element. Empty where there is none.
using Errors = std::vector<double>;

// Of one operation in 32 bits: four times its rounding, since Vulkan allows a division that much.
constexpr double kUnit = 0x1p-22;
// Likewise in 64 bits, where the reference's own rounding counts too.
constexpr double kUnitOfF64 = 0x1p-46;
// Of a product whose factors each lose all but 10 bits of their mantissas.
constexpr double kTf32Product = 0x1p-9;
constexpr double kLeastNormal = 0x1p-126;

double at(const Errors& errors, int64_t index) { return errors.empty() ? 0 : errors[index]; }

Tensor wrap(const Shape& shape, std::vector<double> numbers) {
  return result_of(Value{.shape = shape}, std::move(numbers));
}

template <typename Function>
std::vector<double> tabulate(int64_t count, Function function) {
  std::vector<double> numbers(count);
  for (int64_t i = 0; i < count; ++i) numbers[i] = function(i);
  return numbers;
}

bool is_one_of(const Value& value, std::initializer_list<ScalarOp> ops) {
  return std::ranges::any_of(ops, [&](ScalarOp op) { return value.is(op); });
}

// The errors of one step, from its operands' values and errors.
class Step {
 public:
  Step(const Graph& graph, ValueId id, std::vector<Tensor> operands, std::vector<const Errors*> errors,
       const Tensor& result)
      : graph_(graph),
        id_(id),
        value_(graph[id]),
        operands_(std::move(operands)),
        errors_(std::move(errors)),
        result_(result),
        count_(result.count()),
        unit_(value_.dtype == DType::F64 ? kUnitOfF64 : kUnit) {}

  Errors errors(bool is_tf32) const {
    const bool is_given_exactly = std::ranges::all_of(errors_, [](const Errors* one) { return one->empty(); });
    const bool moves = value_.is<View>() || value_.is<Concat>() || value_.is<Gather>();
    if (count_ == 0 || (is_given_exactly && (moves || value_.inputs.empty() || !is_float(value_.dtype)))) return {};
    if (moves) return moved();
    if (value_.is<Elementwise>()) return elementwise();
    if (!is_float(value_.dtype)) return shaken();
    if (value_.is<MatMul>() || value_.is<Conv>()) return matmul(is_tf32 ? kTf32Product : 0);
    if (const auto* softmax = value_.as<Softmax>()) return softmax_errors(*softmax);
    if (const auto* norm = value_.as<Normalize>()) return norm_errors(*norm);
    return folded();
  }

 private:
  const Errors& error(size_t slot) const { return *errors_[slot]; }

  // Of a sum in any order, against the sum of its terms' magnitudes.
  double sum_error(int64_t length) const { return unit_ / 4 * (32 + static_cast<double>(length) / 2); }

  // The same primitive on other operands.
  std::vector<double> apply(const std::vector<Tensor>& operands) const {
    return numbers_of<double>(evaluate_value(graph_, id_, operands));
  }

  // `own` times each magnitude, and `carried` times its error.
  Tensor blend(size_t slot, double own, double carried = 1) const {
    std::vector<double> numbers = numbers_of<double>(operands_[slot]);
    for (int64_t i = 0; i < std::ssize(numbers); ++i)
      numbers[i] = (std::isinf(numbers[i]) ? 0 : own * std::abs(numbers[i])) + carried * at(error(slot), i);
    return wrap(operands_[slot].shape, std::move(numbers));
  }

  Errors moved() const {
    std::vector<Tensor> operands = operands_;
    const bool gathers = value_.is<Gather>();
    for (size_t slot = 0; slot < (gathers ? 1 : operands.size()); ++slot) operands[slot] = blend(slot, 0);
    Errors errors = apply(operands);
    for (int64_t i = 0; gathers && i < count_; ++i) errors[i] = at(error(1), i) > 0 ? INFINITY : errors[i];
    return errors;
  }

  // How far the result moves when one operand does.
  void add_response(size_t slot, const Errors& shift, Errors& errors) const {
    const std::vector<double> x = numbers_of<double>(operands_[slot]);
    const auto shifted = [&](double sign) {
      std::vector<Tensor> operands = operands_;
      operands[slot] = wrap(value_.shape, tabulate(count_, [&](int64_t i) { return x[i] + sign * shift[i]; }));
      return apply(operands);
    };
    const std::vector<double> below = shifted(-1);
    const std::vector<double> above = shifted(1);
    for (int64_t i = 0; i < count_; ++i) {
      const double y = result_.real(i);
      errors[i] += std::isfinite(shift[i]) ? std::fmax(std::abs(below[i] - y), std::abs(above[i] - y)) : INFINITY;
    }
  }

  Errors elementwise() const {
    using enum ScalarOp;
    const bool is_bounded_absolutely = is_one_of(value_, {Log, Log1p, Sin, Cos, Atan, Tanh, Erf, Sigmoid, Softplus});
    const bool is_gelu = is_one_of(value_, {Gelu, GeluTanh});
    const bool is_exact = !is_float(value_.dtype) ||
                          is_one_of(value_, {Bitcast, Neg, Abs, Sign, Relu, Floor, Ceil, Round, Min, Max, Where});
    const bool is_power = is_one_of(value_, {Exp, Pow});
    Errors errors = tabulate(count_, [&](int64_t i) {
      const double y = std::abs(result_.real(i));
      if (is_exact) return 0.0;
      if (value_.is(Expm1)) return unit_ * (y + 1) * (4 + 2 * std::log1p(y));
      if (is_power) return y == 0 ? kLeastNormal : unit_ * y * (4 + 2 * std::abs(std::log(y))) + kLeastNormal;
      return unit_ * (y + (is_bounded_absolutely ? 2 : 0) + (is_gelu ? 2 * std::abs(operands_[0].real(i)) : 0)) +
             kLeastNormal;
    });
    for (size_t slot = 0; slot < operands_.size(); ++slot) {
      if (value_.is(Sin) || value_.is(Cos)) {
        add_response(slot, numbers_of<double>(blend(slot, unit_)), errors);
      } else if (error(slot).empty()) {
        continue;
      } else if (!is_float(operands_[slot].dtype) || value_.is(Bitcast)) {
        for (int64_t i = 0; i < count_; ++i) errors[i] += error(slot)[i] > 0 ? INFINITY : 0;
      } else if (is_one_of(value_, {Neg, Abs, Relu, Add, Sub})) {
        for (int64_t i = 0; i < count_; ++i) errors[i] += error(slot)[i];
      } else {
        add_response(slot, error(slot), errors);
      }
    }
    return errors;
  }

  Errors matmul(double product_error) const {
    Errors errors = apply({blend(0, product_error + sum_error(matmul_sizes(graph_, value_).k)), blend(1, 1)});
    if (error(1).empty()) return errors;
    const Errors more = apply({blend(0, 1, 0), blend(1, 0)});
    return tabulate(count_, [&](int64_t i) { return errors[i] + more[i]; });
  }

  // Reductions, running sums and scatters.
  Errors folded() const {
    if (const auto* scatter = value_.as<Scatter>()) {
      if (scatter->combine == Scatter::Combine::Replace && error(1).empty())
        return apply({blend(0, 0), operands_[1], blend(2, 0)});
      const double own = sum_error(operands_[1].shape[scatter->axis]);
      return scatter->combine == Scatter::Combine::Add && error(1).empty()
                 ? apply({blend(0, own), operands_[1], blend(2, own)})
                 : shaken(own);
    }
    const auto* reduce = value_.as<Reduce>();
    const Rows& rows = reduce != nullptr ? reduce->rows : value_.as<Scan>()->rows;
    if (reduce == nullptr || reduce->kind == Reduce::Kind::Sum) return apply({blend(0, sum_error(rows.length))});
    Errors errors;
    for_each_row(rows, [&](const Shape& row) {
      double total = 0;
      if (reduce->kind == Reduce::Kind::Prod) {
        for (const int64_t i : row) total += unit_ + at(error(0), i) / std::abs(operands_[0].real(i));
        total = std::expm1(total) * std::abs(result_.real(std::ssize(errors))) + kLeastNormal;
      } else {
        for (const int64_t i : row) total = std::max(total, at(error(0), i));
      }
      errors.push_back(total);
    });
    return errors;
  }

  // For what has no formula, such as an ArgMax: how far the result moves as the operands move within their errors.
  Errors shaken(double own = 0) const {
    constexpr int kTrials = 12;
    std::mt19937 generator(1);  // NOLINT(cert-msc32-c,cert-msc51-cpp): a check must give the same verdict each time
    Errors errors = tabulate(count_, [&](int64_t i) { return own * std::abs(result_.real(i)); });
    for (size_t slot = 0; slot < operands_.size(); ++slot) {
      if (!is_float(operands_[slot].dtype) && std::ranges::any_of(error(slot), [](double one) { return one > 0; }))
        return Errors(count_, INFINITY);
    }
    for (int trial = 0; trial < kTrials; ++trial) {
      std::vector<Tensor> operands = operands_;
      for (size_t slot = 0; slot < operands.size(); ++slot) {
        if (!is_float(operands[slot].dtype)) continue;
        operands[slot] = wrap(operands[slot].shape, tabulate(operands[slot].count(), [&](int64_t i) {
                                return operands_[slot].real(i) + (generator() % 2 == 0 ? 1 : -1) * at(error(slot), i);
                              }));
      }
      const std::vector<double> moved = apply(operands);
      for (int64_t i = 0; i < count_; ++i) {
        const double distance = std::abs(moved[i] - result_.real(i));
        errors[i] = std::max(errors[i], distance > 0 && !is_float(value_.dtype) ? INFINITY : distance);
      }
    }
    return errors;
  }

  // An element is largest where its own operand is at its highest and the others at their lowest.
  Errors softmax_errors(const Softmax& softmax) const {
    const std::vector<double> x = numbers_of<double>(operands_[0]);
    Errors errors(count_);
    for_each_row(softmax.rows, [&](const Shape& row) {
      double highest = -INFINITY;
      for (const int64_t i : row) highest = std::max(highest, x[i]);
      const auto slack = [&](int64_t i) {
        return std::isinf(x[i]) ? 0 : at(error(0), i) + 2 * unit_ * (2 + highest - x[i]);
      };
      double sum = 0;
      for (const int64_t i : row) sum += std::exp(x[i] - highest - slack(i));
      const double log_sum = std::log(sum) - sum_error(softmax.rows.length);
      for (const int64_t i : row) {
        const double upper = x[i] - highest + slack(i) - log_sum;
        errors[i] =
            softmax.log ? 2 * (upper - result_.real(i)) : 2 * (std::exp(upper) - result_.real(i)) + kLeastNormal;
      }
    });
    return errors;
  }

  Errors norm_errors(const Normalize& norm) const {
    const std::vector<double> x = numbers_of<double>(operands_[0]);
    const auto length = static_cast<double>(norm.rows.length);
    const double own = sum_error(norm.rows.length);
    Errors errors(count_);
    for_each_row(norm.rows, [&](const Shape& row) {
      double mean = 0;
      double shared = 0;  // the error of the mean, and of the deviation
      for (const int64_t i : row) {
        mean += norm.centre ? x[i] / length : 0;
        shared += (own * std::abs(x[i]) + 2 * at(error(0), i)) / length;
      }
      double variance = norm.epsilon;
      for (const int64_t i : row) variance += (x[i] - mean) * (x[i] - mean) / length;
      for (const int64_t i : row) {
        const double y = std::abs(result_.real(i));
        errors[i] = (at(error(0), i) + unit_ * std::abs(x[i]) + shared * (1 + y)) / std::sqrt(variance) + own * y;
      }
    });
    return errors;
  }

  const Graph& graph_;
  ValueId id_;
  const Value& value_;
  std::vector<Tensor> operands_;
  std::vector<const Errors*> errors_;
  const Tensor& result_;
  int64_t count_;
  double unit_;
};

// The distance between neighbours in a narrow type: relative, and among its denormals.
std::pair<double, double> spacing_of(DType dtype) {
  if (dtype == DType::F16) return {0x1p-10, 0x1p-24};
  return {dtype == DType::BF16 ? 0x1p-7 : 0, kLeastNormal};
}

}  // namespace

Expected expect(const Graph& graph, const TensorMap& inputs, ValueId output, DType stored, bool is_tf32) {
  const std::vector<ValueId> steps = steps_between(graph, inputs, output);
  std::map<ValueId, int> reads;
  for (const ValueId id : steps) {
    for (const ValueId input : graph[id].inputs) ++reads[input];
  }
  TensorMap values = inputs;
  std::map<ValueId, Errors> errors;
  Expected expected;
  for (const ValueId id : steps) {
    std::vector<Tensor> operands;
    std::vector<const Errors*> carried;
    for (const ValueId input : graph[id].inputs) {
      operands.push_back(values.at(input));
      carried.push_back(&errors[input]);
    }
    const Tensor& result = values[id] = evaluate_value(graph, id, operands);
    Errors& own = errors[id] = Step(graph, id, std::move(operands), std::move(carried), result).errors(is_tf32);
    for (int64_t i = 0; i < std::ssize(own); ++i) {
      if (std::isinf(result.real(i))) own[i] = 0;
    }
    for (const ValueId input : graph[id].inputs) {
      if (--reads[input] > 0) continue;
      values.erase(input);
      errors.erase(input);
    }
  }
  expected.value = values.at(output);
  expected.tolerance = std::move(errors[output]);
  if (is_float(stored)) {
    const auto [relative, absolute] = spacing_of(stored);
    expected.tolerance.resize(expected.value.count());
    for (int64_t i = 0; i < std::ssize(expected.tolerance); ++i)
      expected.tolerance[i] += relative * std::abs(expected.value.real(i)) + absolute;
  }
  return expected;
}

Flags Expected::mismatches(const Tensor& actual) const {
  return flag_where(actual.count(), [&](int64_t i) {
    if (!is_float(actual.dtype) && at(tolerance, i) == 0) return actual.integer(i) != value.integer(i);
    return std::isfinite(actual.real(i)) && std::abs(actual.real(i) - value.real(i)) > tolerance[i];
  });
}

}  // namespace wg
