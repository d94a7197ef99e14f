// Operators that write into a copy of a tensor. Where writes meet at one element the last wins, as on
// PyTorch's CPU, and sums are taken in a fixed order, so every run gives the same bits.
#include <algorithm>
#include <array>

#include "ir/expr_node.h"
#include "ops/indexing.h"
#include "ops/layers.h"
#include "ops/math.h"
#include "ops/row_order.h"
#include "ops/row_scans.h"
#include "ops/rows.h"
#include "ops/slices.h"
#include "ops/table.h"

namespace pumice::ops {
namespace {

/// Up to this many replacing writes, or accumulating ones, are simply made one after another.
constexpr int kFewReplacements = 16;
constexpr int kFewAccumulations = 128;
/// Up to this many are compared in pairs to find which are overwritten. More are sorted by their target.
constexpr int kComparedWrites = 2048;

/// `count` writes for each lane. Lanes never write the same element.
struct Writes {
  Sizes lanes;
  Index count;
  FunctionRef<Coords(const Coords& lane, const Index& number)> target;
  FunctionRef<Expr(const Coords& lane, const Index& number)> value;
  /// Equal within a row where the targets are. It broadcasts to the lanes and the count.
  Tensor keys;
};

ir::Write planned_write(const Tensor& written, const Coords& target, const Expr& given,
                        std::optional<Reduction> reduction, const Expr& condition = {}) {
  const Expr value = computed_as(given, written.dtype);
  return {target, reduction ? ir::combine(*reduction, written(target), value) : value, condition};
}

/// Marks the last occurrence of each key in its row.
Tensor last_occurrences(Context& op, const Tensor& keys) {
  const int last = keys.rank() - 1;
  return op.map(keys.sizes, DType::Bool, [&](const Coords& at) {
    return op.reduce(Reduction::Minimum, {keys.sizes[last]}, [&](const Coords& other) {
      return Expr(other[0] <= at[last]) | (keys(replaced(at, last, other[0])) != keys(at));
    });
  });
}

/// Sorting brings the writes to one element together. The last of them writes for all, so none collide.
Tensor write_sorted(Context& op, const Tensor& base, const Writes& writes,
                    std::optional<Reduction> reduction) {
  const Sizes domain = join({writes.lanes, {writes.count}});
  // Narrow keys sort faster, and those that do not fit are out of range either way.
  const Tensor narrow_keys = op.map(writes.keys.sizes, DType::Int32,
                                    [&](const Coords& at) { return clamp(writes.keys(at), -1, INT32_MAX); });
  const Tensor order = sorting_order(op, narrow_keys, false);
  const Tensor keys = op.map(order.sizes, DType::Int32,
                             [&](const Coords& at) { return take_from_row(narrow_keys, order, at); });
  const auto number_at = [&](const Coords& at) {
    return ir::checked_index(element_of(op, order, at), writes.count);
  };
  Tensor values = op.map(domain, ir::register_type(base.dtype), [&](const Coords& at) {
    return computed_as(writes.value(before_last(at, 1), number_at(at)), base.dtype);
  });
  if (reduction) values = scan_rows(op, values, *reduction, keys);
  return op.builder().scatter(base, domain, 0, [&](const Coords& at, const Tensor& written) {
    const Coords next = join({before_last(at, 1), {min(at.back() + 1, writes.count - 1)}});
    const Expr is_last =
        Expr(at.back() == writes.count - 1) | (element_of(op, keys, next) != element_of(op, keys, at));
    return planned_write(written, writes.target(before_last(at, 1), number_at(at)), values(at), reduction,
                         is_last);
  });
}

Tensor write_all(Context& op, const Tensor& base, const Writes& writes, std::optional<Reduction> reduction) {
  const Sizes domain = join({writes.lanes, {writes.count}});
  if (is_empty(op, domain)) return base;
  const bool in_order = op.bound(writes.count) <= (reduction ? kFewAccumulations : kFewReplacements);
  if (!in_order && (reduction || op.bound(writes.count) > kComparedWrites))
    return write_sorted(op, base, writes, reduction);
  const Value survivors = in_order ? Value(true) : last_occurrences(op, writes.keys);
  return op.builder().scatter(base, domain, in_order ? 1 : 0, [&](const Coords& at, const Tensor& written) {
    const Coords lane = before_last(at, 1);
    return planned_write(written, writes.target(lane, at.back()), writes.value(lane, at.back()), reduction,
                         element_of(op, survivors, at));
  });
}

/// Writes value(at) at `at` with its coordinate `dim` replaced by the index, which broadcasts to `domain`.
Tensor write_along(Context& op, const Tensor& base, int dim, const Tensor& index, const Sizes& domain,
                   ir::Element value, std::optional<Reduction> reduction) {
  require_indexable(op, base.sizes[dim], domain);
  // Positions in a cache are checked on the host, so that an overflow is found before anything is written.
  const bool may_be_run = !reduction && !is_empty(op, domain) && ir::identical(index.sizes[dim], domain[dim]);
  if (const std::optional<Index> start = may_be_run ? op.builder().start_of_run(index, dim) : std::nullopt) {
    if (op.holds(*start < 0) || op.holds(*start > base.sizes[dim] - domain[dim])) {
      fail(ErrorKind::IndexOutOfRange, "{} indices from {} are out of range for a size of {}",
           op.hint(domain[dim]), op.hint(*start), op.hint(base.sizes[dim]));
    }
    return op.builder().scatter(base, domain, 0, [&](const Coords& at, const Tensor&) {
      return ir::Write{replaced(at, dim, *start + at[dim]), computed_as(value(at), base.dtype)};
    });
  }
  const auto target = [&](const Coords& lane, const Index& number) {
    return inserted(lane, dim,
                    ir::checked_index(element_of(op, index, inserted(lane, dim, number)), base.sizes[dim]));
  };
  const auto written = [&](const Coords& lane, const Index& number) {
    return value(inserted(lane, dim, number));
  };
  return write_all(
      op, base,
      {removed(domain, dim), domain[dim], target, written, move_dim(op, index, dim, index.rank() - 1)},
      reduction);
}

std::optional<Reduction> named_reduction(std::string_view name) {
  if (name.empty()) return std::nullopt;
  if (name == "sum" || name == "add" || name == "mean") return Reduction::Sum;
  if (name == "prod" || name == "multiply") return Reduction::Product;
  require(name == "amax" || name == "amin", "the reduction '{}' is unknown", name);
  return name == "amax" ? Reduction::Maximum : Reduction::Minimum;
}

/// As write_along, with the reductions of scatter_reduce. Without `include_self`, written elements start
/// afresh.
Tensor reduce_along(Context& op, const Tensor& base, int dim, const Tensor& index, const Sizes& domain,
                    ir::Element value, std::string_view name, bool include_self) {
  const std::optional<Reduction> reduction = named_reduction(name);
  if (!reduction || (include_self && name != "mean"))
    return write_along(op, base, dim, index, domain, value, reduction);
  const DType wide = ir::register_type(base.dtype);
  const Tensor start = include_self ? convert(op, base, wide)
                                    : filled(op, base.sizes, wide, ir::identity_of(*reduction, wide));
  const Tensor totals = write_along(op, start, dim, index, domain, value, reduction);
  const Tensor counts = write_along(
      op, filled(op, base.sizes, DType::Int32, include_self), dim, index, domain,
      [](const Coords&) { return Expr(1); }, Reduction::Sum);
  return op.map(base.sizes, base.dtype, [&](const Coords& at) {
    const Expr count = cast(counts(at), wide);
    const Expr mean = is_floating(wide) ? totals(at) / count : floor_divide(totals(at), count);
    return select(counts(at) == 0, base(at), name == "mean" ? mean : totals(at));
  });
}

/// Finishes scatter and index_add with their relatives, whose names and arguments choose the reduction.
Tensor scattered(Context& op, const Tensor& index, const Sizes& domain, ir::Element value) {
  const Tensor base = at_least_1d(op, op.input());
  const Tensor result = reduce_along(op, base, op.dim("dim", base.rank()), index, domain, value,
                                     op.is_named("add") ? "sum" : op.text("reduce"),
                                     !op.has("include_self") || op.flag("include_self"));
  return op.reshape(result, op.input().sizes);
}

Value lower_scatter(Context& op) {
  const Tensor index = at_least_1d(op, op.tensor("index"));
  if (is_empty(op, index.sizes)) return op.input();
  require_index_fits(op, index, at_least_1d(op, op.input()), op.dim("dim", op.input().rank()), "the input");
  if (!op.has("src"))
    return scattered(op, index, index.sizes,
                     [&](const Coords&) { return element_of(op, op.value("value")); });
  const Tensor source = at_least_1d(op, op.tensor("src"));
  require_index_fits(op, index, source, -1, "the source");
  return scattered(op, index, index.sizes, source);
}

Value lower_index_write(Context& op) {
  const Sizes sizes = at_least_1d(op, op.input()).sizes;
  const int dim = op.dim("dim", op.input().rank());
  require_rank(op.tensor("index"), 0, 1, "the index");
  require_integer(op.tensor("index"), "the index");
  const Tensor positions = flattened(op, op.tensor("index"));
  const Sizes domain = replaced(sizes, dim, positions.sizes[0]);
  const Tensor index =
      op.map(replaced(Sizes(sizes.size(), 1), dim, domain[dim]), positions.dtype, [&](const Coords& at) {
        const Expr position = positions({at[dim]});
        return op.name() == "index_fill" ? select(position < 0, position + Expr(sizes[dim]), position)
                                         : position;
      });
  const Value source = op.has("source") ? at_least_1d(op, op.tensor("source")) : op.value("value");
  if (op.has("source")) require_sizes(op, std::get<Tensor>(source), domain, "the source");
  require_broadcastable(op, sizes_of(source), domain, "the value");
  return scattered(op, index, domain, [&](const Coords& at) {
    const Expr value = element_of(op, source, at);
    return op.has("alpha") ? value * computed_as(element_of(op, op.value("alpha")), op.input().dtype) : value;
  });
}

/// PyTorch drops leading dimensions of size 1 from a value with too many.
Tensor values_for(Context& op, int rank) {
  Tensor values = op.tensor("values");
  while (values.rank() > rank && op.holds(values.sizes[0] == 1))
    values = op.reshape(values, after(values.sizes, 1));
  return values;
}

/// x[..., mask] = values, where the mask covers the dimensions from `first`. Its count is never needed.
Tensor put_under_mask(Context& op, const Tensor& mask, int first) {
  const Tensor& x = op.input();
  const int end = first + mask.rank();
  require(end <= x.rank(), "the mask has too many dimensions");
  require_sizes(op, mask, after(head(x.sizes, end), first), "the mask");
  const int trailing = x.rank() - end;
  const Tensor values = values_for(op, first + 1 + trailing);
  const Index count = values.rank() > trailing ? values.sizes[values.rank() - 1 - trailing] : 1;
  require_broadcastable(op, values.sizes, join({head(x.sizes, first), {count}, after(x.sizes, end)}),
                        "values");
  const Tensor totals = running_count(op, mask);
  return op.map(x.sizes, x.dtype, [&](const Coords& at) {
    const Coords point = after(head(at, end), first);
    const Index number =
        op.holds(count == 1) ? 0 : ir::checked_index(totals({ir::flatten(point, mask.sizes)}) - 1, count);
    const Expr value =
        computed_as(element_of(op, values, join({head(at, first), {number}, after(at, end)})), x.dtype);
    return branch(mask(point), op.flag("accumulate") ? x(at) + value : value, x(at));
  });
}

Value lower_index_put(Context& op) {
  const Tensor& x = op.input();
  const auto& indices = std::get<Values>(op.value("indices"));
  const auto is_given = [](const Value& index) { return index.index() != 0; };
  const auto first = std::ranges::find_if(indices, is_given);
  if (std::ranges::count_if(indices, is_given) == 1 && is_mask(std::get<Tensor>(*first))) {
    return put_under_mask(op, std::get<Tensor>(*first), static_cast<int>(first - indices.begin()));
  }
  const AdvancedIndex index(op);
  const Sizes selection = index.arranged(index.kept(), index.shape());
  const Tensor values = values_for(op, static_cast<int>(selection.size()));
  require_broadcastable(op, values.sizes, selection, "values");
  if (is_empty(op, selection)) return x;
  const auto place = [&](const Coords& lane, const Index& number) {
    return index.arranged(lane, ir::unflatten(number, index.shape()));
  };
  const auto target = [&](const Coords& lane, const Index& number) {
    return index.source(place(lane, number));
  };
  const auto value = [&](const Coords& lane, const Index& number) {
    return element_of(op, values, place(lane, number));
  };
  const Tensor keys = op.map({ir::product(index.shape())}, DType::Int32, [&](const Coords& at) {
    return Expr(ir::flatten(target(Coords(index.kept().size()), at[0]), x.sizes));
  });
  return write_all(op, x, {index.kept(), keys.sizes[0], target, value, keys},
                   op.flag("accumulate") ? std::optional(Reduction::Sum) : std::nullopt);
}

Tensor overwritten(Context& op, const Tensor& source, FunctionRef<Coords(const Coords&)> target) {
  return op.builder().scatter(op.input(), source.sizes, 0, [&](const Coords& at, const Tensor&) {
    return ir::Write{target(at), source(at)};
  });
}

Tensor with_slice(Context& op, const Slice& slice, const Tensor& given) {
  const Tensor& x = op.input();
  require_sizes(op, given, slice.sizes(x), "the source");
  const Tensor source = convert(op, given, x.dtype);
  if (op.holds(slice.length == x.sizes[slice.dim])) return source;
  // State is updated in place. Anything else is better left to fuse with its neighbours.
  if (op.builder().graph()[x.id].role == ir::Role::Resident) {
    return overwritten(op, source, [&](const Coords& at) { return slice.source(at); });
  }
  return op.map(x.sizes, x.dtype, [&](const Coords& at) {
    const Index offset = at[slice.dim] - slice.start;
    return branch(within(offset / slice.step, slice.length) & (offset % slice.step == 0),
                  source(replaced(at, slice.dim, offset / slice.step)), x(at));
  });
}

Value lower_slice_scatter(Context& op) { return with_slice(op, read_slice(op), op.tensor("src")); }

Value lower_select_scatter(Context& op) {
  const Slice slice = read_selection(op);
  require_sizes(op, op.tensor("src"), removed(op.input().sizes, slice.dim), "the source");
  return with_slice(op, slice, unsqueezed(op, op.tensor("src"), slice.dim));
}

Value lower_diagonal_scatter(Context& op) {
  const Diagonal diagonal = read_diagonal(op);
  require_sizes(op, op.tensor("src"), diagonal.sizes, "the source");
  return overwritten(op, op.tensor("src"), [&](const Coords& at) { return diagonal.source(at); });
}

Value lower_as_strided_scatter(Context& op) {
  const Strided strided = read_strided(op);
  require_sizes(op, op.tensor("src"), strided.sizes, "the source");
  return overwritten(op, op.tensor("src"),
                     [&](const Coords& at) { return ir::unflatten(strided.address(at), op.input().sizes); });
}

/// Only the first result has a meaning outside training. The others have PyTorch's sizes.
Value lower_embedding_bag(Context& op) {
  const Tensor& ids = op.tensor("indices");
  const Tensor& offsets = op.tensor("offsets");
  require_rank(ids, 1, 1, "the indices");
  require_rank(offsets, 1, 1, "the offsets");
  require_integer(offsets, "the offsets");
  const std::int64_t mode = op.integer("mode");
  require(mode >= 0 && mode <= 2, "mode {} is unknown", mode);
  const Tensor rows = embedding(op, op.input(), ids);
  const std::optional<Tensor> weights = channel_vector(op, "per_sample_weights", ids.sizes[0]);
  const Index bags = offsets.sizes[0] - (op.flag("include_last_offset") ? 1 : 0);
  // Only the public operator counts a negative padding_idx from the end.
  Index padding = op.has("padding_idx") ? saturated(op.index("padding_idx")) : -1;
  if (op.has("padding_idx") && op.name() == "embedding_bag" && op.holds(padding < 0))
    padding = padding + op.input().sizes[0];
  // Padding entries go to one more bag, which is dropped.
  const Tensor bag_of = op.map({ids.sizes[0], 1}, DType::Int64, [&](const Coords& at) {
    const Expr bag = count_passing(op, bags, [&](const Index& i) { return offsets({i}) <= Expr(at[0]); }) - 1;
    return select((bag < 0) | (ids({at[0]}) == Expr(padding)), Expr(bags), bag);
  });
  // Only these cases of PyTorch's stop summing at the last offset. Its means still count the indices past it.
  const bool stops =
      op.flag("include_last_offset") && mode != 2 && rows.dtype != DType::Float64 && op.holds(padding < 0);
  const auto term = [&](const Coords& at) {
    const Expr value = weights ? rows(at) * (*weights)({at[0]}) : rows(at);
    return stops ? ir::branch(Expr(at[0]) < offsets({bags}), value, 0) : value;
  };
  const Tensor reduced = reduce_along(op, filled(op, {bags + 1, rows.sizes[1]}, rows.dtype, 0), 0, bag_of,
                                      rows.sizes, term, std::array{"sum", "mean", "amax"}[mode], mode == 0);
  const Tensor result = narrow(op, reduced, 0, 0, bags);
  return Values{result, flattened(op, bag_of), filled(op, {bags}, DType::Int64, 0),
                filled(op, mode == 2 ? result.sizes : Sizes{bags}, DType::Int64, 0)};
}

constexpr Operator kScatter[] = {
    {"scatter.src scatter.reduce scatter_add scatter_reduce.two",
     "Tensor self, int dim, Tensor index, Tensor src, str? reduce=None, bool include_self=True",
     lower_scatter},
    {"scatter.value scatter.value_reduce",
     "Tensor self, int dim, Tensor index, Scalar value, str? reduce=None", lower_scatter},
    {"index_copy index_reduce",
     "Tensor self, int dim, Tensor index, Tensor source, str? reduce=None, bool include_self=True",
     lower_index_write},
    {"index_add", "Tensor self, int dim, Tensor index, Tensor source, Scalar alpha=1", lower_index_write},
    {"index_fill.int_Scalar index_fill.int_Tensor", "Tensor self, int dim, Tensor index, Operand value",
     lower_index_write},
    {"index_put _unsafe_index_put", "Tensor self, Tensor?[] indices, Tensor values, bool accumulate=False",
     lower_index_put},
    {"slice_scatter", "Tensor self, Tensor src, int dim=0, int? start=None, int? end=None, int step=1",
     lower_slice_scatter},
    {"select_scatter", "Tensor self, Tensor src, int dim, int index", lower_select_scatter},
    {"diagonal_scatter", "Tensor self, Tensor src, int offset=0, int dim1=0, int dim2=1",
     lower_diagonal_scatter},
    {"as_strided_scatter", "Tensor self, Tensor src, int[] size, int[] stride, int? storage_offset=None",
     lower_as_strided_scatter},
    {"_embedding_bag _embedding_bag_forward_only embedding_bag embedding_bag.padding_idx",
     "Tensor weight, Tensor indices, Tensor offsets, bool scale_grad_by_freq=False, int mode=0, bool "
     "sparse=False, "
     "Tensor? per_sample_weights=None, bool include_last_offset=False, int? padding_idx=None",
     lower_embedding_bag},
};

}  // namespace

Operators scatter_operators() { return kScatter; }

}  // namespace pumice::ops
