// Registers Pumice with ExecuTorch under the name "VulkanBackend". ExecuTorch's interface is inline C++ that
// changes between releases, so this file is compiled by whoever uses it, and reaches Pumice through the C
// API.

#include <executorch/runtime/backend/interface.h>
#include <executorch/runtime/core/exec_aten/util/tensor_util.h>
#include <executorch/runtime/platform/runtime.h>
#include <pumice/c_api.h>

#include <algorithm>
#include <array>
#include <memory>
#include <string_view>
#include <vector>

namespace pumice::executorch_backend {
namespace {

namespace et = ::executorch::runtime;
using ::executorch::aten::ScalarType;
using ::executorch::aten::Tensor;

constexpr const char* kName = "VulkanBackend";

/// In the order of pumice_dtype.
constexpr std::array kScalarTypes = {
    ScalarType::Bool, ScalarType::Byte, ScalarType::Char,     ScalarType::Short, ScalarType::Int,
    ScalarType::Long, ScalarType::Half, ScalarType::BFloat16, ScalarType::Float, ScalarType::Double};

/// Past the last dtype if Pumice lacks it, which the C API reports.
pumice_dtype dtype_of(const Tensor& tensor) {
  return static_cast<pumice_dtype>(std::find(kScalarTypes.begin(), kScalarTypes.end(), tensor.scalar_type()) -
                                   kScalarTypes.begin());
}

et::Error error_from(pumice_status status) {
  if (status != PUMICE_OK) ET_LOG(Error, "Pumice: %s", pumice_last_error());
  switch (status) {
    case PUMICE_OK: return et::Error::Ok;
    case PUMICE_INVALID_ARGUMENT:
    case PUMICE_INDEX_OUT_OF_RANGE: return et::Error::InvalidArgument;
    case PUMICE_INVALID_MODEL: return et::Error::InvalidProgram;
    case PUMICE_UNSUPPORTED: return et::Error::NotSupported;
    case PUMICE_NO_DEVICE: return et::Error::DelegateInvalidCompatibility;
    case PUMICE_OUT_OF_MEMORY: return et::Error::MemoryAllocationFailed;
    default: return et::Error::Internal;
  }
}

bool is_set(et::ArrayRef<et::CompileSpec> specs, std::string_view key) {
  return std::any_of(specs.begin(), specs.end(), [&](const et::CompileSpec& spec) {
    return spec.key == key && spec.value.nbytes > 0 && *static_cast<const char*>(spec.value.buffer) != 0;
  });
}

/// The sizes and strides that a pumice_value points to.
struct Geometry {
  std::array<std::int64_t, et::kTensorDimensionLimit> sizes;
  std::array<std::int64_t, et::kTensorDimensionLimit> strides;
};

class Delegate {
 public:
  et::Error load(const et::FreeableBuffer& blob, const et::NamedDataMap* named_data,
                 et::ArrayRef<et::CompileSpec> specs) {
    named_data_ = named_data;
    pumice_options options = {};
    options.find_data = find_data;
    options.find_data_context = this;
    pumice_model* model = nullptr;
    ET_CHECK_OK_OR_RETURN_ERROR(
        error_from(pumice_model_load_memory(blob.data(), blob.size(), &options, &model)));
    model_.reset(model);

    std::size_t input_count = 0;
    const pumice_value_info* outputs = nullptr;
    ET_CHECK_OK_OR_RETURN_ERROR(error_from(pumice_model_inputs(model, nullptr, &input_infos_, &input_count)));
    ET_CHECK_OK_OR_RETURN_ERROR(error_from(pumice_model_outputs(model, nullptr, &outputs, &output_count_)));
    inputs_.resize(input_count);
    geometries_.resize(input_count);

    if (is_set(specs, "require_dynamic_shapes") && !is_set(specs, "warmup_execute_after_compile"))
      return et::Error::Ok;
    // Sizes may depend on the values of inputs, in which case the first run does the compiling.
    const pumice_status status = pumice_model_prepare(model, nullptr);
    return status == PUMICE_INVALID_ARGUMENT || status == PUMICE_INDEX_OUT_OF_RANGE ? et::Error::Ok
                                                                                    : error_from(status);
  }

  et::Error run(et::Span<et::EValue*> arguments) {
    ET_CHECK_OR_RETURN_ERROR(arguments.size() == inputs_.size() + output_count_, NotSupported,
                             "Pumice: the delegate has %zu inputs and %zu outputs but gets %zu arguments; "
                             "load this file with Pumice itself",
                             inputs_.size(), output_count_, arguments.size());
    for (std::size_t i = 0; i < inputs_.size(); ++i)
      ET_CHECK_OK_OR_RETURN_ERROR(read_input(i, *arguments[i]));
    pumice_outputs* outputs = nullptr;
    ET_CHECK_OK_OR_RETURN_ERROR(
        error_from(pumice_model_run(model_.get(), nullptr, inputs_.data(), inputs_.size(), &outputs)));
    const std::unique_ptr<pumice_outputs, decltype(&pumice_outputs_free)> owner(outputs, pumice_outputs_free);
    for (std::size_t i = 0; i < output_count_; ++i) {
      ET_CHECK_OK_OR_RETURN_ERROR(
          write_output(*pumice_outputs_at(outputs, i), *arguments[inputs_.size() + i]));
    }
    return et::Error::Ok;
  }

