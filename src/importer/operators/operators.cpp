#include "importer/operators/operators.hpp"

namespace caffe::importer {

const Translate* find_operator(const std::string& type) {
  static const Operators all = [] {
    Operators merged;
    for (const auto family :
         {activation_operators, arithmetic_operators, constant_operators, convolution_operators,
          indexing_operators, matrix_operators, normalization_operators, padding_operators,
          pooling_operators, quantization_operators, reduction_operators, reshaping_operators,
          resizing_operators, slicing_operators, unpooling_operators})
      merged.merge(family());
    return merged;
  }();
  const auto found = all.find(type);
  return found != all.end() ? &found->second : nullptr;
}

}  // namespace caffe::importer
