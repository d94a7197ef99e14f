#pragma once

#include <map>
#include <string>

#include "formats/method_builder.h"

namespace pumice::formats {

/// The one space of keys that a .pte, its .ptd files and the caller's options make together.
class NamedData {
 public:
  /// Reads the .ptd files that `options` names.
  NamedData(const ModelOptions& options, ProgramBuilder& program);

  void add(std::string_view key, Bytes bytes);
  void add_data_file(const Bytes& file);

  /// Adds the constant stored under `key`. If there is none, reports that and adds a stand-in.
  Slot add_constant(MethodBuilder& builder, std::string_view key, DType dtype, Sizes sizes,
                    Sizes strides = {});

 private:
  const ModelOptions& options_;
  ProgramBuilder& program_;
  std::map<std::string, Bytes, std::less<>> entries_;
  bool reported_missing_ = false;
};

}  // namespace pumice::formats
