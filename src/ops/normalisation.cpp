#include "ops/groups.h"
#include "ops/math.h"
#include "ops/table.h"

namespace pumice::ops {
namespace {

Value lower_softmax(Context& op) {
  const Tensor x =
      convert(op, op.input(), op.flag("half_to_float") ? DType::Float32 : accumulation_dtype(op));
  require_floating(x);
  const std::vector<bool> dims = dim_set({op.integer("dim")}, x.rank());
  return op.map(x.sizes, x.dtype, [&](const Coords& at) {
    const Group row(op, x, dims, at);
    const Expr largest = row.fold(Reduction::Maximum);
    const Expr total = row.fold(Reduction::Sum, [&](const Expr& value) { return exp(value - largest); });
    if (op.is_named("log")) return x(at) - largest - log(total);
    const Expr share = exp(x(at) - largest) / total;
    return op.is_named("safe") ? select(largest == -kInfinity, 0.0, share) : share;
  });
}

/// The scale and shift that follow a normalisation. Their last dimensions line up with the last of `at`.
struct ScaleAndShift {
  std::optional<Tensor> weight;
  std::optional<Tensor> bias;

  Expr operator()(Expr value, const Coords& at) const {
    if (weight) value = value * (*weight)(tail(at, weight->rank()));
    return bias ? value + (*bias)(tail(at, bias->rank())) : value;
  }
};

Expr inverse_deviation(const Group& group, const Expr& mean, double eps) {
  return rsqrt(group.variance(mean) + eps);
}

/// The normalised tensor, the means and the inverse standard deviations.
Values standardised(Context& op, const Tensor& x, const std::vector<bool>& dims, bool keep_dims,
                    FunctionRef<Expr(const Expr&, const Coords&)> finish) {
  const double eps = op.real("eps");
  const Tensor result = op.map(x.sizes, x.dtype, [&](const Coords& at) {
    const Group group(op, x, dims, at);
    const Expr mean = group.mean();
    return finish((x(at) - mean) * inverse_deviation(group, mean, eps), at);
  });
  const DType dtype = op.has("weight") ? promote_types(x.dtype, op.tensor("weight").dtype) : x.dtype;
  return {result,
          reduce_groups(op, x, dims, keep_dims, dtype, [](const Group& group) { return group.mean(); }),
          reduce_groups(op, x, dims, keep_dims, dtype,
                        [&](const Group& group) { return inverse_deviation(group, group.mean(), eps); })};
}

/// Checks the input, weight and bias against the normalised sizes, and marks those dimensions.
std::vector<bool> trailing_dims(Context& op, const Sizes& sizes) {
  const Tensor& x = op.input();
  const int count = static_cast<int>(sizes.size());
  require_floating(x);
  require_rank(x, count, ir::kMaxRank, "the input");
  require_sizes(op, x, join({before_last(x.sizes, count), sizes}), "the input");
  for (const char* name : {"weight", "bias"}) {
    if (op.has(name)) require_sizes(op, op.tensor(name), sizes, name);
  }
  return dims_from(x.rank() - count, x.rank());
}

Value lower_layer_norm(Context& op) {
  const Values results =
      standardised(op, op.input(), trailing_dims(op, op.indices("normalized_shape")), true,
                   ScaleAndShift{op.optional_tensor("weight"), op.optional_tensor("bias")});
  return op.is_named("native") ? results : results[0];
}

Value lower_rms_norm(Context& op) {
  const Tensor& x = op.input();
  const std::vector<bool> dims = trailing_dims(
      op, op.has("normalized_shape") ? op.indices("normalized_shape") : op.tensor("weight").sizes);
  const double eps = op.has("eps") ? op.real("eps") : x.dtype == DType::Float64 ? 0x1p-52 : 0x1p-23;
  const auto inverse_root = [&](const Group& group) {
    return rsqrt(group.fold(Reduction::Sum, [](const Expr& value) { return value * value; }) /
                     Expr(group.count()) +
                 eps);
  };
  const ScaleAndShift scale{op.optional_tensor("weight"), std::nullopt};
  const Tensor result = op.map(x.sizes, x.dtype, [&](const Coords& at) {
    return scale(x(at) * inverse_root(Group(op, x, dims, at)), at);
  });
  if (!op.is_named("fused")) return result;
  return Values{result, reduce_groups(op, x, dims, true, ir::register_type(x.dtype), inverse_root)};
}

ScaleAndShift per_channel_terms(Context& op) {
  require_floating(op.input());
  require_rank(op.input(), 2, ir::kMaxRank, "the input");
  const Index& channels = op.input().sizes[1];
  return {channel_vector(op, "weight", channels), channel_vector(op, "bias", channels)};
}

Value lower_group_norm(Context& op) {
  const Tensor& x = op.input();
  const ScaleAndShift terms = per_channel_terms(op);
  const std::int64_t groups = op.per_dimension(op.has("group") ? "group" : "num_groups", 1, 1)[0];
  require(op.holds(x.sizes[1] % groups == 0), "{} channels do not form {} groups", op.hint(x.sizes[1]),
          groups);
  const Index width = x.sizes[1] / groups;
  const Tensor grouped = op.reshape(x, join({{x.sizes[0], groups, width}, after(x.sizes, 2)}));
  Values results = standardised(
      op, grouped, dims_from(2, grouped.rank()), false,
      [&](const Expr& value, const Coords& at) { return terms(value, {at[1] * width + at[2]}); });
  results[0] = op.reshape(std::get<Tensor>(results[0]), x.sizes);
  return op.is_named("native") ? results : results[0];
}

/// The scale and shift are maps of their own, so that they are computed once, at load.
Tensor normalised_by_running_statistics(Context& op, const ScaleAndShift& terms) {
  const Tensor& x = op.input();
  const std::optional<Tensor> mean = channel_vector(op, "running_mean", x.sizes[1]);
  const std::optional<Tensor> variance = channel_vector(op, "running_var", x.sizes[1]);
  require(mean && variance, "needs running_mean and running_var outside training");
  const Tensor scale = op.map(mean->sizes, ir::register_type(x.dtype), [&](const Coords& at) {
    return ScaleAndShift{terms.weight, std::nullopt}(
        rsqrt(computed_as((*variance)(at), x.dtype) + op.real("eps")), at);
  });
  const Tensor shift = op.map(mean->sizes, scale.dtype, [&](const Coords& at) {
    return ScaleAndShift{std::nullopt, terms.bias}(-(*mean)(at)*scale(at), at);
  });
  return op.map(x.sizes, x.dtype, [&](const Coords& at) { return x(at) * scale({at[1]}) + shift({at[1]}); });
}

Tensor updated_statistic(Context& op, std::string_view name, const std::vector<bool>& dims) {
  const Tensor& x = op.input();
  const Tensor running = *channel_vector(op, name, x.sizes[1]);
  const double momentum = op.real("momentum");
  return op.map(running.sizes, running.dtype, [&](const Coords& at) {
    const Group group(op, x, dims, replaced(Coords(x.rank()), 1, at[0]));
    const Expr present = name == "running_mean" ? group.mean() : group.variance(group.mean(), 1);
    return present * momentum + running(at) * (1 - momentum);
  });
}

Value lower_batch_norm(Context& op) {
  const Tensor& x = op.input();
  const ScaleAndShift terms = per_channel_terms(op);
  std::vector<bool> dims = dims_from(0, x.rank());
  dims[1] = false;
  Values results(3, filled(op, {0}, x.dtype, 0));
  if (op.flag("training")) {
    results = standardised(op, x, dims, false,
                           [&](const Expr& value, const Coords& at) { return terms(value, {at[1]}); });
  } else {
    results[0] = normalised_by_running_statistics(op, terms);
  }
  for (const char* name : {"running_mean", "running_var"}) {
    if (!op.has(name)) continue;
    const Tensor statistic = op.flag("training") ? updated_statistic(op, name, dims) : op.tensor(name);
    if (op.is_named("functional")) results.emplace_back(statistic);
    if (!op.is_named("functional") && op.flag("training"))
      op.mutate(name, op.reshape(statistic, op.tensor(name).sizes));
  }
  if (op.is_named("no_update")) results.emplace_back(filled(op, {0}, DType::UInt8, 0));
  return op.name() == "batch_norm" ? results[0] : results;
}

Value lower_instance_norm(Context& op) {
  const ScaleAndShift terms = per_channel_terms(op);
  if (!op.flag("use_input_stats")) return normalised_by_running_statistics(op, terms);
  if (op.has("running_mean")) fail(ErrorKind::Unsupported, "running statistics are updated only in training");
  return standardised(op, op.input(), dims_from(2, op.input().rank()), false,
                      [&](const Expr& value, const Coords& at) { return terms(value, {at[1]}); })[0];
}

Value lower_weight_norm(Context& op) {
  const Tensor& direction = op.input();
  require_floating(direction);
  require_broadcastable(op, op.tensor("g").sizes, direction.sizes, "g");
  std::vector<bool> dims = op.integer("dim") == -1 ? std::vector<bool>(direction.rank())
                                                   : dim_set({op.integer("dim")}, direction.rank());
  dims.flip();
  return op.map(direction.sizes, direction.dtype, [&](const Coords& at) {
    const Expr squares =
        Group(op, direction, dims, at).fold(Reduction::Sum, [](const Expr& value) { return value * value; });
    return direction(at) * (element_of(op, op.tensor("g"), at) * rsqrt(squares));
  });
}

constexpr Operator kNormalisation[] = {
    {"_softmax _log_softmax", "Tensor self, int dim, bool half_to_float", lower_softmax},
    {"softmax.int log_softmax.int _safe_softmax", "Tensor self, int dim, ScalarType dtype=None",
     lower_softmax},
    {"native_layer_norm layer_norm",
     "Tensor input, int[] normalized_shape, Tensor? weight=None, Tensor? bias=None, float eps=1e-5, bool "
     "cudnn_enable=True",
     lower_layer_norm},
    {"rms_norm _fused_rms_norm", "Tensor input, int[] normalized_shape, Tensor? weight=None, float? eps=None",
     lower_rms_norm},
    {"et_vk::rms_norm", "Tensor x, Tensor weight, float eps", lower_rms_norm},
    {"_weight_norm", "Tensor v, Tensor g, int dim=0", lower_weight_norm},
    {"native_group_norm",
     "Tensor input, Tensor? weight, Tensor? bias, int N, int C, int HxW, int group, float eps",
     lower_group_norm},
    {"group_norm",
     "Tensor input, int num_groups, Tensor? weight=None, Tensor? bias=None, float eps=1e-5, bool "
     "cudnn_enabled=True",
     lower_group_norm},
    {"_native_batch_norm_legit_no_training _batch_norm_no_update",
     "Tensor input, Tensor? weight, Tensor? bias, Tensor? running_mean, Tensor? running_var, float momentum, "
     "float eps",
     lower_batch_norm},
    {"_native_batch_norm_legit.no_stats",
     "Tensor input, Tensor? weight, Tensor? bias, bool training, float momentum, float eps",
     lower_batch_norm},
    {"batch_norm native_batch_norm _native_batch_norm_legit _native_batch_norm_legit_functional",
     "Tensor input, Tensor? weight, Tensor? bias, Tensor? running_mean, Tensor? running_var, bool training, "
     "float momentum, float eps, bool cudnn_enabled=True",
     lower_batch_norm},
    {"instance_norm",
     "Tensor input, Tensor? weight, Tensor? bias, Tensor? running_mean, Tensor? running_var, bool "
     "use_input_stats, "
     "float momentum, float eps, bool cudnn_enabled",
     lower_instance_norm},
};

}  // namespace

Operators normalisation_operators() { return kNormalisation; }

}  // namespace pumice::ops
