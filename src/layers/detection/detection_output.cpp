#include "layers/detection/candidates.hpp"
#include "layers/detection/detection_saver.hpp"
#include "layers/detection/exact_rows.hpp"

namespace caffe {

/// SSD's detections, from box offsets, class probabilities and priors. The top is 1 x 1 x
/// D x 7, with rows of image, label, score and corners. It is planned for the maximum
/// number of detections. RefineDet adds a first stage, whose probabilities discard priors and
/// whose offsets move them.
class DetectionOutputLayer : public Layer,
                             public PaddedOutput,
                             public SavesResults,
                             public ListsImages,
                             public OnnxExportable {
 public:
  explicit DetectionOutputLayer(const LayerSetup& setup)
      : Layer({.bottoms = {3, 5}, .differentiable = false}), shares_tests_(setup.pass_stride > 1) {
    const Settings settings = setup.block("detection_output_param");
    const Settings nms = settings.block("nms_param");
    const auto limit = [](const Settings& block, const char* field) -> Index {
      return block.has(field) && block.integer(field) >= 0 ? block.at_least(field, 1) : INT32_MAX;
    };
    rules_ = {
        settings.at_least("num_classes", 1),
        settings.integer("background_label_id"),
        settings.flag("share_location"),
        !settings.flag("variance_encoded_in_target"),
        read_box_code(settings),
        settings.has("confidence_threshold") ? settings.number("confidence_threshold") : -INFINITY,
        nms.number("nms_threshold"),
        nms.number("eta"),
        limit(nms, "top_k"),
        limit(settings, "keep_top_k")};
    if (setup.spec.bottoms.size() > kFirstScores)
      rules_.min_objectness = settings.number("objectness_score");
    if (setup.spec.bottoms.size() > kFirstOffsets && !rules_.shared_location)
      settings.location("share_location").fail("a first stage's offsets need share_location: true");
    const Settings saving = settings.block("save_output_param");
    if (settings.has("save_output_param") && DetectionSaver::is_complete(saving)) saving_ = saving;
    settings.skip("save_output_param");
  }

  std::vector<Shape> infer(Shapes bottoms) const override {
    const ops::Candidates all = checked_candidates(bottoms, rules_.classes, rules_.shared_location);
    if (has_first_stage(bottoms)) check_first_stage(bottoms, all);
    return {{1, 1, all.images * max_kept(all), ops::ListDetections::kWidth}};
  }

  std::vector<TensorType> saved(Shapes bottoms) const override {
    return {{bottoms[0]},
            {.shape = bottoms[1], .element = Element::kInt32},
            {.shape = {2, bottoms[0][0], rules_.classes}, .element = Element::kInt32},
            {has_first_stage(bottoms) ? bottoms[kScores] : Shape{0}}};
  }

  void forward(const Call& call) override {
    ops::Candidates all = candidates_of(call.bottoms[0].shape, call.bottoms[2].shape,
                                        rules_.classes, rules_.shared_location);
    all.scores = call.bottoms[1].data();
    all.boxes = boxes_in(call.saved[0]);
    auto* counts = call.saved[2].data<std::int32_t>();
    const ops::Survivors survivors{.lists = call.saved[1].data<std::int32_t>(),
                                   .counts = counts,
                                   .quotas = counts + all.images * all.classes};
    if (const Tensor& kept = call.saved[3]; kept.count() > 0) {
      call.device.run(ops::DiscardBackground{.all = all,
                                             .first_stage = call.bottoms[kFirstScores].data(),
                                             .min_objectness = rules_.min_objectness,
                                             .scores = kept.data()});
      all.scores = kept.data();
    }
    const auto decode = [&](std::size_t offsets, bool refines) {
      call.device.run(ops::DecodeBoxes{.all = all,
                                       .code = rules_.code,
                                       .with_variance = rules_.with_variance,
                                       .offsets = boxes_in(call.bottoms[offsets]),
                                       .priors = boxes_in(call.bottoms[kPriors]),
                                       .refines = refines});
    };
    const bool moves_priors = call.bottoms.size() > kFirstOffsets;
    if (moves_priors) decode(kFirstOffsets, false);
    decode(kOffsets, moves_priors);
    call.device.run(ops::SuppressBoxes{all, rules_.background, rules_.top_k, rules_.min_score,
                                       rules_.max_overlap, rules_.eta, survivors});
    call.device.run(ops::ListDetections{all, survivors, max_kept(all), call.tops[0].data()});
    if (!saver_ || call.is_replay) return;
    std::vector<DetectionRow> rows(call.tops[0].shape[2]);
    call.device.download(call.tops[0].address, rows.data(), call.tops[0].bytes());
    saver_->add(call.pass, all.images, rows);
  }

  void drop_unused_rows(Array& top) const override { cut_at_negative(top, 0); }

  void start_saving() override {
    if (saving_) saver_ = DetectionSaver::open(*saving_, rules_, shares_tests_);
  }
  void prepare_files() const override {
    if (saver_) saver_->prepare_files();
  }
  void end_test(Collective* ranks) override {
    if (saving_ && all_reduce_max(ranks, saver_ ? 0 : 1) == 0) saver_->end_test(ranks);
  }
  Index listed_images() const override { return saver_ ? saver_->listed_images() : 0; }

  Names to_onnx(OnnxBuilder& onnx) const override { return {detections_to_onnx(onnx, rules_)}; }

 private:
  using enum DetectionBottom::Position;

  static void check_first_stage(Shapes bottoms, const ops::Candidates& all) {
    const Index count = all.images * all.priors;
    if (bottoms[kFirstScores].count() == 2 * count &&
        (bottoms.size() == kFirstOffsets || bottoms[kFirstOffsets].count() == 4 * count))
      return;
    fail("the first stage needs ", 2 * all.priors, " probabilities, and may have ", 4 * all.priors,
         " offsets, for each image, but the bottoms are ", join(bottoms, ", "));
  }

  Index max_kept(const ops::Candidates& all) const {
    return min(rules_.keep_top_k, all.classes * min(rules_.top_k, all.priors));
  }

  DetectionRules rules_;
  bool shares_tests_;
  std::optional<Settings> saving_;
  std::unique_ptr<DetectionSaver> saver_;
};

template LayerPointer create_padded<DetectionOutputLayer>(const LayerSetup&);

}  // namespace caffe
