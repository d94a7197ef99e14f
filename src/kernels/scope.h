#pragma once

#include <map>

#include "ir/rewrite.h"
#include "kernels/kernel.h"

namespace pumice::kernels {

/// When a load may happen. The test is a lowered expression, or empty for always.
struct Predicate {
  ir::Expr test;
  bool from_data = false;
};

/// The integer variables of a generated function, which are axes with negative ids.
class Variables {
 public:
  ir::Index add(std::string name, const ir::Index& extent);
  const std::string& name(int id) const { return names_[static_cast<std::size_t>(-1 - id)]; }
  std::string fresh_name() { return "v" + std::to_string(count_++); }

 private:
  std::vector<std::string> names_;
  int count_ = 0;
};

/// Where an element lies: in which aligned vector of a buffer or texel of an image, and where within that.
struct Location {
  int slot = 0;
  ir::Coords position;
  /// The width of the vector: the most for which alignment is provable. Zero for a texel.
  int bytes = 0;
  /// In elements. A constant, unless elements are smaller than a word and not even that is aligned.
  ir::Index offset;

  Fingerprint vector_key() const;
};

Location locate(Kernel& kernel, ir::TensorId tensor, const ir::Coords& coords);

/// Lowers the expressions of one stretch of straight-line code. Coordinates become addresses, branches become
/// selections over predicated loads, and loads of neighbouring elements join into vectors. In a lowered
/// expression a load's number is an index into `accesses`, and a negative result stands for the total of a
/// loop.
class Scope {
 public:
  struct Vector {
    Location location;
    std::vector<ir::Expr> tests;  ///< It is loaded if any of them holds, and is zero otherwise.
    int first_word = 4;
    int last_word = 0;
  };
  struct Access {
    int vector;
    ir::Index offset;
  };
  /// An index from the data, to be checked.
  struct Datum {
    ir::Expr value;
    ir::Index extent;
    ir::Expr test;
  };
  struct Total {
    int loop;
    ir::Reduction reduction;
    ir::Expr body;
  };
  struct Loop {
    Fingerprint key;
    ir::Coords variables;
    std::unique_ptr<Scope> body;
    /// Tests of this scope that the body uses, by name.
    std::vector<std::pair<std::string, ir::Expr>> captures;
  };

  Scope(Kernel& kernel, Variables& variables) : kernel_(kernel), variables_(variables) {}

  ir::Expr lower(const ir::Expr& expr, const Predicate& predicate);
  ir::Coords lower(const ir::Coords& coords, const Predicate& predicate);
  /// `outer` and also `condition`, which is not yet lowered.
  Predicate narrow(const Predicate& outer, const ir::Expr& condition);
  /// When a vector is loaded. Empty for always.
  static ir::Expr test_of(const Vector& vector);

  std::vector<Vector> vectors;
  std::vector<Access> accesses;
  std::map<int, Datum> data;
  std::vector<Total> totals;
  std::vector<Loop> loops;

 private:
  ir::Expr lower_new(const ir::Expr& expr, const Predicate& predicate);
  ir::Expr lower_load(const ir::Expr& load, const Predicate& predicate);
  ir::Expr lower_reduce(const ir::Expr& reduce, const Predicate& predicate);

  Kernel& kernel_;
  Variables& variables_;
  std::unordered_map<Fingerprint, ir::Expr, Fingerprint::Hash> lowered_;
  std::map<Fingerprint, ir::Index> data_variables_;
  std::map<Fingerprint, int> vector_numbers_;
};

/// A GLSL variable as an expression.
ir::Expr named(std::string name, DType type);
/// Makes the rewriter turn each of a primitive's results into the GLSL variable that holds it.
void name_results(ir::Rewriter& rewriter, std::function<std::string(int)> name_of_result);

}  // namespace pumice::kernels
