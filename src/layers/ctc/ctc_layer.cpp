#include "layers/ctc/ctc_layer.hpp"

#include "layers/layer_type.hpp"

namespace caffe {

std::optional<Index> ctc_blank(const LayerSpec& layer) {
  if (properties_of(layer).labels.kind != LabelBottom::kSequences) return std::nullopt;
  if (category_of(layer) == Category::kMetric)
    return layer.settings.block("ctc_decoder_param").integer("blank_index");
  const Settings settings = layer.settings.block("ctc_loss_param");
  return settings.integer(settings.has("blank_index") ? "blank_index" : "blank_label");
}

Index resolve_blank(Index blank, Index classes) {
  if (blank >= classes)
    fail("the blank is class ", blank, ", but there are only ", classes, " classes");
  return blank < 0 ? classes - 1 : blank;
}

CtcLayer::CtcLayer(const Traits& traits, const LayerSpec& spec)
    : Layer(traits),
      blank_(ctc_blank(spec).value_or(0)),
      is_loss_(category_of(spec) == Category::kLoss) {
  if (spec.type == "WarpCTCLoss" && spec.bottoms.size() > 2)
    form_ = spec.bottoms.size() == 3 ? Form::kContinued : Form::kCounted;
}

Index CtcLayer::longest(Shapes bottoms) const {
  const Shape& scores = bottoms[0];
  if (scores.rank() < 3 || scores.count(0, 3) != scores.count() || scores[0] > INT32_MAX / 2)
    fail("its scores must be T x N x C, not ", scores);
  resolve_blank(blank_, scores[2]);
  if (bottoms.size() == 1) return 0;
  const Index items = scores[1];
  const auto require = [&](bool fits, std::size_t bottom, const char* what) {
    if (!fits)
      fail("for scores of shape ", scores, " (T x N x C), bottom ", bottom, " must be ", what,
           ", not ", bottoms[bottom]);
  };
  const auto has_items = [&](const Shape& shape, int axis) {
    return shape.rank() > axis && shape[axis] == items;
  };
  if (form_ == Form::kPadded) {
    require(has_items(bottoms[1], 0), 1, "N x L labels");
    if (bottoms.size() > 2) require(bottoms[2].count() == items, 2, "N valid lengths");
    return bottoms[1].count(1, bottoms[1].rank());
  }
  if (form_ == Form::kContinued) {
    require(has_items(bottoms[1], 1) && bottoms[1].count() == scores.count(0, 2), 1,
            "T x N continuation flags");
  } else {
    for (const std::size_t i : {1, 2}) require(bottoms[i].count() == items, i, "N lengths");
  }
  const Shape& labels = bottoms.back();
  require(has_items(labels, 1) && labels.count() == labels.count(0, 2), bottoms.size() - 1,
          "L x N labels");
  return labels[0];
}

std::optional<ops::Labels> CtcLayer::valid_labels(Shapes bottoms) const {
  if (form_ != Form::kPadded || bottoms.size() < 2) return std::nullopt;
  return ops::Labels{nullptr, bottoms[0][2]};
}

TensorType CtcLayer::table(Shapes bottoms) const {
  return {.shape = {bottoms[0][1], 2 + longest(bottoms)}, .element = Element::kInt32};
}

ops::Transcripts CtcLayer::transcripts(const Call& call) const {
  const Shape& scores = call.bottoms[0].shape;
  const Tensor& rows = call.saved[0];
  return {scores[0],         scores[1],
          scores[2],         resolve_blank(blank_, scores[2]),
          rows.shape[1] - 2, rows.data<std::int32_t>()};
}

ops::Transcripts CtcLayer::read_transcripts(const Call& call) const {
  const bool padded = form_ == Form::kPadded;
  call.device.run(ops::ReadTranscripts{
      .to = transcripts(call),
      .form = form_,
      .labels = padded ? data_or_null(call.bottoms, 1) : call.bottoms.back().data(),
      .steps = data_or_null(call.bottoms, padded ? 2 : 1),
      .lengths = data_or_null(call.bottoms, 2),
      .must_fit = is_loss_,
      .fault = call.fault});
  return transcripts(call);
}

}  // namespace caffe
