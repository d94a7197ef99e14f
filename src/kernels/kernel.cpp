#include "kernels/kernel.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/fail.h"
#include "ir/rewrite.h"

namespace pumice::kernels {
namespace {

std::string_view view_type(int bytes) {
  switch (bytes) {
    case 1: return "uint8_t";
    case 2: return "uint16_t";
    case 4: return "uint";
    case 8: return "uvec2";
    default: return "uvec4";
  }
}

std::string image_declaration(const ir::TensorInfo& tensor, int binding, std::string_view access, int slot) {
  const std::optional<DType> texel = texel_type(tensor.dtype);
  if (!texel) fail(ErrorKind::Unsupported, "a {} tensor cannot be a texture", name_of(tensor.dtype));
  std::string format = tensor.layout->texel_format;
  if (format.empty())
    format = texel == DType::Float32 ? "rgba32f" : texel == DType::Float16 ? "rgba16f" : "rgba32i";
  const std::string_view prefix = format.ends_with("ui") ? "u" : format.ends_with('i') ? "i" : "";
  return fmt::format("layout(binding = {}, {}) {}uniform {}image{}D t{};\n#define Texel{} {}vec4\n", binding,
                     format, access, prefix, tensor.layout->storage == ir::Storage::Texture2D ? 2 : 3, slot,
                     slot, prefix);
}

}  // namespace

Kernel::Kernel(const ir::Graph& graph, const ir::Node& node, const Target& target)
    : graph_(graph),
      node_(node),
      target_(target),
      reads_(ir::tensors_read(node)),
      writes_(ir::tensors_written(node)) {
  for (const ir::Node& first : node.prologue) writes_.push_back(first.stores[0].tensor);
  const Capabilities& device = target.capabilities;
  const auto flag = [&](std::string_view name, bool value) { define(name, value ? 1 : 0); };
  flag("HAS_FLOAT16", device.float16);
  flag("HAS_INT8", device.int8);
  flag("HAS_INT64", device.int64);
  flag("HAS_FLOAT64", device.float64);
  flag("PRESERVES_SPECIAL_VALUES", device.preserves_special_values);
  flag("IS_SOFTWARE", device.software);
}

void Kernel::define(std::string_view name, const ir::Index& value) { define_text(name, uniform(value)); }

void Kernel::define_text(std::string_view name, std::string_view text) {
  defines_ += fmt::format("#define {} {}\n", name, text);
}

void Kernel::add_function(std::string_view signature, std::string_view body) {
  declarations_ += fmt::format("{} {{\n{}}}\n", signature, body);
}

std::string Kernel::uniform(const ir::Index& index) {
  if (index.is_constant()) {
    // Only the bounds of comparisons and of code that never runs can be this large.
    const std::int64_t value = std::clamp<std::int64_t>(index.constant_term(), -INT32_MAX, INT32_MAX);
    return value < 0 ? fmt::format("({})", value) : fmt::to_string(value);
  }
  const auto found = std::find_if(parameters_.begin(), parameters_.end(),
                                  [&](const ir::Index& known) { return ir::identical(known, index); });
  const auto number = static_cast<std::size_t>(found - parameters_.begin());
  if (found == parameters_.end()) parameters_.push_back(index);
  return parameter_name(number);
}

std::string Kernel::type_name(DType type) const {
  switch (type) {
    case DType::Bool: return "bool";
    case DType::Int32: return "int";
    case DType::Int64: return capabilities().int64 ? "int64_t" : "int";
    case DType::Float32: return "float";
    default:
      if (!capabilities().float64) fail(ErrorKind::Unsupported, "the device has no float64 arithmetic");
      return "double";
  }
}

int Kernel::slot(ir::TensorId tensor) {
  const auto found =
      std::find_if(slots_.begin(), slots_.end(), [&](const Slot& slot) { return slot.tensor == tensor; });
  if (found != slots_.end()) return static_cast<int>(found - slots_.begin());
  const auto among = [&](const std::vector<ir::TensorId>& tensors) {
    return std::count(tensors.begin(), tensors.end(), tensor) > 0;
  };
  const std::int64_t pieces = (buffer_bytes(graph_[tensor]) - 1) / piece_bytes(capabilities()) + 1;
  slots_.push_back({tensor, among(reads_), among(writes_), static_cast<int>(pieces), {}});
  return static_cast<int>(slots_.size()) - 1;
}

const ir::TensorInfo& Kernel::tensor(int slot) const { return graph_[at(slot).tensor]; }

bool Kernel::updates(int slot) const { return at(slot).read && at(slot).written; }

std::string Kernel::in_piece(int slot, int bytes, const std::string& position, bool statement,
                             FunctionRef<std::string(const std::string&)> access) {
  slots_[static_cast<std::size_t>(slot)].view_bytes.insert(bytes);
  const auto element = [&](int piece, const std::string& place) {
    return access(fmt::format("t{}_{}_x{}[{}]", slot, piece, bytes, place));
  };
  if (at(slot).pieces == 1) return element(0, position);
  const std::int64_t units = piece_bytes(capabilities()) / bytes;
  const std::string within = fmt::format("uint({}) % {}u", position, units);
  std::string text = element(at(slot).pieces - 1, within);
  for (int piece = at(slot).pieces - 1; piece-- > 0;) {
    const std::string test = fmt::format("uint({}) / {}u == {}u", position, units, piece);
    text = statement ? fmt::format("if ({}) {{ {} }} else {{ {} }}", test, element(piece, within), text)
                     : fmt::format("({} ? {} : {})", test, element(piece, within), text);
  }
  return text;
}

std::string Kernel::read(int slot, int bytes, const std::string& position) {
  return in_piece(slot, bytes, position, false, [](const std::string& element) { return element; });
}

std::string Kernel::write(int slot, int bytes, const std::string& position, const std::string& value) {
  return in_piece(slot, bytes, position, true, [&](const std::string& element) {
    return fmt::format("{} = {}({});", element, view_type(bytes), value);
  });
}

std::string Kernel::write_bits(int slot, const std::string& word, const std::string& mask,
                               const std::string& bits) {
  return in_piece(slot, 4, word, true, [&](const std::string& element) {
    return fmt::format("atomicAnd({0}, ~({1})); atomicOr({0}, ({1}) & ({2}));", element, mask, bits);
  });
}

std::string Kernel::declare_tensors(Dispatch& dispatch) const {
  std::string text;
  int buffers = 1;
  for (int number = 0; number < static_cast<int>(slots_.size()); ++number) {
    const Slot& slot = at(number);
    const ir::TensorInfo& info = graph_[slot.tensor];
    const auto bind = [&](int piece) {
      dispatch.bindings.push_back({slot.tensor, piece, slot.written});
      return kFirstTensorBinding + static_cast<int>(dispatch.bindings.size()) - 1;
    };
    if (info.role == ir::Role::Local) {
      text += fmt::format("shared uint t{}_0_x4[{}];\n", number, buffer_bytes(info) / 4);
      continue;
    }
    // A plain map touches one element for each point, however large the table that it gathers from.
    const bool plain = (std::holds_alternative<ir::Map>(node_.primitive) ||
                        std::holds_alternative<ir::Scatter>(node_.primitive)) &&
                       !node_.stores[0].value->has_reduce;
    const std::int64_t touched =
        std::min(hint(ir::product(info.sizes)), plain ? hint(ir::length_of(node_.axes)) : INT64_MAX);
    dispatch.bytes += static_cast<double>(touched * size_of(info.dtype));
    if (info.layout->storage != ir::Storage::Buffer) {
      text += image_declaration(info, bind(0),
                                !slot.written ? "readonly "
                                : !slot.read  ? "writeonly "
                                              : "",
                                number);
      continue;
    }
    for (int piece = 0; piece < slot.pieces && !slot.view_bytes.empty(); ++piece, ++buffers) {
      const int binding = bind(piece);
      for (const int bytes : slot.view_bytes) {
        text += fmt::format(
            "layout(std430, binding = {0}) restrict {1}buffer T{2}_{3}_x{4} {{ {5} t{2}_{3}_x{4}[]; }};\n",
            binding, slot.written ? "" : "readonly ", number, piece, bytes, view_type(bytes));
      }
    }
  }
  if (buffers > capabilities().max_storage_buffers) {
    fail(ErrorKind::Unsupported, "a kernel needs {} buffers, and the device binds at most {}", buffers,
         capabilities().max_storage_buffers);
  }
  return text;
}

Dispatch Kernel::finish(std::string name, std::string_view template_file, const ir::Index& groups,
                        int threads) {
  Dispatch dispatch;
  dispatch.name = std::move(name);
  dispatch.sources = node_.sources;
  define("THREADS", threads);
  const std::int64_t widest = capabilities().max_groups[0];
  const bool folded = groups.range().high > widest;
  define("FOLDED_GRID", folded ? 1 : 0);
  if (folded) define("GROUPS", groups);
  dispatch.groups = {ir::min(groups, widest), folded ? ir::ceil_div(groups, widest) : ir::Index(1), 1};
  define("PARAMETERS", static_cast<int>(parameters_.size()));
  dispatch.parameters = parameters_;

  dispatch.glsl = "#version 450\n#extension GL_GOOGLE_include_directive : require\n" + defines_;
  dispatch.glsl += "#include \"prelude.glsl\"\n";
  for (const std::string& file : includes_) dispatch.glsl += fmt::format("#include \"{}\"\n", file);
  dispatch.glsl += declare_tensors(dispatch);
  dispatch.glsl += fmt::format("{}#include \"{}\"\n", declarations_, template_file);
  return dispatch;
}

}  // namespace pumice::kernels
