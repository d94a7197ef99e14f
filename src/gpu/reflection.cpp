#include "gpu/reflection.h"

#include <algorithm>
#include <glslang/SPIRV/spirv.hpp11>
#include <optional>
#include <unordered_map>

#include "base/fail.h"

namespace pumice::gpu {
namespace {

using Words = std::span<const std::uint32_t>;

struct CapabilityRow {
  spv::Capability capability;
  Reflection::Need need;
};

constexpr CapabilityRow kCapabilities[] = {
    {spv::Capability::Float16, {Feature::Float16, "16-bit floats"}},
    {spv::Capability::Float64, {Feature::Float64, "64-bit floats"}},
    {spv::Capability::Int8, {Feature::Int8, "8-bit integers"}},
    {spv::Capability::Int16, {Feature::Int16, "16-bit integers"}},
    {spv::Capability::Int64, {Feature::Int64, "64-bit integers"}},
    {spv::Capability::StorageBuffer8BitAccess, {Feature::Storage8, "8-bit buffer access"}},
    {spv::Capability::StorageBuffer16BitAccess, {Feature::Storage16, "16-bit buffer access"}},
    {spv::Capability::SignedZeroInfNanPreserve, {Feature::FloatControls, "float controls"}},
    {spv::Capability::VulkanMemoryModel, {Feature::MemoryModel, "the Vulkan memory model"}},
    {spv::Capability::DotProduct, {Feature::IntegerDotProduct, "integer dot products"}},
    {spv::Capability::CooperativeMatrixKHR, {Feature::CooperativeMatrix, "cooperative matrices"}},
    {spv::Capability::BFloat16TypeKHR, {Feature::BFloat16, "bfloat16"}},
    {spv::Capability::GroupNonUniformArithmetic, {Feature::FullSubgroups, "subgroup arithmetic"}},
    {spv::Capability::GroupNonUniformShuffle, {Feature::FullSubgroups, "subgroup shuffles"}},
};

/// What is known of one result id: a type, a constant or a variable.
struct Id {
  spv::Op op = spv::Op::OpNop;
  std::uint64_t bytes = 0;  ///< Of a type.
  std::uint32_t value = 0;  ///< Of a constant.
  std::uint32_t pointee = 0;
  int image_dimensions = 0;
  bool storage_image = false;
  bool buffer_block = false;
  bool workgroup_size = false;
  std::uint32_t set = 0;
  std::uint32_t binding = 0;
  std::optional<std::uint32_t> specialization;
};

class Reflector {
 public:
  Reflector(const std::string& name, Words specialization) : name_(name), specialization_(specialization) {}

  Reflection read(Words spirv) {
    constexpr std::size_t kHeaderWords = 5;
    require(spirv.size() >= kHeaderWords && spirv[0] == spv::MagicNumber, "shader '{}' is not SPIR-V", name_);
    auto last = spv::Op::OpNop;
    for (Words rest = spirv.subspan(kHeaderWords); !rest.empty();) {
      const std::size_t count = rest[0] >> spv::WordCountShift;
      require(count > 0 && count <= rest.size(), "shader '{}': its SPIR-V is cut short or damaged", name_);
      last = static_cast<spv::Op>(rest[0] & spv::OpCodeMask);
      operands_ = rest.subspan(1, count - 1);
      visit(last);
      rest = rest.subspan(count);
    }
    require(last == spv::Op::OpFunctionEnd, "shader '{}': its SPIR-V is cut short or damaged", name_);
    require(has_entry_point_, "shader '{}' has no compute entry point called main", name_);
    if (workgroup_ids_) {
      for (std::size_t axis = 0; axis < 3; ++axis)
        result_.workgroup[axis] = ids_[(*workgroup_ids_)[axis]].value;
    }
    std::ranges::sort(result_.slots, {}, &Reflection::Slot::binding);
    return std::move(result_);
  }

 private:
  std::uint32_t operand(std::size_t index) const {
    require(index < operands_.size(), "shader '{}': its SPIR-V is cut short or damaged", name_);
    return operands_[index];
  }
  Id& id(std::size_t index) { return ids_[operand(index)]; }
  std::array<std::uint32_t, 3> triple(std::size_t first) const {
    return {operand(first), operand(first + 1), operand(first + 2)};
  }

  void visit(spv::Op op) {
    constexpr std::uint32_t kMain = 'm' | 'a' << 8 | 'i' << 16 | 'n' << 24;
    switch (op) {
      case spv::Op::OpCapability: return add_capability(static_cast<spv::Capability>(operand(0)));
      case spv::Op::OpDecorate: return decorate(id(0), static_cast<spv::Decoration>(operand(1)));
      case spv::Op::OpVariable:
        return add_variable(id(1), ids_[id(0).pointee], static_cast<spv::StorageClass>(operand(2)));
      case spv::Op::OpEntryPoint:
        has_entry_point_ |= static_cast<spv::ExecutionModel>(operand(0)) == spv::ExecutionModel::GLCompute &&
                            operand(2) == kMain && operand(3) == 0;
        return;
      case spv::Op::OpExecutionMode:
      case spv::Op::OpExecutionModeId: {
        const auto mode = static_cast<spv::ExecutionMode>(operand(1));
        if (mode == spv::ExecutionMode::LocalSize) result_.workgroup = triple(2);
        if (mode == spv::ExecutionMode::LocalSizeId) workgroup_ids_ = triple(2);
        return;
      }
      case spv::Op::OpConstant:
      case spv::Op::OpSpecConstant: {
        Id& constant = id(1);
        const bool given = constant.specialization && *constant.specialization < specialization_.size();
        constant.value = given ? specialization_[*constant.specialization] : operand(2);
        return;
      }
      case spv::Op::OpConstantComposite:
      case spv::Op::OpSpecConstantComposite:
        if (id(1).workgroup_size) workgroup_ids_ = triple(2);
        return;
      default: return add_type(op);
    }
  }

