#include "ir/graph.h"

namespace pumice::ir {

Tensor Graph::add_tensor(TensorInfo info) {
  tensors.push_back(std::move(info));
  return handle(static_cast<TensorId>(tensors.size()) - 1);
}

Tensor Graph::add_intermediate(const Sizes& sizes, DType dtype) {
  TensorInfo info;
  info.dtype = dtype;
  info.sizes = sizes;
  return add_tensor(std::move(info));
}

Tensor Graph::handle(TensorId id) const { return {id, (*this)[id].dtype, (*this)[id].sizes}; }

Coords Graph::fresh_axes(const Sizes& extents) {
  Coords axes;
  for (const Index& extent : extents) axes.push_back(Index::axis(next_axis++, extent));
  return axes;
}

}  // namespace pumice::ir
