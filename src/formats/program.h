#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "pumice/model.h"

/// The form that every file format is read into: for each method, a table of values and a list of
/// instructions.
namespace pumice::formats {

/// An index into `Method::values`.
using Slot = std::int32_t;
/// Every method's first value is None.
constexpr Slot kNone = 0;

struct List {
  std::vector<Slot> items;
};

struct Constant {
  DType dtype = DType::Float32;
  Sizes sizes;
  ConstantData data;
  /// The dtype that the model gave it, where the exporter stored a narrower one.
  std::optional<DType> original_dtype = {};
};

/// A tensor that lasts from run to run: an index into `Program::states`. Setting the slot changes the tensor.
struct State {
  std::size_t index = 0;
};

/// An input, or a value that instructions set, perhaps more than once.
struct Variable {
  std::optional<DType> dtype = {};  ///< As the file declares it. None for a number.
  std::size_t rank = 0;
};

using Value = std::variant<std::monostate, bool, std::int64_t, double, std::string, DType, List, Constant,
                           State, Variable>;

struct Call {
  std::string name;
  std::vector<Slot> arguments;
  std::vector<std::pair<std::string, Slot>> keywords = {};
  /// The operator's results with lists flattened. kNone skips one.
  std::vector<Slot> results = {};
  std::string source = {};  ///< Where the file has the call.
};

/// `to` becomes another name for `from`, or a converted copy if it declares another dtype.
struct Move {
  Slot from = kNone;
  Slot to = kNone;
};

struct Label {
  int id = 0;
};

/// Goes to the label unless `condition` is true: a number other than zero, or a tensor with no zero in it.
struct Jump {
  int label = 0;
  Slot condition = kNone;  ///< With kNone it always goes.
};

using Instruction = std::variant<Call, Move, Label, Jump>;

/// A size that is `scale * symbol + offset`, where the symbol is common to all inputs of the method.
struct SizeRule {
  std::size_t dim = 0;
  std::string symbol;
  std::int64_t scale = 1;
  std::int64_t offset = 0;
};

struct MethodInput {
  ValueInfo info;
  Slot slot = kNone;  ///< If this is not a Variable, the exporter fixed the input at `info.example`.
  std::vector<SizeRule> rules = {};
  std::vector<int> dim_order = {};  ///< Empty for row-major.
};

struct MethodOutput {
  ValueInfo info;
  Slot slot = kNone;
};

struct Method {
  std::string name;
  std::vector<Value> values;
  std::vector<Instruction> instructions;
  std::vector<MethodInput> inputs;
  std::vector<MethodOutput> outputs;
  /// The call that makes each view of a tensor that is changed in place. A copy of such a view would miss the
  /// changes, so a later graph makes it again from its base.
  std::map<Slot, std::shared_ptr<const Call>> changing_views;
  int label_count = 0;
  bool float16 = false;
  std::vector<std::string> backends;
  std::string input_tree;
  std::string output_tree;
};

struct Program {
  std::string format;
  std::vector<Method> methods;
  /// Initial values, row-major. One with no bytes starts as zeros.
  std::vector<Constant> states;
  /// Reasons why the program cannot run that did not stop the reading, so that the user learns of all at
  /// once.
  std::vector<std::string> problems;
};

/// The one operator that turns a tensor into a number.
constexpr std::string_view kItemOperator = "aten._local_scalar_dense.default";

}  // namespace pumice::formats
