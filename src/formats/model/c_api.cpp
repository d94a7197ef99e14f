#include "pumice/c_api.h"

#include <algorithm>
#include <array>
#include <cstdio>
#include <utility>

#include "base/fail.h"
#include "formats/limits.h"
#include "formats/tensor_data.h"
#include "pumice/model.h"

static_assert(PUMICE_INTERNAL == 1 + static_cast<int>(pumice::ErrorKind::Internal));
static_assert(PUMICE_FLOAT64 == static_cast<int>(pumice::DType::Float64));
static_assert(PUMICE_KIND_STRING == static_cast<int>(pumice::ValueInfo::Kind::String));

struct pumice_model {
  struct Signature {
    std::vector<pumice_value_info> inputs;
    std::vector<pumice_value_info> outputs;
  };

  pumice::Model model;
  std::vector<Signature> signatures;
};

struct pumice_outputs {
  std::vector<pumice::Output> owned;
  std::vector<pumice_value> values;
};

namespace pumice::c_api {
namespace {

/// Of fixed size, so that reporting an error cannot fail.
thread_local std::array<char, 4096> last_error;

/// Runs `call`, and turns whatever it throws into a status.
template <typename Call>
pumice_status guarded(const Call& call) noexcept {
  const auto report = [](pumice_status status, const char* message) {
    std::snprintf(last_error.data(), last_error.size(), "%s", message);
    return status;
  };
  try {
    call();
    return PUMICE_OK;
  } catch (const Error& error) {
    return report(static_cast<pumice_status>(1 + static_cast<int>(error.kind())), error.what());
  } catch (const std::bad_alloc&) {
    return report(PUMICE_OUT_OF_MEMORY, "out of host memory");
  } catch (const std::exception& error) {
    return report(PUMICE_INTERNAL, error.what());
  }
}

template <typename Pointee>
Pointee& not_null(Pointee* pointer, std::string_view name) {
  require(pointer != nullptr, "`{}` is NULL", name);
  return *pointer;
}

std::string_view text_or_empty(const char* text) { return text != nullptr ? text : ""; }

std::filesystem::path path_from_c(const char* path) {
  const std::string_view text = &not_null(path, "path");
  return std::u8string(text.begin(), text.end());
}

Buffer borrowed(const void* bytes, std::size_t size) {
  return {{static_cast<const std::byte*>(bytes), size},
          std::shared_ptr<const void>(bytes, [](const void*) {})};
}

ModelOptions options_from_c(const pumice_options* given) {
  ModelOptions options;
  if (given == nullptr) return options;
  if (given->device != nullptr) options.graph.device = Device::shared({.device = given->device});
  if (given->float16 != 0) options.graph.precision = Precision::Float16;
  for (std::size_t i = 0; i < given->data_file_count; ++i) {
    options.data_files.push_back(path_from_c((&not_null(given->data_files, "data_files"))[i]));
  }
  if (given->find_data == nullptr) return options;
  options.find_data = [given](std::string_view key) {
    std::size_t size = 0;
    const void* bytes = given->find_data(given->find_data_context, std::string(key).c_str(), &size);
    return bytes != nullptr ? std::optional(borrowed(bytes, size)) : std::nullopt;
  };
  return options;
}

DType dtype_from_c(pumice_dtype dtype) {
  require(dtype >= PUMICE_BOOL && dtype <= PUMICE_FLOAT64, "{} is not a pumice_dtype", dtype);
  return static_cast<DType>(dtype);
}

TensorView tensor_from_c(const pumice_value& value) {
  require(value.kind == PUMICE_KIND_TENSOR, "the value is not a tensor");
  require(value.rank <= formats::kMaxRank, "a tensor has {} dimensions; the limit is {}", value.rank,
          formats::kMaxRank);
  require(value.sizes != nullptr || value.rank == 0, "the sizes of a tensor are NULL");
  return {value.data,
          dtype_from_c(value.dtype),
          {value.sizes, value.rank},
          {value.strides, value.strides != nullptr ? value.rank : 0}};
}

Input input_from_c(const pumice_value& value) {
  switch (value.kind) {
    case PUMICE_KIND_NONE: return {};
    case PUMICE_KIND_TENSOR: return tensor_from_c(value);
    case PUMICE_KIND_INT: return value.integer;
    case PUMICE_KIND_DOUBLE: return value.real;
    case PUMICE_KIND_BOOL: return value.integer != 0;
    case PUMICE_KIND_STRING: return text_or_empty(value.text);
    default: fail(ErrorKind::InvalidArgument, "{} is not a pumice_kind", value.kind);
  }
}

pumice_value output_to_c(const Output& output) {
  pumice_value value = {};
  value.kind = static_cast<pumice_kind>(output.index());
  if (const auto* tensor = std::get_if<HostTensor>(&output)) {
    value.dtype = static_cast<pumice_dtype>(tensor->dtype());
    value.rank = tensor->sizes().size();
    value.sizes = tensor->sizes().data();
    value.data = tensor->bytes().data();
  }
  if (const auto* integer = std::get_if<std::int64_t>(&output)) value.integer = *integer;
  if (const auto* truth = std::get_if<bool>(&output)) value.integer = *truth ? 1 : 0;
  if (const auto* real = std::get_if<double>(&output)) value.real = *real;
  if (const auto* text = std::get_if<std::string>(&output)) value.text = text->c_str();
  return value;
}

std::vector<pumice_value_info> infos_to_c(const std::vector<ValueInfo>& values) {
  std::vector<pumice_value_info> infos;
  for (const ValueInfo& value : values) {
    infos.push_back({static_cast<pumice_kind>(value.kind), static_cast<pumice_dtype>(value.dtype),
                     value.max_sizes.size(), value.min_sizes.data(), value.max_sizes.data(),
                     value.name.c_str(), value.mutated_input.value_or(-1)});
  }
  return infos;
}

template <typename Make>
pumice_status create(pumice_model** result, const Make& make) {
  return guarded([&] {
    not_null(result, "model") = nullptr;
    auto created = std::make_unique<pumice_model>(pumice_model{make(), {}});
    for (const MethodInfo& method : created->model.info().methods) {
      created->signatures.push_back({infos_to_c(method.inputs), infos_to_c(method.outputs)});
    }
    *result = created.release();
  });
}

pumice_status list_values(const pumice_model* model, const char* method,
                          std::vector<pumice_value_info> pumice_model::Signature::* side,
                          const pumice_value_info** infos, size_t* count) {
  return guarded([&] {
    const Model& loaded = not_null(model, "model").model;
    const auto index =
        static_cast<std::size_t>(&loaded.method(text_or_empty(method)) - loaded.info().methods.data());
    not_null(infos, "infos") = (model->signatures[index].*side).data();
    not_null(count, "count") = (model->signatures[index].*side).size();
  });
}

}  // namespace
}  // namespace pumice::c_api

