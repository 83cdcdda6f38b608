#include "importer/draft.hpp"

#include <algorithm>

namespace caffe::importer {
namespace {

constexpr Index kValuesForAnyModel = Index{1} << 24;
constexpr Index kValuesPerStoredValue = 16;
constexpr std::size_t kMostUniformWeights = 1U << 28;

void check_blobs(const std::vector<Constant>& blobs, const std::vector<ParameterSpec>& needed) {
  for (std::size_t i = 0; i < blobs.size(); ++i) {
    if (blobs[i].shape() != needed.at(i).shape)
      fail("its input needs weights of shape ", needed[i].shape, ", but they are ",
           blobs[i].shape());
    if (!blobs[i].is_finite()) fail("its weights hold NaN or infinite values");
  }
}

std::vector<Shape> infer_other_shapes(const Layer& layer, const std::vector<Blob>& bottoms) {
  std::vector<Shape> shapes;
  for (const Blob& bottom : bottoms) {
    if (!bottom.other_shape()) return {};
    shapes.push_back(*bottom.other_shape());
  }
  try {
    return layer.infer(shapes);
  } catch (const Error&) {
    return {};  // the net holds for one size only
  }
}

}  // namespace

Draft::Draft(const NetContext& context, Index stored_values)
    : context_(context),
      most_values_(kValuesForAnyModel + kValuesPerStoredValue * stored_values),
      most_uniform_weights_(static_cast<Index>(
          std::min(kMostUniformWeights, context.device.free_bytes() / sizeof(float)))) {}

void Draft::spend(Index values) {
  spent_ += values;
  if (spent_ > most_values_)
    fail("the constants that the model computes have over ", most_values_,
         " values, which is the limit for a file of its size");
}

Blob Draft::add(LayerPlan plan, const std::string& name, const SourceLocation& origin) {
  LayerSpec spec(Settings::parse(plan.block.text(), "LayerParameter", origin), NetPhase::kTest);
  spec.type = plan.type;
  spec.bottoms.resize(plan.bottoms.size());
  spec.tops.resize(plan.tops);
  const LayerPointer layer =
      context_.layers.make({.spec = spec, .device = context_.device, .threads = 1});

  std::vector<Shape> bottoms;
  bool follows_weights = !plan.blobs.empty() && !plan.is_frozen;
  for (const Blob& bottom : plan.bottoms) {
    bottoms.push_back(bottom.shape());
    follows_weights |= bottom.layer->follows_weights;
  }
  const std::vector<Shape> shapes = layer->infer(bottoms);
  check_blobs(plan.blobs, layer->parameters(bottoms));
  for (const Constant& blob : plan.blobs) {
    // A model may be only a structure, whose weights are filled with one number.
    if (blob.is_uniform() && uniform_weights_ + blob.count() <= most_uniform_weights_) {
      uniform_weights_ += blob.count();
    } else {
      spend(blob.count());
    }
  }

  const std::vector<Shape> others = infer_other_shapes(*layer, plan.bottoms);
  std::vector<DraftLayer::Top> tops;
  for (int i = 0; i < plan.tops; ++i) {
    if (shapes[i].count() == 0) fail("its result would be empty: ", shapes[i]);
    tops.push_back({shapes[i], others.empty() ? std::nullopt : std::optional(others[i])});
  }
  layers_.push_back({std::move(plan), name, layers_.size(), spec.settings, tops, follows_weights});
  return {&layers_.back()};
}

Index Draft::samples() const {
  const Shape& first = layers_[0].shapes[0].shape;
  return first.rank() > 0 ? first[0] : 1;
}

void Draft::replace(Blob top, LayerPlan plan, const std::string& name) {
  DraftLayer& layer = layers_[top.layer->position];
  layer.parsed = Settings::parse(plan.block.text(), "LayerParameter", layer.parsed.location());
  layer.name = name;
  static_cast<LayerPlan&>(layer) = std::move(plan);
}

std::vector<const DraftLayer*> Draft::needed_layers(const std::vector<Blob>& outputs) const {
  std::vector<bool> is_needed(layers_.size());
  for (const Blob& output : outputs) is_needed[output.layer->position] = true;
  std::vector<const DraftLayer*> needed;
  for (std::size_t i = layers_.size(); i-- > 0;) {
    if (!is_needed[i] && layers_[i].type != "Input") continue;
    needed.push_back(&layers_[i]);
    for (const Blob& bottom : layers_[i].bottoms) is_needed[bottom.layer->position] = true;
  }
  std::ranges::reverse(needed);
  return needed;
}

std::map<Blob, int> Draft::count_readers(const std::vector<Blob>& outputs) const {
  std::map<Blob, int> readers;
  for (const DraftLayer* layer : needed_layers(outputs)) {
    for (const Blob& bottom : layer->bottoms) ++readers[bottom];
  }
  return readers;
}

Blob Draft::add_input(const std::string& name, const Shape& shape, const Shape& other_shape) {
  layers_.push_back({{.type = "Input"},
                     name,
                     layers_.size(),
                     Settings::parse("", "LayerParameter", {}),
                     {{shape, other_shape}}});
  return {&layers_.back()};
}

}  // namespace caffe::importer
