#pragma once

#include "data/census.hpp"
#include "data/loader.hpp"
#include "layers/implement.hpp"

namespace caffe {

/// The base of the layers that load images: each only says where its samples come from.
/// Top 0 is (pixel - mean) * scale, and top 1 the class numbers or label maps.
class LoadingLayer : public Layer {
 public:
  void fetch(Index pass) override { loader_.advance_to(share_.turn(pass)); }
  std::string describe_item(Index pass, Index item) const override {
    return loader_.describe(share_.turn(pass), item);
  }

  const Source* source() const override { return source_.get(); }
  const Census* census() const override { return census_ ? &*census_ : nullptr; }

  std::vector<Shape> infer(Shapes bottoms) const override;
  void forward(const Call& call) override;
  LayoutUse layout_use(Shapes /*bottoms*/) const override {
    return LayoutUse::kPrefersChannelsLast;
  }

 protected:
  using Opener = SourcePointer (*)(const LayerSetup&, Pixels);
  LoadingLayer(const LayerSetup& setup, Opener open)
      : LoadingLayer(setup, open, own_recipe(setup)) {}

 private:
  LoadingLayer(const LayerSetup& setup, Opener open, const Recipe& recipe);

  static Recipe own_recipe(const LayerSetup& setup);
  SourcePointer surveyed(SourcePointer source, const Recipe& recipe, const LayerSetup& setup);

  Share share_;  // to the loader, the parts of a batch are batches in a row
  SourcePointer source_;
  std::optional<Census> census_;
  Loader loader_;
  OwnedTensor means_;
  float scale_;
};

}  // namespace caffe
