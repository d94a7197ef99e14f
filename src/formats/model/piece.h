#pragma once

#include <map>

#include "formats/model/control_flow.h"
#include "pumice/compute_graph.h"

namespace pumice::formats {

using Number = std::variant<std::int64_t, double, bool>;

/// The values of a method that outlive the piece that sets them.
struct Frame {
  std::map<Slot, DeviceTensor> tensors;
  std::map<Slot, Number> numbers;

  /// Stores the inputs that are numbers.
  void take_numbers(const Method& method, std::span<const Input> inputs);
};

/// A stretch of a method that runs as one graph. Most methods are one piece: a piece ends early only where
/// the host must learn a value to know how to go on.
struct Piece {
  struct StagedInput {
    std::size_t position;  ///< Among the method's inputs.
    ValueRef staging;
  };
  /// The method returns these values.
  struct Return {
    std::vector<ValueRef> outputs;
  };
  /// The run goes on at `next`; or at `otherwise`, if there is a condition and it is false.
  struct Continue {
    std::size_t next;
    ValueRef condition = {};
    std::size_t otherwise = 0;
  };

  ComputeGraph graph;
  std::vector<StagedInput> inputs = {};  ///< In the order of the graph's inputs.
  std::vector<std::pair<Slot, ValueRef>> symints = {};
  /// Floats are compiled in, so the piece is good only while they keep these values.
  std::vector<std::pair<Slot, double>> fixed_floats = {};
  /// Numbers for the frame. A tensor stands for its first element.
  std::vector<std::pair<Slot, ValueRef>> numbers = {};
  std::variant<Return, Continue> exit = {};
  std::int64_t runs_in_last_call = 0;
};

struct PieceContext {
  const Method& method;
  const ControlFlow& flow;
  const GraphOptions& options;
  std::span<const DeviceTensor> states;
  Frame& frame;
};

/// Builds the graph that starts at an instruction, for the sizes and values now in the frame. The one that
/// starts at 0 takes the tensors among `inputs`.
Piece build_piece(const PieceContext& context, std::size_t start, std::span<const Input> inputs);

}  // namespace pumice::formats
