// Recurrent layers, unrolled over the sequence. The inputs of many steps are projected in one product.
#include <algorithm>
#include <cmath>
#include <utility>

#include "ops/layers.h"
#include "ops/math.h"
#include "ops/table.h"

namespace pumice::ops {
namespace {

constexpr std::int64_t kMaxRecurrentSteps = 1 << 14;

/// Each has sizes (batch, features). Only an LSTM has a cell.
struct RecurrentState {
  Tensor hidden;
  Tensor cell;
};

/// The parameters of one layer in one direction.
struct RecurrentWeights {
  Tensor input;
  Tensor hidden;
  std::optional<Tensor> input_bias;
  std::optional<Tensor> hidden_bias;
  std::optional<Tensor> projection;
};

int gate_count(Context& op) { return op.name() == "lstm" ? 4 : op.name() == "gru" ? 3 : 1; }

RecurrentState recurrent_step(Context& op, const RecurrentWeights& weights, const Tensor& projected,
                              const Index& step, const RecurrentState& state) {
  const Tensor fed_back = linear(op, state.hidden, weights.hidden, weights.hidden_bias);
  const Index width = weights.input.sizes[0] / gate_count(op);
  const Sizes sizes = {projected.sizes[1], width};
  require_sizes(op, fed_back, {sizes[0], width * gate_count(op)}, "the product with the hidden state");
  require_sizes(op, op.name() == "lstm" ? state.cell : state.hidden, sizes, "the state");
  const auto from_input = [&](int gate, const Coords& at) {
    return projected({step, at[0], width * gate + at[1]});
  };
  const auto from_state = [&](int gate, const Coords& at) { return fed_back({at[0], width * gate + at[1]}); };
  const auto sum = [&](int gate, const Coords& at) { return from_input(gate, at) + from_state(gate, at); };
  if (op.name() != "lstm") {
    const auto next = [&](const Coords& at) {
      if (op.name() != "gru") return op.is_named("tanh") ? tanh(sum(0, at)) : maximum(sum(0, at), 0.0);
      const Expr candidate = tanh(from_input(2, at) + sigmoid(sum(0, at)) * from_state(2, at));
      return candidate + (state.hidden(at) - candidate) * sigmoid(sum(1, at));
    };
    return {op.map(sizes, projected.dtype, next), {}};
  }
  const Tensor cell = op.map(sizes, projected.dtype, [&](const Coords& at) {
    return sigmoid(sum(1, at)) * state.cell(at) + sigmoid(sum(0, at)) * tanh(sum(2, at));
  });
  const Tensor hidden =
      op.map(sizes, projected.dtype, [&](const Coords& at) { return sigmoid(sum(3, at)) * tanh(cell(at)); });
  return {weights.projection ? linear(op, hidden, *weights.projection, {}) : hidden, cell};
}

/// Gives the hidden states of all steps, and leaves the last in `state`. A backward sequence is in one
/// stretch.
std::vector<Tensor> run_direction(Context& op, const std::vector<Tensor>& stretches,
                                  const RecurrentWeights& weights, bool backward, RecurrentState& state) {
  require_rank(weights.input, 2, 2, "each weight");
  require(op.holds(weights.input.sizes[0] % gate_count(op) == 0), "the weights do not form {} gates",
          gate_count(op));
  const Sizes state_sizes = state.hidden.sizes;
  std::vector<Tensor> outputs;
  for (const Tensor& stretch : stretches) {
    const Tensor projected = linear(op, stretch, weights.input, weights.input_bias);
    for (std::int64_t turn = 0, steps = op.specialise(stretch.sizes[0]); turn < steps; ++turn) {
      state = recurrent_step(op, weights, projected, backward ? steps - 1 - turn : turn, state);
      require_sizes(op, state.hidden, state_sizes, "the hidden state");
      outputs.push_back(unsqueezed(op, state.hidden, 0));
    }
  }
  if (backward) std::ranges::reverse(outputs);
  return outputs;
}

/// The next layer can start on each stretch while this one goes on. Longer ones make fewer products, and
/// shorter ones a shorter wait.
std::vector<Tensor> in_stretches(Context& op, const std::vector<Tensor>& steps) {
  const auto length = static_cast<std::ptrdiff_t>(std::ceil(std::sqrt(steps.size())));
  std::vector<Tensor> stretches;
  for (auto first = steps.begin(); first != steps.end();) {
    const auto last = first + std::min(length, steps.end() - first);
    stretches.push_back(op.builder().concatenate(std::vector(std::exchange(first, last), last), 0));
  }
  return stretches;
}

RecurrentWeights recurrent_weights(Context& op, std::span<const Tensor> parameters) {
  const std::size_t usual = op.flag("has_biases") ? 4 : 2;
  require(parameters.size() == usual || (parameters.size() == usual + 1 && op.name() == "lstm"),
          "a layer has {} parameters", parameters.size());
  RecurrentWeights weights{parameters[0], parameters[1]};
  if (usual == 4) weights.input_bias = parameters[2];
  if (usual == 4) weights.hidden_bias = parameters[3];
  if (parameters.size() > usual) weights.projection = parameters.back();
  return weights;
}

Value lower_recurrent(Context& op) {
  require_rank(op.input(), 3, 3, "the input");
  require_floating(op.input());
  if (op.flag("train") && op.real("dropout") != 0)
    fail(ErrorKind::Unsupported, "dropout is random; call eval() on the model");
  const int time_dim = op.flag("batch_first") ? 1 : 0;
  const Tensor sequence = move_dim(op, op.input(), time_dim, 0);
  const int directions = op.flag("bidirectional") ? 2 : 1;
  const std::int64_t count = op.per_dimension("num_layers", 1, 1)[0] * directions;
  const std::vector<Tensor> parameters = op.tensors("params");
  const std::vector<Tensor> initial = op.tensors("hx");
  require(op.holds(sequence.sizes[0] > 0), "the sequence is empty");
  require(std::ssize(parameters) % count == 0, "{} parameters do not form {} layers", parameters.size(),
          count);
  require(initial.size() == (op.name() == "lstm" ? 2 : 1), "has {} initial states", initial.size());
  if (op.holds(sequence.sizes[0] * count > kMaxRecurrentSteps)) {
    fail(ErrorKind::Unsupported, "more than {} steps in all are above the limit", kMaxRecurrentSteps);
  }
  for (const Tensor& states : initial) {
    require_rank(states, 3, 3, "each initial state");
    require_sizes(op, states, {count, sequence.sizes[1], states.sizes[2]}, "each initial state");
  }

  const std::size_t each = parameters.size() / count;
  std::vector<std::vector<Tensor>> finals(initial.size());
  std::vector<Tensor> stretches = {sequence};
  std::vector<Tensor> outputs;
  for (int number = 0; number < count; ++number) {
    RecurrentState state{selected(op, initial[0], 0, number), selected(op, initial.back(), 0, number)};
    const RecurrentWeights weights =
        recurrent_weights(op, std::span(parameters).subspan(number * each, each));
    const std::vector<Tensor> steps = run_direction(op, stretches, weights, number % directions == 1, state);
    for (std::size_t part = 0; part < finals.size(); ++part)
      finals[part].push_back(unsqueezed(op, part == 0 ? state.hidden : state.cell, 0));
    if (directions == 1 && number + 1 < count) {
      stretches = in_stretches(op, steps);
      continue;
    }
    outputs.push_back(op.builder().concatenate(steps, 0));
    if (std::ssize(outputs) == directions)
      stretches = {op.builder().concatenate(std::exchange(outputs, {}), 2)};
  }
  Values results = {move_dim(op, stretches[0], 0, time_dim)};
  for (const std::vector<Tensor>& states : finals) results.emplace_back(op.builder().concatenate(states, 0));
  return results;
}

constexpr Operator kRecurrent[] = {
    {"lstm.input gru.input rnn_tanh.input rnn_relu.input",
     "Tensor input, Tensor[] hx, Tensor[] params, bool has_biases, int num_layers, float dropout, bool "
     "train, "
     "bool bidirectional, bool batch_first",
     lower_recurrent},
};

}  // namespace

Operators recurrent_operators() { return kRecurrent; }

}  // namespace pumice::ops
