#include "layers/detection/candidates.hpp"
#include "layers/loss/loss.hpp"
#include "ops/multibox.hpp"

namespace caffe {

/// SSD's loss, from box offsets, class scores, priors and objects: (loc_weight * the loss on the
/// offsets of matched priors + the loss on the scores of those and of mined ones) / the matches.
class MultiBoxLossLayer final : public Layer, public ReadsClassLabels {
 public:
  explicit MultiBoxLossLayer(const LayerSetup& setup)
      : Layer({.bottoms = {4, 4}}), normalization_(setup, "VALID") {
    traits_.needs_other_ranks = normalization_.needs_other_ranks();
    const Settings settings = setup.block("multibox_loss_param");
    if (setup.spec.bottoms.size() == 5 || setup.spec.bottoms.size() == 6)
      fail(
          "RefineDet's loss, with a first stage after the four bottoms, is not supported; "
          "such a net can be run, but not trained");
    read_classes(settings);
    read_matching(settings);
    read_mining(settings);
    is_logistic_ = settings.text("conf_loss_type") == "LOGISTIC";
    location_ = {.code = read_box_code(settings),
                 .with_variance = !settings.flag("encode_variance_in_target"),
                 .is_smooth = settings.text("loc_loss_type") == "SMOOTH_L1",
                 .only_inside = settings.flag("bp_inside")};
    // As in SSD, a bottom that is denied its gradient adds nothing to the loss either.
    std::vector<bool> propagates = setup.spec.settings.flags("propagate_down");
    propagates.resize(2, true);
    location_weight_ = settings.within("loc_weight", 0) * (propagates[0] ? 1.0F : 0.0F);
    confidence_weight_ = propagates[1] ? 1 : 0;
  }

  std::vector<Shape> infer(Shapes bottoms) const override {
    checked_candidates(bottoms, truth_.classes, shared_location_);
    if (bottoms[kObjects].rank() == 0 || bottoms[kObjects].sizes().back() != ObjectRow::kWidth) {
      fail(
          "its labels must be rows of 8, as an AnnotatedData layer gives for images with boxes, "
          "but are ",
          bottoms[kObjects]);
    }
    return {Shape()};
  }

  std::vector<TensorType> saved(Shapes bottoms) const override {
    const ops::Candidates all = checked_candidates(bottoms, truth_.classes, shared_location_);
    const Shape each_prior{all.images, all.priors};
    const Shape each_candidate{all.images, on_predictions_ ? all.slots : 1, all.priors};
    const Shape unused{1};
    return {
        {Shape{2}},
        {decodes() ? bottoms[kOffsets] : unused},
        {each_candidate},
        {.shape = each_candidate, .element = Element::kInt32},
        {.shape = {bottoms[kObjects].count() / ObjectRow::kWidth}, .element = Element::kFloat64},
        {each_prior},
        {each_prior},
        {.shape = mines_ ? each_prior : unused, .element = Element::kFloat64}};
  }

  void forward(const Call& call) override {
    const ops::MultiBoxTerms terms = terms_of(call);
    const ops::Matching& matching = terms.matching;
    const ops::Candidates& all = matching.all;
    if (decodes()) {
      call.device.run(ops::DecodeBoxes{.all = all,
                                       .code = location_.code,
                                       .with_variance = location_.with_variance,
                                       .offsets = terms.location.offsets,
                                       .priors = matching.priors});
    }
    call.device.run(ops::MeasureOverlaps{.matching = matching});
    ops::MatchObjects match = match_;
    match.matching = matching;
    call.device.run(match);
    call.device.run(ops::LabelPriors{.matching = matching, .labels = terms.examples.labels});
    const Index priors = all.images * all.priors;
    call.device.run(ops::ConfidenceLosses{.rows = priors,
                                          .classes = all.classes,
                                          .is_logistic = is_logistic_,
                                          .scores = all.scores,
                                          .examples = terms.examples});
    if (mines_) {
      ops::MineExamples mine = mine_;
      mine.matching = matching;
      mine.location = terms.location;
      mine.examples = terms.examples;
      mine.keys = keys_in(call.saved[kKeys]);
      call.device.run(mine);
    }
    const ops::LossSum sum{.terms = priors,
                           .fixed_normalizer = normalization_.fixed(priors, all.images),
                           .loss = call.tops[0].data(),
                           .normalizer = call.saved[kNormalizer].data(),
                           .counted = call.saved[kNormalizer].data() + 1};
    call.device.run(ops::MultiBoxLoss{.sum = sum, .of = terms});
    normalization_.all_reduce(call, sum);
  }

  void backward(const Call& call) override {
    for (const Tensor& gradient : call.bottom_gradients) {
      if (gradient) call.device.zero(gradient.address, gradient.bytes());
    }
    call.device.run(
        ops::MultiBoxGradient{.of = terms_of(call),
                              .is_logistic = is_logistic_,
                              .loss_gradient = call.top_gradients[0].data(),
                              .normalizer = call.saved[kNormalizer].data(),
                              .offset_gradients = boxes_in(call.bottom_gradients[kOffsets]),
                              .score_gradients = call.bottom_gradients[kScores].data()});
  }

