#include "formats/given_weights.h"

#include "formats/tensor_data.h"

namespace pumice::formats {

std::optional<Slot> add_given_weight(MethodBuilder& builder, const ModelOptions& options,
                                     std::string_view name, DType dtype, const Sizes& sizes) {
  const auto found = options.weights.find(name);
  if (found == options.weights.end()) return std::nullopt;
  const Weight& weight = found->second;
  require(weight.dtype == dtype && weight.sizes == sizes, "the weight {:?} is {}, and the model expects {}",
          name, describe(weight.dtype, weight.sizes), describe(dtype, sizes));
  const ConstantData& data = weight.data;
  return builder.constant(dtype, sizes,
                          data.owner ? data : Bytes(data.bytes, nullptr).as_constant(data.strides));
}

}  // namespace pumice::formats
