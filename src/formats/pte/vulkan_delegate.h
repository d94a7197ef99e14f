#pragma once

#include "formats/method_builder.h"
#include "formats/pte/named_data.h"

namespace pumice::wire {
struct GraphCall;
struct GraphTensor;
struct GraphValue;
struct VulkanGraph;
}  // namespace pumice::wire

namespace pumice::formats {

constexpr std::string_view kVulkanBackend = "VulkanBackend";

/// Reads one call of a Vulkan delegate into the method that makes it.
///
/// The exporter narrows float32 to float16 on request, and int64 to int32 by default. Here values get their
/// wide types back, and the graph's precision decides how they are stored.
class VulkanDelegate {
 public:
  /// An input or output. A SymInt has no dtype.
  struct Port {
    std::optional<DType> dtype;
    Sizes sizes;
  };

  VulkanDelegate(const Bytes& blob, MethodBuilder& builder, NamedData& data);

  const std::vector<Port>& inputs() const { return inputs_; }
  const std::vector<Port>& outputs() const { return outputs_; }

  /// Appends the delegate's calls, given a slot for each input. Returns a slot for each output.
  std::vector<Slot> append(const std::vector<Slot>& inputs);
  /// For an output that the plan has no place for: it is the new value of a buffer, and the file does not say
  /// which. Only a sole constant of the same sizes that starts as zeros is taken for that buffer.
  void store_in_buffer(std::size_t output, Slot value);

 private:
  const wire::GraphValue& value_at(std::int64_t id) const;
  Port port_of(std::int64_t id);
  void bind_input(std::int64_t id, Slot slot);
  void append_call(const wire::GraphCall& call, std::size_t position);
  Slot read(std::int64_t id, int depth = 0);
  Slot write(std::int64_t id);
  Slot add_constant(const wire::GraphTensor& tensor);

  MethodBuilder& builder_;
  NamedData& data_;
  Bytes flatbuffer_;
  Bytes raw_constants_;
  const wire::VulkanGraph* graph_ = nullptr;
  std::vector<Port> inputs_;
  std::vector<Port> outputs_;
  std::vector<std::optional<Slot>> slots_;
  bool float16_ = false;
  bool has_float_constants_ = false;
};

/// The problem to report when a delegate does `what`, and its file lacks the details.
std::string unrecorded_choice(std::string_view what);

/// A program whose one method is this delegate.
Program read_vulkan_delegate(const Bytes& blob, const ModelOptions& options);

}  // namespace pumice::formats