  Role role(std::size_t bottom) const override {
    return bottom < kPriors ? Role::kData : Role::kLabels;
  }
  BackwardReads backward_reads(const std::vector<bool>& /*learned*/) const override {
    return {.bottoms = true, .labels = true};
  }
  std::optional<ops::Labels> valid_labels(Shapes /*bottoms*/) const override {
    if (truth_.is_agnostic) return std::nullopt;
    return ops::Labels{nullptr, truth_.classes};
  }

 private:
  enum Bottom { kOffsets, kScores, kPriors, kObjects };
  enum Saved { kNormalizer, kPredictions, kOverlaps, kMatches, kClaims, kLabels, kLosses, kKeys };

  static ops::Ranked* keys_in(const Tensor& tensor) {
    return static_cast<ops::Ranked*>(tensor.address);
  }

  void read_classes(const Settings& settings) {
    truth_ = {.classes = settings.at_least("num_classes", 2),
              .background = settings.integer("background_label_id"),
              .with_difficult = settings.flag("use_difficult_gt"),
              .is_agnostic = settings.flag("map_object_to_agnostic")};
    const SourceLocation location = settings.location("background_label_id");
    if (truth_.background + 1 >= truth_.classes) {
      location.fail("only labels above background_label_id are learned, and with ",
                    truth_.background, " and num_classes ", truth_.classes, " there are none");
    }
    if (truth_.background > 0)
      location.warn("objects with labels up to ", truth_.background, " are not learned");
  }

  void read_matching(const Settings& settings) {
    shared_location_ = settings.flag("share_location");
    on_predictions_ = !settings.flag("use_prior_for_matching");
    const float threshold = settings.within("overlap_threshold", 0, 1);
    match_ = {.threshold = settings.text("match_type") == "BIPARTITE" ? INFINITY : threshold,
              .ignores_cross_boundary = settings.flag("ignore_cross_boundary_bbox"),
              .ignores_difficult = settings.flag("ignore_difficult_gt")};
  }

  void read_mining(const Settings& settings) {
    const std::string type = settings.text("mining_type");
    mines_ = type != "NONE";
    if (settings.has("do_neg_mining") && settings.flag("do_neg_mining") != mines_)
      settings.location("do_neg_mining").fail("do_neg_mining contradicts the mining_type ", type);
    if (mines_ && !shared_location_)
      settings.location("share_location").fail("share_location: false needs mining_type: NONE");
    if (!mines_) return;
    mine_.positives_compete = type == "HARD_EXAMPLE";
    if (mine_.positives_compete) {
      mine_.sample_size = settings.at_least("sample_size", 1);
    } else {
      mine_.negatives_per_positive = settings.within("neg_pos_ratio", 0, FLT_MAX);
      mine_.max_overlap = settings.within("neg_overlap", 0);
    }
    if (!settings.has("nms_param")) return;
    const Settings nms = settings.block("nms_param");
    mine_.nms_threshold = nms.within("nms_threshold", 0);
    if (nms.integer("top_k") > 0) mine_.top_k = nms.integer("top_k");
    mine_.suppresses_priors = settings.flag("use_prior_for_nms");
  }

  bool decodes() const {
    return on_predictions_ || (mine_.nms_threshold > 0 && !mine_.suppresses_priors);
  }

  ops::MultiBoxTerms terms_of(const Call& call) const {
    const Tensors& x = call.bottoms;
    ops::MultiBoxTerms terms{
        .matching = {.truth = truth_,
                     .all = candidates_of(x[kOffsets].shape, x[kPriors].shape, truth_.classes,
                                          shared_location_),
                     .priors = boxes_in(x[kPriors]),
                     .on_predictions = on_predictions_,
                     .overlaps = call.saved[kOverlaps].data(),
                     .matches = call.saved[kMatches].data<std::int32_t>(),
                     .claims = keys_in(call.saved[kClaims])},
        .location = location_,
        .examples = {.labels = call.saved[kLabels].data(), .losses = call.saved[kLosses].data()},
        .location_weight = location_weight_,
        .confidence_weight = confidence_weight_};
    terms.matching.truth.rows = reinterpret_cast<const ObjectRow*>(x[kObjects].data());
    terms.matching.truth.count = x[kObjects].count() / ObjectRow::kWidth;
    terms.matching.all.scores = x[kScores].data();
    terms.matching.all.boxes = boxes_in(call.saved[kPredictions]);
    terms.location.offsets = boxes_in(x[kOffsets]);
    return terms;
  }

  LossNormalization normalization_;
  // The operations' settings, to which each call adds its tensors.
  ops::Truth truth_{};
  ops::MatchObjects match_{};
  ops::MineExamples mine_{};
  ops::LocationLoss location_{};
  bool shared_location_ = true, on_predictions_ = false, mines_ = true, is_logistic_;
  float location_weight_, confidence_weight_;
};

template LayerPointer create<MultiBoxLossLayer>(const LayerSetup&);

}  // namespace caffe
