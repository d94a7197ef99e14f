#include <fmt/format.h>
#include <fmt/ranges.h>

#include <map>

#include "ir/rewrite.h"

namespace pumice::ir {
namespace {

constexpr std::array<std::string_view, 27> kOpNames = {
    "constant", "position",   "test",        "load",       "result",   "reduce",   "select",
    "branch",   "cast",       "call",        "add",        "subtract", "multiply", "divide",
    "negate",   "equal",      "less",        "less_equal", "and",      "or",       "xor",
    "not",      "shift_left", "shift_right", "maximum",    "minimum",  "exp"};
constexpr std::array<std::string_view, 4> kReductionNames = {"sum", "product", "max", "min"};
constexpr std::array<std::string_view, 3> kConditionNames = {">= 0", "== 0", "!= 0"};
constexpr std::array<std::string_view, 7> kRoleNames = {"",        " constant", " folded", " input",
                                                        " output", " resident", " local"};
constexpr std::array<std::string_view, 7> kPrimitiveNames = {"map",  "scatter", "product", "attention",
                                                             "scan", "sort",    "custom"};
constexpr std::array<std::string_view, 3> kStorageNames = {"buffer", "texture2d", "texture3d"};

std::string describe(const Atom& atom) {
  switch (atom.kind) {
    case Atom::Kind::Symbol: return fmt::format("s{}", atom.id);
    case Atom::Kind::Axis:
      return atom.id < Graph::kFirstFreshAxis ? fmt::format("i{}", atom.id)
                                              : fmt::format("k{}", atom.id - Graph::kFirstFreshAxis);
    case Atom::Kind::Data: return fmt::format("index({})", to_string(atom.value));
    case Atom::Kind::Quotient: return fmt::format("div({}, {})", to_string(atom.left), to_string(atom.right));
    case Atom::Kind::Remainder:
      return fmt::format("mod({}, {})", to_string(atom.left), to_string(atom.right));
    case Atom::Kind::Minimum: return fmt::format("min({}, {})", to_string(atom.left), to_string(atom.right));
    default: return fmt::format("max({}, {})", to_string(atom.left), to_string(atom.right));
  }
}

std::string describe(const ExprNode& node, const std::vector<std::string>& arguments) {
  const auto apply = [&](std::string_view name) {
    return fmt::format("{}({})", name, fmt::join(arguments, ", "));
  };
  const auto detail = static_cast<std::size_t>(node.integer);
  switch (node.op) {
    case Op::Constant:
      return is_floating(node.type) ? fmt::format("{:#g}", node.real) : fmt::to_string(node.integer);
    case Op::Position: return to_string(node.indices[0]);
    case Op::Test: return fmt::format("{} {}", to_string(node.indices[0]), kConditionNames.at(detail));
    case Op::Load: return fmt::format("t{}{}", node.tensor(), to_string(node.indices));
    case Op::Result: return fmt::format("result{}", node.integer);
    case Op::Reduce: return apply(fmt::format("{}{}", kReductionNames.at(detail), to_string(node.indices)));
    case Op::Cast: return apply(name_of(node.values));
    case Op::Call: return apply(node.function);
    default: return apply(kOpNames.at(static_cast<std::size_t>(node.op)));
  }
}

}  // namespace

std::string to_string(const Index& index) {
  std::vector<std::string> terms;
  for (const Term& term : index.terms()) {
    std::vector<std::string> factors;
    if (term.coefficient != 1) factors.push_back(fmt::to_string(term.coefficient));
    for (const auto& factor : term.monomial->factors) factors.push_back(describe(*factor));
    terms.push_back(fmt::to_string(fmt::join(factors, "*")));
  }
  if (terms.empty() || index.constant_term() != 0) terms.push_back(fmt::to_string(index.constant_term()));
  return fmt::to_string(fmt::join(terms, " + "));
}

std::string to_string(const Sizes& sizes) {
  std::vector<std::string> parts;
  for (const Index& size : sizes) parts.push_back(to_string(size));
  return fmt::format("[{}]", fmt::join(parts, ", "));
}

std::string to_string(const Layout& layout) {
  std::string text =
      fmt::format("{} order {}", kStorageNames.at(static_cast<std::size_t>(layout.storage)), layout.order);
  for (const Layout::Block& block : layout.blocks) text += fmt::format(" {}x{}", block.size, block.dim);
  return text;
}

std::string to_string(const Expr& expr) {
  // Parts that are used twice get a name, or the text could grow exponentially.
  std::map<Fingerprint, int> uses;
  for_each_node(expr, [&](const Expr& node) {
    for (const Expr& argument : node->arguments) ++uses[argument->fingerprint];
  });
  std::map<Fingerprint, std::string> texts;
  std::string definitions;
  int named = 0;
  for_each_node(expr, [&](const Expr& node) {
    std::vector<std::string> arguments;
    for (const Expr& argument : node->arguments) {
      arguments.push_back(argument->op == Op::Constant ? describe(*argument, {})
                                                       : texts[argument->fingerprint]);
    }
    std::string text = describe(*node, arguments);
    if (uses[node->fingerprint] > 1 && !node->arguments.empty()) {
      definitions += fmt::format("v{} = {}; ", named, text);
      text = fmt::format("v{}", named++);
    }
    texts[node->fingerprint] = std::move(text);
  });
  return definitions + texts[expr->fingerprint];
}

std::string to_string(const Graph& graph) {
  std::string text;
  for (const Node& node : graph.nodes) {
    std::vector<std::string_view> sources;
    for (const int source : node.sources)
      sources.emplace_back(graph.sources.at(static_cast<std::size_t>(source)));
    text += fmt::format("{} {}  # {}\n", kPrimitiveNames.at(node.primitive.index()),
                        to_string(extents_of(node.axes)), fmt::join(sources, ", "));
    const auto line = [&](std::string_view name, const Expr& expr) {
      text += fmt::format("  {} = {}\n", name, to_string(expr));
    };
    for (const Node& first : node.prologue)
      line(fmt::format("t{}", first.stores[0].tensor), first.stores[0].value);
    if (const auto* product = std::get_if<Product>(&node.primitive)) {
      text +=
          fmt::format("  depth {} < {}\n", to_string(product->depth), to_string(extents_of(product->depth)));
      line("a", product->a);
      for (const Expr& operand : product->b) line("b", operand);
    } else if (const auto* attention = std::get_if<Attention>(&node.primitive)) {
      line("query", attention->query);
      line("key", attention->key);
      line("value", attention->value);
      line("score", attention->score);
    } else if (const auto* scan = std::get_if<Scan>(&node.primitive)) {
      line("element", scan->element);
      line("restarts", scan->restarts);
    } else if (const auto* sort = std::get_if<Sort>(&node.primitive)) {
      line("key", sort->key);
    }
    for (const Store& store : node.stores) {
      const TensorInfo& tensor = graph[store.tensor];
      if (!store.condition.empty()) line("if", store.condition);
      line(fmt::format("t{}{}", store.tensor, to_string(store.coords)), store.value);
      text += fmt::format("    t{}: {}{}{} {}\n", store.tensor, name_of(tensor.dtype),
                          to_string(tensor.sizes), kRoleNames.at(static_cast<std::size_t>(tensor.role)),
                          tensor.layout ? to_string(*tensor.layout) : "");
    }
  }
  return text;
}

}  // namespace pumice::ir
