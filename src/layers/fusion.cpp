#include "layers/fusion.hpp"

#include <utility>

namespace caffe {
namespace {

// A bit for each stage that is present, with later stages in higher bits.
unsigned stages_of(const Epilogue& epilogue) {
  return (epilogue.normalization ? 1U : 0U) | (epilogue.scale ? 2U : 0U) |
         (epilogue.activation || epilogue.prelu ? 4U : 0U) | (epilogue.residual ? 8U : 0U) |
         (epilogue.sum_relu_slope ? 16U : 0U);
}

}  // namespace

std::optional<Epilogue> Epilogue::then(Epilogue next) const {
  if (residual && !next.residual && next.activation && next.activation->is_relu())
    next.sum_relu_slope = std::exchange(next.activation, std::nullopt)->slope;
  const unsigned first_of_next = stages_of(next) & -stages_of(next);
  if (stages_of(*this) >= first_of_next) return std::nullopt;
  return Epilogue{.normalization = normalization ? normalization : next.normalization,
                  .scale = scale || next.scale,
                  .activation = activation ? activation : next.activation,
                  .prelu = prelu || next.prelu,
                  .residual = residual || next.residual,
                  .sum_relu_slope = next.sum_relu_slope};
}

std::optional<float> Epilogue::final_relu() const {
  if (residual) return sum_relu_slope;
  return activation && activation->is_relu() ? std::optional(activation->slope) : std::nullopt;
}

}  // namespace caffe
