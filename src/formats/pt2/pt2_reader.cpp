#include "formats/pt2/pt2_reader.h"

#include <fmt/format.h>

#include "formats/given_weights.h"
#include "formats/limits.h"
#include "formats/pt2/graph_reader.h"
#include "formats/pt2/tensor_meta.h"
#include "formats/pt2/zip_archive.h"

namespace pumice::formats {
namespace {

constexpr std::int64_t kSchemaMajorVersion = 8;
constexpr std::string_view kSaveAgain = "save it again with torch.export.save from PyTorch 2.11 or newer";

Json parse_json(const Bytes& text) {
  if (std::cmp_greater(text.size(), kMaxJsonBytes)) {
    fail(ErrorKind::Unsupported, "the program is past the limit of {} bytes", kMaxJsonBytes);
  }
  // A subgraph lies seven levels below the graph that calls it.
  constexpr int kMaxJsonDepth = 8 * (kMaxNesting + 2);
  int depth = 0;
  bool quoted = false;
  for (std::size_t i = 0; i < text.size(); ++i) {
    const char letter = text.text()[i];
    if (letter == '\\') ++i;
    quoted ^= letter == '"';
    if (!quoted) depth += int{letter == '[' || letter == '{'} - int{letter == ']' || letter == '}'};
    if (depth > kMaxJsonDepth)
      fail(ErrorKind::Unsupported, "the program nests past the limit of {} subgraphs", kMaxNesting);
  }
  return Json::parse(text.text());
}

/// The weights and constants of one program of an archive.
class StoredWeights {
 public:
  StoredWeights() = default;
  StoredWeights(ZipArchive& archive, std::string_view program) : archive_(&archive) {
    if (archive.contains(fmt::format("data/weights/{}.pt", program))) {
      fail(ErrorKind::Unsupported, "its weights are pickled; {}", kSaveAgain);
    }
    for (const std::string_view kind : {"weights", "constants"}) {
      const std::string name = fmt::format("data/{0}/{1}_{0}_config.json", kind, program);
      if (archive.contains(name)) folders_.emplace_back(kind, parse_json(archive.read(name, kMaxJsonBytes)));
    }
  }

  std::optional<Slot> add(MethodBuilder& builder, const std::string& name) {
    for (const auto& [kind, index] : folders_) {
      const Json* entry = optional_member(index.at("config"), name);
      if (entry == nullptr) continue;
      if (entry->at("use_pickle").get<bool>()) {
        builder.program().report(
            "some weights are pickled tensor subclasses: save the model with pumice.export");
        return builder.tensor(DType::UInt8, 0);
      }
      const Json& meta = entry->at("tensor_meta");
      const DType dtype = dtype_from_pt2(meta.at("dtype"), builder.program());
      const std::int64_t offset = integer_of(meta.at("storage_offset").at("as_int"));
      check(offset >= 0 && offset <= kMaxTensorBytes, "the weight {:?} has a storage offset of {}", name,
            offset);
      const Bytes storage =
          archive_->read(fmt::format("data/{}/{}", kind, string_of(entry->at("path_name"))));
      const Bytes bytes =
          storage.from(std::min(static_cast<std::uint64_t>(offset * size_of(dtype)), storage.size()), name);
      return builder.constant(dtype, fixed_integers(meta.at("sizes")),
                              bytes.as_constant(fixed_integers(meta.at("strides"))));
    }
    return std::nullopt;
  }

 private:
  ZipArchive* archive_ = nullptr;
  std::vector<std::pair<std::string_view, Json>> folders_;
};

/// Reads one exported program into a method.
class ExportedProgramReader {
 public:
  ExportedProgramReader(ProgramBuilder& program, std::string name, const Json& document,
                        StoredWeights weights, const ModelOptions& options)
      : builder_(program, std::move(name)),
        module_(document.at("graph_module")),
        ranges_(document.at("range_constraints")),
        graph_(builder_, module_.at("graph")),
        weights_(std::move(weights)),
        options_(options) {
    const std::int64_t version = integer_of(document.at("schema_version").at("major"));
    if (version != kSchemaMajorVersion) {
      fail(ErrorKind::Unsupported, "its schema is version {}, and Pumice reads version {}", version,
           kSchemaMajorVersion);
    }
  }