namespace c_api = pumice::c_api;

const char* pumice_version(void) { return PUMICE_VERSION; }

const char* pumice_last_error(void) { return c_api::last_error.data(); }

pumice_status pumice_model_load(const char* path, const pumice_options* options, pumice_model** model) {
  return c_api::create(
      model, [&] { return pumice::Model(c_api::path_from_c(path), c_api::options_from_c(options)); });
}

pumice_status pumice_model_load_memory(const void* bytes, size_t size, const pumice_options* options,
                                       pumice_model** model) {
  return c_api::create(model, [&] {
    pumice::require(bytes != nullptr, "`bytes` is NULL");
    return pumice::Model(c_api::borrowed(bytes, size), c_api::options_from_c(options));
  });
}

pumice_status pumice_model_new_instance(const pumice_model* model, pumice_model** instance) {
  return c_api::create(instance, [&] { return c_api::not_null(model, "model").model.new_instance(); });
}

void pumice_model_free(pumice_model* model) { delete model; }

const char* pumice_model_method_name(const pumice_model* model, size_t index) {
  return model != nullptr && index < model->signatures.size()
             ? model->model.info().methods[index].name.c_str()
             : nullptr;
}

pumice_status pumice_model_inputs(const pumice_model* model, const char* method,
                                  const pumice_value_info** inputs, size_t* count) {
  return c_api::list_values(model, method, &pumice_model::Signature::inputs, inputs, count);
}

pumice_status pumice_model_outputs(const pumice_model* model, const char* method,
                                   const pumice_value_info** outputs, size_t* count) {
  return c_api::list_values(model, method, &pumice_model::Signature::outputs, outputs, count);
}

pumice_status pumice_model_prepare(pumice_model* model, const char* method) {
  return c_api::guarded([&] { c_api::not_null(model, "model").model.prepare(c_api::text_or_empty(method)); });
}

pumice_status pumice_model_run(pumice_model* model, const char* method, const pumice_value* inputs,
                               size_t input_count, pumice_outputs** outputs) {
  return c_api::guarded([&] {
    c_api::not_null(outputs, "outputs") = nullptr;
    std::vector<pumice::Input> arguments;
    for (std::size_t i = 0; i < input_count; ++i)
      arguments.push_back(c_api::input_from_c((&c_api::not_null(inputs, "inputs"))[i]));
    auto results = std::make_unique<pumice_outputs>();
    results->owned = c_api::not_null(model, "model").model.run(arguments, c_api::text_or_empty(method));
    std::ranges::transform(results->owned, std::back_inserter(results->values), c_api::output_to_c);
    *outputs = results.release();
  });
}

pumice_status pumice_model_reset_state(pumice_model* model) {
  return c_api::guarded([&] { c_api::not_null(model, "model").model.reset_state(); });
}

const pumice_value* pumice_outputs_at(const pumice_outputs* outputs, size_t index) {
  return outputs != nullptr && index < outputs->values.size() ? &outputs->values[index] : nullptr;
}

void pumice_outputs_free(pumice_outputs* outputs) { delete outputs; }

pumice_status pumice_copy_tensor(const pumice_value* tensor, pumice_dtype dtype, void* destination,
                                 size_t size) {
  return c_api::guarded([&] {
    const pumice::TensorView source = c_api::tensor_from_c(c_api::not_null(tensor, "tensor"));
    const std::int64_t needed = pumice::formats::byte_count(source.sizes, c_api::dtype_from_c(dtype),
                                                            pumice::ErrorKind::InvalidArgument);
    pumice::require(std::cmp_equal(size, needed), "the tensor takes {} bytes, and the destination has {}",
                    needed, size);
    pumice::require(destination != nullptr || size == 0, "`destination` is NULL");
    pumice::formats::copy_fitting_elements(source, c_api::dtype_from_c(dtype),
                                           static_cast<std::byte*>(destination));
  });
}
