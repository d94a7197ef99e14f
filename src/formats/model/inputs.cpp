#include "formats/model/inputs.h"

#include <fmt/ranges.h>

#include <array>
#include <cmath>

#include "base/fail.h"
#include "formats/limits.h"
#include "formats/tensor_data.h"

namespace pumice::formats {
namespace {

Input as_input(const ValueInfo& info) {
  if (info.kind == ValueInfo::Kind::Tensor) return TensorView{nullptr, info.dtype, info.example_sizes};
  return std::visit(
      []<typename Type>(const Type& value) -> Input {
        if constexpr (std::is_same_v<Type, HostTensor>) {
          return value.view();
        } else {
          return value;
        }
      },
      info.example);
}

std::string describe_given(const Input& input) {
  return std::visit(
      []<typename Type>(const Type& value) -> std::string {
        if constexpr (std::is_same_v<Type, TensorView>) {
          return describe(value.dtype, value.sizes);
        } else if constexpr (std::is_same_v<Type, std::monostate>) {
          return "None";
        } else if constexpr (std::is_same_v<Type, std::string_view>) {
          return fmt::format("{:?}", value);
        } else {
          return fmt::to_string(value);
        }
      },
      input);
}

bool same_literal(const Input& given, const Input& expected) {
  const auto number_in = [](const Input& input) -> std::optional<double> {
    if (const auto* real = std::get_if<double>(&input)) return *real;
    if (const auto* integer = std::get_if<std::int64_t>(&input)) return static_cast<double>(*integer);
    return std::nullopt;
  };
  if (std::holds_alternative<double>(expected)) {
    const auto number = number_in(given);
    return number &&
           (number == number_in(expected) || (std::isnan(*number) && std::isnan(*number_in(expected))));
  }
  return given.index() == expected.index() && describe_given(given) == describe_given(expected);
}

bool converts_safely(DType from, DType to) {
  return is_floating(from) == is_floating(to) && (from == DType::Bool) == (to == DType::Bool);
}

[[noreturn]] void refuse_input(const Method& method, std::size_t position, const Input& given,
                               std::string_view detail = "") {
  fail(ErrorKind::InvalidArgument, "{} is {}, but the model expects {}{}", name_of_input(method, position),
       describe_given(given), pumice::describe(method.inputs[position].info), detail);
}

void check_tensor(const Method& method, std::size_t position, const Input& input) {
  const ValueInfo& info = method.inputs[position].info;
  const auto* tensor = std::get_if<TensorView>(&input);
  if (tensor == nullptr || !converts_safely(tensor->dtype, info.dtype) ||
      tensor->sizes.size() != info.max_sizes.size()) {
    refuse_input(method, position, input);
  }
  for (std::size_t dim = 0; dim < tensor->sizes.size(); ++dim) {
    const std::int64_t size = tensor->sizes[dim];
    if (size >= info.min_sizes[dim] && size <= info.max_sizes[dim]) continue;
    const bool is_fixed = info.min_sizes[dim] == info.max_sizes[dim];
    const bool is_short = size < info.min_sizes[dim];
    refuse_input(method, position, input,
                 fmt::format(": dimension {} must be {}{}", dim,
                             is_fixed   ? ""
                             : is_short ? "at least "
                                        : "at most ",
                             is_short ? info.min_sizes[dim] : info.max_sizes[dim]));
  }
}

/// Holds a size to the first one, among all inputs, that has the same symbol.
void check_rule(const Method& method, std::span<const Input> inputs, std::size_t position,
                const SizeRule& rule) {
  const auto size_at = [&](std::size_t input, const SizeRule& place) {
    return std::min(std::get<TensorView>(inputs[input]).sizes[place.dim], kMaxTensorBytes);
  };
  if ((size_at(position, rule) - rule.offset) % rule.scale != 0) {
    refuse_input(method, position, inputs[position],
                 fmt::format(": dimension {} must be a multiple of {}{}", rule.dim, rule.scale,
                             rule.offset == 0 ? "" : fmt::format(", plus {}", rule.offset)));
  }
  for (std::size_t other = 0; other <= position; ++other) {
    for (const SizeRule& first : method.inputs[other].rules) {
      if (first.symbol != rule.symbol) continue;
      const std::int64_t expected =
          (size_at(other, first) - first.offset) / first.scale * rule.scale + rule.offset;
      if (size_at(position, rule) == expected) return;
      refuse_input(method, position, inputs[position],
                   fmt::format(": dimension {} must be {}, to go with dimension {} of {}", rule.dim, expected,
                               first.dim, name_of_input(method, other)));
    }
  }
}

bool is_row_major(const TensorView& tensor) {
  if (tensor.strides.size() != tensor.sizes.size()) return tensor.strides.empty();
  std::int64_t stride = 1;
  for (std::size_t dim = tensor.sizes.size(); dim-- > 0; stride *= tensor.sizes[dim]) {
    if (tensor.sizes[dim] != 1 && tensor.strides[dim] != stride) return false;
  }
  return true;
}

}  // namespace

std::string name_of_input(const Method& method, std::size_t position) {
  const std::string& name = method.inputs[position].info.name;
  return name.empty() ? fmt::format("input {}", position) : fmt::format("input '{}'", name);
}

void check_inputs(const Method& method, std::span<const Input> inputs, const std::vector<bool>& live) {
  require(inputs.size() == method.inputs.size(), "{} takes {} input{}, but got {}", method.name,
          method.inputs.size(), method.inputs.size() == 1 ? "" : "s", inputs.size());
  for (std::size_t position = 0; position < inputs.size(); ++position) {
    const MethodInput& expected = method.inputs[position];
    const auto slot = static_cast<std::size_t>(expected.slot);
    if (expected.info.kind == ValueInfo::Kind::Tensor) {
      check_tensor(method, position, inputs[position]);
      for (const SizeRule& rule : expected.rules) check_rule(method, inputs, position, rule);
    } else if (std::holds_alternative<Variable>(method.values[slot]) &&
               (live[slot] || !expected.info.name.empty())) {
      if (inputs[position].index() != expected.info.example.index())
        refuse_input(method, position, inputs[position]);
    } else if (!same_literal(inputs[position], as_input(expected.info))) {
      fail(ErrorKind::InvalidArgument, "{} is {}, but the model was exported for {}",
           name_of_input(method, position), describe_given(inputs[position]),
           describe_given(as_input(expected.info)));
    }
  }
}

void copy_input(const Method& method, std::size_t position, const TensorView& tensor, ComputeGraph& graph,
                ValueRef staging) {
  const MethodInput& input = method.inputs[position];
  TensorView source = tensor;
  std::array<std::int64_t, kMaxRank> sizes;
  std::array<std::int64_t, kMaxRank> strides;
  if (!input.dim_order.empty() && (tensor.strides.empty() || tensor.strides.size() == tensor.sizes.size())) {
    const Sizes dense = strides_in_order(tensor.sizes);
    for (std::size_t place = 0; place < input.dim_order.size(); ++place) {
      const auto dim = static_cast<std::size_t>(input.dim_order[place]);
      sizes[place] = tensor.sizes[dim];
      strides[place] = tensor.strides.empty() ? dense[dim] : tensor.strides[dim];
    }
    source.sizes = std::span(sizes).first(dense.size());
    source.strides = std::span(strides).first(dense.size());
  }
  const std::span<std::byte> destination = graph.staging_memory(staging);
  if (source.dtype == input.info.dtype && source.data != nullptr && is_row_major(source)) {
    // The graph shares a large copy among threads.
    graph.copy_into_staging(staging,
                            std::span(static_cast<const std::byte*>(source.data), destination.size()));
  } else if (const auto misfit = copy_elements(source, input.info.dtype, destination.data())) {
    refuse_input(method, position, tensor, fmt::format(": the element {} does not fit", *misfit));
  }
}

std::vector<Input> example_inputs(const Method& method) {
  std::vector<Input> inputs;
  for (const MethodInput& input : method.inputs) inputs.push_back(as_input(input.info));
  return inputs;
}

}  // namespace pumice::formats

std::string pumice::describe(const ValueInfo& value) {
  constexpr std::array kKinds = {"None", "", "int", "float", "bool", "str"};
  if (value.kind != ValueInfo::Kind::Tensor) return kKinds.at(static_cast<std::size_t>(value.kind));
  std::vector<std::string> sizes;
  for (std::size_t dim = 0; dim < value.max_sizes.size(); ++dim) {
    const std::int64_t least = value.min_sizes[dim];
    const std::int64_t most = value.max_sizes[dim];
    sizes.push_back(least == most        ? fmt::to_string(most)
                    : most == kUnbounded ? (least == 0 ? "any" : fmt::format("{} or more", least))
                    : least == 0         ? fmt::format("up to {}", most)
                                         : fmt::format("{} to {}", least, most));
  }
  return fmt::format("{}[{}]", name_of(value.dtype), fmt::join(sizes, ", "));
}
