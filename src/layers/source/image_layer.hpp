#pragma once

#include "data/label_histogram.hpp"
#include "data/loader.hpp"
#include "layers/implement.hpp"
#include "layers/layer_type.hpp"
#include "layers/source/image_settings.hpp"

namespace caffe {

/// The base of the layers that load images: each reads its settings, and opens its source.
/// Top 0 is (pixel - mean) * scale, and top 1 the class numbers or label maps.
class ImageLayer : public Layer, public DataSource {
 public:
  void fetch(Index pass) override { loader_.advance_to(shard_.global_index(pass)); }
  std::string describe_item(Index pass, Index item) const override {
    return loader_.describe(shard_.global_index(pass), item);
  }

  std::optional<Index> sample_count() const override;
  void read_in_epochs() override { loader_.read_in_epochs(); }
  const Batch* last_batch() const override { return &batch(); }
  const Source* source() const override { return source_.get(); }
  const LabelHistogram* label_histogram() const override {
    return label_histogram_ ? &*label_histogram_ : nullptr;
  }

  std::vector<Shape> infer(Shapes bottoms) const override;
  void forward(const Call& call) override;
  LayoutUse layout_use(Shapes /*bottoms*/) const override {
    return LayoutUse::kPrefersChannelsLast;
  }

 protected:
  using Opener = SourcePointer (*)(const LayerSetup&, Pixels);
  ImageLayer(const LayerSetup& setup, const TransformConfig& config, Opener open)
      : ImageLayer(setup, open, for_this_net(config, setup)) {}

  /// Opens the list of `image label_map` lines that `source` names.
  static SourcePointer open_pairs(const LayerSetup& setup, const Settings& settings, Pixels pixels);

  const Batch& batch() const { return loader_.batch(); }
  /// The contents of top 1.
  virtual const Batch::Part& labels() const { return batch().labels; }

 private:
  ImageLayer(const LayerSetup& setup, Opener open, const TransformConfig& config);
  static TransformConfig for_this_net(TransformConfig config, const LayerSetup& setup);
  SourcePointer scanned(SourcePointer source, const TransformConfig& config,
                        const LayerSetup& setup);

  Shard shard_;  // to the loader, the shards of a batch are consecutive batches
  SourcePointer source_;
  std::optional<LabelHistogram> label_histogram_;
  Loader loader_;
  OwnedTensor means_, scales_;
};

template <class L>
TransformConfig config_of(const LayerSpec& layer, MeanFile mean_file) {
  return L::read_config(layer, mean_file);
}

}  // namespace caffe
