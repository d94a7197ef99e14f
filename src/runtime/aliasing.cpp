#include "runtime/aliasing.h"

#include <map>

namespace pumice::runtime {

Aliasing aliasing_of(std::string_view name) {
  static const std::map<std::string_view, Aliasing> table = [] {
    std::map<std::string_view, Aliasing> names;
    for (const char* view :
         {"as_strided", "chunk", "diagonal", "expand", "expand_as", "movedim", "narrow", "permute", "select",
          "slice", "split", "split_with_sizes", "swapaxes", "t", "transpose", "unbind", "unfold"}) {
      names[view] = Aliasing::Selects;
    }
    for (const char* view : {"alias", "detach", "squeeze", "unflatten", "unsqueeze", "view", "view_as"}) {
      names[view] = Aliasing::Reshapes;
    }
    for (const char* view : {"contiguous", "flatten", "reshape", "reshape_as"})
      names[view] = Aliasing::ReshapesOrCopies;
    return names;
  }();
  const std::size_t space = name.find("aten");
  const std::size_t start = name.find_first_not_of(".:", space + 4);
  if (space == std::string_view::npos || start == std::string_view::npos) return Aliasing::None;
  name.remove_prefix(start);
  const auto found = table.find(name.substr(0, name.find('.')));
  return found == table.end() ? Aliasing::None : found->second;
}

}  // namespace pumice::runtime