  void read() && {
    std::vector<Slot> inputs;
    for (const Json& spec : items_of(module_.at("signature").at("input_specs")))
      inputs.push_back(read_input(Tagged(spec)));
    read_outputs(graph_.append(inputs));
    for (const Json& entry : items_of(module_.at("module_call_graph"))) {
      const Json* signature = optional_member(entry, "signature");
      if (signature == nullptr || !string_of(entry.at("fqn")).empty()) continue;
      builder_.method().input_tree = string_of(signature->at("in_spec"));
      builder_.method().output_tree = string_of(signature->at("out_spec"));
    }
    std::move(builder_).finish();
  }

 private:
  MethodInput describe_tensor(const std::string& name) {
    MethodInput tensor = describe_tensor_meta(graph_.meta_of(name), ranges_, builder_.program());
    tensor.info.name = name;
    return tensor;
  }

  /// An input or output, with no slot.
  MethodInput describe(const Json& argument) {
    const std::string_view tag = Tagged(argument).tag;
    const std::string* name = GraphReader::name_in(argument);
    if (name == nullptr) return {describe_literal(builder_[graph_.read_argument(argument)])};
    if (tag == "as_tensor") return describe_tensor(*name);
    MethodInput number{describe_literal(tag == "as_sym_bool"    ? Value(false)
                                        : tag == "as_sym_float" ? Value(0.0)
                                                                : Value(std::int64_t{0}))};
    number.info.name = *name;
    if (tag == "as_sym_int") {
      const Json* expression = optional_member(module_.at("graph").at("sym_int_values").at(*name), "as_expr");
      const Json* hint = expression != nullptr ? optional_member(*expression, "hint") : nullptr;
      if (hint != nullptr) number.info.example = integer_of(Tagged(*hint).value);
    }
    return number;
  }

  Slot read_input(const Tagged& spec) {
    if (spec.tag == "parameter" || spec.tag == "buffer" || spec.tag == "tensor_constant") {
      const std::string& name = string_of(spec.value.at(fmt::format("{}_name", spec.tag)));
      return weight_slots_[name] =
                 read_weight(name, describe_tensor(string_of(spec.value.at("arg").at("name"))).info);
    }
    if (spec.tag != "user_input" && spec.tag != "constant_input") {
      builder_.program().report(fmt::format("inputs of the kind {:?} are not supported", spec.tag));
      return kNone;
    }
    const Json& argument = spec.value.at(spec.tag == "user_input" ? "arg" : "value");
    MethodInput input = describe(argument);
    if (spec.tag == "constant_input") input.info.name = string_of(spec.value.at("name"));
    input.slot = GraphReader::name_in(argument) == nullptr ? graph_.read_argument(argument)
                 : input.info.kind == ValueInfo::Kind::Tensor
                     ? builder_.tensor(input.info.dtype, input.info.max_sizes.size())
                     : builder_.number();
    return builder_.method().inputs.emplace_back(std::move(input)).slot;
  }

  Slot read_weight(const std::string& name, const ValueInfo& info) {
    if (const auto given = add_given_weight(builder_, options_, name, info.dtype, info.max_sizes))
      return *given;
    const std::optional<Slot> stored = weights_.add(builder_, name);
    check(stored.has_value(), "the weight {:?} is missing", name);
    return *stored;
  }

  /// The results come first, and then the new values of the inputs that the program changes.
  void read_outputs(const std::vector<Slot>& slots) {
    const Json::array_t& specs = items_of(module_.at("signature").at("output_specs"));
    const Json::array_t& arguments = items_of(module_.at("graph").at("outputs"));
    check(specs.size() == slots.size(), "the signature has {} outputs, and the graph {}", specs.size(),
          slots.size());
    std::vector<std::pair<Slot, Slot>> updates;
    std::map<std::string_view, Slot> new_inputs;
    for (std::size_t i = 0; i < specs.size(); ++i) {
      const Tagged spec(specs[i]);
      if (spec.tag == "user_output" || spec.tag == "loss_output") {
        builder_.add_output(describe(arguments[i]).info, snapshot(slots[i]));
      } else if (spec.tag == "user_input_mutation") {
        new_inputs[string_of(spec.value.at("user_input_name"))] = snapshot(slots[i]);
      } else if (spec.tag == "buffer_mutation" || spec.tag == "parameter_mutation") {
        const std::string& name =
            string_of(spec.value.at(spec.tag == "buffer_mutation" ? "buffer_name" : "parameter_name"));
        check(weight_slots_.contains(name), "the program changes {:?}, which it does not have", name);
        updates.emplace_back(snapshot(slots[i]), weight_slots_[name]);
      } else {
        builder_.program().report(fmt::format("outputs of the kind {:?} are not supported", spec.tag));
      }
    }
    for (const auto& [value, buffer] : updates) {
      builder_.make_writable(buffer);
      builder_.move(value, buffer);
    }
    for (int position = 0; const MethodInput& input : builder_.method().inputs) {
      const auto changed = new_inputs.find(input.info.name);
      ValueInfo info = input.info;
      info.mutated_input = position++;
      if (info.kind != ValueInfo::Kind::Tensor) continue;
      if (changed != new_inputs.end()) {
        builder_.add_output(info, changed->second);
      } else if (builder_.is_mutated(input.slot)) {
        builder_.add_output(info, input.slot);
      }
    }
  }

