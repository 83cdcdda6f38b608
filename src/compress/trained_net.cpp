#include "compress/trained_net.hpp"

#include <algorithm>
#include <map>

#include "format/files.hpp"
#include "graph/weights.hpp"

namespace caffe {

void Model::write(const std::string& stem) const {
  write_caffemodel(stem + ".caffemodel", weights);
  write_file(stem + ".prototxt", prototxt);
}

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
  for (std::size_t i = 0; i < weights.size() && !others.empty(); ++i) {
    for (LayerWeights& layer : read_caffemodel(weights[i]).layers) {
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
      other_variants_(original.other_variants_) {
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
  return model;
}

}  // namespace caffe
