// Attention, and the cache updates and rotary embeddings that ExecuTorch's language models put around it.
#include <cmath>

#include "ops/groups.h"
#include "ops/math.h"
#include "ops/quantised.h"
#include "ops/table.h"

namespace pumice::ops {
namespace {

/// The tensors have sizes (..., heads, positions, features), with fewer heads in the key and value if
/// grouped.
struct AttentionInputs {
  Tensor query;
  Tensor key;
  Tensor value;
  /// Where it is causal, query i sees the keys up to i plus this.
  Index first_position = 0;
};

/// The argument of the softmax from a product, at (..., head, query, key).
Expr attention_score(Context& op, const AttentionInputs& inputs, const Expr& product, const Coords& at) {
  const double depth = static_cast<double>(op.specialise(inputs.query.sizes.back()));
  Expr score = product * (op.has("scale") ? op.real("scale") : 1 / std::sqrt(std::max(depth, 1.0)));
  if (const std::optional<Tensor> mask = op.optional_tensor("attn_mask")) {
    const Expr entry = element_of(op, *mask, at);
    score = mask->dtype == DType::Bool ? select(entry, score, -kInfinity) : score + entry;
  }
  return op.flag("is_causal")
             ? select(at.back() <= at[at.size() - 2] + inputs.first_position, score, -kInfinity)
             : score;
}

/// How many query heads share each head of the key and value.
Index heads_per_group(Context& op, const AttentionInputs& inputs) {
  if (inputs.query.rank() < 3 || inputs.key.rank() < 3) return 1;
  const Index& heads = inputs.query.sizes[inputs.query.rank() - 3];
  const Index& shared = inputs.key.sizes[inputs.key.rank() - 3];
  if (op.holds(heads <= shared) || op.holds(shared == 0)) return 1;
  require(op.holds(heads % shared == 0), "{} query heads do not form {} groups", op.hint(heads),
          op.hint(shared));
  const Index value_heads = inputs.value.rank() < 3 ? 1 : inputs.value.sizes[inputs.value.rank() - 3];
  return op.holds(value_heads == heads) ? 1 : heads / shared;
}

/// The kernel computes in float32, so doubles take two products and a softmax.
Tensor attend_in_steps(Context& op, const ir::AttentionShape& shape, DType dtype, ir::AttentionOperand query,
                       ir::AttentionOperand key, ir::AttentionOperand value,
                       FunctionRef<Expr(const Expr&, const Coords&, const Index&, const Index&)> score) {
  const Tensor products = op.builder().product(
      {shape.batch, {shape.queries}, {shape.keys}, {shape.depth}}, dtype, dtype,
      [&](const Coords& batch, const Coords& row, const Coords& k) { return query(batch, row[0], k[0]); },
      [&](const Coords& batch, const Coords& column, const Coords& k) {
        return key(batch, column[0], k[0]);
      });
  const Tensor scores = op.map(products.sizes, dtype, [&](const Coords& at) {
    return score(products(at), before_last(at, 2), at[at.size() - 2], at.back());
  });
  const std::vector<bool> last = dims_from(scores.rank() - 1, scores.rank());
  const Tensor shares = op.map(scores.sizes, dtype, [&](const Coords& at) {
    const Expr total = Group(op, scores, last, at).log_sum_exp();
    return select(total == -kInfinity, 0.0, exp(scores(at) - total));
  });
  return op.builder().product(
      {shape.batch, {shape.queries}, {shape.features}, {shape.keys}}, dtype, dtype,
      [&](const Coords& batch, const Coords& row, const Coords& k) { return shares(join({batch, row, k})); },
      [&](const Coords& batch, const Coords& column, const Coords& k) {
        return value(batch, k[0], column[0]);
      });
}

Tensor attend(Context& op, const AttentionInputs& inputs) {
  const auto& [query, key, value, first_position] = inputs;
  for (const Tensor* tensor : {&query, &key, &value}) {
    require_rank(*tensor, 2, ir::kMaxRank, "each of query, key and value");
    require_floating(*tensor, "each of query, key and value");
  }
  for (const char* name : {"dropout_p", "drpout_p"}) {
    if (op.has(name) && op.real(name) != 0)
      fail(ErrorKind::Unsupported, "dropout is random; call eval() on the model");
  }
  const Index& queries = query.sizes[query.rank() - 2];
  const Index& keys = key.sizes[key.rank() - 2];
  require_equal(op, key.sizes.back(), query.sizes.back(), "the key's last size");
  require_equal(op, value.sizes[value.rank() - 2], keys, "the value's length");

  const Index group = heads_per_group(op, inputs);
  const bool grouped = !group.is(1);
  Sizes shared = before_last(query.sizes, 2);
  if (grouped) shared.back() = key.sizes[key.rank() - 3];
  shared = broadcast(op, shared, broadcast(op, before_last(key.sizes, 2), before_last(value.sizes, 2)));
  Sizes heads = shared;
  if (grouped) heads.back() = query.sizes[query.rank() - 3];
  if (grouped) require_equal(op, shared.back() * group, heads.back(), "the number of query heads");
  if (op.has("attn_mask"))
    require_broadcastable(op, op.tensor("attn_mask").sizes, join({heads, {queries, keys}}), "the mask");

  const auto head_of = [&](const Coords& batch) {
    return grouped ? join({before_last(batch, 2), {batch[batch.size() - 2] * group + batch.back()}}) : batch;
  };
  const auto read_query = [&](const Coords& batch, const Index& row, const Index& feature) {
    return element_of(op, inputs.query, join({head_of(batch), {row, feature}}));
  };
  const auto read_shared = [&](const Tensor& tensor) {
    return [&](const Coords& batch, const Index& row, const Index& feature) {
      return element_of(op, tensor, join({before_last(batch, grouped ? 1 : 0), {row, feature}}));
    };
  };
  const auto score = [&](const Expr& product, const Coords& batch, const Index& row, const Index& column) {
    return attention_score(op, inputs, product, join({head_of(batch), {row, column}}));
  };
  const ir::AttentionShape shape{grouped ? join({shared, {group}}) : shared, queries, keys,
                                 query.sizes.back(), value.sizes.back()};
  const Tensor result =
      query.dtype == DType::Float64
          ? attend_in_steps(op, shape, query.dtype, read_query, read_shared(key), read_shared(value), score)
          : op.builder().attention(shape, query.dtype, read_query, read_shared(key), read_shared(value),
                                   score);
  return op.reshape(result, join({heads, {queries, value.sizes.back()}}));
}

Value lower_attention(Context& op) {
  const Tensor result =
      attend(op, {op.input(), std::get<Tensor>(op.values()[1]), std::get<Tensor>(op.values()[2])});
  if (!op.is_named("flash")) return result;
  // The second result serves only the backward pass.
  return Values{result, filled(op, before_last(result.sizes, 1), ir::register_type(result.dtype), 0)};
}

// ExecuTorch's caches have sizes (batch, positions, heads, features).

/// Checked on the host, so that an overflow is found before anything is written.
void require_in_cache(Context& op, const Tensor& cache, const Index& count) {
  require_rank(cache, 4, 4, "the cache");
  const Index& start = op.index("start_pos");
  if (op.holds(start >= 0) && op.holds(start <= cache.sizes[1] - count)) return;
  fail(ErrorKind::IndexOutOfRange, "{} positions from {} do not fit in a cache of {}", op.hint(count),
       op.hint(start), op.hint(cache.sizes[1]));
}

Tensor update_cache(Context& op, std::string_view name, const Tensor& update) {
  const Tensor& cache = op.tensor(name);
  const std::optional<Tensor> slots = op.optional_tensor("indices");
  require_rank(update, 4, 4, "the new entries");
  require_rank(cache, 4, 4, "the cache");
  require_sizes(op, update, replaced(cache.sizes, 1, update.sizes[1]), "the new entries");
  if (slots) {
    require_integer(*slots, "the indices");
    require_sizes(op, *slots, head(update.sizes, 2), "the indices");
  } else {
    require_in_cache(op, cache, update.sizes[1]);
  }
  const Tensor updated = op.builder().scatter(cache, update.sizes, 0, [&](const Coords& at, const Tensor&) {
    const Index slot =
        slots ? ir::checked_index((*slots)(head(at, 2)), cache.sizes[1]) : op.index("start_pos") + at[1];
    return ir::Write{replaced(at, 1, slot), update(at)};
  });
  op.mutate(name, updated);
  return updated;
}

/// The result is a placeholder, as in ExecuTorch.
Value lower_update_cache(Context& op) {
  return filled(op, {1}, update_cache(op, "cache", op.input()).dtype, false);
}

/// Reads only the filled part of the cache, unless a mask says which slots count.
Tensor attend_to_cache(Context& op, const Tensor& query, const Tensor& key_cache, const Tensor& value_cache) {
  require_rank(query, 4, 4, "the query");
  require_rank(key_cache, 4, 4, "the key cache");
  require_sizes(op, value_cache, key_cache.sizes, "the value cache");
  Index length = op.index("start_pos") + query.sizes[1];
  if (const std::optional<Tensor> mask = op.optional_tensor("attn_mask")) {
    require_rank(*mask, 2, 4, "the mask");
    length = mask->sizes.back();
    require(op.holds(length <= key_cache.sizes[1]), "the mask is longer than the cache");
  } else {
    require_in_cache(op, key_cache, query.sizes[1]);
  }
  const auto filled_part = [&](const Tensor& cache) {
    return move_dim(op, narrow(op, cache, 1, 0, length), 2, 1);
  };
  const AttentionInputs inputs{move_dim(op, query, 2, 1), filled_part(key_cache), filled_part(value_cache),
                               saturated(op.index("start_pos"))};
  return move_dim(op, attend(op, inputs), 1, 2);
}

Value lower_cached_attention(Context& op) {
  return attend_to_cache(op, op.input(), op.tensor("key"), op.tensor("value"));
}

/// Each row of features has a scale and a zero point.
Value lower_quantised_attention(Context& op) {
  const int position_dim = op.flag("is_seq_at_dim_2") ? 2 : 1;
  const auto real = [&](const std::string& name) {
    const Tensor& integers = op.tensor(name);
    require_rank(integers, 4, 4, name);
    const Affine affine =
        blockwise(op, integers.sizes, {1, 1, 1, integers.sizes[3]}, op.tensor(name.substr(0, 1) + "_scales"),
                  op.value(name.substr(0, 1) + "_zero_points"));
    return move_dim(op, dequantise(op, integers, affine, DType::Float32), position_dim, 1);
  };
  require(op.has("q_scales") && op.has("k_scales") && op.has("v_scales"),
          "needs the scales of query, key and value");
  const Tensor query = real("query");
  const Tensor keys = real("key");
  return move_dim(op, attend_to_cache(op, query, keys, real("value")), 1, position_dim);
}

Value lower_update_and_attend(Context& op) {
  const Tensor keys = update_cache(op, "key_cache", op.tensor("key"));
  const Tensor values = update_cache(op, "value_cache", op.tensor("value"));
  return attend_to_cache(op, op.input(), keys, values);
}

// Rotary embeddings

/// Turns the pairs (2i, 2i + 1) of the last dimension. `angle_at` gives the cosine and sine for a pair.
Tensor rotate_pairs(Context& op, const Tensor& x,
                    FunctionRef<std::pair<Expr, Expr>(const Coords&)> angle_at) {
  require(op.holds(x.sizes.back() % 2 == 0), "the last size must be even");
  const int last = x.rank() - 1;
  return op.map(x.sizes, x.dtype, [&](const Coords& at) {
    const auto [cosine, sine] = angle_at(replaced(at, last, at[last] / 2));
    const Expr partner = x(replaced(at, last, at[last] / 2 * 2 + 1 - at[last] % 2));
    return x(at) * cosine + select(at[last] % 2 == 0, -partner, partner) * sine;
  });
}

Value lower_rotary(Context& op) {
  const auto rotate = [&](const Tensor& x) {
    require_rank(x, 4, 4, "the query and key");
    const auto table = [&](std::string_view name) {
      const Tensor& given = op.tensor(name);
      require_rank(given, 2, 3, name);
      const Tensor with_heads = given.rank() == 2 ? unsqueezed(op, given, 1) : given;
      require_broadcastable(op, with_heads.sizes, replaced(x.sizes, 3, x.sizes[3] / 2), name);
      return with_heads;
    };
    const Tensor cosines = table("freqs_cos");
    const Tensor sines = table("freqs_sin");
    return rotate_pairs(op, x, [&](const Coords& at) {
      return std::pair(element_of(op, cosines, at), element_of(op, sines, at));
    });
  };
  return Values{rotate(op.tensor("xq")), rotate(op.tensor("xk"))};
}

Value lower_rotary_interleaved(Context& op) {
  const Tensor& x = op.input();
  require_rank(x, 3, 3, "the input");
  const Tensor table = op.reshape(op.tensor("freqs_cis"), {x.sizes[1], x.sizes[2] / 2, 2});
  return rotate_pairs(
      op, x, [&](const Coords& at) { return std::pair(table({at[1], at[2], 0}), table({at[1], at[2], 1})); });
}

/// Pairs each feature of the first half of the rotated part with one of the second half.
Value lower_rotary_halves(Context& op) {
  const Tensor& cosines = op.tensor("freqs_cos");
  const Tensor& sines = op.tensor("freqs_sin");
  require_rank(cosines, 2, 2, "freqs_cos");
  require_sizes(op, sines, cosines.sizes, "freqs_sin");
  const Index& start = op.index("start_pos");
  const Index& width = cosines.sizes[1];
  const auto rotate = [&](const Tensor& x) {
    require_rank(x, 4, 4, "the query and key");
    require(op.holds(width > 0) && op.holds(width % 2 == 0) && op.holds(width <= x.sizes[3]),
            "cannot rotate {} of {} features", op.hint(width), op.hint(x.sizes[3]));
    if (op.holds(start < 0) || op.holds(start > cosines.sizes[0] - x.sizes[1])) {
      fail(ErrorKind::IndexOutOfRange, "{} positions from {} do not fit in a table of {}",
           op.hint(x.sizes[1]), op.hint(start), op.hint(cosines.sizes[0]));
    }
    return op.map(x.sizes, x.dtype, [&](const Coords& at) {
      const Coords angle = {start + at[1], at[3]};
      const Expr partner = x(replaced(at, 3, (at[3] + width / 2) % width));
      return branch(at[3] < width,
                    x(at) * cosines(angle) + select(at[3] < width / 2, -partner, partner) * sines(angle),
                    x(at));
    });
  };
  return Values{rotate(op.tensor("xq")), rotate(op.tensor("xk"))};
}

// ExecuTorch's schemas spell dropout "drpout".
constexpr Operator kAttention[] = {
    {"scaled_dot_product_attention",
     "Tensor query, Tensor key, Tensor value, Tensor? attn_mask=None, float dropout_p=0.0, bool "
     "is_causal=False, "
     "float? scale=None, bool enable_gqa=False",
     lower_attention},
    {"_scaled_dot_product_flash_attention_for_cpu",
     "Tensor query, Tensor key, Tensor value, float dropout_p=0.0, bool is_causal=False, Tensor? "
     "attn_mask=None, "
     "float? scale=None",
     lower_attention},
    {"et_vk::sdpa", "Tensor q, Tensor k, Tensor v, Tensor? attn_mask=None, float? scale=None",
     lower_attention},
    {"llama::custom_sdpa",
     "Tensor query, Tensor key, Tensor value, int start_pos, Tensor? attn_mask=None, float? drpout_p=None, "
     "bool? is_causal=None, float? scale=None",
     lower_cached_attention},
    {"llama::custom_quantized_sdpa",
     "Tensor query, Tensor key, Tensor value, int start_pos, Tensor? attn_mask=None, float drpout_p=0.0, "
     "bool is_causal=False, float? scale=None, Tensor? q_zero_points=None, Tensor? q_scales=None, "
     "Tensor? k_zero_points=None, Tensor? k_scales=None, Tensor? v_zero_points=None, Tensor? v_scales=None, "
     "bool is_seq_at_dim_2=False",
     lower_quantised_attention},
    {"llama::sdpa_with_kv_cache ::sdpa_with_kv_cache",
     "Tensor query, Tensor key, Tensor value, Tensor key_cache, Tensor value_cache, int start_pos, Any "
     "seq_len, "
     "Tensor? attn_mask=None, float? drpout_p=None, bool? is_causal=None, float? scale=None",
     lower_update_and_attend},
    {"llama::update_cache ::update_cache", "Tensor value, Tensor cache, int start_pos", lower_update_cache},
    {"llama::update_cache_with_indices", "Tensor value, Tensor cache, int start_pos, Tensor indices",
     lower_update_cache},
    {"et_vk::apply_rotary_emb", "Tensor xq, Tensor xk, Tensor freqs_cos, Tensor freqs_sin", lower_rotary},
    {"et_vk::apply_rotary_emb_hf", "Tensor xq, Tensor xk, Tensor freqs_cos, Tensor freqs_sin, int start_pos",
     lower_rotary_halves},
    {"et_vk::apply_rotary_emb_interleaved", "Tensor x, Tensor freqs_cis", lower_rotary_interleaved},
};

}  // namespace

Operators attention_operators() { return kAttention; }

}  // namespace pumice::ops
