// Reads and writes of tensors that share elements.

#include <algorithm>
#include <numeric>

#include "base/fail.h"
#include "runtime/aliasing.h"
#include "runtime/lowering.h"
#include "runtime/sizes.h"

namespace pumice::runtime {
namespace {

ir::Sizes reordered(const ir::Sizes& sizes, const std::vector<int>& order) {
  ir::Sizes result;
  for (const int dim : order) result.push_back(sizes[static_cast<std::size_t>(dim)]);
  return result;
}

std::vector<int> row_major(std::size_t rank) {
  std::vector<int> order(rank);
  std::iota(order.begin(), order.end(), 0);
  return order;
}

}  // namespace

ValueRef Lowering::root_of(ValueRef ref) { return slot(ref).view < 0 ? ref : trace_[ref].root; }

ir::Tensor Lowering::look_through(int link, ir::Tensor tensor) {
  std::vector<const ViewLink*> chain;
  for (; link >= 0; link = chain.back()->parent) chain.push_back(&links_[static_cast<std::size_t>(link)]);
  for (auto step = chain.rbegin(); step != chain.rend(); ++step) {
    if ((*step)->look) tensor = (*step)->look(tensor);
  }
  return tensor;
}

ir::Tensor Lowering::read(ValueRef ref) {
  ir::Tensor& tensor = shape_of(ref);
  const ValueRef root = root_of(ref);
  if (const ValueRef other = slot(root).overwritten_by; other != ValueRef{}) {
    fail(ErrorKind::InvalidArgument, "{} is read after {} has taken over their shared object",
         program_.describe(root), program_.describe(other));
  }
  if (shape_of(root).id < 0) {
    fail(ErrorKind::InvalidArgument, "{} is read, but it is not an input and no node has written it",
         program_.describe(root));
  }
  if (root != ref && (tensor.id < 0 || slot(ref).version != slot(root).version)) {
    tensor = look_through(slot(ref).view, shape_of(root));
    slot(ref).version = slot(root).version;
  }
  return tensor;
}

void Lowering::write(ValueRef ref, const ir::Tensor& value) {
  program_.require_tensor(ref);
  const ValueRef root = root_of(ref);
  const auto* staging = program_.find<Staging>(root);
  if ((staging != nullptr && staging->use != Staging::Use::CustomNodes) || program_.find<Destination>(root)) {
    fail(ErrorKind::InvalidArgument, "{} belongs to an input or output, and cannot be written",
         program_.describe(root));
  }
  ir::Tensor whole = shape_of(root);
  if (whole.id >= 0) trace_[root].mutated = true;

  const int link = slot(ref).view;
  if (link < 0) {
    whole = value;
  } else if (links_[static_cast<std::size_t>(link)].only_reshapes) {
    whole = builder_.reshape(value, whole.sizes);
  } else {
    // The same view of a tensor of positions tells where each element belongs.
    const ir::Sizes sizes = whole.sizes;
    const ir::Tensor positions = look_through(
        link, builder_.map(sizes, DType::Int32,
                           [&](const ir::Coords& coords) { return ir::Expr(ir::flatten(coords, sizes)); }));
    if (whole.id < 0) whole = builder_.map(sizes, whole.dtype, [](const ir::Coords&) { return ir::Expr(0); });
    whole = builder_.scatter(whole, value.sizes, 0, [&](const ir::Coords& coords, const ir::Tensor&) {
      return ir::Write{ir::unflatten(ir::checked_index(positions(coords), ir::product(sizes)), sizes),
                       value(coords)};
    });
  }
  shape_of(root) = whole;
  ++slot(root).version;
  shape_of(ref) = value;
  slot(ref).version = slot(root).version;
  claim_shared_object(root);
}

void Lowering::claim_shared_object(ValueRef root) {
  const auto* tensor = program_.find<DeclaredTensor>(root);
  if (tensor == nullptr || tensor->options.shared_object < 0) return;
  const ValueRef previous = std::exchange(shared_object_holders_[tensor->options.shared_object], root);
  if (previous != ValueRef{}) slot(previous).overwritten_by = root;
  slot(root).overwritten_by = {};
}

void Lowering::link_view(ValueRef view, ValueRef base, Look look, bool only_reshapes, bool by_operator) {
  const ValueRef root = root_of(base);
  const int parent = slot(base).view;
  if (parent >= 0) only_reshapes = only_reshapes && links_[static_cast<std::size_t>(parent)].only_reshapes;
  links_.push_back({parent, std::move(look), only_reshapes});
  slot(view).view = static_cast<int>(links_.size() - 1);
  slot(view).made_by_operator = by_operator;
  slot(view).version = slot(root).version;
  trace_[view].root = root;
  if (by_operator) slot(root).operator_views.push_back(view);
}

void Lowering::make_view(const ViewStep& step) {
  if (const auto* window = std::get_if<ViewStep::Window>(&step.change)) {
    make_window(step.view, step.base, to_indices(window->sizes), window->dim_order, window->offset);
    return;
  }
  ir::Tensor shape = shape_of(step.base);
  Look look;
  if (const auto* transpose = std::get_if<ViewStep::Transpose>(&step.change)) {
    std::vector<int> order = row_major(shape.sizes.size());
    std::swap(order[static_cast<std::size_t>(transpose->first)],
              order[static_cast<std::size_t>(transpose->second)]);
    shape.sizes = reordered(shape.sizes, order);
    look = [this, order](const ir::Tensor& base) { return builder_.permute(base, order); };
  }
  const bool unchanged = !look;
  link_view(step.view, step.base, std::move(look), unchanged, false);
  trace_[step.view].value = ir::Tensor{-1, shape.dtype, shape.sizes};
}

void Lowering::make_window(ValueRef view, ValueRef base, const ir::Sizes& sizes, std::vector<int> order,
                           std::int64_t offset) {
  const ir::Tensor shape = shape_of(base);
  const ir::Index available = ir::product(shape.sizes);
  if (!builder_.holds(ir::product(sizes) + offset <= available)) {
    fail(ErrorKind::InvalidArgument, "a view of sizes {} at offset {} reaches past the {} elements of {}",
         to_string(trace_.evaluate(sizes)), offset, trace_.evaluate(available), program_.describe(base));
  }
  if (order.empty()) order = row_major(sizes.size());
  const bool only_reshapes = std::ranges::is_sorted(order) && ir::identical(ir::product(sizes), available);
  Look look = [this, sizes, order, offset](const ir::Tensor& tensor) {
    return builder_.map(sizes, tensor.dtype, [&](const ir::Coords& coords) {
      const ir::Index position = ir::flatten(reordered(coords, order), reordered(sizes, order)) + offset;
      return tensor(ir::unflatten(position, tensor.sizes));
    });
  };
  link_view(view, base, std::move(look), only_reshapes, false);
  trace_[view].value = ir::Tensor{-1, shape.dtype, sizes};
}

void Lowering::link_operator_views(const CallStep& step, const Outcome& outcome) {
  if (const auto* result = std::get_if<ir::Tensor>(&outcome.lowered.result)) {
    for (const auto& [position, value] : outcome.lowered.mutations) {
      if (value.id != result->id) continue;
      link_view(step.result, std::get<ValueRef>(step.arguments[static_cast<std::size_t>(position)].get()), {},
                true, true);
      return;
    }
  }

  const Aliasing aliasing = aliasing_of(step.name);
  const auto* base = step.arguments.empty() ? nullptr : std::get_if<ValueRef>(&step.arguments[0].get());
  if (aliasing == Aliasing::None || base == nullptr || !program_.is_tensor(*base)) return;
  const int parent = slot(*base).view;
  const bool contiguous = parent < 0 || links_[static_cast<std::size_t>(parent)].only_reshapes;
  if (aliasing == Aliasing::ReshapesOrCopies && !contiguous) return;

  const auto call = std::make_shared<const ops::Call>(outcome.call);
  const auto* list = program_.find<List>(step.result);
  const std::vector<ValueRef> results = list != nullptr ? list->items : std::vector{step.result};
  for (std::size_t index = 0; index < results.size(); ++index) {
    if (shape_of(results[index]).dtype != shape_of(*base).dtype) continue;
    Look look = [this, call, index](const ir::Tensor& tensor) {
      ops::Call again = *call;
      again.arguments[0] = tensor;
      again.result_dtypes.clear();
      const ops::Value result = ops::lower(builder_, again).result;
      const auto* items = std::get_if<std::vector<ops::Value>>(&result);
      return std::get<ir::Tensor>(items != nullptr ? (*items)[index] : result);
    };
    link_view(results[index], *base, std::move(look), aliasing != Aliasing::Selects, true);
  }
}

void Lowering::detach_operator_views(ValueRef tensor) {
  // A functional program's views are values: the write-back of a buffer must not reach them.
  if (root_of(tensor) != tensor) return;
  for (const ValueRef view : std::exchange(slot(tensor).operator_views, {})) {
    read(view);
    slot(view).view = -1;
    trace_[view].root = {};
  }
}

}  // namespace pumice::runtime
