// Einstein summation, as one product for each pair of operands and with no transposed copies.
#include <algorithm>
#include <map>

#include "ops/layers.h"

namespace pumice::ops {
namespace {

/// A letter's code, or for a dimension under "..." its negative position from the end of those.
using Label = int;
using Labels = std::vector<Label>;
using LabelValues = std::map<Label, Index>;

struct Labelled {
  Tensor tensor;
  Labels labels;
};

bool contains(const Labels& labels, Label label) { return std::ranges::find(labels, label) != labels.end(); }

Labels parse_labels(std::string_view text, int hidden_dims) {
  Labels labels;
  for (; !text.empty(); text.remove_prefix(1)) {
    if (text.starts_with("...")) {
      for (int back = hidden_dims; back > 0; --back) labels.push_back(-back);
      text.remove_prefix(2);
    } else {
      const char letter = text.front();
      require((letter >= 'a' && letter <= 'z') || (letter >= 'A' && letter <= 'Z'),
              "a subscript is not a letter");
      labels.push_back(letter);
    }
  }
  return labels;
}

Coords values_of(const Labels& labels, const LabelValues& values) {
  Coords at;
  for (const Label label : labels) at.push_back(values.at(label));
  return at;
}

Expr read_labelled(Context& op, const Labelled& operand,
                   std::initializer_list<std::pair<const Labels&, const Coords&>> groups) {
  LabelValues values;
  for (const auto& [labels, at] : groups) {
    for (std::size_t i = 0; i < labels.size(); ++i) values[labels[i]] = at[i];
  }
  return element_of(op, operand.tensor, values_of(operand.labels, values));
}

/// Multiplies two operands, and sums over their labels that are not in `needed`.
Labelled contract(Context& op, const Labelled& left, const Labelled& right, const Labels& needed,
                  const LabelValues& sizes) {
  Labels batch, rows, columns, depth;
  for (const Labels* labels : {&left.labels, &right.labels}) {
    for (const Label label : *labels) {
      Labels& group = !contains(needed, label)         ? depth
                      : !contains(right.labels, label) ? rows
                      : contains(left.labels, label)   ? batch
                                                       : columns;
      if (!contains(group, label)) group.push_back(label);
    }
  }
  Labels all = batch;
  for (const Labels* group : {&rows, &columns}) all.insert(all.end(), group->begin(), group->end());
  const DType dtype = promote_types(left.tensor.dtype, right.tensor.dtype);
  if (depth.empty()) {
    const auto term = [&](const Coords& at) {
      return read_labelled(op, left, {{all, at}}) * read_labelled(op, right, {{all, at}});
    };
    return {op.map(values_of(all, sizes), dtype, term), all};
  }
  return {op.builder().product(
              {values_of(batch, sizes), values_of(rows, sizes), values_of(columns, sizes),
               values_of(depth, sizes)},
              dtype, product_dtype(dtype),
              [&](const Coords& b, const Coords& m, const Coords& k) {
                return read_labelled(op, left, {{batch, b}, {rows, m}, {depth, k}});
              },
              [&](const Coords& b, const Coords& n, const Coords& k) {
                return read_labelled(op, right, {{batch, b}, {columns, n}, {depth, k}});
              }),
          all};
}

std::vector<Labelled> label_operands(std::string_view text, const std::vector<Tensor>& tensors) {
  require(std::ranges::count(text, ',') + 1 == std::ssize(tensors), "the equation does not have {} operands",
          tensors.size());
  std::vector<Labelled> operands;
  for (const Tensor& tensor : tensors) {
    const std::string_view term = text.substr(0, text.find(','));
    text.remove_prefix(std::min(text.size(), term.size() + 1));
    operands.push_back(
        {tensor, parse_labels(term, tensor.rank() - static_cast<int>(parse_labels(term, 0).size()))});
    require(std::ssize(operands.back().labels) == tensor.rank(), "'{}' does not suit rank {}", term,
            tensor.rank());
  }
  return operands;
}

/// Where the equation names no result, it has the dimensions under "..." and then the letters that occur
/// once.
Labels result_labels(std::string_view equation, const LabelValues& sizes) {
  const std::size_t arrow = equation.find("->");
  Labels labels;
  if (arrow == std::string_view::npos) {
    for (const auto& [label, size] : sizes) {
      if (label < 0 || std::ranges::count(equation, label) == 1) labels.push_back(label);
    }
    return labels;
  }
  labels = parse_labels(equation.substr(arrow + 2), sizes.empty() ? 0 : -sizes.begin()->first);
  for (const Label label : labels) {
    require(sizes.contains(label) && std::ranges::count(labels, label) == 1,
            "a subscript of the result is unknown or repeated");
  }
  return labels;
}

}  // namespace

Tensor einsum(Context& op, std::string equation, const std::vector<Tensor>& tensors,
              const std::vector<std::int64_t>& path) {
  std::erase(equation, ' ');
  std::vector<Labelled> operands =
      label_operands(std::string_view(equation).substr(0, equation.find("->")), tensors);
  LabelValues sizes;
  for (const Labelled& operand : operands) {
    for (int dim = 0; dim < operand.tensor.rank(); ++dim) {
      Index& size = sizes.try_emplace(operand.labels[dim], 1).first->second;
      size = broadcast(op, {size}, {operand.tensor.sizes[dim]})[0];
    }
  }
  const Labels result = result_labels(equation, sizes);

  for (std::size_t step = 0; operands.size() > 1; step += 2) {
    const bool planned = step + 1 < path.size();
    const auto [first, second] =
        planned ? std::pair<std::int64_t, std::int64_t>(std::minmax(path[step], path[step + 1]))
                : std::pair<std::int64_t, std::int64_t>(0, 1);
    require(first >= 0 && first < second && second < std::ssize(operands), "the path is invalid");
    const Labelled left = operands[first];
    const Labelled right = operands[second];
    operands.erase(operands.begin() + second);
    operands.erase(operands.begin() + first);
    Labels needed = result;
    for (const Labelled& other : operands)
      needed.insert(needed.end(), other.labels.begin(), other.labels.end());
    operands.insert(planned ? operands.end() : operands.begin(), contract(op, left, right, needed, sizes));
  }

  const Labelled& last = operands[0];
  Labels summed;
  for (const Label label : last.labels) {
    if (!contains(result, label) && !contains(summed, label)) summed.push_back(label);
  }
  // As torch.sum would, a sum over one operand widens integers.
  const bool widens = tensors.size() == 1 && !summed.empty();
  const DType dtype = widens ? std::max(last.tensor.dtype, DType::Int64) : last.tensor.dtype;
  return op.map(values_of(result, sizes), dtype, [&](const Coords& at) {
    return op.reduce(Reduction::Sum, values_of(summed, sizes), [&](const Coords& inner) {
      return computed_as(read_labelled(op, last, {{result, at}, {summed, inner}}), dtype);
    });
  });
}

}  // namespace pumice::ops
