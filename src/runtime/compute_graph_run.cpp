// The members of ComputeGraph that feed, resize and run it.

#include <algorithm>
#include <cstring>

#include "runtime/graph_state.h"
#include "runtime/reports.h"
#include "runtime/resident_tensor.h"

namespace pumice {
namespace runtime {
namespace {

/// `ref` itself, or the staging buffer of the input or output that it is.
ValueRef staging_of(const Program& program, ValueRef ref, bool prefer_output) {
  if (program.find<Staging>(ref)) return ref;
  for (const auto* ports : {prefer_output ? &program.outputs : &program.inputs,
                            prefer_output ? &program.inputs : &program.outputs}) {
    for (const IOValueRef& port : *ports) {
      if (port.value == ref && port.staging != ValueRef{}) return port.staging;
    }
  }
  program.wrong_type(ref, "a staging buffer, or an input or output that has one");
}

void check_data_length(GraphState& state, ValueRef staging, std::size_t length) {
  const Staging& described = *state.program.find<Staging>(staging);
  const SizesView sizes = state.sizes(staging);
  const std::int64_t bytes = numel(sizes) * size_of(described.dtype);
  if (static_cast<std::int64_t>(length) == bytes) return;
  fail(ErrorKind::InvalidArgument, "{} is {} {} and takes {} bytes, but the data has {}",
       state.program.describe(described.tensor == ValueRef{} ? staging : described.tensor),
       name_of(described.dtype), to_string(sizes), bytes, length);
}

/// The value that holds the DeviceTensor behind `tensor`.
ValueRef holder_of(const Program& program, ValueRef tensor) {
  if (program.device_tensor(tensor) != nullptr) return tensor;
  for (const auto& [source, destination] : program.destinations) {
    if (source == tensor) return destination;
  }
  program.wrong_type(tensor, "a tensor that has a DeviceTensor");
}

void resize_declared_input(GraphState& state, ValueRef input, SizesView sizes) {
  state.require_at_rest();
  auto* declared = state.program.find<DeclaredTensor>(input);
  if (declared == nullptr || !declared->is_input()) state.program.wrong_type(input, "an input tensor");
  if (declared->resident) {
    state.check_new_sizes(input, sizes);
    declared->resident->resize({sizes.begin(), sizes.end()});
  }
  state.resize_input(input, sizes);
}

}  // namespace
}  // namespace runtime

DeviceTensor ComputeGraph::device_tensor_of(ValueRef tensor) const {
  const runtime::Program& program = state_->program;
  return runtime::in_call("device_tensor_of",
                          [&] { return *program.device_tensor(runtime::holder_of(program, tensor)); });
}

void ComputeGraph::bind_device_tensor(ValueRef tensor, const DeviceTensor& replacement) {
  runtime::in_call("bind_device_tensor", [&] {
    state_->require_at_rest();
    const ValueRef holder = runtime::holder_of(state_->program, tensor);
    auto* input = state_->program.find<runtime::DeclaredTensor>(holder);
    DeviceTensor& bound =
        input != nullptr ? *input->resident : state_->program.find<runtime::Destination>(holder)->tensor;
    if (bound == replacement) return;
    require(bound.dtype() == replacement.dtype(), "the tensor is {}, but the replacement is {}",
            name_of(bound.dtype()), name_of(replacement.dtype()));
    require(bound.resident()->layout() == replacement.resident()->layout(),
            "a buffer must replace a buffer, and an image an image of the same format and rank");
    if (input != nullptr) state_->resize_input(holder, replacement.sizes());
    bound = replacement;
    state_->runner().bindings_changed = true;
  });
}

void ComputeGraph::update_params_buffer(ValueRef params, std::span<const std::byte> data) {
  runtime::in_call("update_params_buffer", [&] {
    auto* found = state_->program.find<runtime::Params>(params);
    if (found == nullptr || found->kind != runtime::Params::Kind::Bytes) {
      state_->program.wrong_type(params, "a params buffer from create_params_buffer");
    }
    require(data.size() == found->bytes.size(), "the buffer has {} bytes, but the data has {}",
            found->bytes.size(), data.size());
    std::ranges::copy(data, found->bytes.begin());
    ++state_->runner().params_version;
  });
}

void ComputeGraph::check_elements(std::string_view call, DType dtype, bool floating, int width) {
  require(floating == is_floating(dtype) && width == size_of(dtype),
          "{}: the tensor is {}, but the elements are {}{}", call, name_of(dtype), floating ? "float" : "int",
          8 * width);
}

std::span<std::byte> ComputeGraph::staging_memory(ValueRef staging) {
  return runtime::in_call("staging_memory", [&] {
    return state_->staging_memory(runtime::staging_of(state_->program, staging, false));
  });
}

void ComputeGraph::copy_into_staging(ValueRef staging, std::span<const std::byte> data) {
  runtime::in_call("copy_into_staging", [&] {
    const ValueRef found = runtime::staging_of(state_->program, staging, false);
    require(state_->program.find<runtime::Staging>(found)->use != runtime::Staging::Use::Output,
            "the staging buffer belongs to an output");
    runtime::check_data_length(*state_, found, data.size());
    state_->copies.copy(data, state_->staging_memory(found).data(), runtime::CopyPool::Reader::Device);
  });
}

void ComputeGraph::copy_from_staging(ValueRef staging, std::span<std::byte> data) {
  runtime::in_call("copy_from_staging", [&] {
    const ValueRef found = runtime::staging_of(state_->program, staging, true);
    require(state_->program.find<runtime::Staging>(found)->use != runtime::Staging::Use::Input,
            "the staging buffer belongs to an input");
    const std::span<const std::byte> memory = state_->staging_memory(found);
    runtime::check_data_length(*state_, found, data.size());
    state_->copies.copy(memory, data.data(), runtime::CopyPool::Reader::Host);
  });
}

std::shared_ptr<std::byte> ComputeGraph::borrow_staging(ValueRef staging) {
  return runtime::in_call("borrow_staging", [&] {
    const ValueRef found = runtime::staging_of(state_->program, staging, true);
    require(state_->program.find<runtime::Staging>(found)->use == runtime::Staging::Use::Output,
            "the staging buffer does not belong to an output");
    const std::int64_t bytes = std::ssize(state_->staging_memory(found));
    return state_->runner().host_buffer(found).lend(bytes);
  });
}

void ComputeGraph::prepare() {
  runtime::in_call("prepare", [&] { state_->prepare(); });
}

void ComputeGraph::prepack() {
  runtime::in_call("prepack", [&] { state_->prepack(); });
}

void ComputeGraph::execute() {
  runtime::in_call("execute", [&] {
    state_->submit({});
    state_->wait();
  });
}

void ComputeGraph::submit() { submit({}); }

void ComputeGraph::submit(const VulkanSemaphores& semaphores) {
  runtime::in_call("submit", [&] { state_->submit(semaphores); });
}

void ComputeGraph::wait() {
  runtime::in_call("wait", [&] { state_->wait(); });
}

PlanInfo ComputeGraph::profile() {
  return runtime::in_call("profile", [&] {
    state_->prepack();
    PlanInfo info = runtime::describe_plan(*state_->plan());
    if (!device().capabilities().timestamps)
      fail(ErrorKind::Unsupported, "this device cannot time dispatches");
    const gpu::Timestamps timestamps(device(), static_cast<int>(info.dispatches.size()) + 1);
    state_->submit({}, &timestamps);
    state_->wait();
    if (info.dispatches.empty()) return info;
    const std::vector<double> nanoseconds = timestamps.read();
    for (std::size_t index = 0; index < info.dispatches.size(); ++index) {
      info.dispatches[index].start_us = nanoseconds[index] / 1000;
      info.dispatches[index].duration_us = (nanoseconds[index + 1] - nanoseconds[index]) / 1000;
    }
    return info;
  });
}

void ComputeGraph::resize_input(std::size_t index, std::span<const std::int64_t> sizes) {
  runtime::in_call("resize_input", [&] {
    require(index < inputs().size(), "there is no input {}: the graph has {}", index, inputs().size());
    runtime::resize_declared_input(*state_, inputs()[index].value, sizes);
  });
}

void ComputeGraph::virtual_resize(ValueRef tensor, const Sizes& sizes) {
  runtime::in_call("virtual_resize", [&] {
    state_->program.require_tensor(tensor);
    if (!state_->functions.is_running()) {
      runtime::resize_declared_input(*state_, tensor, sizes);
      return;
    }
    state_->check_new_sizes(tensor, sizes);
    state_->functions.set(tensor, sizes);
  });
}

void ComputeGraph::set_symint(ValueRef symint, std::int64_t value) {
  runtime::in_call("set_symint", [&] {
    auto* found = state_->program.find<runtime::SymInt>(symint);
    if (found == nullptr) state_->program.wrong_type(symint, "a SymInt from add_symint");
    runtime::check_bounds(value, found->options);
    if (state_->functions.is_running()) {
      state_->functions.set(symint, {value});
      found->set_by_node = true;
      return;
    }
    state_->require_at_rest();
    if (std::exchange(found->value, value) != value) state_->mark_changed();
  });
}

void ComputeGraph::propagate_resize() {
  runtime::in_call("propagate_resize", [&] { state_->propagate_resize(); });
}

}  // namespace pumice
