#include "formats/pte/pte_file.h"

namespace pumice::formats {

PteFile::PteFile(const Bytes& file, const ModelOptions& options, ProgramBuilder& program)
    : file_(file.aligned()),
      root_(verified<wire::ProgramFile>(file_, "ET12", "the program")),
      named_data_(options, program) {
  if (file_.has_at(8, "eh00")) segment_base_ = file_.read<std::uint64_t>(24, "the header");
  for (const auto* entry : copy_of<const wire::NamedSegment*>(root_.named_data(), program)) {
    named_data_.add(view_of(entry->key()), segment(entry->segment()));
  }
}

Bytes PteFile::segment(std::uint32_t index) const {
  const wire::Segment& segment = *item_at(root_.segments(), index, "segment");
  if (segment.size() == 0) return {};
  check(segment_base_ != 0, "the program has segments, and no header that locates them");
  return file_.from(segment_base_, "the data").slice(segment.offset(), segment.size(), "a segment");
}

Bytes PteFile::inline_bytes(const wire::InlineData& data) const {
  if (data.bytes() == nullptr) return {};
  const auto offset = reinterpret_cast<const std::byte*>(data.bytes()->data()) - file_.span().data();
  return file_.slice(static_cast<std::uint64_t>(offset), data.bytes()->size(), "inline data");
}

Bytes PteFile::blob_of(const wire::Delegate& delegate) const {
  const wire::BlobLocation* location = delegate.blob();
  check(location != nullptr, "a delegate has no data");
  return location->in_segment()
             ? segment(location->index())
             : inline_bytes(*item_at(root_.inline_blobs(), location->index(), "delegate blob"));
}

Bytes PteFile::data_of(const wire::PlanTensor& tensor) const {
  const wire::SegmentParts* parts = root_.constants();
  if (tensor.allocation() != nullptr) {
    const std::uint64_t index = tensor.origin() != nullptr ? tensor.origin()->mutable_segment() : 0;
    parts = item_at(root_.initial_states(), index, "segment of initial values");
  } else if (parts == nullptr || count_of(parts->offsets()) == 0) {
    return inline_bytes(*item_at(root_.inline_constants(), tensor.data_index(), "constant"));
  }
  return segment(parts->segment())
      .from(item_at(parts->offsets(), tensor.data_index(), "constant"), "a constant");
}

}  // namespace pumice::formats