  /// A buffer's value from before the updates.
  Slot snapshot(Slot slot) {
    if (!std::holds_alternative<Constant>(builder_[slot]) && !std::holds_alternative<State>(builder_[slot]))
      return slot;
    const Slot copy = builder_.add(builder_.declared(slot));
    builder_.move(slot, copy);
    return copy;
  }

  MethodBuilder builder_;
  const Json& module_;
  const Json& ranges_;
  GraphReader graph_;
  StoredWeights weights_;
  const ModelOptions& options_;
  std::map<std::string_view, Slot> weight_slots_;
};

[[noreturn]] void refuse_archive(const ZipArchive& archive) {
  const auto refuse = [](std::string_view what, std::string_view advice) {
    fail(ErrorKind::InvalidModel, "this is {}; {}", what, advice);
  };
  constexpr std::string_view kExport = "export the model with pumice.export or torch.export.save";
  if (archive.contains("constants.pkl")) refuse("a TorchScript archive", kExport);
  if (archive.contains("data.pkl")) refuse("a torch.save checkpoint", kExport);
  if (archive.contains("serialized_exported_program.json")) refuse("a .pt2 from an old PyTorch", kSaveAgain);
  if (!archive.names_starting_with("data/aotinductor/").empty()) refuse("an AOTInductor package", kExport);
  fail(ErrorKind::InvalidModel, "this is a zip archive with no exported program in it");
}

void read_archive(const Bytes& file, const ModelOptions& options, ProgramBuilder& program) {
  constexpr std::string_view kFolder = "models/";
  constexpr std::string_view kExtension = ".json";
  ZipArchive archive(file);
  std::vector<std::string> entries = archive.names_starting_with(kFolder);
  std::erase_if(entries, [&](const std::string& entry) { return !entry.ends_with(kExtension); });
  if (entries.empty()) refuse_archive(archive);
  if (archive.contains("byteorder") && archive.read("byteorder", kMaxJsonBytes).text() == "big") {
    fail(ErrorKind::Unsupported, "it was saved on a big-endian machine");
  }
  for (const std::string& entry : entries) {
    const std::string name = entry.substr(kFolder.size(), entry.size() - kFolder.size() - kExtension.size());
    const Bytes text = archive.read(entry, kMaxJsonBytes);
    program.spend(text.size() / 64);
    const Json document = parse_json(text);
    const bool is_default = name == "model" && !archive.contains("models/forward.json");
    ExportedProgramReader(program, is_default ? "forward" : name, document, StoredWeights(archive, name),
                          options)
        .read();
  }
}

}  // namespace

Program read_pt2(const Bytes& file, const ModelOptions& options) {
  ProgramBuilder program("pt2");
  try {
    if (file.has_at(0, "PK")) {
      read_archive(file, options, program);
    } else {
      const Json document = parse_json(file);
      check(document.contains("graph_module"), "this is a JSON file, not a .pte or .pt2 model");
      ExportedProgramReader(program, "forward", document, {}, options).read();
    }
  } catch (const Json::exception& error) {
    const std::string_view cause = error.what();
    fail(ErrorKind::InvalidModel, "the program is damaged: {:?}", cause.substr(cause.find(']') + 2, 200));
  }
  return std::move(program).finish();
}

}  // namespace pumice::formats
