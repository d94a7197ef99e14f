// The members of GraphReader that turn operators with subgraphs into jumps.

#include <fmt/format.h>

#include "formats/pt2/graph_reader.h"

namespace pumice::formats {
namespace {

std::vector<Slot> joined(std::vector<Slot> first, const std::vector<Slot>& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

}  // namespace

void GraphReader::append_higher_order(std::string_view name, const Json& node) {
  const std::span<const Json> inputs = items_of(node.at("inputs"));
  const std::vector<Slot> results = declare_results(node);
  const auto operands = [&](std::size_t position) { return read_operands(inputs.subspan(position, 1)); };

  if (name == "cond" && inputs.size() == 4) {
    append_cond(inputs, results);
  } else if (name == "while_loop" && inputs.size() == 4) {
    append_while(inputs, results);
  } else if (name == "map_impl" && inputs.size() == 3) {
    append_scan(inputs[0], {}, operands(1), operands(2), results);
  } else if (name == "scan" && inputs.size() == 4) {
    append_scan(inputs[0], operands(1), operands(2), operands(3), results);
  } else if (name == "wrap_with_set_grad_enabled" && inputs.size() >= 2) {
    append_region(node, 1, 2, results);
  } else if (name == "invoke_subgraph" && inputs.size() >= 2) {
    append_region(node, 0, 2, results);
  } else if (name == "wrap_with_autocast" && inputs.size() >= 5 &&
             inputs[2].at("arg").value("as_bool", true) == false) {
    append_region(node, 4, 5, results);
  } else {
    builder_.call({.name = fmt::format("higher_order.{}", name), .arguments = {}, .results = results});
  }
}

std::vector<Slot> GraphReader::append_subgraph(const Json& argument, const std::vector<Slot>& inputs) {
  return GraphReader(builder_, argument.at("arg").at("as_graph").at("graph"), depth_ + 1).append(inputs);
}

std::vector<Slot> GraphReader::read_operands(std::span<const Json> inputs) {
  std::vector<Slot> operands;
  for (const Json& input : inputs) {
    const Slot slot = read_argument(input.at("arg"));
    const auto* list = std::get_if<List>(&builder_[slot]);
    operands = joined(std::move(operands), list != nullptr ? list->items : std::vector{slot});
  }
  return operands;
}

// All at once: a target may be the source of another move.
void GraphReader::move_all(const std::vector<Slot>& from, std::span<const Slot> to) {
  if (to.size() == 1 && to[0] == kNone) return;
  check(from.size() == to.size(), "a subgraph gives {} values where {} are expected", from.size(), to.size());
  std::vector<Slot> copies;
  for (const Slot source : from)
    builder_.move(source, copies.emplace_back(builder_.add(builder_.declared(source))));
  for (std::size_t i = 0; i < to.size(); ++i) {
    if (to[i] != kNone) builder_.move(copies[i], to[i]);
  }
}

void GraphReader::append_region(const Json& node, std::size_t graph, std::size_t first_operand,
                                const std::vector<Slot>& results) {
  const std::span<const Json> inputs = items_of(node.at("inputs"));
  const std::vector<Slot> outputs =
      append_subgraph(inputs[graph], read_operands(inputs.subspan(first_operand)));
  const Json::array_t& named_results = items_of(node.at("outputs"));
  if (outputs.size() != results.size() || outputs.size() != named_results.size())
    return move_all(outputs, results);
  // The results are the very values of the region, so that a later write through one reaches its base.
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    const std::string* result = name_in(named_results[i]);
    if (result == nullptr) {
      move_all({outputs[i]}, {&results[i], 1});
      continue;
    }
    names_[*result] = outputs[i];
    if (metas_.contains(results[i])) metas_[outputs[i]] = metas_[results[i]];
  }
}

void GraphReader::append_cond(std::span<const Json> inputs, const std::vector<Slot>& results) {
  const std::vector<Slot> operands = read_operands(inputs.subspan(3));
  const int otherwise = builder_.add_label();
  const int done = builder_.add_label();
  builder_.jump(otherwise, read_argument(inputs[0].at("arg")));
  move_all(append_subgraph(inputs[1], operands), results);
  builder_.jump(done);
  builder_.place(otherwise);
  move_all(append_subgraph(inputs[2], operands), results);
  builder_.place(done);
}

void GraphReader::append_while(std::span<const Json> inputs, const std::vector<Slot>& results) {
  const std::vector<Slot> operands = joined(results, read_operands(inputs.subspan(3)));
  const int test = builder_.add_label();
  const int done = builder_.add_label();
  move_all(read_operands(inputs.subspan(2, 1)), results);
  builder_.place(test);
  const std::vector<Slot> condition = append_subgraph(inputs[0], operands);
  check(condition.size() == 1, "the condition of a loop gives {} values", condition.size());
  builder_.jump(done, condition[0]);
  move_all(append_subgraph(inputs[1], operands), results);
  builder_.jump(test);
  builder_.place(done);
}

// The results are the carried values, and then the stacks.
void GraphReader::append_scan(const Json& body, const std::vector<Slot>& initial,
                              const std::vector<Slot>& scanned, const std::vector<Slot>& extra,
                              const std::vector<Slot>& results) {
  check(!scanned.empty() && initial.size() <= results.size(),
        "a loop has nothing to scan, or too few results");
  const auto carried_count = std::ssize(initial);
  const std::vector<Slot> carried(results.begin(), results.begin() + carried_count);
  const Slot zero = builder_.integer(0);
  const Slot count = builder_.compute("aten.sym_size.int", {scanned[0], zero}, {});
  const Slot index = builder_.number();
  builder_.move(zero, index);
  move_all(initial, carried);

  const int turn = builder_.add_label();
  builder_.place(turn);
  std::vector<Slot> operands = carried;
  for (const Slot sequence : scanned) {
    const Variable whole = builder_.declared(sequence);
    check(whole.rank > 0, "a loop scans a value that has no rows");
    operands.push_back(
        builder_.compute("aten.select_copy.int", {sequence, zero, index}, {whole.dtype, whole.rank - 1}));
  }
  const std::vector<Slot> outputs = append_subgraph(body, joined(std::move(operands), extra));
  check(outputs.size() == results.size(), "a loop's body gives {} values for {} results", outputs.size(),
        results.size());
  builder_.store_rows({results.begin() + carried_count, results.end()},
                      {outputs.begin() + carried_count, outputs.end()}, index, count);
  move_all({outputs.begin(), outputs.begin() + carried_count}, carried);
  builder_.call({"_operator.add", {index, builder_.integer(1)}, {}, {index}});
  builder_.jump(turn, builder_.compute("_operator.ge", {index, count}, {}));
}

}  // namespace pumice::formats
