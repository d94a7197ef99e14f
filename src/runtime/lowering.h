#pragma once

#include <functional>

#include "ir/builder.h"
#include "runtime/trace.h"

namespace pumice::runtime {

/// How large the sizes of a plan may grow.
enum class Headroom : std::uint8_t {
  Generous,  ///< To their bounds, or without one to a multiple of their present values.
  None,      ///< Not at all: the second try, when that is past the device's memory or a limit.
};

/// Turns the steps of a program into primitives, for the sizes that its inputs have now. Tensors of the
/// program can be written, and share elements; those of the IR cannot, so each write gives a value a new IR
/// tensor.
class Lowering {
 public:
  Lowering(const Program& program, Environment& environment, const TensorFormat& default_format,
           Headroom headroom);
  Lowering(const Lowering&) = delete;
  Lowering& operator=(const Lowering&) = delete;

  /// After an error the lowering is of no further use.
  void apply(const Step& step);
  /// The two halves of applying a call, for when the values that name its results are yet to be made.
  struct Outcome {
    ops::Call call;
    ops::Lowered lowered;
  };
  Outcome lower_call(const CallStep& step);
  void bind_call(const CallStep& step, Outcome outcome);

  /// Whether any step has looked at the tensor since it was declared.
  bool is_used(ValueRef tensor) { return slot(tensor).used; }
  bool is_view(ValueRef tensor) { return slot(tensor).view >= 0 && !slot(tensor).made_by_operator; }
  const Trace& trace() const { return trace_; }

  /// Writes changed state back, and ends the lowering.
  std::pair<ir::Graph, Trace> finish() &&;

 private:
  using Look = std::function<ir::Tensor(const ir::Tensor&)>;

  /// One link of the chain that leads from a tensor to a view of it.
  struct ViewLink {
    int parent = -1;
    Look look;
    /// The chain up to here keeps every element in its row-major place.
    bool only_reshapes = false;
  };

  struct Slot {
    /// The last link of its chain, if it is a view.
    int view = -1;
    bool made_by_operator = false;
    /// Counts writes; for a view, that of its root when it last looked.
    int version = 0;
    std::vector<ValueRef> operator_views;
    bool used = false;
    ValueRef overwritten_by = {};
  };

  // lowering.cpp
  void declare(ValueRef ref);
  void declare_tensor(ValueRef ref, const DeclaredTensor& tensor);
  void assign(const AssignStep& step);
  void output(const OutputStep& step);
  ops::Value value_of(ValueRef ref);
  ops::Value value_of(const Argument& argument);
  void bind_result(ValueRef ref, const ops::Value& value);
  ir::Layout requested_layout(ValueRef ref, const ir::Tensor& tensor);
  ir::Index constant_from(const Source& source);
  ir::Index integer_from(const Source& source);
  ir::Index size_from(const Source& source, std::int64_t bound);
  std::optional<ir::Index> element_of_input(ir::TensorId input, std::int64_t address);
  Slot& slot(ValueRef ref);
  /// Sizes and dtype alone: the id may be out of date or missing.
  ir::Tensor& shape_of(ValueRef ref);

  // lowering_views.cpp
  ir::Tensor read(ValueRef ref);
  void write(ValueRef ref, const ir::Tensor& value);
  ValueRef root_of(ValueRef ref);
  ir::Tensor look_through(int link, ir::Tensor tensor);
  void link_view(ValueRef view, ValueRef base, Look look, bool only_reshapes, bool by_operator);
  void make_view(const ViewStep& step);
  void make_window(ValueRef view, ValueRef base, const ir::Sizes& sizes, std::vector<int> order,
                   std::int64_t offset);
  void link_operator_views(const CallStep& step, const Outcome& outcome);
  void detach_operator_views(ValueRef tensor);
  void claim_shared_object(ValueRef root);

  // lowering_nodes.cpp
  void add_node(std::size_t index);
  std::optional<std::array<ir::Index, 3>> run_functions(std::size_t index);
  void resize_from_node(ValueRef ref, const ir::Sizes& sizes, const Node& node);
  void add_launch(std::size_t index, std::optional<std::array<ir::Index, 3>> grid);
  ir::Layout node_layout(ValueRef ref);
  ParameterBlock parameter_block(ValueRef ref);

  const Program& program_;
  Environment& environment_;
  TensorFormat default_format_;
  Headroom headroom_;

  ir::Builder builder_;
  Trace trace_;
  std::deque<Slot> slots_;
  std::deque<ViewLink> links_;
  /// Sizes that are equal now are taken to be the same. A plan in which they differ gets a symbol for each.
  std::map<std::int64_t, std::pair<int, ir::Index>> size_symbols_;
  std::map<ir::TensorId, ValueRef> host_inputs_;
  std::map<std::pair<ir::TensorId, std::int64_t>, ir::Index> elements_;
  std::map<int, ValueRef> shared_object_holders_;
};

/// Names a call in errors, dumps and profiles.
std::string label_of(const CallStep& step);

}  // namespace pumice::runtime
