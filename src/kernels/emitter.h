#pragma once

#include "kernels/scope.h"

namespace pumice::kernels {

/// Writes the GLSL for a scope's lowered expressions, each once. Methods return the text that names the
/// value. Arithmetic is in emitter.cpp, loads and packing in emitter_memory.cpp, weights in
/// emitter_quantised.cpp.
class Emitter {
 public:
  Emitter(Kernel& kernel, Variables& variables, const Scope& scope, std::string& text)
      : kernel_(kernel), variables_(variables), scope_(scope), text_(text) {}

  void line(std::string_view code);
  std::string value(const ir::Expr& expr);
  std::string index(const ir::Index& index);
  /// An integer vector for an image's coordinates.
  std::string texel_position(const ir::Coords& position);
  /// One word holding `values` as `dtype`, lowest first; for an 8-byte type, both words of one value.
  std::string pack(std::span<const ir::Expr> values, DType dtype);
  /// True if every index from the data in `coords` was in range. Empty if there is none.
  ir::Expr in_range(const ir::Coords& coords);

  /// One of the scope's vectors, as it lies in memory.
  std::string vector(int number);
  std::string vector_type(int number) const;
  /// Says that a vector is already loaded, and has this name.
  void name_vector(int number, std::string name) { vector_names_[number] = std::move(name); }

 private:
  std::string bind(std::string_view type, std::string_view code);
  std::string compute(const ir::Expr& expr);
  std::string literal(const ir::Expr& constant) const;
  std::string convert(const ir::Expr& operand, DType dtype);
  std::string atom(const ir::Atom& atom);
  void write_loop(int number);

  /// The word that holds the access, or the `following`th after it.
  std::string word_of(const Scope::Access& access, int following = 0);
  std::string load(const ir::Expr& access);
  std::string bits(const ir::Expr& element, DType dtype);
  std::optional<std::string> dequantise_pair(const ir::Expr& first, const ir::Expr& second);
  /// Drops selections of zero that a predicated load has made already.
  ir::Expr without_zero_fill(const ir::Expr& expr) const;
  bool is_zero_unless(const ir::Expr& expr, const ir::Expr& condition) const;
  bool is_stored_as(const ir::Expr& expr, DType dtype) const;
  bool is_whole_word(std::span<const ir::Expr> values, DType dtype) const;
  const Scope::Access& access_of(const ir::Expr& load) const;
  const Scope::Vector& vector_of(const Scope::Access& access) const;

  Kernel& kernel_;
  Variables& variables_;
  const Scope& scope_;
  std::string& text_;
  std::unordered_map<Fingerprint, std::string, Fingerprint::Hash> names_;
  std::unordered_map<std::string, std::string> bound_;
  std::map<int, std::string> vector_names_;
  std::map<int, std::string> total_names_;
  std::set<int> checked_;
};

}  // namespace pumice::kernels
