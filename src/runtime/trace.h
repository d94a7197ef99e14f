#pragma once

// What one lowering of a program leaves behind, apart from its primitives.

#include "pumice/capabilities.h"
#include "runtime/program.h"

namespace pumice::runtime {

/// An integer that a lowering takes from outside the program.
struct Source {
  enum class Kind : std::uint8_t { Dimension, SymInt, Element, NodeResult };
  Kind kind = Kind::Dimension;
  int owner = 0;  ///< The index of a value, or of a node.
  std::int64_t position = 0;
};

/// Such an integer and what the lowering made of it.
struct Probe {
  enum class Use : std::uint8_t { Constant, NewSymbol, SharedSymbol };
  Source source;
  Use use = Use::Constant;
  std::int64_t value = 0;  ///< The constant, or the number of the symbol.
};

/// The sizes of each watched tensor and the value of each watched SymInt, in the order of `Node::watched`.
using NodeView = std::vector<Sizes>;

/// What a node's functions answered.
struct NodeResults {
  /// As they left it.
  NodeView view;
  /// Which entries `resize` set.
  std::vector<bool> set;
  WorkgroupSize global_size = {};

  /// All of the above as one list, in which a Source has its position.
  std::vector<std::int64_t> flat;
  /// For each position, whether it has ever changed.
  std::vector<bool> varies;
};

/// The world outside a program, as of now.
class Environment {
 public:
  virtual std::int64_t read(const Source& source) = 0;
  /// Changes whenever the sizes of an input do.
  virtual std::int64_t sizes_version() const = 0;
  /// Calls a node's functions, unless they last saw the same.
  virtual const NodeResults& resize_node(std::size_t node, const NodeView& view) = 0;
  virtual WorkgroupSize local_size(std::size_t node, const WorkgroupSize& global_size) = 0;
  virtual const Capabilities& capabilities() = 0;

 protected:
  ~Environment() = default;
};

/// A point of the lowering at which a node's functions ran.
struct Checkpoint {
  std::size_t node = 0;
  std::vector<ir::Sizes> view;
  /// How many probes and guards came before: `view` is right only if those hold.
  std::size_t probes = 0;
  std::size_t guards = 0;
};

/// A uniform buffer: the bytes of a Params value, or else integers.
struct ParameterBlock {
  ValueRef bytes = {};
  std::vector<ir::Index> integers = {};
};

struct NodeLaunch {
  std::size_t node = 0;
  /// For each of the shader's arguments, its place among the reads and then the writes of the ir::Custom.
  std::vector<std::size_t> arguments;
  std::size_t accesses = 0;
  std::vector<ParameterBlock> params;
  std::array<ir::Index, 3> groups;
};

/// A tensor whose memory a plan does not own.
struct Port {
  /// A Staging, a Destination or a resident DeclaredTensor.
  ValueRef value;
  ir::Tensor tensor;
  bool read = false;
  bool written = false;
};

struct TracedValue {
  /// After the last step. A tensor that nothing has written has sizes but no id.
  ops::Value value;
  /// For a view, the tensor that owns the elements.
  ValueRef root = {};
  bool mutated = false;
};

struct Trace {
  std::vector<TracedValue> values;
  /// Dimensions taken as constants. A model with state has hundreds, so they are checked only after a resize.
  std::vector<Probe> fixed_dimensions;
  std::vector<Probe> probes;
  std::vector<Checkpoint> checkpoints;
  std::vector<NodeLaunch> launches;
  std::vector<Port> ports;
  /// The present value of each symbol.
  std::vector<std::int64_t> symbols;
  /// Sizes depend on the data of an input, so they can change in any run.
  bool reads_elements = false;

  const TracedValue& operator[](ValueRef ref) const { return values[static_cast<std::size_t>(ref.index)]; }
  TracedValue& operator[](ValueRef ref) { return values[static_cast<std::size_t>(ref.index)]; }
  std::int64_t evaluate(const ir::Index& index) const;
  Sizes evaluate(const ir::Sizes& sizes) const;
};

/// Decides whether a trace is valid for the environment as it is now. Allocates nothing.
class TraceMatcher {
 public:
  TraceMatcher(const Trace& trace, const std::vector<ir::Condition>& guards);

  /// If it is valid, gives its symbols their new values.
  bool match(Trace& trace, Environment& environment);

 private:
  struct Guard {
    ir::Condition condition;
    int slot = 0;
  };
  struct Stop {
    std::vector<int> slots;
    NodeView view;
  };
  bool read_probes(std::span<const Probe> probes, Environment& environment);
  bool guards_hold(std::size_t begin, std::size_t end) const;

  ir::Evaluator evaluator_;
  std::vector<Guard> guards_;
  std::vector<Stop> stops_;
  std::int64_t sizes_version_ = -1;
  bool fixed_dimensions_match_ = false;
  std::vector<std::int64_t> symbols_;
};

}  // namespace pumice::runtime
