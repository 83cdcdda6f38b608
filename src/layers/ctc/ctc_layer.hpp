#pragma once

#include "layers/implement.hpp"
#include "ops/transcripts.hpp"

namespace caffe {

/// The class that a CTC layer of any type takes for the blank; empty for other layers.
std::optional<Index> ctc_blank(const LayerSpec& layer);
/// Resolves a blank setting to a class; a negative setting means the last class.
Index resolve_blank(Index blank, Index classes);

/// The base of the layers that compare T x N x C scores (bottom 0) with label sequences.
class CtcLayer : public Layer, public ReadsClassLabels {
 public:
  Role role(std::size_t bottom) const override { return bottom == 0 ? Role::kData : Role::kLabels; }
  std::optional<ops::Labels> valid_labels(Shapes bottoms) const override;

 protected:
  CtcLayer(const Traits& traits, const LayerSpec& spec);

  /// The maximum number of labels of an item. Fails if the bottoms do not fit.
  Index longest(Shapes bottoms) const;
  /// The saved tensor that the next two functions use. It must be the layer's first saved tensor.
  TensorType table(Shapes bottoms) const;
  ops::Transcripts transcripts(const Call& call) const;
  ops::Transcripts read_transcripts(const Call& call) const;

 private:
  using Form = ops::ReadTranscripts::Form;

  Index blank_;
  bool is_loss_;
  Form form_ = Form::kPadded;
};

}  // namespace caffe
