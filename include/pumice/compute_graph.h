#pragma once

#include <memory>
#include <ranges>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "pumice/custom_node.h"
#include "pumice/device_tensor.h"
#include "pumice/error.h"
#include "pumice/export.h"
#include "pumice/graph_options.h"
#include "pumice/graph_report.h"
#include "pumice/value.h"

namespace pumice {

struct VulkanSemaphores;

namespace runtime {
class GraphState;
}

struct CallOptions {
  std::vector<std::pair<std::string, Argument>> keywords = {};
  /// One for each result, where known. For files that leave out dtype arguments.
  std::vector<std::optional<DType>> result_dtypes = {};
  std::string source = {};   ///< Names the call in errors, dumps and profiles.
  TensorFormat format = {};  ///< Of the results.
};

/// A program of tensor operators, compiled as a whole for one GPU.
///
/// Build it, `prepare` and `prepack` it, then for each run copy inputs into staging, `execute`, and copy
/// outputs out. A call that throws leaves the graph as it was. Use a graph from one thread at a time.
class PUMICE_API ComputeGraph {
 public:
  explicit ComputeGraph(GraphOptions options = {});
  ComputeGraph(ComputeGraph&&) noexcept;
  ComputeGraph& operator=(ComputeGraph&&) noexcept;
  ~ComputeGraph();

  // Values

  /// A tensor to become an input, or for a custom node to write. Operators make their own results.
  ValueRef add_tensor(const Sizes& sizes, DType dtype, const TensorOptions& options = {});
  /// A tensor that is read from `tensor`, at its sizes of the moment. If the graph changes it (an operator in
  /// place, a custom node, `assign`), a run leaves the new value there.
  ValueRef add_tensor(const DeviceTensor& tensor, const TensorOptions& options = {});
  /// A tensor for a custom node to write, which follows the sizes of `other`.
  ValueRef add_tensor_like(ValueRef other, const TensorOptions& options = {});
  /// Another name for the elements of `base`: a write through either shows in both.
  ValueRef add_tensor_view(ValueRef base);
  /// A view of the elements of `base`, counted row-major from `offset`, as `sizes` laid out in `dim_order`.
  ValueRef add_tensor_view(ValueRef base, const Sizes& sizes, const std::vector<int>& dim_order = {},
                           std::int64_t offset = 0);
  ValueRef add_tensorref(const Sizes& sizes, DType dtype, ConstantData data);
  /// Takes a copy of `data`.
  template <std::ranges::contiguous_range Range>
  ValueRef add_tensorref(const Sizes& sizes, DType dtype, const Range& data) {
    check_elements<std::ranges::range_value_t<Range>>("add_tensorref", dtype);
    return add_tensorref(sizes, dtype, ConstantData{.bytes = std::as_bytes(std::span(data))});
  }
  /// Host-visible memory for custom nodes to read or write.
  ValueRef add_staging(DType dtype, std::int64_t numel);
  ValueRef add_none();
  /// An integer, float, bool or DType.
  ValueRef add_scalar(const Argument& value);
  /// Integers, floats or bools.
  ValueRef add_scalar_list(const Argument& values);
  ValueRef add_value_list(std::vector<ValueRef> values);
  ValueRef add_string(std::string value);
  /// An integer that `set_symint` can change between runs.
  ValueRef add_symint(std::int64_t value, const SymIntOptions& options = {});

  // Operators and nodes

  /// Whether `add_operator` knows the name.
  bool supports_operator(std::string_view name) const;
  /// Calls an operator, such as "aten.add.Tensor". Returns its result, a value list of several, or None.
  ValueRef add_operator(std::string_view name, const std::vector<Argument>& arguments,
                        const CallOptions& options = {});
  /// From here on, `target` holds `value`, broadcast to its sizes and converted to its dtype.
  void assign(ValueRef target, ValueRef value);
  void add_custom_node(CustomNode node);
  /// A node that dispatches nothing: `resize` runs now, and whenever one of `resize_args` has changed.
  void add_resize_node(ResizeFunction resize, std::vector<ValueRef> resize_args);
  /// From here on, the view has two dimensions swapped. No data moves.
  void virtual_transpose(ValueRef view, std::int64_t dim0, std::int64_t dim1);
  /// From here on, `view` shows the same elements as `source`, in the same arrangement.
  void virtual_clone(ValueRef view, ValueRef source);

