// pumice._native: the C++ API with flat arguments. The package in python/pumice is the interface.

#include <nanobind/nanobind.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/function.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "arrays.h"
#include "gil.h"
#include "pumice/device.h"
#include "pumice/model.h"
#include "reports.h"

namespace nb = nanobind;

namespace pumice::python {
namespace {

/// A member of Model can wait for a run on another thread, and that run can need the GIL to report progress.
template <typename Function>
auto without_gil(Function&& function) {
  const ReleasedGil released;
  return std::forward<Function>(function)();
}

const char* exception_name(ErrorKind kind) {
  switch (kind) {
    case ErrorKind::InvalidArgument: return "InvalidArgumentError";
    case ErrorKind::InvalidModel: return "InvalidModelError";
    case ErrorKind::Unsupported: return "UnsupportedError";
    case ErrorKind::IndexOutOfRange: return "IndexOutOfRangeError";
    case ErrorKind::Io: return "FileError";
    case ErrorKind::NoDevice: return "NoDeviceError";
    case ErrorKind::OutOfMemory: return "OutOfMemoryError";
    case ErrorKind::DeviceLost: return "DeviceLostError";
    default: return "Error";
  }
}

void translate_error(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& error) {
    if (PyErr_Occurred() != nullptr) return;  // What stopped the step, such as KeyboardInterrupt.
    const nb::object type = nb::module_::import_("pumice._errors").attr(exception_name(error.kind()));
    PyErr_SetObject(type.ptr(), decode(error.what()).ptr());
  }
}

/// The flat arguments of one call, with the arrays that their views point into.
class Arguments {
 public:
  explicit Arguments(const nb::list& values) {
    arrays_.reserve(values.size());
    inputs_.reserve(values.size());
    for (const nb::handle value : values) inputs_.push_back(convert(value));
  }

  std::span<const Input> inputs() const { return inputs_; }

 private:
  Input convert(nb::handle value) {
    if (value.is_none()) return {};
    if (nb::isinstance<nb::bool_>(value)) return nb::cast<bool>(value);
    if (nb::isinstance<nb::float_>(value)) return nb::cast<double>(value);
    if (nb::isinstance<nb::str>(value)) return nb::cast<std::string_view>(value);
    if (nb::isinstance<nb::int_>(value)) {
      if (std::int64_t integer = 0; nb::try_cast(value, integer)) return integer;
      refuse("does not fit in 64 bits");
    }
    if (!nb::try_cast(value, arrays_.emplace_back(), /*convert=*/false)) {
      refuse(std::string("(") + nb::inst_name(value).c_str() +
             ") cannot be read as a tensor in host memory, a number, a string or None");
    }
    return view_of(arrays_.back());
  }

  [[noreturn]] void refuse(const std::string& reason) const {
    throw Error(ErrorKind::InvalidArgument, "input " + std::to_string(inputs_.size()) + " " + reason);
  }

  std::vector<Array> arrays_;
  std::vector<Input> inputs_;
};

struct OutputConverter {
  bool as_numpy;

