#include "formats/pt2/graph_reader.h"

#include <fmt/format.h>

#include <cmath>

#include "formats/limits.h"
#include "formats/operator_names.h"
#include "formats/pt2/tensor_meta.h"

namespace pumice::formats {
namespace {

/// The tag of the items of each kind of list.
std::string_view item_tag_of(std::string_view tag) {
  if (tag == "as_nested_tensors") return "as_tensors";
  if (tag == "as_int_lists") return "as_ints";
  if (tag == "as_float_lists") return "as_floats";
  return tag.substr(0, tag.size() - 1);
}

double real_of(const Json& value) {
  if (!value.is_string()) return value.get<double>();
  const std::string& text = string_of(value);
  check(text == "Infinity" || text == "-Infinity" || text == "NaN", "{:?} is not a number", text);
  return text == "NaN" ? NAN : text == "Infinity" ? INFINITY : -INFINITY;
}

/// The node's name, and the module that it came from.
std::string source_of(const Json& node) {
  const Json* name = optional_member(node, "name");
  const Json::array_t& outputs = items_of(node.at("outputs"));
  const std::string* result = outputs.empty() ? nullptr : GraphReader::name_in(outputs[0]);
  std::string source = name != nullptr ? string_of(*name) : result != nullptr ? *result : "";

  // Entries are "key,path,class", joined by semicolons, with the innermost module last.
  const Json* metadata = optional_member(node, "metadata");
  const Json* stack = metadata != nullptr ? optional_member(*metadata, "nn_module_stack") : nullptr;
  std::string_view path = stack != nullptr ? string_of(*stack) : std::string_view();
  path = path.substr(path.rfind(';') + 1);
  path = path.substr(path.find(',') + 1);
  path = path.substr(0, path.find(','));
  return path.empty() || path.starts_with("_empty") ? source : fmt::format("{} in {}", source, path);
}

}  // namespace

GraphReader::GraphReader(MethodBuilder& builder, const Json& graph, int depth)
    : builder_(builder), graph_(graph), depth_(depth) {
  if (depth > kMaxNesting) fail(ErrorKind::Unsupported, "subgraphs nest past the limit of {}", kMaxNesting);
}

const std::string* GraphReader::name_in(const Json& argument) {
  const Tagged tagged(argument);
  const Json* name = !tagged.value.is_object()
                         ? nullptr
                         : optional_member(tagged.value, tagged.tag == "as_tensor" ? "name" : "as_name");
  return name != nullptr ? &string_of(*name) : nullptr;
}

std::vector<Slot> GraphReader::append(const std::vector<Slot>& inputs) {
  const Json::array_t& placeholders = items_of(graph_.at("inputs"));
  check(placeholders.size() == inputs.size(), "a graph with {} inputs is given {}", placeholders.size(),
        inputs.size());
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const std::string* name = name_in(placeholders[i]);
    if (name != nullptr) names_[*name] = inputs[i];
    if (name != nullptr && Tagged(placeholders[i]).tag == "as_tensor") metas_[inputs[i]] = &meta_of(*name);
  }
  for (const Json& node : items_of(graph_.at("nodes"))) append_node(node);
  std::vector<Slot> outputs;
  for (const Json& output : items_of(graph_.at("outputs"))) outputs.push_back(read_argument(output));
  return outputs;
}

Slot GraphReader::named(const std::string& name) const {
  const auto found = names_.find(name);
  check(found != names_.end(), "the program reads {:?} before anything sets it", name);
  return found->second;
}

Slot GraphReader::read_argument(const Json& argument) {
  const Tagged tagged(argument);
  return read_tagged(tagged.tag, tagged.value);
}

Slot GraphReader::read_tagged(std::string_view tag, const Json& value) {
  if (tag == "as_tensor") return named(string_of(value.at("name")));
  if (tag == "as_name") return named(string_of(value));
  if (tag == "as_int") return builder_.integer(integer_of(value));
  if (tag == "as_float") return builder_.add(real_of(value));
  if (tag == "as_bool") return builder_.add(value.get<bool>());
  if (tag == "as_string") return builder_.add(string_of(value));
  if (tag == "as_scalar_type") return builder_.add(dtype_from_pt2(value, builder_.program()));
  if (tag == "as_none" || tag == "as_device" || tag == "as_layout" || tag == "as_memory_format") return kNone;
  if (tag == "as_sym_int" || tag == "as_sym_bool" || tag == "as_sym_float" || tag == "as_optional_tensor") {
    const Tagged inner(value);
    check(!inner.tag.starts_with("as_sym") && !inner.tag.starts_with("as_optional"), "{} holds {}", tag,
          inner.tag);
    return read_tagged(inner.tag, inner.value);
  }
  if (tag.ends_with('s') && value.is_array() && !tag.ends_with("ss")) {
    std::vector<Slot> items;
    for (const Json& item : value) items.push_back(read_tagged(item_tag_of(tag), item));
    return builder_.list(std::move(items));
  }
  builder_.program().report(fmt::format("arguments of the kind {:?} are not supported", tag));
  return kNone;
}

