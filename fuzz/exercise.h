#pragma once

#include <span>

#include "formats/model/inputs.h"
#include "formats/model/piece.h"
#include "formats/read_program.h"

namespace pumice::fuzz {

/// Reads a model and lowers the start of each method, with no device. Throws whatever that throws.
inline void read_and_lower(std::span<const std::byte> file) {
  const ModelOptions options;
  const formats::Program program = formats::read_program({file, nullptr}, options);
  if (!formats::describe_program(program, options.graph).problems.empty()) return;
  std::vector<DeviceTensor> states;
  for (const formats::Constant& state : program.states)
    states.emplace_back(state.sizes, state.dtype, state.data);
  for (const formats::Method& method : program.methods) {
    const formats::ControlFlow flow(method);
    const std::vector<Input> inputs = formats::example_inputs(method);
    formats::check_inputs(method, inputs, flow.live_at(0));
    formats::Frame frame;
    frame.take_numbers(method, inputs);
    formats::build_piece({method, flow, options.graph, states, frame}, 0, inputs);
  }
}

/// Bad input may give any Error but one that reports a bug.
template <typename Read>
void tolerate_refusal(const Read& read) {
  try {
    read();
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::Internal) throw;
  }
}

}  // namespace pumice::fuzz