  // Parameters and workgroups of custom nodes

  ValueRef create_params_buffer(std::span<const std::byte> data);
  /// Takes effect on the next run. The length must stay the same.
  void update_params_buffer(ValueRef params, std::span<const std::byte> data);
  /// Params that follow a tensor's sizes: ivec4s in the order width, height, channels, batch, and so on.
  ValueRef sizes_ubo(ValueRef tensor);
  ValueRef strides_ubo(ValueRef tensor);
  ValueRef numel_ubo(ValueRef tensor);
  ValueRef logical_limits_ubo(ValueRef tensor);
  /// One invocation for each element of a buffer, or each texel of a texture.
  WorkgroupSize create_global_wg_size(ValueRef tensor) const;
  /// A workgroup of 64 invocations, shaped so that few of them fall outside `global_size`.
  WorkgroupSize create_local_wg_size(const WorkgroupSize& global_size) const;

  // Inputs and outputs

  /// Returns the input's staging buffer. Without staging, returns `tensor`, which is read from
  /// `device_tensor_of` it.
  ValueRef set_input_tensor(ValueRef tensor, bool use_staging = true);
  IOValueRef add_input_tensor(const Sizes& sizes, DType dtype, const TensorOptions& options = {});
  /// Returns the output's staging buffer. Without staging, returns `tensor`, which is left in
  /// `device_tensor_of` it.
  ValueRef set_output_tensor(ValueRef tensor, bool use_staging = true);
  /// Each run leaves `tensor` in `destination`, and resizes that to fit. Returns a name for the destination,
  /// for `bind_device_tensor`. The graph must not also read `destination`: use `assign` for that.
  ValueRef set_output_tensor(ValueRef tensor, const DeviceTensor& destination);
  /// Lists a value that is not a tensor, such as a SymInt, among the inputs or outputs.
  void set_val_as_input(ValueRef value);
  void set_val_as_output(ValueRef value);
  const std::vector<IOValueRef>& inputs() const;
  const std::vector<IOValueRef>& outputs() const;

  DeviceTensor device_tensor_of(ValueRef tensor) const;
  /// Swaps the DeviceTensor behind `tensor` for another of the same dtype and rank. Recent ones stay
  /// recorded.
  void bind_device_tensor(ValueRef tensor, const DeviceTensor& replacement);

  /// The memory of a staging buffer (or of the input or output tensor that has one), as long as the tensor is
  /// now. Fill an input's after resizing it; read an output's after the run. Valid until the next resize.
  std::span<std::byte> staging_memory(ValueRef staging);
  /// `data` must be exactly as long as the tensor is now.
  void copy_into_staging(ValueRef staging, std::span<const std::byte> data);
  void copy_from_staging(ValueRef staging, std::span<std::byte> data);
  template <std::ranges::contiguous_range Range>
    requires std::is_arithmetic_v<std::ranges::range_value_t<Range>>
  void copy_into_staging(ValueRef staging, const Range& data) {
    check_elements<std::ranges::range_value_t<Range>>("copy_into_staging", dtype_of(staging));
    copy_into_staging(staging, std::span<const std::byte>(std::as_bytes(std::span(data))));
  }
  /// An output's `staging_memory` to keep, even past the graph's end. Runs write elsewhere while it is held.
  /// Null if it must be copied: it is small, two are already held, or the device cannot write to ordinary
  /// memory.
  std::shared_ptr<std::byte> borrow_staging(ValueRef staging);
  /// The elements of an output, as a vector of its own type. 16-bit floats are read as `std::uint16_t`.
  template <typename Element>
  std::vector<Element> read_staging(ValueRef staging) {
    check_elements<Element>("read_staging", dtype_of(staging));
    std::vector<Element> elements(static_cast<std::size_t>(numel_of(staging)));
    copy_from_staging(staging, std::as_writable_bytes(std::span(elements)));
    return elements;
  }

  // Running

  /// Ends building: compiles the graph for the device, and starts to create its pipelines.
  void prepare();
  /// Moves the constants to the device, and waits for the pipelines. Prepares first, if need be.
  void prepack();
  /// Runs the graph and waits for it. Prepacks and propagates resizes first, if need be.
  void execute();
  /// As `execute`, but returns at once. Call `wait` before touching staging memory or resizing.
  void submit();
  /// As `submit`, ordered with the application's own work by its semaphores (see pumice/vulkan.h).
  void submit(const VulkanSemaphores& semaphores);
  void wait();

