#pragma once

// A graph as the caller described it. It is kept so that it can be lowered again for other sizes.

#include <deque>
#include <map>
#include <variant>

#include "base/function_ref.h"
#include "ops/operators.h"
#include "pumice/compute_graph.h"

namespace pumice::runtime {

/// None, a scalar or a string.
struct Literal {
  ops::Value value;
};

struct List {
  ValueType type = ValueType::ValueList;
  std::vector<ValueRef> items;
  /// Set by `Program::add`: how deeply lists nest here, and how many items they hold in all.
  int depth = 0;
  std::int64_t total_items = 0;
};

/// The result of an operator, or a view. Only a lowering knows what it holds.
struct Computed {
  ValueType type = ValueType::Tensor;
  DType dtype = DType::Float32;
  TensorFormat format = {};
};

/// An input, if it has `staging` or is `resident`; otherwise a tensor that a node is to write.
struct DeclaredTensor {
  Sizes sizes;
  DType dtype = DType::Float32;
  TensorOptions options;
  ValueRef like = {};
  ValueRef staging = {};
  std::optional<DeviceTensor> resident = {};

  /// The last sizes that lowered without an error.
  Sizes accepted_sizes = {};
  /// Those of the last plan, if any, and the dimensions that are symbols from now on.
  std::optional<Sizes> compiled_sizes = {};
  std::vector<bool> varies = {};

  bool is_dynamic(std::size_t dim) const {
    return varies[dim] || (compiled_sizes && (*compiled_sizes)[dim] != sizes[dim]);
  }
  bool is_input() const { return staging != ValueRef{} || resident.has_value(); }
};

struct Constant {
  Sizes sizes;
  DType dtype = DType::Float32;
  ConstantData data;
};

struct SymInt {
  std::int64_t value = 0;
  SymIntOptions options;
  bool set_by_node = false;
};

struct Staging {
  enum class Use : std::uint8_t { Input, Output, CustomNodes };
  Use use = Use::Input;
  DType dtype = DType::Float32;
  ValueRef tensor = {};    ///< Input and Output.
  std::int64_t numel = 0;  ///< CustomNodes.
};

/// Where an output without staging goes.
struct Destination {
  DeviceTensor tensor;
};

struct Params {
  enum class Kind : std::uint8_t { Bytes, Sizes, Strides, Numel, Limits };
  Kind kind = Kind::Bytes;
  ValueRef tensor = {};
  std::vector<std::byte> bytes = {};
};

using Value =
    std::variant<Literal, List, Computed, DeclaredTensor, Constant, SymInt, Staging, Destination, Params>;

/// A custom node, or one that only resizes.
struct Node {
  CustomNode definition;
  bool dispatches = true;
  /// The tensors and SymInts that its functions may look at.
  std::vector<ValueRef> watched;

  bool has_functions() const { return definition.resize || definition.global_size; }
};

struct DeclareStep {
  ValueRef value;
};

struct CallStep {
  std::string name;
  std::vector<Argument> arguments;
  CallOptions options;
  ValueRef result = {};
};

struct AssignStep {
  ValueRef target;
  ValueRef value;
};

/// Makes `view` show `base`, whole or changed in one way. `view` may be `base`.
struct ViewStep {
  struct Transpose {
    int first = 0;
    int second = 0;
  };
  struct Window {
    Sizes sizes;
    std::vector<int> dim_order;
    std::int64_t offset = 0;
  };
  ValueRef view;
  ValueRef base;
  std::variant<std::monostate, Transpose, Window> change = {};
};

struct NodeStep {
  std::size_t node = 0;
};

/// `port` is a Staging or a Destination.
struct OutputStep {
  ValueRef tensor;
  ValueRef port;
};

using Step = std::variant<DeclareStep, CallStep, AssignStep, ViewStep, NodeStep, OutputStep>;

struct Program {
  // Deques, because a custom operator adds to them while its caller holds references.
  std::deque<Value> values;
  std::deque<Step> steps;
  std::deque<Node> nodes;

  std::vector<IOValueRef> inputs;
  std::vector<IOValueRef> outputs;
  /// The output without staging, and its Destination.
  std::vector<std::pair<ValueRef, ValueRef>> destinations;
  std::vector<ValueRef> resident_inputs;
  /// Settled when a custom node first uses a tensor, since its shader depends on the format.
  std::map<ValueRef, TensorFormat> node_formats;

  ValueRef add(Value value);
  /// Throws unless `ref` is None or a value of this program.
  const Value& operator[](ValueRef ref) const;

  ValueRef checked(ValueRef ref) const {
    (*this)[ref];
    return ref;
  }

  template <typename Kind>
  const Kind* find(ValueRef ref) const {
    return std::get_if<Kind>(&(*this)[ref]);
  }
  template <typename Kind>
  Kind* find(ValueRef ref) {
    return const_cast<Kind*>(std::as_const(*this).find<Kind>(ref));
  }

  ValueType type_of(ValueRef ref) const;
  /// Whether the value has sizes and a dtype.
  bool is_tensor(ValueRef ref) const;
  /// Such as "tensor 'mask'" or "SymInt %3".
  std::string describe(ValueRef ref) const;
  [[noreturn]] void wrong_type(ValueRef ref, std::string_view expected) const;
  void require_tensor(ValueRef ref) const;
  DType dtype_of(ValueRef tensor) const;
  /// What the caller asked for, which may be Automatic.
  TensorFormat requested_format(ValueRef tensor) const;

  /// That of a resident input or a Destination; otherwise null.
  const DeviceTensor* device_tensor(ValueRef ref) const;

  void for_each_input(FunctionRef<void(ValueRef, DeclaredTensor&)> visit);

  struct Mark {
    std::size_t values, steps, nodes, resident_inputs;
  };
  Mark mark() const { return {values.size(), steps.size(), nodes.size(), resident_inputs.size()}; }
  void roll_back(const Mark& mark);
};

std::string_view name_of(ValueType type);

}  // namespace pumice::runtime
