// Finds the row of the table for a name as a file spells it, and lowers a call through it.
#include "ops/operators.h"

#include <algorithm>
#include <deque>
#include <map>

#include "ops/table.h"
#include "ops/tensors.h"

namespace pumice::ops {
namespace {

struct Overload {
  std::string name;
  const Operator* entry;
  const Schema* schema;
};

/// A name in two parts: "aten.add" and "Tensor".
struct SplitName {
  std::string stem;
  std::string overload;
};

SplitName split_name(std::string_view name) {
  constexpr std::string_view kPrefix = "torch.ops.";
  if (name.starts_with(kPrefix)) name.remove_prefix(kPrefix.size());
  std::string dotted(name);
  if (const std::size_t colons = dotted.find("::"); colons != std::string::npos)
    dotted.replace(colons, 2, ".");
  const std::size_t last = dotted.rfind('.');
  if (last == std::string::npos || (last == dotted.find('.') && !dotted.ends_with(".default")))
    return {dotted, ""};
  return {dotted.substr(0, last), dotted.substr(last + 1)};
}

struct Catalogue {
  std::deque<Schema> schemas;
  std::map<std::string, std::vector<Overload>, std::less<>> stems;

  Catalogue() {
    for (const Family& family : families()) {
      for (const Operator& entry : family.operators) {
        schemas.push_back(parse_schema(entry.schema));
        for (const std::string& name : qualified_names(entry)) {
          const SplitName split = split_name(name);
          stems[split.stem].push_back(
              {split.overload.empty() ? "default" : split.overload, &entry, &schemas.back()});
        }
      }
    }
  }
};

struct Resolution {
  std::string_view stem;
  std::vector<const Overload*> candidates;
  bool in_place = false;
  bool out_spelling = false;
};

bool is_out_spelling(std::string_view overload) {
  return overload == "out" || overload.starts_with("out_") || overload.ends_with("_out") ||
         overload == "dim_max" || overload == "dim_min" || overload.starts_with("values") ||
         overload == "dim_values";
}

/// The names of `out` overloads follow no rule, so their arguments decide, as they do when no overload is
/// named.
Resolution resolve(std::string_view name) {
  static const Catalogue catalogue;
  const SplitName split = split_name(name);
  const std::string_view stem = split.stem;
  Resolution resolution;
  auto found = catalogue.stems.find(stem);
  if (found == catalogue.stems.end() && stem.ends_with("_copy")) {
    found = catalogue.stems.find(stem.substr(0, stem.rfind('_')));
  } else if (found == catalogue.stems.end() && stem.ends_with('_')) {
    found = catalogue.stems.find(stem.substr(0, stem.size() - 1));
    resolution.in_place = true;
  }
  if (found == catalogue.stems.end()) return resolution;
  resolution.stem = found->first;
  resolution.out_spelling = is_out_spelling(split.overload);
  for (const Overload& overload : found->second) {
    if (split.overload.empty() || resolution.out_spelling || overload.name == split.overload) {
      resolution.candidates.push_back(&overload);
    }
  }
  return resolution;
}

std::pair<const Overload*, Values> choose_overload(ir::Builder& builder, const Call& call,
                                                   Resolution& resolution) {
  std::stable_partition(resolution.candidates.begin(), resolution.candidates.end(),
                        [&](const Overload* overload) {
                          return arity(*overload->schema, resolution.out_spelling) == call.arguments.size();
                        });
  std::exception_ptr first_error;
  for (const Overload* overload : resolution.candidates) {
    try {
      return {overload, bind(builder, *overload->schema, call, resolution.out_spelling)};
    } catch (const Error&) {
      if (!first_error) first_error = std::current_exception();
    }
  }
  std::rethrow_exception(first_error);
}

void check_ranks(const Value& result) {
  if (const auto* list = std::get_if<Values>(&result)) std::ranges::for_each(*list, check_ranks);
  const auto* tensor = std::get_if<Tensor>(&result);
  if (tensor != nullptr && tensor->rank() > ir::kMaxRank) {
    fail(ErrorKind::Unsupported, "rank {} is above the limit of {}", tensor->rank(), ir::kMaxRank);
  }
}

Lowered lower_resolved(ir::Builder& builder, const Call& call, Resolution& resolution) {
  auto [overload, values] = choose_overload(builder, call, resolution);
  const std::string_view name = resolution.stem.substr(resolution.stem.find('.') + 1);
  Context op(builder, *overload->entry, name, *overload->schema, std::move(values), call.result_dtypes);
  Value result = overload->entry->lower(op);
  check_ranks(result);
  if (resolution.in_place) {
    require(std::holds_alternative<Tensor>(result) && std::holds_alternative<Tensor>(op.values()[0]),
            "cannot work in place");
    const Tensor changed = convert(op, std::get<Tensor>(result), op.input().dtype);
    // Operators such as unsqueeze_ change only the shape, and no memory.
    if (same_sizes(op, changed.sizes, op.input().sizes)) {
      op.mutate(op.schema()[0].name, changed);
    } else {
      require(op.holds(ir::product(changed.sizes) == ir::product(op.input().sizes)),
              "a result of sizes {} does not fit in place of {}", op.describe(changed.sizes),
              op.describe(op.input().sizes));
    }
    result = changed;
  }
  return {std::move(result), op.take_mutations()};
}

}  // namespace

std::vector<Family> families() {
  return {
      {"Elementwise", elementwise_operators()},
      {"Creation and conversion", creation_operators()},
      {"Views", view_operators()},
      {"Joining, padding and rearranging", movement_operators()},
      {"Indexing", indexing_operators()},
      {"Scattering", scatter_operators()},
      {"Reductions", reduction_operators()},
      {"Scans", scan_operators()},
      {"Sorting and searching", sorting_operators()},
      {"Softmax and normalisation", normalisation_operators()},
      {"Matrix products", matrix_operators()},
      {"Convolution", convolution_operators()},
      {"Pooling", pooling_operators()},
      {"Resampling", resampling_operators()},
      {"Recurrent layers", recurrent_operators()},
      {"Attention, caches and rotary embeddings", attention_operators()},
      {"Quantisation", quantisation_operators()},
      {"Quantised layers", quantised_layer_operators()},
      {"Sizes, scalars and assertions", scalar_operators()},
  };
}

std::vector<std::string> qualified_names(const Operator& entry) {
  std::vector<std::string> names;
  for (std::string_view rest = entry.names; !rest.empty();) {
    std::string name(rest.substr(0, rest.find(' ')));
    rest.remove_prefix(std::min(rest.size(), name.size() + 1));
    const std::size_t colons = name.find("::");
    names.push_back(colons == std::string::npos ? "aten." + name
                                                : name.replace(colons, 2, colons == 0 ? "" : "."));
  }
  return names;
}

bool is_supported(std::string_view name) { return !resolve(name).candidates.empty(); }

Lowered lower(ir::Builder& builder, const Call& call) {
  Resolution resolution = resolve(call.name);
  if (resolution.candidates.empty())
    fail(ErrorKind::Unsupported, "the operator {} is not supported", call.name);
  try {
    return lower_resolved(builder, call, resolution);
  } catch (const Error& error) {
    fail(error.kind(), "{}: {}", call.name, error.what());
  }
}

}  // namespace pumice::ops