  // Dynamic sizes

  /// `index` counts the entries of `inputs()`.
  void resize_input(std::size_t index, std::span<const std::int64_t> sizes);
  void resize_input(std::size_t index, std::initializer_list<std::int64_t> sizes) {
    resize_input(index, std::span(sizes.begin(), sizes.size()));
  }
  /// Resizes an input; or, in a resize function, a view or a tensor that a custom node writes.
  void virtual_resize(ValueRef tensor, const Sizes& sizes);
  void set_symint(ValueRef symint, std::int64_t value);
  /// Brings all sizes up to date with the inputs and SymInts. Compiles only if no kept plan fits.
  void propagate_resize();

  // Queries. Sizes and computed scalars are those of the last `propagate_resize` or run.

  ValueType type_of(ValueRef value) const;
  Sizes sizes_of(ValueRef tensor) const;
  /// A negative `dim` counts from the end.
  std::int64_t size_at(std::int64_t dim, ValueRef tensor) const;
  int dim_of(ValueRef tensor) const;
  std::int64_t numel_of(ValueRef tensor) const;
  DType dtype_of(ValueRef tensor) const;
  /// The format in which custom nodes see the tensor. Never Automatic.
  TensorFormat format_of(ValueRef tensor) const;
  Sizes strides_of(ValueRef tensor) const;
  std::vector<int> dim_order_of(ValueRef tensor) const;
  /// The extent of the tensor as a texture, in texels.
  WorkgroupSize logical_limits_of(ValueRef tensor) const;
  bool is_view_of(ValueRef view, ValueRef base) const;
  /// Whether the graph changes the tensor after it is made: in place, through a view, or by `assign`.
  bool is_mutated(ValueRef tensor) const;

  /// An Int, SymInt or Bool.
  std::int64_t get_int(ValueRef value) const;
  std::int64_t read_symint(ValueRef value) const;
  /// Any scalar.
  double get_double(ValueRef value) const;
  bool get_bool(ValueRef value) const;
  DType get_scalar_type(ValueRef value) const;
  std::string get_string(ValueRef value) const;
  /// These three also take value lists of such scalars.
  std::vector<std::int64_t> get_int_list(ValueRef value) const;
  std::vector<double> get_double_list(ValueRef value) const;
  std::vector<bool> get_bool_list(ValueRef value) const;
  /// The items of any list.
  std::vector<ValueRef> get_value_list(ValueRef value) const;

  // Inspection

  const GraphOptions& options() const;
  /// Opens the best device if the options gave none.
  const Device& device();
  /// What `format_of` gives for a tensor that sets no format.
  TensorFormat suggested_format(const Sizes& sizes) const;
  GraphStats stats() const;
  /// The kernels and memory of the current plan. Prepares first, if need be.
  PlanInfo plan_info();
  /// As `execute`, and returns `plan_info` with the time that each dispatch took.
  PlanInfo profile();
  /// The calls as they were added, one to a line. Needs no device.
  std::string dump() const;
  /// The dispatches that they were compiled to. Prepares first, if need be.
  std::string dump_optimized();

 private:
  /// Catches floats given for integers, and the reverse. Narrower types may stand for raw bytes or 16-bit
  /// floats.
  template <typename Element>
  static void check_elements(std::string_view call, DType dtype) {
    if constexpr (std::is_arithmetic_v<Element> && sizeof(Element) >= 4) {
      check_elements(call, dtype, std::is_floating_point_v<Element>, static_cast<int>(sizeof(Element)));
    }
  }
  static void check_elements(std::string_view call, DType dtype, bool floating, int width);

  std::unique_ptr<runtime::GraphState> state_;
};

/// A scratch tensor for custom nodes. Its memory, like that of any tensor, is reused after the last node that
/// uses it.
class TmpTensor {
 public:
  TmpTensor(ComputeGraph& graph, const Sizes& sizes, DType dtype, const TensorOptions& options = {})
      : value_(graph.add_tensor(sizes, dtype, options)) {}

  operator ValueRef() const { return value_; }

 private:
  ValueRef value_;
};

}  // namespace pumice
