#include "ops/window.h"

namespace pumice::ops {

Sizes Window::output_sizes(Context& op, const Sizes& input, bool ceil_mode) const {
  Sizes sizes;
  for (int dim = 0; dim < rank(); ++dim) {
    const Index padded = input[dim] + padding[dim] + padding_after[dim];
    require_addressable(op, padded + stride[dim]);
    const Index slack = padded - span(dim) + (ceil_mode ? stride[dim] - 1 : 0);
    require(op.holds(slack >= 0), "a window of {} does not fit in a padded size of {}", op.hint(span(dim)),
            op.hint(padded));
    // The last window must start before the padding does.
    const Index last = slack / stride[dim];
    sizes.push_back(ceil_mode && op.holds(last * stride[dim] >= input[dim] + padding[dim]) ? last : last + 1);
  }
  return sizes;
}

Coords Window::source(const Coords& output, const Coords& tap) const {
  Coords at;
  for (int dim = 0; dim < rank(); ++dim)
    at.push_back(output[dim] * stride[dim] + tap[dim] * dilation[dim] - padding[dim]);
  return at;
}

Window read_window(Context& op, const Sizes& kernel) {
  Window window;
  window.kernel = kernel;
  const int rank = window.rank();
  for (const Index& size : kernel) require(op.holds(size > 0), "the kernel must not be empty");
  window.stride = op.per_dimension(
      op.indices("stride").empty() && op.has("kernel_size") ? "kernel_size" : "stride", rank, 1);
  window.dilation =
      op.has("dilation") ? op.per_dimension("dilation", rank, 1) : std::vector<std::int64_t>(rank, 1);
  if (!std::holds_alternative<std::string>(op.value("padding"))) {
    window.padding = window.padding_after = op.per_dimension("padding", rank, 0);
    return window;
  }
  const std::string_view mode = op.text("padding");
  require(mode == "same" || mode == "valid", "padding '{}' is unknown", mode);
  for (int dim = 0; dim < rank; ++dim) {
    require(mode == "valid" || window.stride[dim] == 1, "padding 'same' needs a stride of 1");
    const std::int64_t total = mode == "same" ? op.specialise(window.span(dim)) - 1 : 0;
    window.padding.push_back(total / 2);
    window.padding_after.push_back(total - total / 2);
  }
  return window;
}

Sizes spatial_sizes(Context& op, std::string_view name, int rank) {
  Sizes sizes = op.indices(name);
  if (sizes.size() == 1) sizes.resize(rank, Index(sizes[0]));
  require(std::ssize(sizes) == rank, "{} needs 1 or {} values, but has {}", name, rank, sizes.size());
  for (const Index& size : sizes) require(op.holds(size >= 0), "{} must not be negative", name);
  return sizes;
}

void require_addressable(Context& op, const Index& extent) {
  if (op.holds(extent <= ir::kMaxElements)) return;
  fail(ErrorKind::Unsupported, "an extent of {} is above the limit of {}", op.hint(extent), ir::kMaxElements);
}

}  // namespace pumice::ops
