#include "kernels/generate.h"

#include "kernels/access_pattern.h"
#include "kernels/block.h"

namespace pumice::kernels {
namespace {

Dispatch custom_dispatch(const ir::Node& node, const ir::Custom& custom) {
  Dispatch dispatch;
  dispatch.name = "custom";
  dispatch.custom = custom.id;
  dispatch.sources = node.sources;
  for (const ir::TensorId tensor : custom.reads) dispatch.bindings.push_back({tensor, 0, false});
  for (const ir::TensorId tensor : custom.writes) dispatch.bindings.push_back({tensor, 0, true});
  return dispatch;
}

}  // namespace

Dispatch generate(const ir::Graph& graph, const ir::Node& node, const Target& target) {
  if (const auto* custom = std::get_if<ir::Custom>(&node.primitive)) return custom_dispatch(node, *custom);
  Kernel kernel(graph, node, target);
  if (std::holds_alternative<ir::Product>(node.primitive)) return generate_product(kernel);
  if (std::holds_alternative<ir::Attention>(node.primitive)) return generate_attention(kernel);
  if (std::holds_alternative<ir::Scan>(node.primitive)) return generate_scan(kernel);
  if (std::holds_alternative<ir::Sort>(node.primitive)) return generate_sort(kernel);
  return shared_reductions(graph, node).empty() ? generate_map(kernel) : generate_rows(kernel);
}

std::optional<ir::TensorId> unwritable_texture(const ir::Graph& graph, const ir::Node& node,
                                               const Target& target) {
  try {
    generate(graph, node, target);
    return std::nullopt;
  } catch (const PartialTexel& partial) {
    return partial.tensor;
  }
}

}  // namespace pumice::kernels
