#pragma once

#include <set>

#include "kernels/dispatch.h"

namespace pumice::kernels {

/// Collects the parts of one shader: the constants and generated functions that a GLSL template expects, and
/// the tensors and parameters that those use. Nothing from a model but numbers reaches the text.
class Kernel {
 public:
  Kernel(const ir::Graph& graph, const ir::Node& node, const Target& target);

  const ir::Graph& graph() const { return graph_; }
  const ir::Node& node() const { return node_; }
  const Target& target() const { return target_; }
  const Capabilities& capabilities() const { return target_.capabilities; }
  std::int64_t hint(const ir::Index& index) const { return graph_.symbols.hint(index); }

  void define(std::string_view name, const ir::Index& value);
  void define_text(std::string_view name, std::string_view text);
  /// Adds GLSL after the tensors' declarations and before the template.
  void declare(std::string_view text) { declarations_ += text; }
  void add_function(std::string_view signature, std::string_view body);
  /// Includes an embedded file before the generated code.
  void include(std::string_view file) { includes_.emplace(file); }

  /// GLSL for an index that is fixed during a run.
  std::string uniform(const ir::Index& index);
  std::string type_name(DType type) const;

  /// The number in the names of a tensor's GLSL variables.
  int slot(ir::TensorId tensor);
  ir::TensorId tensor_id(int slot) const { return at(slot).tensor; }
  const ir::TensorInfo& tensor(int slot) const;
  /// Whether the kernel both reads and writes it. Such a tensor is accessed only as single words, since views
  /// of different types may be assumed not to overlap.
  bool updates(int slot) const;
  /// GLSL that reads or writes the `position`th unit of `bytes` bytes.
  std::string read(int slot, int bytes, const std::string& position);
  std::string write(int slot, int bytes, const std::string& position, const std::string& value);
  /// GLSL that replaces the bits under `mask` in a word that other invocations share.
  std::string write_bits(int slot, const std::string& word, const std::string& mask, const std::string& bits);

  Dispatch finish(std::string name, std::string_view template_file, const ir::Index& groups, int threads);

 private:
  struct Slot {
    ir::TensorId tensor;
    bool read;
    bool written;
    int pieces;
    std::set<int> view_bytes;
  };
  const Slot& at(int slot) const { return slots_[static_cast<std::size_t>(slot)]; }
  /// Applies `access` to the element in the piece that holds it.
  std::string in_piece(int slot, int bytes, const std::string& position, bool statement,
                       FunctionRef<std::string(const std::string&)> access);
  std::string declare_tensors(Dispatch& dispatch) const;

  const ir::Graph& graph_;
  const ir::Node& node_;
  const Target& target_;
  std::vector<ir::TensorId> reads_;
  std::vector<ir::TensorId> writes_;
  std::vector<Slot> slots_;
  std::vector<ir::Index> parameters_;
  std::set<std::string, std::less<>> includes_;
  std::string defines_;
  std::string declarations_;
};

}  // namespace pumice::kernels
