#pragma once

#include "kernels/emitter.h"

namespace pumice::kernels {

/// The body of a generated GLSL function. Say what it computes, for every element that one invocation
/// handles, and it works out the addresses, vector accesses and shared parts. All loads come before the first
/// store. A `guard` is empty or says when an expression's coordinates are in range; elsewhere its value is
/// arbitrary.
class Block {
 public:
  explicit Block(Kernel& kernel) : kernel_(kernel), scope_(kernel, variables_) {}

  /// An int argument of the function, in [0, extent). Declare those that change least often first.
  ir::Index variable(std::string name, const ir::Index& extent) {
    return variables_.add(std::move(name), extent);
  }

  void assign(std::string target, const ir::Expr& value, const ir::Expr& guard = {});
  /// Assigns one word that holds several values as `dtype`, each under its own guard.
  void assign_packed(std::string target, std::span<const ir::Expr> values, std::span<const ir::Expr> guards,
                     DType dtype);
  void store(const ir::Store& store, const ir::Expr& guard);

  std::string finish();

  /// The two functions that `finish_in_halves` adds.
  struct Halves {
    std::string_view type;  ///< The structure that the first returns and the second takes.
    std::string_view fetch;
    std::string_view use;
    std::string_view variables;  ///< The parameters of both.
    std::string_view more;       ///< The last parameters of the second.
  };
  /// Adds the work to the kernel as two functions, so that it can do other things while the loads are under
  /// way. The first has the loads that depend on nothing but the variables. Returns the registers that they
  /// fill.
  int finish_in_halves(const Halves& names);

 private:
  struct Assignment {
    std::string target;
    std::vector<ir::Expr> values;
    std::optional<DType> packed;
  };
  struct Element {
    ir::Coords coords;
    ir::Index offset;
    ir::Expr value;
    ir::Expr test;
  };
  struct StoredVector {
    Location location;
    std::vector<Element> elements;
    bool whole_texels;
  };

  bool is_independent(const Scope::Vector& vector) const;
  void write_statements(Emitter& emitter);
  void write_words(Emitter& emitter, const StoredVector& vector, int first_byte, int bytes,
                   std::vector<std::string>& statements, bool known_partial = false);
  std::string write_small(Emitter& emitter, const Location& location, const Element& element);
  std::string write_texel(Emitter& emitter, const StoredVector& vector);

  Kernel& kernel_;
  Variables variables_;
  Scope scope_;
  std::vector<Assignment> assignments_;
  std::vector<StoredVector> stored_;
  std::map<Fingerprint, std::size_t> stored_numbers_;
};

/// Thrown when an invocation would write part of a texel, which cannot be done without a race.
struct PartialTexel {
  ir::TensorId tensor;
};

}  // namespace pumice::kernels
