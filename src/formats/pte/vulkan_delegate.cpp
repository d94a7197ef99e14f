#include "formats/pte/vulkan_delegate.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "formats/pte/flatbuffer.h"
#include "formats/tensor_data.h"
#include "vulkan_graph_generated.h"

namespace pumice::formats {
namespace {

DType dtype_from_delegate(int code) {
  constexpr std::array kTypes = {DType::Bool,    DType::UInt8,   DType::Int8,    DType::Int32,
                                 DType::Float16, DType::Float32, DType::Float64, DType::Int64};
  check(code >= 0 && std::cmp_less(code, kTypes.size()), "a delegate's tensor has the unknown dtype {}",
        code);
  return kTypes[static_cast<std::size_t>(code)];
}

DType staging_dtype_of(const wire::GraphTensor& tensor) {
  constexpr int kUnset = 127;
  return dtype_from_delegate(tensor.staging_dtype() == kUnset ? tensor.dtype() : tensor.staging_dtype());
}

/// Nothing tells a narrowed int64 from an int32. The wider type holds both, and the plan narrows what leaves.
DType wide_dtype_of(const wire::GraphTensor& tensor) {
  const DType dtype = staging_dtype_of(tensor);
  return dtype == DType::Int32 ? DType::Int64 : dtype;
}

}  // namespace

VulkanDelegate::VulkanDelegate(const Bytes& blob, MethodBuilder& builder, NamedData& data)
    : builder_(builder), data_(data) {
  constexpr std::string_view kHeader = "a delegate's header";
  constexpr std::string_view kGraph = "a delegate's graph";
  check(blob.has_at(4, "VH00"), "{} is damaged, or of an unknown version", kHeader);
  flatbuffer_ =
      blob.slice(blob.read<std::uint32_t>(10, kHeader), blob.read<std::uint32_t>(14, kHeader), kGraph)
          .aligned();
  raw_constants_ =
      blob.from(std::min<std::uint64_t>(blob.read<std::uint32_t>(18, kHeader), blob.size()), kHeader);
  graph_ = &verified<wire::VulkanGraph>(flatbuffer_, "VK00", kGraph);

  ProgramBuilder& program = builder.program();
  program.spend(count_of(graph_->values()) + count_of(graph_->calls()) + count_of(graph_->constants()));
  slots_.resize(count_of(graph_->values()));
  for (std::int64_t id = 0; id < std::ssize(slots_); ++id) {
    const wire::GraphTensor* tensor = value_at(id).content_as_Tensor();
    if (tensor == nullptr) continue;
    const DType stored = dtype_from_delegate(tensor->dtype());
    float16_ = float16_ || (stored == DType::Float16 && staging_dtype_of(*tensor) == DType::Float32);
    has_float_constants_ = has_float_constants_ || (tensor->constant() >= 0 && stored == DType::Float32);
  }
  for (const auto id : copy_of<std::int64_t>(graph_->inputs(), program)) inputs_.push_back(port_of(id));
  for (const auto id : copy_of<std::int64_t>(graph_->outputs(), program)) outputs_.push_back(port_of(id));
}

const wire::GraphValue& VulkanDelegate::value_at(std::int64_t id) const {
  return *item_at(graph_->values(), id, "delegate value");
}

VulkanDelegate::Port VulkanDelegate::port_of(std::int64_t id) {
  const wire::GraphTensor* tensor = value_at(id).content_as_Tensor();
  if (tensor == nullptr) return {};
  return {wide_dtype_of(*tensor), copy_of<std::int64_t>(tensor->sizes(), builder_.program())};
}

std::vector<Slot> VulkanDelegate::append(const std::vector<Slot>& inputs) {
  builder_.method().float16 |= float16_;
  for (std::size_t i = 0; i < inputs.size(); ++i)
    bind_input(item_at(graph_->inputs(), i, "input"), inputs[i]);
  for (std::size_t i = 0; i < count_of(graph_->calls()); ++i)
    append_call(*item_at(graph_->calls(), i, "call"), i);
  std::vector<Slot> outputs;
  for (std::size_t i = 0; i < outputs_.size(); ++i)
    outputs.push_back(read(item_at(graph_->outputs(), i, "output")));
  return outputs;
}

void VulkanDelegate::store_in_buffer(std::size_t output, Slot value) {
  const wire::GraphTensor* update =
      value_at(item_at(graph_->outputs(), output, "output")).content_as_Tensor();
  builder_.program().spend(slots_.size());
  std::vector<Slot> candidates;
  for (std::int64_t id = 0; update != nullptr && id < std::ssize(slots_); ++id) {
    const wire::GraphTensor* tensor = value_at(id).content_as_Tensor();
    if (tensor == nullptr || tensor->constant() < 0 || tensor->dtype() != update->dtype()) continue;
    if (port_of(id).sizes == outputs_[output].sizes) candidates.push_back(read(id));
  }
  const auto* buffer = candidates.size() == 1 ? std::get_if<Constant>(&builder_[candidates[0]]) : nullptr;
  if (buffer != nullptr) builder_.program().spend(buffer->data.bytes.size() / 1024);
  if (buffer == nullptr ||
      std::ranges::count(buffer->data.bytes, std::byte{0}) != std::ssize(buffer->data.bytes)) {
    return builder_.program().report(unrecorded_choice("changes a buffer"));
  }
  builder_.make_writable(candidates[0]);
  builder_.move(value, candidates[0]);
}

void VulkanDelegate::bind_input(std::int64_t id, Slot slot) {
  const Port port = port_of(id);
  const Variable given = builder_.declared(slot);
  if (!port.dtype && given.dtype) {
    slot = builder_.compute(kItemOperator, {slot}, {});
  } else if (given.dtype == DType::Float64 && port.dtype == DType::Float32 && has_float_constants_) {
    const Slot narrow =
        builder_.tensor(DType::Float32, given.rank);  // The weights have lost their precision.
    builder_.move(std::exchange(slot, narrow), narrow);
  }
  slots_[static_cast<std::size_t>(id)] = slot;
}

void VulkanDelegate::append_call(const wire::GraphCall& wire_call, std::size_t position) {
  std::vector<std::int64_t> ids = copy_of<std::int64_t>(wire_call.arguments(), builder_.program());
  Call call{.name = std::string(view_of(wire_call.name())),
            .source = fmt::format("delegate {} call {}", builder_.method().backends.size() - 1, position)};
  check(!ids.empty(), "a call of {:?} has no result", call.name);
  const std::int64_t result_id = ids.back();
  ids.pop_back();
  for (const std::int64_t id : ids) call.arguments.push_back(read(id));

  const wire::GraphValue& result = value_at(result_id);
  if (call.name == "et_vk.prepack.default" && !ids.empty()) {
    auto* constant = std::get_if<Constant>(&builder_[call.arguments[0]]);
    if (constant != nullptr) constant->original_dtype = port_of(result_id).dtype;
    slots_[static_cast<std::size_t>(result_id)] = call.arguments[0];
    return;
  }
  if (const wire::Indices* list = result.content_as_ValueList()) {
    for (const auto id : copy_of<std::int64_t>(list->items(), builder_.program()))
      call.results.push_back(write(id));
  } else {
    call.results.push_back(write(result_id));
  }
  builder_.call(std::move(call));
}

Slot VulkanDelegate::read(std::int64_t id, int depth) {
  const wire::GraphValue& value = value_at(id);
  std::optional<Slot>& slot = slots_[static_cast<std::size_t>(id)];
  if (slot) return *slot;
  if (const wire::GraphTensor* tensor = value.content_as_Tensor();
      tensor != nullptr && tensor->constant() >= 0) {
    slot = add_constant(*tensor);
  } else if (const wire::Longs* integers = value.content_as_IntList()) {
    slot = add_literal_list<std::int64_t>(builder_, integers->items());
  } else if (const wire::Indices* list = value.content_as_ValueList()) {
    check(depth < kMaxNesting, "a delegate's lists nest past the limit of {}", kMaxNesting);
    std::vector<Slot> items;
    for (const auto item : copy_of<std::int64_t>(list->items(), builder_.program()))
      items.push_back(read(item, depth + 1));
    slot = builder_.list(std::move(items));
  } else {
    check(tensor == nullptr && value.content_type() != wire::GraphContent::SymInt,
          "a delegate reads its value {} before anything sets it", id);
    slot = add_literal(builder_, value);
  }
  return *slot;
}

// A result that already has a value is a buffer that the call updates.
Slot VulkanDelegate::write(std::int64_t id) {
  const wire::GraphValue& value = value_at(id);
  const wire::GraphTensor* tensor = value.content_as_Tensor();
  std::optional<Slot>& slot = slots_[static_cast<std::size_t>(id)];
  if (tensor == nullptr && value.content_type() != wire::GraphContent::SymInt) return kNone;
  if (slot || (tensor != nullptr && tensor->constant() >= 0)) {
    builder_.make_writable(read(id));
  } else {
    slot = tensor != nullptr ? builder_.tensor(wide_dtype_of(*tensor), count_of(tensor->sizes()))
                             : builder_.number();
  }
  return *slot;
}

Slot VulkanDelegate::add_constant(const wire::GraphTensor& tensor) {
  const DType dtype = dtype_from_delegate(tensor.dtype());
  Sizes sizes = copy_of<std::int64_t>(tensor.sizes(), builder_.program());
  const wire::GraphConstant& entry = *item_at(graph_->constants(), tensor.constant(), "delegate constant");
  const Slot slot = entry.offset() == std::numeric_limits<std::uint64_t>::max()
                        ? data_.add_constant(builder_, view_of(entry.key()), dtype, std::move(sizes))
                        : builder_.constant(dtype, std::move(sizes),
                                            raw_constants_.from(entry.offset(), "a constant").as_constant());
  auto* constant = std::get_if<Constant>(&builder_[slot]);
  if (constant != nullptr && float16_ && dtype == DType::Float16) constant->original_dtype = DType::Float32;
  return slot;
}

std::string unrecorded_choice(std::string_view what) {
  return fmt::format(
      "a Vulkan delegate {}, and the file does not say which: export the model with no partitioner, or as "
      ".pt2",
      what);
}

Program read_vulkan_delegate(const Bytes& blob, const ModelOptions& options) {
  ProgramBuilder program("delegate");
  NamedData data(options, program);
  MethodBuilder builder(program, "forward");
  builder.method().backends.emplace_back(kVulkanBackend);
  VulkanDelegate delegate(blob, builder, data);

  const auto describe_port = [](const VulkanDelegate::Port& port) {
    return port.dtype ? describe_bounded(*port.dtype, port.sizes, true) : describe_literal(std::int64_t{0});
  };
  const auto declare = [&](const VulkanDelegate::Port& port) {
    return builder.add(Variable{port.dtype, port.sizes.size()});
  };
  std::vector<Slot> inputs;
  for (const VulkanDelegate::Port& port : delegate.inputs()) {
    builder.method().inputs.push_back({describe_port(port), inputs.emplace_back(declare(port))});
  }
  const std::vector<Slot> outputs = delegate.append(inputs);
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    const Slot slot = declare(delegate.outputs()[i]);
    builder.move(outputs[i], slot);
    builder.add_output(describe_port(delegate.outputs()[i]), slot);
  }
  std::move(builder).finish();
  return std::move(program).finish();
}

}  // namespace pumice::formats
