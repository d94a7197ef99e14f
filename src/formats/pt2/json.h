#pragma once

#include <nlohmann/json.hpp>

#include "formats/bytes.h"

// Reading a field that is missing or of the wrong type throws Json::exception, which `read_pt2` reports.

namespace pumice::formats {

using Json = nlohmann::json;

/// One case of a union, which PyTorch writes as an object with a single member.
struct Tagged {
  std::string_view tag;
  const Json& value;

  explicit Tagged(const Json& object) : Tagged(only_member(object)) {}

 private:
  using Member = Json::object_t::value_type;
  explicit Tagged(const Member& member) : tag(member.first), value(member.second) {}

  static const Member& only_member(const Json& object) {
    const auto& members = object.get_ref<const Json::object_t&>();
    check(members.size() == 1, "a union in the program has {} members", members.size());
    return *members.begin();
  }
};

inline const std::string& string_of(const Json& value) { return value.get_ref<const std::string&>(); }

inline const Json::array_t& items_of(const Json& value) { return value.get_ref<const Json::array_t&>(); }

inline std::int64_t integer_of(const Json& value) {
  check(value.is_number_integer(), "the program has a {} in place of an integer", value.type_name());
  return value.get<std::int64_t>();
}

/// Null if the member is absent or null.
inline const Json* optional_member(const Json& object, std::string_view key) {
  const auto found = object.find(key);
  return found == object.end() || found->is_null() ? nullptr : &*found;
}

}  // namespace pumice::formats
