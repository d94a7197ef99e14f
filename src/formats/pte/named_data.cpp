#include "formats/pte/named_data.h"

#include <fmt/format.h>

#include "base/files.h"
#include "formats/file_types.h"
#include "formats/given_weights.h"
#include "formats/pte/flatbuffer.h"
#include "ptd_generated.h"

namespace pumice::formats {

NamedData::NamedData(const ModelOptions& options, ProgramBuilder& program)
    : options_(options), program_(program) {
  for (const std::filesystem::path& path : options.data_files) {
    const Bytes file = Bytes::of_file(path);
    try {
      add_data_file(file);
    } catch (const Error& error) {
      fail(error.kind(), "{}: {}", text_of(path), error.what());
    }
  }
}

void NamedData::add(std::string_view key, Bytes bytes) {
  program_.spend(1 + key.size() / 8);
  check(entries_.emplace(key, std::move(bytes)).second, "the data named {:?} is given twice", key);
}

void NamedData::add_data_file(const Bytes& file) {
  check(file.has_at(4, "FT01") && file.has_at(8, "FH01"), "this is {}, not a .ptd file",
        name_of_file_type(file));
  const Bytes aligned = file.aligned();
  const auto& root = verified<wire::DataFile>(aligned, "FT01", "the index");
  const auto segment_base = file.read<std::uint64_t>(32, "the header");
  for (const auto* entry : copy_of<const wire::NamedSegment*>(root.named_data(), program_)) {
    const wire::Segment& segment = *item_at(root.segments(), entry->segment(), "segment");
    add(view_of(entry->key()),
        file.from(segment_base, "the data").slice(segment.offset(), segment.size(), "a segment"));
  }
}

Slot NamedData::add_constant(MethodBuilder& builder, std::string_view key, DType dtype, Sizes sizes,
                             Sizes strides) {
  program_.spend(key.size() / 8);
  if (const auto given = add_given_weight(builder, options_, key, dtype, sizes)) return *given;
  auto entry = entries_.find(key);
  if (entry == entries_.end() && options_.find_data) {
    if (const auto found = options_.find_data(key))
      entry = entries_.emplace(key, Bytes(found->bytes, found->owner)).first;
  }
  if (entry != entries_.end()) {
    return builder.constant(dtype, std::move(sizes), entry->second.as_constant(std::move(strides)));
  }
  if (!std::exchange(reported_missing_, true)) {
    program_.report(
        fmt::format("weights such as {:?} are kept in a .ptd file that was not given: pass it as data", key));
  }
  return builder.tensor(dtype, sizes.size());
}

}  // namespace pumice::formats
