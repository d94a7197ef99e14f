#pragma once

#include <map>
#include <tuple>

#include "formats/pte/flatbuffer.h"
#include "formats/pte/named_data.h"
#include "pte_generated.h"

namespace pumice::formats {

/// The container of an ExecuTorch program: where its parts are, and what its methods have in common.
class PteFile {
 public:
  PteFile(const Bytes& file, const ModelOptions& options, ProgramBuilder& program);

  const wire::ProgramFile& root() const { return root_; }
  NamedData& named_data() { return named_data_; }

  Bytes blob_of(const wire::Delegate& delegate) const;
  /// From the start of a tensor's stored data. That of a tensor with planned memory is its initial value.
  Bytes data_of(const wire::PlanTensor& tensor) const;

  /// A buffer that methods share is known by its name or its address, with its dtype and sizes.
  using StateKey = std::tuple<std::string, DType, Sizes>;
  std::map<StateKey, State>& shared_states() { return shared_states_; }

 private:
  Bytes segment(std::uint32_t index) const;
  Bytes inline_bytes(const wire::InlineData& data) const;

  Bytes file_;
  const wire::ProgramFile& root_;
  std::uint64_t segment_base_ = 0;
  NamedData named_data_;
  std::map<StateKey, State> shared_states_;
};

}  // namespace pumice::formats
