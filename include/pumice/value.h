#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <initializer_list>
#include <limits>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "pumice/dtype.h"
#include "pumice/layout.h"

namespace pumice {

using Sizes = std::vector<std::int64_t>;

constexpr std::int64_t kUnbounded = std::numeric_limits<std::int64_t>::max();

/// Names a value of one ComputeGraph, for as long as the graph lives. The default is None.
struct ValueRef {
  std::int32_t index = -1;

  auto operator<=>(const ValueRef&) const = default;
};

enum class ValueType : std::uint8_t {
  None,
  Tensor,
  TensorRef,  ///< Constant data. Operators take it wherever they take a tensor.
  Staging,
  Params,  ///< A small uniform buffer for custom nodes.
  Int,
  Double,
  Bool,
  SymInt,
  ScalarType,
  String,
  IntList,
  DoubleList,
  BoolList,
  ValueList,
};

/// An input or output of a graph, with the host-visible memory that carries it (None if there is none).
struct IOValueRef {
  ValueRef value;
  ValueRef staging;

  operator ValueRef() const { return value; }
};

/// An argument of an operator: a value of the graph, or a literal written in place. `std::nullopt` is None,
/// and braces make a list.
class Argument {
 public:
  using List = std::vector<Argument>;
  using Variant = std::variant<ValueRef, std::int64_t, double, bool, DType, std::string, List>;

  Argument(std::nullopt_t) : value_(ValueRef{}) {}
  Argument(ValueRef value) : value_(value) {}
  Argument(IOValueRef value) : value_(value.value) {}
  Argument(bool value) : value_(value) {}
  Argument(std::integral auto value) : value_(static_cast<std::int64_t>(value)) {}
  Argument(std::floating_point auto value) : value_(static_cast<double>(value)) {}
  Argument(DType value) : value_(value) {}
  Argument(const char* value) : value_(std::string(value)) {}
  Argument(std::string value) : value_(std::move(value)) {}
  Argument(std::initializer_list<Argument> items) : value_(std::in_place_type<List>, items) {}
  template <typename Item>
  Argument(const std::vector<Item>& items) : value_(std::in_place_type<List>, items.begin(), items.end()) {}

  const Variant& get() const { return value_; }

 private:
  Variant value_;
};

struct TensorOptions {
  std::string name = {};  ///< For error messages and dumps.
  TensorFormat format = {};
  int shared_object = -1;  ///< Tensors with the same number share memory; their lifetimes must not overlap.

  // The rest applies to inputs.
  std::vector<int> dynamic_dims = {};  ///< Expected to vary. Any other may too, for one more compilation.
  Sizes min_sizes = {};                ///< Empty, or one bound for each dimension.
  Sizes max_sizes = {};                ///< Empty, or one bound (or kUnbounded) for each dimension.
  std::vector<int> dim_order = {};     ///< Of the staging memory, outermost first. Empty means row-major.
  /// Elements of an integer input that sizes depend on, to stand in for its data until the first run (else
  /// zeros).
  std::vector<std::int64_t> example_values = {};
};

struct SymIntOptions {
  std::string name = {};
  std::int64_t min = std::numeric_limits<std::int32_t>::min();
  std::int64_t max = std::numeric_limits<std::int32_t>::max();
};

/// The elements of a constant, in the caller's memory.
struct ConstantData {
  std::span<const std::byte> bytes =
      {};  ///< From the first element on; with `strides`, may run past the last.
  /// Keeps `bytes` alive and unchanged. Without an owner, the graph takes a copy.
  std::shared_ptr<const void> owner = {};
  Sizes strides = {};  ///< In elements, none negative. Empty means row-major.
  /// Told of each range once it is on the device, so that a mapped file can drop those pages. They may be
  /// read again.
  std::function<void(std::span<const std::byte>)> on_uploaded = {};
};

}  // namespace pumice
