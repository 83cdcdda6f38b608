#include "layers/norm/batch_norm_dialects.hpp"

#include <algorithm>
#include <utility>

namespace caffe::batch_norm {
namespace {

bool has_statistics(const std::vector<Array>& blobs) {
  const auto nonzero = [](float value) { return value != 0; };
  return std::ranges::any_of(blobs[kMean].values, nonzero) ||
         std::ranges::any_of(blobs[kVariance].values, nonzero);
}

bool in_jacinto_015_order(const LayerWeights& weights) {
  const std::size_t third = weights.blobs[2].values.size();
  const std::size_t fifth = weights.blobs[4].values.size();
  return third == fifth ? !weights.nvcaffe_order : fifth < third;  // equal if there is one channel
}

}  // namespace

std::array<int, 2> affine_blocks(const Settings& layer) {
  const std::vector<Settings> blocks = layer.blocks("param");
  const auto frozen = [](const Settings& block) { return block.number("lr_mult") == 0; };
  const bool statistics_first = (blocks.size() == 3 || blocks.size() == 5) &&
                                std::all_of(blocks.begin(), blocks.begin() + 3, frozen);
  return statistics_first ? std::array{3, 4} : std::array{0, 1};
}

void from_stored(LayerWeights& weights, bool affine) {
  std::vector<Array>& blobs = weights.blobs;
  if (blobs.size() != 3 && blobs.size() != 5) {
    fail("the file has ", blobs.size(), " blobs for it, and BatchNorm has 3 or 5");
  }
  const bool averages = blobs.size() == 5 || weights.nvcaffe_order;
  if (blobs.size() == 5) {
    if (!affine) {
      fail(
          "the file has a scale and bias for it (5 blobs); add scale_bias: true to "
          "batch_norm_param");
    }
    if (in_jacinto_015_order(weights)) std::rotate(blobs.begin(), blobs.begin() + 2, blobs.end());
  }
  if (blobs[kWeight].values.size() != 1) fail("the blobs in the file are not BatchNorm's");

  float& weight = blobs[kWeight].values[0];
  if (averages || weight == 0) weight = has_statistics(blobs) ? 1 : 0;
  if (affine && weight != 0) {
    for (float& sum : blobs[kMean].values) sum /= weight;
    for (float& sum : blobs[kVariance].values) sum /= weight;
    weight = 1;
  }
}

std::vector<Array> as_averages(std::vector<Array> blobs) {
  const float weight = std::exchange(blobs[kWeight].values[0], 1);
  if (blobs.size() == 5) return blobs;
  for (const Blob sums : {kMean, kVariance}) {
    for (float& sum : blobs[sums].values) sum = weight != 0 ? sum / weight : 0;
  }
  const Shape channels = blobs[kMean].shape;
  for (const float neutral : {1.0F, 0.0F})
    blobs.push_back({channels, std::vector(channels.count(), neutral)});
  return blobs;
}

void to_stored(LayerWeights& weights) {
  if (weights.blobs.size() != 5) return;
  weights.blobs[kWeight].values[0] = 1;
  weights.nvcaffe_order = weights.blobs[kMean].values.size() == 1;  // sizes are ambiguous
}

void to_dialect(DialectExport& target) {
  const std::string block = "batch_norm_param";
  ExportedLayer& layer = target.layer;
  std::vector<Array>& blobs = layer.weights.blobs;
  const bool affine = blobs.size() > kGamma;
  blobs = as_averages(blobs);
  layer.unset(block, "scale_bias");
  if (target.dialect == kJacinto015) {
    std::rotate(blobs.begin(), blobs.begin() + kGamma, blobs.end());
    for (Array& blob : blobs) blob.shape = {1, blob.shape[0], 1, 1};
    layer.blocks[block].emplace_back("scale_filler { value: 1 }");
    return;
  }
  if (target.dialect == kJacinto017 && affine) {
    layer.set(block, "scale_bias", "true");
    return to_stored(layer.weights);
  }
  if (affine) {
    ExportedLayer& scale = target.built.emplace_back();
    scale.weights = {.name = target.new_name("Scale"),
                     .type = "Scale",
                     .bottoms = layer.weights.tops,
                     .tops = layer.weights.tops,
                     .blobs = {blobs[kGamma], blobs[kBeta]}};
    scale.set("scale_param", "bias_term", "true");
  }
  blobs.resize(kGamma);
}

}  // namespace caffe::batch_norm
