#pragma once

#include <array>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "pumice/value.h"

namespace pumice {

class ComputeGraph;

using WorkgroupSize = std::array<std::uint32_t, 3>;

enum class Access : std::uint8_t { Read, Write, ReadWrite };

/// Tensors, constants or staging buffers that a shader uses in the same way.
struct ArgGroup {
  std::vector<ValueRef> refs;
  Access access = Access::Read;
};

/// A 32-bit push or specialisation constant.
using ShaderConstant = std::variant<std::int32_t, std::uint32_t, float>;

/// Sets the sizes of what a node writes, with `virtual_resize`, and of SymInts, with `set_symint`. It may
/// query the graph but not add to it. Runs when the node is added, and again when one of the node's arguments
/// has changed.
using ResizeFunction = std::function<void(ComputeGraph&)>;

/// A compute shader of the application's own. In set 0, the values of `args` take the first bindings, in
/// order, and those of `params` the rest. The workgroup size arrives as specialisation constants 0 to 2, so a
/// shader declares `layout(local_size_x_id = 0, local_size_y_id = 1, local_size_z_id = 2) in;` and must check
/// its bounds.
struct CustomNode {
  std::string name = "custom";
  std::string glsl = {};
  std::vector<std::uint32_t> spirv = {};  ///< Instead of `glsl`.
  std::vector<ArgGroup> args = {};
  std::vector<ValueRef> params =
      {};  ///< Uniform buffers: Params values, and Ints or SymInts as one int each.
  std::vector<ShaderConstant> push_constants = {};
  std::vector<ShaderConstant> specialization_constants = {};  ///< From id 3 on.

  /// Invocations along each axis, asked again after a resize. By default, `create_global_wg_size` of the
  /// first tensor written.
  std::function<WorkgroupSize(const ComputeGraph&)> global_size = {};
  std::optional<WorkgroupSize> local_size = {};  ///< By default, `create_local_wg_size` of the global size.

  ResizeFunction resize = {};
  std::vector<ValueRef> resize_args = {};  ///< What `resize` and `global_size` depend on, besides `args`.
};

/// One use of a custom operator.
struct OperatorCall {
  std::string name;
  std::vector<ValueRef> arguments;
  std::map<std::string, ValueRef> keywords;
  std::vector<std::optional<DType>> result_dtypes;  ///< As the model file gives them; may be empty.
};

/// Adds the operators and custom nodes that compute a call. Returns the result, or a value list of several.
using CustomOperator = std::function<ValueRef(ComputeGraph&, const OperatorCall&)>;
using CustomOperators = std::map<std::string, CustomOperator, std::less<>>;

}  // namespace pumice