  nb::object operator()(std::monostate /*none*/) const { return nb::none(); }
  nb::object operator()(HostTensor& tensor) const {
    return as_numpy ? to_numpy(std::move(tensor)) : to_dlpack(std::move(tensor));
  }
  nb::object operator()(std::string& text) const { return decode(text); }
  template <typename Number>
  nb::object operator()(Number& number) const {
    return nb::cast(number);
  }
};

nb::list run(Model& model, std::string_view method, const nb::list& values, bool as_numpy) {
  const Arguments arguments(values);
  std::vector<Output> outputs = without_gil([&] { return model.run(arguments.inputs(), method); });
  nb::list results;
  for (Output& output : outputs) results.append(std::visit(OutputConverter{as_numpy}, output));
  return results;
}

nb::object profile(Model& model, std::string_view method, const nb::list& values) {
  const Arguments arguments(values);
  return report(without_gil([&] { return model.profile(arguments.inputs(), method); }).dispatches);
}

nb::object tune(Model& model, std::string_view method, const nb::list& values, int variants) {
  const Arguments arguments(values);
  return report(without_gil([&] { return model.tune(arguments.inputs(), method, {.variants = variants}); }));
}

using ProgressCallback = std::function<void(std::string_view, std::int64_t, std::int64_t)>;

ModelOptions model_options(const Device& device, bool float16, ProgressCallback on_progress) {
  ModelOptions options;
  options.graph.device = device;
  options.graph.precision = float16 ? Precision::Float16 : Precision::Model;
  // Python runs its signal handlers on entering the callback, which is how Ctrl-C gets through.
  options.graph.on_progress = [on_progress = std::move(on_progress)](const Progress& progress) {
    if (is_left_behind()) return false;
    const nb::gil_scoped_acquire held;
    try {
      on_progress(progress.stage, progress.done, progress.total);
      return true;
    } catch (nb::python_error& error) {
      error.restore();
      return false;
    }
  };
  return options;
}

Model load_file(const std::filesystem::path& path, std::vector<std::filesystem::path> data_files,
                const Device& device, bool float16, ProgressCallback on_progress) {
  ModelOptions options = model_options(device, float16, std::move(on_progress));
  options.data_files = std::move(data_files);
  return without_gil([&] { return Model(path, std::move(options)); });
}

/// Each weight comes with all of its names, and is copied once.
Model load_program(const nb::bytes& json,
                   const std::vector<std::pair<std::vector<std::string>, Array>>& weights,
                   const Device& device, bool float16, ProgressCallback on_progress) {
  ModelOptions options = model_options(device, float16, std::move(on_progress));
  const Buffer program{.bytes = {static_cast<const std::byte*>(json.data()), json.size()}};
  return without_gil([&] {
    for (const auto& [names, array] : weights) {
      const auto copy = std::make_shared<const HostTensor>(view_of(array));
      for (const std::string& name : names) {
        options.weights[name] = {copy->dtype(), copy->sizes(), {.bytes = copy->bytes(), .owner = copy}};
      }
    }
    return Model(program, std::move(options));
  });
}

Device open_device(std::string name, std::optional<std::string_view> tier, std::optional<bool> validate) {
  DeviceOptions options{.device = std::move(name), .validate = validate};
  if (tier) options.tier = parse_tier(*tier);
  return Device::shared(options);
}

}  // namespace

NB_MODULE(_native, module) {
  using namespace nb::literals;
  using ReleaseGil = nb::call_guard<ReleasedGil>;

  nb::set_leak_warnings(false);  // A model may still be alive when the interpreter exits.
  nb::register_exception_translator(translate_error);
  nb::module_::import_("atexit").attr("register")(nb::cpp_function(prepare_to_exit));

  module.attr("version") = PUMICE_VERSION;
  module.def("supports_operator", supports_operator);
  module.def("list_devices", [] { return report(without_gil(Device::list)); });
  module.def("open_device", open_device, "name"_a, "tier"_a.none(), "validate"_a.none(), ReleaseGil());
  module.def("load_file", load_file);
  module.def("load_program", load_program);

  nb::class_<Device>(module, "Device")
      .def("info", [](const Device& device) { return report(device.info()); })
      .def("tier", [](const Device& device) { return name_of(device.tier()); })
      .def("usage", [](const Device& device) { return report(device.usage()); })
      .def("has_int64", [](const Device& device) { return device.capabilities().int64; })
      .def("has_float64", [](const Device& device) { return device.capabilities().float64; })
      .def("has_matrix_units",
           [](const Device& device) { return !device.capabilities().matrix_units.empty(); });

  nb::class_<Model>(module, "Model")
      .def("methods", [](const Model& model) { return report(model.info().methods); })
      .def("run", run)
      .def("profile", profile)
      .def("tune", tune)
      .def("stats", [](const Model& model) { return report(without_gil([&] { return model.stats(); })); })
      .def("reset_state", &Model::reset_state, ReleaseGil())
      .def("new_instance", &Model::new_instance, ReleaseGil());
}

}  // namespace pumice::python
