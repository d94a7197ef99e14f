#include "runtime/random_graph.h"

namespace pumice::test {
namespace {

constexpr std::int64_t kMostRandomElements = 20000;

using Tensors = std::vector<ValueRef>;

/// An operator on tensor `a`, followed by literal arguments.
auto call_on(std::string name, std::size_t a, std::vector<Argument> rest = {}) {
  return [=](ComputeGraph& graph, const Tensors& tensors, const CallOptions& options) {
    std::vector<Argument> arguments = {tensors[a]};
    arguments.insert(arguments.end(), rest.begin(), rest.end());
    const ValueRef result = graph.add_operator("aten." + name, arguments, options);
    return graph.type_of(result) == ValueType::ValueList ? graph.get_value_list(result)[0] : result;
  };
}

/// Scaled so that sums over all but the first dimension stay near one.
ValueRef random_constant(ComputeGraph& graph, const Sizes& sizes, std::uint32_t seed) {
  const float scale =
      sizes.size() < 2 ? 1 : std::sqrt(static_cast<float>(sizes[0]) / static_cast<float>(count_of(sizes)));
  return graph.add_tensorref(sizes, kFloat, mapped(random_floats(count_of(sizes), seed), [&](float value) {
                               return value * scale;
                             }));
}

}  // namespace

RandomGraph::RandomGraph(std::uint32_t seed, int operators) : random_(seed) {
  Sizes sizes(static_cast<std::size_t>(one_of({2, 3, 3, 4, 4, 4})));
  for (std::int64_t& size : sizes) size = one_of({1, 2, 3, 4, 5, 7, 8, 12, 16, 17});
  if (sizes.size() == 4) sizes[0] = 1 + below(2);
  if (sizes.size() == 2) sizes[1] = one_of({6, 32, 40, 96, 130});
  input_sizes_ = {sizes, sizes};
  for (int turn = 0; turn < 2; ++turn) {
    const auto dim = static_cast<std::size_t>(below(std::ssize(sizes)));
    input_sizes_[1][dim] = 1 + below(sizes[dim] + 3);
    dynamic_dims_.push_back(static_cast<int>(dim));
  }

  // A proposal is kept if it lowers for every input, which needs no device.
  std::vector<ComputeGraph> trials(input_sizes_.size());
  std::vector<Tensors> tensors;
  for (std::size_t trial = 0; trial < trials.size(); ++trial)
    tensors.push_back({trials[trial].add_input_tensor(input_sizes_[trial], kFloat)});
  std::vector<Sizes> shapes = {sizes};
  outputs_ = {0};
  while (std::ssize(recipes_) < operators) {
    std::vector<std::size_t> operands;
    const Recipe recipe = propose(shapes, operands);
    if (!recipe) continue;
    Tensors results;
    try {
      for (std::size_t trial = 0; trial < trials.size(); ++trial) {
        const ValueRef result = recipe(trials[trial], tensors[trial], {});
        const std::int64_t count = trials[trial].numel_of(result);
        if (count > 0 && count <= kMostRandomElements && trials[trial].dim_of(result) > 0)
          results.push_back(result);
      }
    } catch (const Error& error) {
      if (error.kind() == ErrorKind::Internal) throw;
    }
    if (results.size() != trials.size()) continue;
    for (std::size_t trial = 0; trial < trials.size(); ++trial) tensors[trial].push_back(results[trial]);
    for (const std::size_t operand : operands) {
      if (below(8) != 0) outputs_.erase(operand);
    }
    outputs_.insert(shapes.size());
    shapes.push_back(trials[0].sizes_of(results[0]));
    recipes_.push_back(recipe);
  }
}

RandomGraph::Recipe RandomGraph::propose(const std::vector<Sizes>& shapes,
                                         std::vector<std::size_t>& operands) {
  const auto count = std::ssize(shapes);
  const auto a =
      static_cast<std::size_t>(count - 1 - below(std::min<std::int64_t>(count, one_of({1, 1, 2, 5}))));
  const auto b = static_cast<std::size_t>(below(count));
  const Sizes& sizes = shapes[a];
  const std::int64_t dim = below(std::ssize(sizes));
  const auto seed = static_cast<std::uint32_t>(random_());
  operands = {a};
  const std::int64_t kind = below(20);
  if (kind < 5) operands.push_back(b);

  switch (kind) {
    case 0:
    case 1: {
      const std::string name =
          one_of({"aten.add.Tensor", "aten.sub.Tensor", "aten.mul.Tensor", "aten.maximum.default"});
      return [=](ComputeGraph& graph, const Tensors& t, const CallOptions& options) {
        return graph.add_operator(name, {t[a], t[b]}, options);
      };
    }
    case 2:
      return [=](ComputeGraph& graph, const Tensors& t, const CallOptions& options) {
        return graph.add_operator("aten.cat.default", {{t[a], t[b]}, dim}, options);
      };
    case 3:
      if (sizes.size() < 2 || shapes[b].size() != sizes.size()) return {};
      return propose_attention(a, b);
    case 4:
      return
          [=, in_place = below(2) == 0](ComputeGraph& graph, const Tensors& t, const CallOptions& options) {
            if (in_place) return graph.add_operator("aten.add_.Tensor", {t[a], t[b]});
            const ValueRef larger = graph.add_operator("aten.gt.Tensor", {t[a], t[b]}, options);
            return graph.add_operator("aten.where.self", {larger, t[b], t[a]}, options);
          };
    case 11:
      // Only the input is exact enough to be rounded in the same way by every variant.
      if (a != 0 && below(4) != 0) return {};
      operands.clear();
      return [=, dtype = one_of({DType::Bool, DType::Int8, DType::Int16, DType::Int32, DType::Int64})](
                 ComputeGraph& graph, const Tensors&, const CallOptions& options) {
        const ValueRef scaled = graph.add_operator("aten.mul.Scalar", {graph.inputs()[0].staging, 3});
        return graph.add_operator("aten._to_copy.default", {scaled},
                                  {.keywords = {{"dtype", dtype}}, .format = options.format});
      };
    case 12: return propose_state(a, sizes);
    case 13:
      return call_on(
          one_of({"relu.default", "sigmoid.default", "tanh.default", "gelu.default", "neg.default"}), a);
    case 5:
      return call_on(one_of({"sum.dim_IntList", "mean.dim", "amax.default"}), a, {{dim}, below(3) != 0});
    case 6:
      if (below(2) == 0)
        return call_on("native_layer_norm.default", a, {{sizes.back()}, std::nullopt, std::nullopt, 0.1});
      if (below(4) == 0) return call_on("topk.default", a, {1 + below(3), dim});
      return below(3) == 0 ? call_on("cumsum.default", a, {dim})
                           : call_on("_softmax.default", a, {dim, false});
    case 7:
      return [=, name = one_of({"aten.add.Tensor", "aten.mul.Tensor"})](ComputeGraph& graph, const Tensors& t,
                                                                        const CallOptions& options) {
        Sizes broadcast(sizes.size() - static_cast<std::size_t>(dim), 1);
        broadcast[0] = sizes[static_cast<std::size_t>(dim)];
        return graph.add_operator(name, {t[a], random_constant(graph, broadcast, seed)}, options);
      };
    case 8:
    case 9:
    case 10: return propose_contraction(a, sizes);
    default: return propose_view(a, sizes);
  }
}

RandomGraph::Recipe RandomGraph::propose_attention(std::size_t a, std::size_t b) {
  return [=, form = below(4)](ComputeGraph& graph, const Tensors& t, const CallOptions& options) {
    if (form < 2) {
      return graph.add_operator("aten.scaled_dot_product_attention.default",
                                {t[a], t[b], t[b], std::nullopt, 0.0, form == 1}, options);
    }
    const ValueRef keys = graph.add_operator("aten.transpose.int", {t[b], -1, -2});
    const ValueRef products = graph.add_operator("aten.matmul.default", {t[a], keys});
    const ValueRef scores = graph.add_operator("aten.mul.Scalar", {products, 0.125});
    if (form == 2) return graph.add_operator("aten.tanh.default", {scores}, options);
    const ValueRef weights = graph.add_operator("aten._softmax.default", {scores, -1, false});
    return graph.add_operator("aten.matmul.default", {weights, t[b]}, options);
  };
}

RandomGraph::Recipe RandomGraph::propose_state(std::size_t a, const Sizes& sizes) {
  const auto seed = static_cast<std::uint32_t>(random_());
  const std::int64_t dim = below(std::ssize(sizes));
  return [=, form = below(4)](ComputeGraph& graph, const Tensors& t, const CallOptions&) {
    Sizes state_sizes = sizes;
    if (form < 2) state_sizes[static_cast<std::size_t>(dim)] += 4;
    const Floats initial = random_floats(count_of(state_sizes), seed);
    const ValueRef state =
        graph.add_tensor(DeviceTensor(state_sizes, kFloat, {std::as_bytes(std::span(initial))}));
    graph.set_val_as_input(state);
    const ValueRef before = graph.add_operator("aten.flip.default", {state, {dim}});
    if (form < 2) {
      const ValueRef end =
          graph.add_operator("add", {graph.add_operator("aten.sym_size.int", {t[a], dim}), 1});
      graph.add_operator("aten.copy_.default",
                         {graph.add_operator("aten.slice.Tensor", {state, dim, 1, end}), t[a]});
    } else {
      graph.assign(state, graph.add_operator("aten.add.Tensor", {form == 2 ? before : state, t[a]}));
    }
    return form % 2 == 0 ? state : before;
  };
}

RandomGraph::Recipe RandomGraph::propose_contraction(std::size_t a, const Sizes& sizes) {
  const auto seed = static_cast<std::uint32_t>(random_());
  const std::int64_t features = one_of({1, 3, 8, 16, 20, 33});
  if (sizes.size() != 4 || below(4) == 0) {
    return [=, gated = below(4) == 0](ComputeGraph& graph, const Tensors& t, const CallOptions& options) {
      const auto layer = [&](std::uint32_t layer_seed) {
        const ValueRef weight = random_constant(graph, {features, sizes.back()}, layer_seed);
        return graph.add_operator("aten.linear.default",
                                  {t[a], weight, random_constant(graph, {features}, layer_seed + 1)},
                                  options);
      };
      const ValueRef result = layer(seed);
      if (!gated) return result;
      return graph.add_operator("aten.mul.Tensor",
                                {graph.add_operator("aten.sigmoid.default", {layer(seed + 2)}), result});
    };
  }
  if (below(8) == 0) return call_on("upsample_nearest2d.vec", a, {std::nullopt, {2.0, 2.0}});
  const std::int64_t kernel = one_of({1, 2, 3, 3});
  const std::int64_t stride = 1 + below(2);
  const std::int64_t padding = below(kernel / 2 + 1);
  if (below(4) == 0) {
    return call_on(one_of({"max_pool2d.default", "avg_pool2d.default"}), a,
                   {{kernel, kernel}, {stride, stride}, {padding, padding}});
  }
  const std::int64_t groups = below(3) == 0 ? sizes[1] : 1;
  const std::int64_t channels = groups == 1 ? features : groups;
  return [=, transposed = below(5) == 0](ComputeGraph& graph, const Tensors& t, const CallOptions& options) {
    const Sizes weight_sizes = transposed ? Sizes{sizes[1], channels / groups, kernel, kernel}
                                          : Sizes{channels, sizes[1] / groups, kernel, kernel};
    const ValueRef weight = random_constant(graph, weight_sizes, seed);
    const ValueRef bias = random_constant(graph, {channels}, seed + 1);
    return graph.add_operator(
        "aten.convolution.default",
        {t[a], weight, bias, {stride, stride}, {padding, padding}, {1, 1}, transposed, {0, 0}, groups},
        options);
  };
}

RandomGraph::Recipe RandomGraph::propose_view(std::size_t a, const Sizes& sizes) {
  const std::int64_t rank = std::ssize(sizes);
  const std::int64_t dim = below(rank);
  const std::int64_t other = below(rank);
  const std::int64_t size = sizes[static_cast<std::size_t>(dim)];
  switch (below(11)) {
    case 0: return call_on("transpose.int", a, {dim, other});
    case 1:
      return [=](ComputeGraph& graph, const Tensors& t, const CallOptions&) {
        const ValueRef view = graph.add_tensor_view(t[a]);
        graph.virtual_transpose(view, dim, other);
        return view;
      };
    case 2:
      return call_on("slice.Tensor", a,
                     {dim, below(size), one_of<std::int64_t>({size, size - 1, -1, 1000}), 1 + below(2)});
    case 3: return call_on("select.int", a, {dim, one_of({0, -1})});
    case 4: return call_on("flatten.using_ints", a, {std::min(dim, other), std::max(dim, other)});
    case 5:
      if (rank > 4) return {};
      return call_on("unflatten.int", a, {dim, {one_of({1, 2, 4}), -1}});
    case 6: return call_on("flip.default", a, {{dim}});
    case 7: return call_on("constant_pad_nd.default", a, {{below(3), below(3)}, 0.5});
    case 8:
      return [=, rows = std::vector<int>{static_cast<int>(below(2)), 0, 0}](
                 ComputeGraph& graph, const Tensors& t, const CallOptions& options) {
        if (graph.size_at(dim, t[a]) < 2) throw Error(ErrorKind::InvalidArgument, "too few rows");
        return graph.add_operator("aten.index_select.default",
                                  {t[a], dim, graph.add_tensorref({3}, DType::Int32, rows)}, options);
      };
    case 9: return call_on("repeat_interleave.self_int", a, {2, dim});
    default:
      return [=](ComputeGraph& graph, const Tensors& t, const CallOptions&) {
        const ValueRef copy = graph.add_operator("aten.clone.default", {t[a]});
        graph.add_operator("aten.mul_.Scalar", {graph.add_operator("aten.select.int", {copy, dim, -1}), -2});
        return copy;
      };
  }
}

ComputeGraph RandomGraph::build(GraphOptions options, const Sizes& sizes, bool dynamic,
                                std::span<const TensorFormat> formats) const {
  ComputeGraph graph = make_graph(std::move(options));
  Tensors tensors = {
      graph.add_input_tensor(sizes, kFloat, {.dynamic_dims = dynamic ? dynamic_dims_ : std::vector<int>{}})};
  for (const Recipe& recipe : recipes_) {
    const TensorFormat format = formats.empty() ? TensorFormat{} : formats[tensors.size() % formats.size()];
    tensors.push_back(recipe(graph, tensors, {.format = format}));
  }
  for (const std::size_t output : outputs_) {
    graph.set_output_tensor(
        graph.add_operator("aten._to_copy.default", {tensors[output]}, {.keywords = {{"dtype", kFloat}}}));
  }
  return graph;
}

}  // namespace pumice::test
