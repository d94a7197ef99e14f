#pragma once

#include <map>

#include "formats/method_builder.h"
#include "formats/pt2/json.h"

namespace pumice::formats {

/// Reads the nodes of one graph of a .pt2 into a method. Subgraphs become part of the same method.
class GraphReader {
 public:
  GraphReader(MethodBuilder& builder, const Json& graph, int depth = 0);

  /// Appends the nodes, given a slot for each input of the graph. Returns a slot for each output.
  std::vector<Slot> append(const std::vector<Slot>& inputs);

  /// Adds a literal, or finds a named value.
  Slot read_argument(const Json& argument);
  /// The name in an argument that is one tensor or one symbolic number; otherwise null.
  static const std::string* name_in(const Json& argument);
  /// The dtype, sizes and strides of the tensor of that name.
  const Json& meta_of(const std::string& name) const { return graph_.at("tensor_values").at(name); }

 private:
  Slot read_tagged(std::string_view tag, const Json& value);
  Slot named(const std::string& name) const;
  void append_node(const Json& node);
  /// Makes a call of `as_strided` read the storage that its argument lies in.
  void read_from_storage(Call& call);
  /// Adds a variable for each result of the node, lists flattened, and binds their names.
  std::vector<Slot> declare_results(const Json& node);

  // Higher-order operators, in higher_order.cpp.
  void append_higher_order(std::string_view name, const Json& node);
  std::vector<Slot> append_subgraph(const Json& argument, const std::vector<Slot>& inputs);
  std::vector<Slot> read_operands(std::span<const Json> inputs);
  void move_all(const std::vector<Slot>& from, std::span<const Slot> to);
  /// A subgraph that always runs, such as one under `no_grad`. The positions are among the inputs of the
  /// node.
  void append_region(const Json& node, std::size_t graph, std::size_t first_operand,
                     const std::vector<Slot>& results);
  void append_cond(std::span<const Json> inputs, const std::vector<Slot>& results);
  void append_while(std::span<const Json> inputs, const std::vector<Slot>& results);
  void append_scan(const Json& body, const std::vector<Slot>& initial, const std::vector<Slot>& scanned,
                   const std::vector<Slot>& extra, const std::vector<Slot>& results);

  MethodBuilder& builder_;
  const Json& graph_;
  int depth_;
  std::map<std::string_view, Slot> names_;
  std::map<Slot, const Json*> metas_;
};

}  // namespace pumice::formats
