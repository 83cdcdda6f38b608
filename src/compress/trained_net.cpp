#include "compress/trained_net.hpp"

#include <algorithm>
#include <map>

#include "graph/weights.hpp"
#include "transform/deploy_preprocessing.hpp"

namespace caffe {

TrainedNet::TrainedNet(const Settings& file, const std::vector<std::string>& weights,
                       NetVariant variant, const NetContext& context)
    : file_(file),
      variant_(std::move(variant)),
      context_(&context),
      description_(describe(NetPhase::kTest)),
      net_(std::make_unique<Executor>(description_, context, ExecutorOptions{})) {
  load_weights(net_->graph(), context.device, weights, MissingWeights::kFail);
  std::map<std::string, LayerWeights> others;
  for (const Settings& layer : file.blocks("layer")) others.try_emplace(layer.text("name"));
  for (const LayerSpec& layer : description_.layers) others.erase(layer.name);
  const auto has_mean_image = [](const LayerSpec& layer) {
    return has_preprocessing(layer) &&
           layer.settings.block("preprocessing_param").flag("mean_image");
  };
  const bool needs_more =
      !others.empty() || std::ranges::any_of(description_.layers, has_mean_image);
  for (std::size_t i = 0; i < weights.size() && needs_more; ++i) {
    Caffemodel stored = read_caffemodel(weights[i]);
    if (stored.mean_image) mean_image_ = std::move(stored.mean_image);
    for (LayerWeights& layer : stored.layers) {
      if (const auto found = others.find(layer.name); found != others.end())
        found->second = std::move(layer);
    }
  }
  for (auto& [name, layer] : others) {
    if (!layer.blobs.empty()) other_variants_.push_back(std::move(layer));
  }
}

TrainedNet::TrainedNet(const TrainedNet& original, const Model& model)
    : file_(Settings::parse(model.prototxt, "NetParameter", original.file_.location())),
      variant_(original.variant_),
      context_(original.context_),
      description_(describe(NetPhase::kTest)),
      net_(std::make_unique<Executor>(description_, *context_, ExecutorOptions{})),
      other_variants_(original.other_variants_),
      mean_image_(original.mean_image_) {
  load_weights(net_->graph(), context_->device, model.weights);
}

NetDescription TrainedNet::describe(NetPhase phase) const {
  return describe_net(file_, {phase, variant_.level, variant_.stages});
}

NetDescription TrainedNet::without_quantization() const {
  NetDescription plain = description_;
  plain.quantization.reset();
  return plain;
}

std::unique_ptr<Executor> TrainedNet::with_same_weights(const NetDescription& other,
                                                        const NetContext& context) const {
  return std::make_unique<Executor>(other, context, ExecutorOptions{.partner = net_.get()});
}

Model TrainedNet::model() const {
  Model model{editor().text(), stored_weights(net_->graph(), net_->device())};
  std::ranges::copy(other_variants_, std::back_inserter(model.weights.layers));
  model.weights.mean_image = mean_image_;
  return model;
}

}  // namespace caffe
