#include "kernels/block.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

namespace pumice::kernels {
namespace {

bool never(const ir::Expr& test) { return !test.empty() && ir::is_constant(test, 0); }

std::string guarded(Emitter& emitter, const ir::Expr& test, const std::string& statement) {
  return test.empty() ? statement : fmt::format("if ({}) {{ {} }}", emitter.value(test), statement);
}

}  // namespace

void Block::assign(std::string target, const ir::Expr& value, const ir::Expr& guard) {
  assignments_.push_back({std::move(target), {scope_.lower(value, scope_.narrow({}, guard))}, std::nullopt});
}

void Block::assign_packed(std::string target, std::span<const ir::Expr> values,
                          std::span<const ir::Expr> guards, DType dtype) {
  Assignment assignment{std::move(target), {}, dtype};
  for (std::size_t i = 0; i < values.size(); ++i)
    assignment.values.push_back(scope_.lower(values[i], scope_.narrow({}, guards[i])));
  assignments_.push_back(std::move(assignment));
}

void Block::store(const ir::Store& store, const ir::Expr& guard) {
  const Predicate predicate = scope_.narrow(scope_.narrow({}, guard), store.condition);
  const ir::Coords coords = scope_.lower(store.coords, predicate);
  const Location location = locate(kernel_, store.tensor, coords);
  if (never(predicate.test) && location.bytes != 0) return;
  const std::size_t number = stored_numbers_.emplace(location.vector_key(), stored_.size()).first->second;
  if (number == stored_.size()) stored_.push_back({location, {}, store.condition.empty()});
  stored_[number].elements.push_back(
      {coords, location.offset, scope_.lower(store.value, predicate), predicate.test});
}

std::string Block::write_small(Emitter& emitter, const Location& location, const Element& element) {
  const DType dtype = kernel_.tensor(location.slot).dtype;
  const int size = size_of(dtype);
  const ir::Index address = ir::recombine(location.position[0] * (location.bytes / size) + element.offset);
  const std::string bits = emitter.pack({&element.value, 1}, dtype);
  const bool direct = size == 1 ? kernel_.capabilities().int8 : kernel_.capabilities().float16;
  if (direct && !kernel_.updates(location.slot))
    return kernel_.write(location.slot, size, emitter.index(address), bits);
  const std::string shift = emitter.index(address % (4 / size) * (8 * size));
  return kernel_.write_bits(location.slot, emitter.index(address / (4 / size)),
                            fmt::format("{}u << {}", (1 << 8 * size) - 1, shift),
                            fmt::format("{} << {}", bits, shift));
}

/// Writes a run of bytes with one store where the invocation has all of it, and otherwise in halves.
void Block::write_words(Emitter& emitter, const StoredVector& vector, int first_byte, int bytes,
                        std::vector<std::string>& statements, bool known_partial) {
  const Location& location = vector.location;
  const DType dtype = kernel_.tensor(location.slot).dtype;
  const int size = size_of(dtype);
  std::vector<const Element*> inside;
  std::vector<ir::Expr> values(static_cast<std::size_t>(bytes / size));
  bool placed = true;
  bool one_test = true;
  ir::Expr all_tests;
  for (const Element& element : vector.elements) {
    const std::int64_t place = element.offset.range().low - first_byte / size;
    if (place < 0 || place >= bytes / size) continue;
    inside.push_back(&element);
    values[static_cast<std::size_t>(place)] = element.value;
    placed &= element.offset.is_constant();
    one_test &= ir::identical(element.test, inside[0]->test);
    all_tests = one_test ? element.test : ir::both(all_tests, element.test);
  }
  if (inside.empty()) return;
  if (placed && (one_test || (!known_partial && inside.size() == values.size())) &&
      std::none_of(values.begin(), values.end(), [](const ir::Expr& value) { return value.empty(); })) {
    std::vector<std::string> words;
    const auto per_word = static_cast<std::size_t>(std::max(4 / size, 1));
    for (std::size_t i = 0; i < values.size(); i += per_word)
      words.push_back(emitter.pack({&values[i], per_word}, dtype));
    const std::string position =
        emitter.index(location.position[0] * (location.bytes / bytes) + first_byte / bytes);
    statements.push_back(
        guarded(emitter, all_tests,
                kernel_.write(location.slot, bytes, position, fmt::to_string(fmt::join(words, ", ")))));
    if (one_test) return;
    // Only the last vector of a tensor takes this way.
    statements.emplace_back("else {");
    write_words(emitter, vector, first_byte, bytes, statements, true);
    statements.emplace_back("}");
  } else if (bytes > std::max(size, 4)) {
    write_words(emitter, vector, first_byte, bytes / 2, statements, known_partial);
    write_words(emitter, vector, first_byte + bytes / 2, bytes / 2, statements, known_partial);
  } else {
    for (const Element* element : inside) {
      if (size < 4) {
        statements.push_back(guarded(emitter, element->test, write_small(emitter, location, *element)));
      } else {
        write_words(emitter, {location, {*element}, false}, first_byte, bytes, statements);
      }
    }
  }
}

std::string Block::write_texel(Emitter& emitter, const StoredVector& vector) {
  const int slot = vector.location.slot;
  const ir::TensorInfo& tensor = kernel_.tensor(slot);
  // An image store may truncate.
  const auto rounded = [&](const ir::Expr& value) {
    return tensor.dtype == DType::Float16 ? ir::cast(value, DType::Float16) : value;
  };
  std::array<std::string, 4> components;
  ir::Expr test;
  for (const Element& element : vector.elements) {
    if (!element.offset.is_constant()) continue;
    std::string& component = components.at(static_cast<std::size_t>(element.offset.constant_term()));
    // Past the end of an axis of one point, an element that is never stored has a real one's place.
    if (never(element.test) && !component.empty()) continue;
    component = emitter.value(rounded(element.value));
    if (element.offset.is(0)) test = element.test;
  }
  const std::int64_t used =
      tensor.layout->blocks.empty()
          ? 1
          : tensor.bounds[static_cast<std::size_t>(tensor.layout->blocks[0].dim)].constant_term();
  for (std::size_t i = 0; i < components.size(); ++i) {
    if (components[i].empty() && static_cast<std::int64_t>(i) >= used) components[i] = "0";
    if (components[i].empty() || !vector.whole_texels) throw PartialTexel{kernel_.tensor_id(slot)};
  }
  return guarded(emitter, test,
                 fmt::format("imageStore(t{0}, {1}, Texel{0}({2}));", slot,
                             emitter.texel_position(vector.location.position), fmt::join(components, ", ")));
}

void Block::write_statements(Emitter& emitter) {
  std::vector<std::string> statements;
  for (const auto& [target, values, packed] : assignments_) {
    statements.push_back(
        fmt::format("{} = {};", target, packed ? emitter.pack(values, *packed) : emitter.value(values[0])));
  }
  for (StoredVector& vector : stored_) {
    for (Element& element : vector.elements)
      element.test = ir::both(element.test, emitter.in_range(element.coords));
    if (vector.location.bytes == 0) {
      statements.push_back(write_texel(emitter, vector));
    } else {
      write_words(emitter, vector, 0, vector.location.bytes, statements);
    }
  }
  for (const std::string& statement : statements) emitter.line(statement);
}

std::string Block::finish() {
  std::string text;
  Emitter emitter(kernel_, variables_, scope_, text);
  write_statements(emitter);
  return text;
}

bool Block::is_independent(const Scope::Vector& vector) const {
  bool independent = kernel_.tensor(vector.location.slot).role != ir::Role::Local;
  const auto check_variables = [&](const ir::Coords& indices) {
    for (const ir::Index& index : indices) {
      ir::for_each_atom(index, [&](const ir::Atom& atom) {
        independent &= atom.kind != ir::Atom::Kind::Axis || !scope_.data.contains(atom.id);
      });
    }
  };
  check_variables(vector.location.position);
  for (const ir::Expr& test : vector.tests) {
    ir::for_each_node(test, [&](const ir::Expr& part) {
      independent &= part->op != ir::Op::Load && part->op != ir::Op::Result;
      check_variables(part->indices);
    });
  }
  return independent;
}

int Block::finish_in_halves(const Halves& names) {
  std::string fields;
  std::string first;
  std::string second;
  Emitter fetch(kernel_, variables_, scope_, first);
  Emitter use(kernel_, variables_, scope_, second);
  int registers = 0;
  for (int number = 0; number < std::ssize(scope_.vectors); ++number) {
    const Scope::Vector& vector = scope_.vectors[static_cast<std::size_t>(number)];
    if (!is_independent(vector)) continue;
    registers += vector.last_word - vector.first_word + 1;
    fields += fmt::format(" {} v{};", fetch.vector_type(number), number);
    fetch.line(fmt::format("fetched.v{} = {};", number, fetch.vector(number)));
    use.name_vector(number, fmt::format("fetched.v{}", number));
  }
  write_statements(use);
  kernel_.declare(fmt::format("struct {} {{{} }};\n", names.type, fields.empty() ? " int nothing;" : fields));
  kernel_.add_function(fmt::format("{} {}({})", names.type, names.fetch, names.variables),
                       fmt::format("  {} fetched;\n{}  return fetched;\n", names.type, first));
  kernel_.add_function(
      fmt::format("void {}({} fetched, {}, {})", names.use, names.type, names.variables, names.more), second);
  return registers;
}

}  // namespace pumice::kernels
