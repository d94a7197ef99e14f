#include "ops/schema.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>

#include "base/fail.h"

namespace pumice::ops {
namespace {

/// In the order of Type.
constexpr std::array<std::string_view, 9> kTypeNames = {"Tensor", "Operand", "Scalar",     "float", "int",
                                                        "bool",   "str",     "ScalarType", "Any"};
/// In the order of Value's alternatives.
constexpr std::array<std::string_view, 8> kValueKinds = {"None",     "a bool",  "an integer", "a real number",
                                                         "a string", "a dtype", "a tensor",   "a list"};

Value parse_default(std::string_view text) {
  if (text == "None") return {};
  if (text == "True" || text == "False") return text == "True";
  if (text == "[]") return std::vector<Value>();
  if (text.front() == '\'') return std::string(text.substr(1, text.size() - 2));
  double number = 0;
  std::from_chars(text.data(), text.data() + text.size(), number);
  if (text.find_first_of(".e") != std::string_view::npos) return number;
  return ir::Index(static_cast<std::int64_t>(number));
}

Parameter parse_parameter(std::string_view text) {
  const std::string_view type = text.substr(0, text.find(' '));
  const std::string_view rest = text.substr(type.size() + 1);
  const auto* known = std::ranges::find(kTypeNames, type.substr(0, type.find_first_of("?[")));
  if (known == kTypeNames.end()) fail(ErrorKind::Internal, "a schema has the unknown type {}", type);
  Parameter parameter;
  parameter.name = rest.substr(0, rest.find('='));
  parameter.type = static_cast<Type>(known - kTypeNames.begin());
  // The Vulkan delegate writes None for every dtype, required or not.
  parameter.optional = type.find('?') != std::string_view::npos || parameter.type == Type::ScalarType;
  parameter.list = type.find('[') != std::string_view::npos;
  if (parameter.name.size() < rest.size())
    parameter.fallback = parse_default(rest.substr(parameter.name.size() + 1));
  return parameter;
}

DType supported_dtype(std::int64_t code) {
  if (const std::optional<DType> dtype = dtype_from_code(code)) return *dtype;
  fail(ErrorKind::Unsupported, "scalar type {} is not supported{}", code,
       code >= 8 && code <= 10 ? " (complex numbers)" : "");
}

/// Exporters merge equal numbers across types, and older ones pass a position as a tensor.
std::optional<ir::Index> as_integer(ir::Builder& builder, const Value& value) {
  if (const auto* index = std::get_if<ir::Index>(&value)) return *index;
  if (const auto* tensor = std::get_if<ir::Tensor>(&value)) {
    return ir::product(tensor->sizes).is(1) ? builder.item(*tensor) : std::nullopt;
  }
  const auto* real = std::get_if<double>(&value);
  if (real == nullptr || *real != std::trunc(*real) || std::abs(*real) >= 0x1p63) return std::nullopt;
  return static_cast<std::int64_t>(*real);
}

std::optional<Value> coerce_item(ir::Builder& builder, Type type, const Value& value) {
  const auto keep_if = [&](bool fits) { return fits ? std::optional(value) : std::nullopt; };
  const bool is_bool = std::holds_alternative<bool>(value);
  const bool is_real = std::holds_alternative<double>(value);
  const auto* index = std::get_if<ir::Index>(&value);
  const bool is_number = is_bool || is_real || index != nullptr;
  switch (type) {
    case Type::Tensor: return keep_if(std::holds_alternative<ir::Tensor>(value));
    case Type::Operand: return keep_if(is_number || std::holds_alternative<ir::Tensor>(value));
    case Type::Scalar: return keep_if(is_number);
    case Type::Int: {
      const std::optional<ir::Index> integer = as_integer(builder, value);
      return integer ? std::optional<Value>(*integer) : std::nullopt;
    }
    case Type::Float:
      return index != nullptr ? Value(static_cast<double>(builder.symbols().specialise(*index)))
                              : keep_if(is_real);
    case Type::Bool: return index != nullptr ? Value(builder.holds(*index != 0)) : keep_if(is_bool);
    case Type::String: return keep_if(std::holds_alternative<std::string>(value));
    case Type::ScalarType:
      if (index != nullptr) return supported_dtype(builder.symbols().specialise(*index));
      return keep_if(std::holds_alternative<DType>(value));
    default: return value;
  }
}

Value coerce(ir::Builder& builder, const Parameter& parameter, const Value& value) {
  const auto item = [&](const Value& given, bool optional) {
    if (optional && std::holds_alternative<std::monostate>(given)) return given;
    std::optional<Value> coerced = coerce_item(builder, parameter.type, given);
    require(coerced.has_value(), "argument '{}' must be of type {}{}, but got {}", parameter.name,
            kTypeNames[static_cast<int>(parameter.type)], parameter.list ? "[]" : "",
            kValueKinds[given.index()]);
    return std::move(*coerced);
  };
  const bool tensors = parameter.type == Type::Tensor;
  if (!parameter.list) return item(value, parameter.optional);
  if (std::holds_alternative<std::monostate>(value)) return item(value, parameter.optional && !tensors);
  const auto* given = std::get_if<std::vector<Value>>(&value);
  if (given == nullptr) return std::vector<Value>{item(value, false)};
  std::vector<Value> items;
  items.reserve(given->size());
  for (const Value& one : *given) items.push_back(item(one, parameter.optional && tensors));
  return items;
}

}  // namespace

std::optional<DType> dtype_from_code(std::int64_t code) {
  constexpr std::array kByCode = {DType::UInt8, DType::Int8,    DType::Int16,   DType::Int32,
                                  DType::Int64, DType::Float16, DType::Float32, DType::Float64};
  if (code >= 0 && code < std::ssize(kByCode)) return kByCode[code];
  if (code == 11) return DType::Bool;
  return code == 15 ? std::optional(DType::BFloat16) : std::nullopt;
}

Schema parse_schema(std::string_view text) {
  Schema schema;
  while (!text.empty()) {
    const std::string_view part = text.substr(0, text.find(", "));
    text.remove_prefix(std::min(text.size(), part.size() + 2));
    if (part != "OPTIONS") {
      schema.push_back(parse_parameter(part));
      continue;
    }
    for (const char* option :
         {"ScalarType dtype=None", "Any layout=None", "Any device=None", "Any pin_memory=None"}) {
      schema.push_back(parse_parameter(option));
      schema.back().tensor_option = true;
    }
  }
  return schema;
}

std::size_t arity(const Schema& schema, bool out_spelling) {
  return std::ranges::count_if(schema,
                               [&](const Parameter& one) { return !out_spelling || !one.tensor_option; });
}

std::vector<Value> bind(ir::Builder& builder, const Schema& schema, const Call& call, bool out_spelling) {
  require(call.arguments.size() <= arity(schema, out_spelling), "takes at most {} arguments, but got {}",
          arity(schema, out_spelling), call.arguments.size());
  std::vector<const Value*> given(schema.size());
  std::size_t slot = 0;
  for (const Value& argument : call.arguments) {
    while (out_spelling && schema[slot].tensor_option) ++slot;
    given[slot++] = &argument;
  }
  for (const auto& [name, value] : call.keywords) {
    const auto parameter = std::ranges::find(schema, name, &Parameter::name);
    require(parameter != schema.end(), "has no argument '{}'", name);
    require(given[parameter - schema.begin()] == nullptr, "argument '{}' is given twice", name);
    given[parameter - schema.begin()] = &value;
  }
  std::vector<Value> values;
  values.reserve(schema.size());
  for (std::size_t i = 0; i < schema.size(); ++i) {
    require(given[i] != nullptr || schema[i].fallback, "argument '{}' is missing", schema[i].name);
    values.push_back(coerce(builder, schema[i], given[i] != nullptr ? *given[i] : *schema[i].fallback));
  }
  return values;
}

}  // namespace pumice::ops