 private:
  static const void* find_data(void* context, const char* key, std::size_t* size) {
    auto& self = *static_cast<Delegate*>(context);
    if (self.named_data_ == nullptr) return nullptr;
    et::Result<et::FreeableBuffer> found = self.named_data_->get_data(key);
    if (!found.ok()) return nullptr;
    const et::FreeableBuffer& buffer = self.weights_.emplace_back(std::move(found.get()));
    *size = buffer.size();
    return buffer.data();
  }

  et::Error read_input(std::size_t index, const et::EValue& argument) {
    pumice_value& input = inputs_[index] = {};
    input.kind = PUMICE_KIND_INT;
    if (argument.isInt()) {
      input.integer = argument.toInt();
      return et::Error::Ok;
    }
    ET_CHECK_OR_RETURN_ERROR(argument.isTensor(), InvalidArgument,
                             "Pumice: input %zu is not a tensor or an integer", index);
    const Tensor& tensor = argument.toTensor();
    Geometry& geometry = geometries_[index];
    std::copy(tensor.sizes().begin(), tensor.sizes().end(), geometry.sizes.begin());
    std::copy(tensor.strides().begin(), tensor.strides().end(), geometry.strides.begin());
    pumice_value given = {};
    given.kind = PUMICE_KIND_TENSOR;
    given.dtype = dtype_of(tensor);
    given.data = tensor.const_data_ptr();
    if (input_infos_[index].kind == PUMICE_KIND_INT) {  // The first element stands for a SymInt.
      ET_CHECK_OR_RETURN_ERROR(tensor.numel() > 0, InvalidArgument, "Pumice: input %zu is empty", index);
      return error_from(pumice_copy_tensor(&given, PUMICE_INT64, &input.integer, sizeof input.integer));
    }
    given.rank = static_cast<std::size_t>(tensor.dim());
    given.sizes = geometry.sizes.data();
    given.strides = geometry.strides.data();
    input = given;
    return et::Error::Ok;
  }

  static et::Error write_output(pumice_value output, et::EValue& argument) {
    if (output.kind == PUMICE_KIND_INT && !argument.isTensor()) {
      argument = et::EValue(output.integer);
      return et::Error::Ok;
    }
    ET_CHECK_OR_RETURN_ERROR(argument.isTensor(), InvalidArgument,
                             "Pumice: the place for an output is not a tensor");
    Tensor& tensor = argument.toTensor();
    Geometry geometry;
    if (output.kind == PUMICE_KIND_INT) {
      output.kind = PUMICE_KIND_TENSOR;
      output.dtype = PUMICE_INT64;
      output.data = &output.integer;
    } else {
      std::array<Tensor::SizesType, et::kTensorDimensionLimit> sizes;
      std::array<std::int64_t, et::kTensorDimensionLimit> strides;
      std::int64_t stride = 1;
      for (std::size_t dim = output.rank; dim-- > 0; stride *= output.sizes[dim]) {
        sizes[dim] = static_cast<Tensor::SizesType>(output.sizes[dim]);
        strides[dim] = stride;
      }
      ET_CHECK_OK_OR_RETURN_ERROR(
          et::resize_tensor(tensor, et::ArrayRef<Tensor::SizesType>(sizes.data(), output.rank)));
      // Reads the output in the order of the tensor's memory.
      for (std::size_t place = 0; place < output.rank; ++place) {
        geometry.sizes[place] = sizes[tensor.dim_order()[place]];
        geometry.strides[place] = strides[tensor.dim_order()[place]];
      }
      output.sizes = geometry.sizes.data();
      output.strides = geometry.strides.data();
    }
    return error_from(
        pumice_copy_tensor(&output, dtype_of(tensor), tensor.mutable_data_ptr(), tensor.nbytes()));
  }

  const et::NamedDataMap* named_data_ = nullptr;
  std::vector<et::FreeableBuffer>
      weights_;  ///< Declared before the model, which reads them until it is freed.
  std::unique_ptr<pumice_model, decltype(&pumice_model_free)> model_{nullptr, pumice_model_free};
  const pumice_value_info* input_infos_ = nullptr;
  std::vector<pumice_value> inputs_;
  std::vector<Geometry> geometries_;
  std::size_t output_count_ = 0;
};

class Backend final : public et::BackendInterface {
 public:
  /// Loading tells what is wrong if there is no device, which a plain "no" here would hide.
  bool is_available() const override { return true; }

  et::Result<et::DelegateHandle*> init(et::BackendInitContext& context, et::FreeableBuffer* blob,
                                       et::ArrayRef<et::CompileSpec> specs) const override {
    auto delegate = std::make_unique<Delegate>();
    ET_CHECK_OK_OR_RETURN_ERROR(delegate->load(*blob, context.get_named_data_map(), specs));
    return delegate.release();
  }

  et::Error execute(et::BackendExecutionContext&, et::DelegateHandle* handle,
                    et::Span<et::EValue*> arguments) const override {
    return static_cast<Delegate*>(handle)->run(arguments);
  }

  void destroy(et::DelegateHandle* handle) const override { delete static_cast<Delegate*>(handle); }
};

bool register_backend() {
  et::runtime_init();
  if (et::get_backend_class(kName) != nullptr) {
    ET_LOG(Error,
           "Pumice is not in use: this ExecuTorch has its own %s. Build it without EXECUTORCH_BUILD_VULKAN.",
           kName);
    return false;
  }
  // ExecuTorch cannot forget a backend, so this one is never destroyed.
  return et::register_backend({kName, new Backend}) == et::Error::Ok;
}

[[maybe_unused]] const bool kRegistered = register_backend();

}  // namespace
}  // namespace pumice::executorch_backend
