#pragma once

#include <flatbuffers/idl.h>
#include <gmock/gmock.h>

#include "formats/bytes.h"
#include "pumice/model.h"

namespace pumice::test {

/// A FlatBuffer from its JSON form. `schema` is a file of src/formats/pte.
inline std::string flatbuffer_of(const std::string& schema, const std::string& json) {
  const std::string path = "src/formats/pte/" + schema;
  flatbuffers::Parser parser;
  const char* folders[] = {"src/formats/pte", nullptr};
  const std::string text(formats::Bytes::of_file(path).text());
  if (!parser.Parse(text.c_str(), folders, path.c_str()) || !parser.ParseJson(json.c_str()))
    throw std::logic_error(parser.error_);
  return {reinterpret_cast<const char*>(parser.builder_.GetBufferPointer()), parser.builder_.GetSize()};
}

template <typename Element>
std::string bytes_of(const std::vector<Element>& elements) {
  return {reinterpret_cast<const char*>(elements.data()), elements.size() * sizeof(Element)};
}

/// For a vector of bytes in JSON.
inline std::string json_bytes(const std::string& bytes) {
  std::string list = "[";
  for (const char byte : bytes) list += std::to_string(static_cast<unsigned char>(byte)) + ",";
  return list + "]";
}

/// A Vulkan delegate's blob, with constants after the graph.
inline std::string delegate_of(const std::string& json, const std::string& constants = "") {
  const std::string graph = flatbuffer_of("vulkan_graph.fbs", json);
  const auto size = static_cast<std::uint32_t>(graph.size());
  std::string header = std::string("\0\0\0\0VH00\x1e\0", 10) + bytes_of<std::uint32_t>({32, size, 32 + size});
  header.resize(32);
  return header + graph + constants;
}

inline Buffer buffer_of(const std::string& file) { return {std::as_bytes(std::span(file))}; }

template <typename Element>
std::vector<Element> elements_of(const Output& output) {
  const std::span<Element> elements = std::get<HostTensor>(output).elements<Element>();
  return {elements.begin(), elements.end()};
}

/// Matches a function that throws an Error of this kind whose message has `part`.
inline auto fails_with(ErrorKind kind, const std::string& part) {
  using testing::Property;
  return testing::Throws<Error>(
      testing::AllOf(Property(&Error::kind, kind), Property(&Error::what, testing::HasSubstr(part))));
}

}  // namespace pumice::test
