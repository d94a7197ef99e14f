#pragma once

#include <flatbuffers/flatbuffers.h>

#include <utility>
#include <vector>

#include "formats/limits.h"
#include "formats/method_builder.h"
#include "values_generated.h"

// A verified FlatBuffer may still leave out any field, and hold any index.

namespace pumice::formats {

/// `bytes` must be aligned.
template <typename Root>
const Root& verified(const Bytes& bytes, const char* identifier, std::string_view what) {
  const auto* start = reinterpret_cast<const std::uint8_t*>(bytes.span().data());
  flatbuffers::Verifier::Options options;
  options.max_tables = static_cast<flatbuffers::uoffset_t>(kMaxProgramItems);
  flatbuffers::Verifier verifier(start, std::min<std::size_t>(bytes.size(), options.max_size - 1), options);
  check(verifier.VerifyBuffer<Root>(identifier), "{} is cut short or damaged", what);
  return *flatbuffers::GetRoot<Root>(start);
}

template <typename Item>
std::size_t count_of(const flatbuffers::Vector<Item>* items) {
  return items == nullptr ? 0 : items->size();
}

template <typename Item>
auto item_at(const flatbuffers::Vector<Item>* items, std::integral auto index, std::string_view what) {
  check(std::cmp_greater_equal(index, 0) && std::cmp_less(index, count_of(items)),
        "the file refers to {} {}, and has only {}", what, index, count_of(items));
  return items->Get(static_cast<flatbuffers::uoffset_t>(index));
}

/// A copy of the items, counted toward the limit on a program's size.
template <typename To, typename Item>
std::vector<To> copy_of(const flatbuffers::Vector<Item>* items, ProgramBuilder& program) {
  program.spend(count_of(items));
  std::vector<To> copy(count_of(items));
  for (flatbuffers::uoffset_t i = 0; i < copy.size(); ++i) copy[i] = static_cast<To>(items->Get(i));
  return copy;
}

inline std::string_view view_of(const flatbuffers::String* text) { return flatbuffers::GetStringView(text); }

template <typename Element, typename Item>
Slot add_literal_list(MethodBuilder& builder, const flatbuffers::Vector<Item>* items) {
  std::vector<Slot> slots;
  for (const Element item : copy_of<Element>(items, builder.program())) slots.push_back(builder.add(item));
  return builder.list(std::move(slots));
}

/// Adds a value of one of the kinds that plans and delegates write alike.
template <typename WireValue>
Slot add_literal(MethodBuilder& builder, const WireValue& value) {
  using Kind = decltype(value.content_type());
  const auto* content = value.content();
  check(content != nullptr, "a value is empty");
  switch (value.content_type()) {
    case Kind::Null: return kNone;
    case Kind::Int: return builder.add(value.content_as_Int()->value());
    case Kind::Bool: return builder.add(value.content_as_Bool()->value());
    case Kind::Double: return builder.add(value.content_as_Double()->value());
    case Kind::String: return builder.add(std::string(view_of(value.content_as_String()->value())));
    case Kind::DoubleList: return add_literal_list<double>(builder, value.content_as_DoubleList()->items());
    case Kind::BoolList: return add_literal_list<bool>(builder, value.content_as_BoolList()->items());
    default:
      fail(ErrorKind::InvalidModel, "a value is of the unexpected kind {}",
           static_cast<int>(value.content_type()));
  }
}

}  // namespace pumice::formats
