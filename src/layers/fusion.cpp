#include "layers/fusion.hpp"

#include "layers/implement.hpp"

namespace caffe {
namespace {

// A bit for each stage that is present, with later stages in higher bits.
unsigned stages_of(const Epilogue& epilogue) {
  return (epilogue.normalization ? 1U : 0U) | (epilogue.scale ? 2U : 0U) |
         (epilogue.relu_slope ? 4U : 0U) | (epilogue.residual ? 8U : 0U) |
         (epilogue.sum_relu_slope ? 16U : 0U);
}

}  // namespace

std::optional<Epilogue> Epilogue::then(Epilogue next) const {
  if (residual && !next.residual)
    next.sum_relu_slope = std::exchange(next.relu_slope, std::nullopt);
  const unsigned first_of_next = stages_of(next) & -stages_of(next);
  if (stages_of(*this) >= first_of_next) return std::nullopt;
  return Epilogue{.normalization = normalization ? normalization : next.normalization,
                  .scale = scale || next.scale,
                  .relu_slope = relu_slope ? relu_slope : next.relu_slope,
                  .residual = residual || next.residual,
                  .sum_relu_slope = next.sum_relu_slope};
}

std::vector<TensorType> Epilogue::saved(const Shape& top) const {
  if (!normalization) return {};
  return {NormalizationRows::type(top[1])};
}

ops::ChannelAffine Epilogue::prepare(const Call& call, Tensors params, Tensors saved) const {
  const Tensor& y = call.tops[0];
  ops::Affine affine;
  if (normalization) {
    const NormalizationRows rows(saved[0]);
    call.device.run(normalization->factors(params, rows));
    affine = normalization->affine(params, rows);
  } else if (scale) {
    affine = {.scale = params[0].data(), .shift = data_or_null(params, 1)};
  }
  return {.view = y.around(1),
          .x = y.data(),
          .affine = affine,
          .y = y.data(),
          .slope = relu_slope.value_or(1),
          .residual = residual ? call.bottoms[1].data() : nullptr,
          .sum_slope = sum_relu_slope.value_or(1)};
}

}  // namespace caffe