  void add_capability(spv::Capability capability) {
    result_.uses_subgroups |=
        capability == spv::Capability::GroupNonUniform || capability == spv::Capability::CooperativeMatrixKHR;
    for (const CapabilityRow& row : kCapabilities) {
      if (row.capability == capability) result_.needs.push_back(row.need);
    }
  }

  void decorate(Id& target, spv::Decoration decoration) {
    switch (decoration) {
      case spv::Decoration::DescriptorSet: target.set = operand(2); break;
      case spv::Decoration::Binding: target.binding = operand(2); break;
      case spv::Decoration::SpecId: target.specialization = operand(2); break;
      case spv::Decoration::BufferBlock: target.buffer_block = true; break;
      case spv::Decoration::BuiltIn:
        target.workgroup_size = static_cast<spv::BuiltIn>(operand(2)) == spv::BuiltIn::WorkgroupSize;
        break;
      default: break;
    }
  }

  void add_type(spv::Op op) {
    switch (op) {
      case spv::Op::OpTypeBool: id(0).bytes = 4; break;
      case spv::Op::OpTypeInt:
      case spv::Op::OpTypeFloat: id(0).bytes = operand(1) / 8; break;
      case spv::Op::OpTypeVector:
      case spv::Op::OpTypeMatrix: id(0).bytes = id(1).bytes * operand(2); break;
      case spv::Op::OpTypeArray: id(0).bytes = id(1).bytes * id(2).value; break;
      case spv::Op::OpTypePointer: id(0).pointee = operand(2); break;
      case spv::Op::OpTypeSampledImage: id(0).image_dimensions = id(1).image_dimensions; break;
      case spv::Op::OpTypeStruct:
        for (std::size_t member = 1; member < operands_.size(); ++member) id(0).bytes += id(member).bytes;
        break;
      case spv::Op::OpTypeImage: {
        const auto shape = static_cast<spv::Dim>(operand(2));
        const bool plain = (shape == spv::Dim::Dim2D || shape == spv::Dim::Dim3D) && operand(4) == 0;
        id(0).image_dimensions = !plain ? 0 : shape == spv::Dim::Dim2D ? 2 : 3;
        id(0).storage_image = operand(6) == 2;
        break;
      }
      default: return;
    }
    id(0).op = op;
  }

  static std::optional<VkDescriptorType> descriptor_type(const Id& type, spv::StorageClass storage) {
    if (type.op == spv::Op::OpTypeStruct) {
      const bool uniform = storage == spv::StorageClass::Uniform && !type.buffer_block;
      return uniform ? VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER : VK_DESCRIPTOR_TYPE_STORAGE_BUFFER;
    }
    if (type.image_dimensions == 0) return std::nullopt;
    if (type.op == spv::Op::OpTypeSampledImage) return VK_DESCRIPTOR_TYPE_COMBINED_IMAGE_SAMPLER;
    return type.storage_image ? VK_DESCRIPTOR_TYPE_STORAGE_IMAGE : VK_DESCRIPTOR_TYPE_SAMPLED_IMAGE;
  }

  void add_variable(const Id& variable, const Id& type, spv::StorageClass storage) {
    if (storage == spv::StorageClass::Workgroup) result_.shared_bytes += type.bytes;
    if (storage == spv::StorageClass::PushConstant) result_.uses_push_constants = true;
    if (storage != spv::StorageClass::Uniform && storage != spv::StorageClass::UniformConstant &&
        storage != spv::StorageClass::StorageBuffer) {
      return;
    }
    const auto descriptor = descriptor_type(type, storage);
    require(variable.set == 0, "shader '{}' uses descriptor set {}; all bindings must be in set 0", name_,
            variable.set);
    require(descriptor.has_value(), "shader '{}': binding {} must be one buffer, or one 2D or 3D image",
            name_, variable.binding);
    // Several blocks may alias one binding, to see it as different types.
    const auto earlier = std::ranges::find(result_.slots, variable.binding, &Reflection::Slot::binding);
    if (earlier == result_.slots.end()) {
      result_.slots.push_back({variable.binding, *descriptor, type.image_dimensions});
    } else {
      require(earlier->type == *descriptor, "shader '{}' declares binding {} as two kinds of resource", name_,
              variable.binding);
    }
  }

  const std::string& name_;
  Words specialization_;
  Words operands_;
  std::unordered_map<std::uint32_t, Id> ids_;
  std::optional<std::array<std::uint32_t, 3>> workgroup_ids_;
  bool has_entry_point_ = false;
  Reflection result_;
};

}  // namespace

Reflection reflect(const std::string& name, Words spirv, Words specialization) {
  return Reflector(name, specialization).read(spirv);
}

}  // namespace pumice::gpu
