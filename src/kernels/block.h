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

  void write_words(Emitter& emitter, const StoredVector& vector, int first_byte, int bytes,
                   std::vector<std::string>& statements);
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
