// Custom nodes, and nodes that only resize.

#include <algorithm>
#include <set>

#include "base/fail.h"
#include "runtime/lowering.h"
#include "runtime/sizes.h"
#include "runtime/tensor_format.h"

namespace pumice::runtime {
namespace {

bool uses_as(const Node& node, ValueRef ref, Access access) {
  return std::ranges::any_of(node.definition.args, [&](const ArgGroup& group) {
    return group.access == access && std::ranges::find(group.refs, ref) != group.refs.end();
  });
}

/// Innermost first, padded to whole ivec4s.
std::vector<ir::Index> width_first(const ir::Sizes& values, const ir::Index& padding) {
  std::vector<ir::Index> integers(values.rbegin(), values.rend());
  integers.resize(std::max<std::size_t>((integers.size() + 3) / 4, 1) * 4, padding);
  return integers;
}

}  // namespace

void Lowering::add_node(std::size_t index) {
  const Node& node = program_.nodes[index];
  builder_.set_source(node.definition.name);
  try {
    std::optional<std::array<ir::Index, 3>> grid;
    if (node.has_functions()) grid = run_functions(index);
    if (node.dispatches) add_launch(index, grid);
  } catch (const Error& error) {
    fail(error.kind(), "node '{}': {}", node.definition.name, error.what());
  }
}

std::optional<std::array<ir::Index, 3>> Lowering::run_functions(std::size_t index) {
  const Node& node = program_.nodes[index];
  Checkpoint checkpoint{index, {}, trace_.probes.size(), builder_.symbols().guards().size()};
  NodeView view;
  bool symbolic = false;
  std::set<std::int64_t> fixed_sizes;
  for (const ValueRef ref : node.watched) {
    const ir::Sizes sizes =
        program_.is_tensor(ref) ? shape_of(ref).sizes : ir::Sizes{std::get<ir::Index>(value_of(ref))};
    const bool given =
        program_.is_tensor(ref) && shape_of(root_of(ref)).id >= 0 && !uses_as(node, ref, Access::Write);
    for (const ir::Index& size : sizes) {
      symbolic = symbolic || !size.is_constant();
      if (given && size.is_constant()) fixed_sizes.insert(size.constant_term());
    }
    view.push_back(trace_.evaluate(sizes));
    checkpoint.view.push_back(sizes);
  }
  trace_.checkpoints.push_back(std::move(checkpoint));
  const NodeResults results = environment_.resize_node(index, view);

  // The functions are opaque, so which results vary is a guess. A wrong one costs another plan.
  Source source{Source::Kind::NodeResult, static_cast<int>(index), 0};
  const auto next = [&] { return std::exchange(source, {source.kind, source.owner, source.position + 1}); };
  for (std::size_t entry = 0; entry < node.watched.size(); ++entry) {
    const ValueRef ref = node.watched[entry];
    constant_from(next());  // Whether it was set, and its rank.
    if (!results.set[entry]) continue;
    if (!program_.is_tensor(ref)) {
      trace_[ref].value = symbolic ? integer_from(next()) : constant_from(next());
      continue;
    }
    const auto* declared = program_.find<DeclaredTensor>(ref);
    ir::Sizes sizes;
    for (const std::int64_t size : results.view[entry]) {
      const bool bounded = declared != nullptr && !declared->options.max_sizes.empty();
      const bool varies =
          results.varies[static_cast<std::size_t>(source.position)] || !fixed_sizes.contains(size);
      sizes.push_back(
          symbolic && varies
              ? size_from(next(), bounded ? declared->options.max_sizes[sizes.size()] : kUnbounded)
              : constant_from(next()));
    }
    resize_from_node(ref, sizes, node);
  }
  if (!node.definition.global_size) return std::nullopt;
  std::array<ir::Index, 3> grid;
  for (ir::Index& extent : grid) extent = symbolic ? integer_from(next()) : constant_from(next());
  return grid;
}

void Lowering::resize_from_node(ValueRef ref, const ir::Sizes& sizes, const Node& node) {
  if (is_view(ref)) {
    make_window(ref, ref, sizes, {}, 0);
    return;
  }
  ir::Tensor& tensor = shape_of(ref);
  if (tensor.id >= 0 && ir::identical(tensor.sizes, sizes)) return;
  const auto* declared = program_.find<DeclaredTensor>(ref);
  const bool replaced =
      tensor.id < 0 || (uses_as(node, ref, Access::Write) && !uses_as(node, ref, Access::Read));
  if (declared == nullptr || declared->is_input() || !replaced) {
    fail(ErrorKind::InvalidArgument,
         "{} cannot be resized here: it is not a view, nor a tensor that is yet to be written",
         program_.describe(ref));
  }
  tensor = {-1, tensor.dtype, sizes};
}

ir::Layout Lowering::node_layout(ValueRef ref) {
  const ir::Tensor& tensor = shape_of(ref);
  ir::Layout layout = layout_of(program_.node_formats.at(ref), tensor.rank());
  if (layout.storage == ir::Storage::Buffer) return layout;
  ir::Tensor largest = tensor;
  for (ir::Index& size : largest.sizes) size = builder_.symbols().bound(size);
  if (!fits_device(layout, largest, [&]() -> const Capabilities& { return environment_.capabilities(); })) {
    fail(ErrorKind::Unsupported, "{} has grown to sizes {}, past this device's largest texture",
         program_.describe(ref), to_string(trace_.evaluate(tensor.sizes)));
  }
  return layout;
}

ParameterBlock Lowering::parameter_block(ValueRef ref) {
  const auto* params = program_.find<Params>(ref);
  if (params == nullptr) return {.integers = {std::get<ir::Index>(value_of(ref))}};
  if (params->kind == Params::Kind::Bytes) return {.bytes = ref};
  const ir::Sizes sizes = shape_of(params->tensor).sizes;
  switch (params->kind) {
    case Params::Kind::Sizes: return {.integers = width_first(sizes, 1)};
    case Params::Kind::Strides: {
      const ir::Layout layout = node_layout(params->tensor);
      return {.integers = width_first(strides_of(layout, sizes), layout.element_count(sizes))};
    }
    case Params::Kind::Limits: {
      const auto limits = logical_limits_of(program_.node_formats.at(params->tensor), sizes);
      return {.integers = {limits.begin(), limits.end()}};
    }
    default: return {.integers = {ir::product(sizes)}};
  }
}

void Lowering::add_launch(std::size_t index, std::optional<std::array<ir::Index, 3>> grid) {
  const CustomNode& node = program_.nodes[index].definition;
  NodeLaunch launch{.node = index, .arguments = {}, .params = {}, .groups = {}};
  ir::Custom custom{static_cast<int>(trace_.launches.size()), {}, {}};
  std::vector<std::pair<ValueRef, ir::Tensor>> results;
  std::vector<std::size_t> written_arguments;

  for (const ArgGroup& group : node.args) {
    for (const ValueRef ref : group.refs) {
      const ir::Layout layout = node_layout(ref);
      ir::Tensor tensor = group.access == Access::Write ? shape_of(ref) : read(ref);
      if (group.access == Access::Write) {
        tensor = builder_.pinned(tensor.sizes, tensor.dtype, layout);
      } else {
        const ir::TensorInfo& info = builder_.graph()[tensor.id];
        const bool in_place = group.access == Access::Read && info.pinned && info.layout == layout;
        if (!in_place) tensor = builder_.pin(tensor, layout);
        // A constant that the node only reads is put in its layout once, at load.
        if (group.access == Access::Read && program_.find<Constant>(ref) && !trace_[ref].mutated)
          builder_.graph()[tensor.id].role = ir::Role::Folded;
        custom.reads.push_back(tensor.id);
      }
      if (group.access == Access::Read) {
        launch.arguments.push_back(custom.reads.size() - 1);
        continue;
      }
      written_arguments.push_back(launch.arguments.size());
      launch.arguments.push_back(custom.writes.size());
      custom.writes.push_back(tensor.id);
      results.emplace_back(ref, tensor);
      if (!grid) grid = grid_of(layout, tensor.sizes);
    }
  }
  require(!results.empty(), "it writes no tensor");
  for (const std::size_t argument : written_arguments) launch.arguments[argument] += custom.reads.size();
  launch.accesses = custom.reads.size() + custom.writes.size();
  for (const ValueRef ref : node.params) launch.params.push_back(parameter_block(ref));

  WorkgroupSize global_size;
  for (std::size_t axis = 0; axis < 3; ++axis)
    global_size[axis] = static_cast<std::uint32_t>(trace_.evaluate((*grid)[axis]));
  const WorkgroupSize local_size = environment_.local_size(index, global_size);
  for (std::size_t axis = 0; axis < 3; ++axis) {
    launch.groups[axis] = ir::ceil_div((*grid)[axis], std::int64_t{local_size[axis]});
    const std::int64_t limit = environment_.capabilities().max_groups[axis];
    if (!builder_.holds(launch.groups[axis] <= limit)) {
      fail(ErrorKind::Unsupported, "it needs {} workgroups along axis {}, and this device allows {}",
           trace_.evaluate(launch.groups[axis]), axis, limit);
    }
  }

  builder_.custom(std::move(custom));
  trace_.launches.push_back(std::move(launch));
  for (const auto& [ref, tensor] : results) write(ref, tensor);
}

}  // namespace pumice::runtime