std::vector<Slot> GraphReader::declare_results(const Json& node) {
  std::vector<Slot> results;
  const auto declare_tensor = [&](const std::string& name) {
    const Json& meta = meta_of(name);
    const std::size_t rank = items_of(meta.at("sizes")).size();
    if (rank > kMaxRank)
      fail(ErrorKind::Unsupported, "{:?} has {} dimensions; the limit is {}", name, rank, kMaxRank);
    results.push_back(names_[name] =
                          builder_.tensor(dtype_from_pt2(meta.at("dtype"), builder_.program()), rank));
    metas_[results.back()] = &meta;
  };
  for (const Json& output : items_of(node.at("outputs"))) {
    const Tagged tagged(output);
    const std::string* name = name_in(output);
    if (tagged.tag == "as_tensors") {
      for (const Json& item : items_of(tagged.value)) declare_tensor(string_of(item.at("name")));
    } else if (name == nullptr) {
      results.push_back(kNone);
    } else if (tagged.tag == "as_tensor") {
      declare_tensor(*name);
    } else {
      results.push_back(names_[*name] = builder_.number());
    }
  }
  return results;
}

void GraphReader::read_from_storage(Call& call) {
  if (call.arguments.empty() || !metas_.contains(call.arguments[0])) return;
  const Json& meta = *metas_[call.arguments[0]];
  const bool is_scatter = stem_of(call.name) == "as_strided_scatter";
  const Slot storage =
      is_scatter || dense_dim_order(meta) ? call.arguments[0] : builder_.base_of(call.arguments[0]);
  const auto order = metas_.contains(storage) ? dense_dim_order(*metas_[storage]) : std::nullopt;
  const Json* offset = optional_member(meta.at("storage_offset"), "as_int");
  if (!order || offset == nullptr || (is_scatter && !std::ranges::is_sorted(*order))) {
    return builder_.program().report(
        fmt::format("{:?} of a tensor that is not contiguous is not supported", call.name));
  }
  if (is_scatter) return;
  call.arguments[0] = builder_.in_memory_order(storage, *order);
  if (call.arguments.size() == 4 && call.arguments[3] == kNone) call.arguments.pop_back();
  const bool has_offset =
      call.arguments.size() > 3 ||
      std::ranges::count(call.keywords, "storage_offset", &std::pair<std::string, Slot>::first) > 0;
  if (!has_offset) call.keywords.emplace_back("storage_offset", builder_.integer(integer_of(*offset)));
}

void GraphReader::append_node(const Json& node) {
  std::string_view target = string_of(node.at("target"));
  for (const std::string_view prefix : {"torch.ops.", "higher_order."}) {
    if (!target.starts_with(prefix)) break;
    target.remove_prefix(prefix.size());
    if (prefix == "higher_order.") return append_higher_order(target, node);
  }

  Call call{.name = std::string(target), .source = source_of(node)};
  for (const Json& input : items_of(node.at("inputs"))) {
    constexpr int kKeyword = 2;
    const Slot slot = read_argument(input.at("arg"));
    const Json* kind = optional_member(input, "kind");
    if (kind != nullptr && integer_of(*kind) == kKeyword) {
      builder_.program().spend(string_of(input.at("name")).size());
      call.keywords.emplace_back(string_of(input.at("name")), slot);
    } else {
      call.arguments.push_back(slot);
    }
  }
  if (stem_of(target).starts_with("as_strided")) read_from_storage(call);
  const Json::array_t& outputs = items_of(node.at("outputs"));
  const std::string* result = outputs.size() == 1 ? name_in(outputs[0]) : nullptr;
  if (is_in_place(target) && result != nullptr && !call.arguments.empty()) {
    names_[*result] = call.arguments[0];
  } else {
    call.results = declare_results(node);
  }
  builder_.call(std::move(call));
}

}  // namespace pumice::formats
