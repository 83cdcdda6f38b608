#include "layers/detection/candidates.hpp"
#include "layers/detection/detection_rules.hpp"
#include "layers/detection/exact_rows.hpp"
#include "ops/yolo.hpp"

namespace caffe {

/// YOLOv3's detections, from a map of predictions for each scale. The rows are DetectionOutput's,
/// with labels from 1, and each image's in order of score. Boxes suppress each other whatever their
/// classes.
class Yolov3DetectionOutputLayer : public Layer, public PaddedOutput, public OnnxExportable {
 public:
  explicit Yolov3DetectionOutputLayer(const LayerSetup& setup)
      : Layer({.bottoms = {1, Arity::kAny}, .differentiable = false}) {
    const Settings settings = setup.block("yolov3_detection_output_param");
    if (!settings.has("num_classes")) settings.location().fail("num_classes is missing");
    if (settings.flag("gaussian_box"))
      settings.location("gaussian_box").fail("gaussian_box is not supported");
    classes_ = settings.at_least("num_classes", 1);
    anchors_ = settings.at_least("num_box", 1);
    min_score_ = settings.within("confidence_threshold", 0, 1);
    // Unlike SSD, it also drops a box whose overlap equals the threshold.
    max_overlap_ = std::nextafter(settings.within("nms_threshold", 0, 1), -1.0F);
    sizes_ = read_anchor_sizes(settings, std::ssize(setup.spec.bottoms));
    sizes_on_device_ = constant_tensor(setup.device, sizes_);
  }

  std::vector<Shape> infer(Shapes bottoms) const override {
    for (const Shape& x : bottoms) {
      require_images(x);
      if (x[1] != Shape{anchors_, depth()}.count()) {
        fail("num_box ", anchors_, " and num_classes ", classes_, " need ", anchors_ * depth(),
             " channels, but a bottom is ", x);
      }
      if (x[0] != bottoms[0][0])
        fail("its bottoms must have one batch size, but are ", join(bottoms, " and "));
    }
    if (each_box(bottoms)[1] > INT32_MAX) fail("it takes fewer than 2^31 boxes in each image");
    return {{1, 1, each_box(bottoms).count(), ops::ListDetections::kWidth}};
  }

  std::vector<TensorType> saved(Shapes bottoms) const override {
    const Shape each = each_box(bottoms);
    return {{Shape{each.count(), 4}},
            {each},
            {each},
            {.shape = each, .element = Element::kInt32},
            {.shape = {2, each[0]}, .element = Element::kInt32}};
  }

  void forward(const Call& call) override {
    const Tensor& scores = call.saved[kScores];
    const ops::Candidates all{.images = scores.shape[0],
                              .priors = scores.shape[1],
                              .classes = 1,
                              .slots = 1,
                              .scores = scores.data(),
                              .boxes = boxes_in(call.saved[kBoxes]),
                              .labels = call.saved[kLabels].data()};
    Index first = 0;
    const float* sizes = sizes_on_device_.data();
    for (const Tensor& x : call.bottoms) {
      call.device.run(ops::DecodeYolo{.view = x.images(),
                                      .x = x.data(),
                                      .anchors = anchors_,
                                      .anchor_sizes = sizes,
                                      .min_score = min_score_,
                                      .per_image = all.priors,
                                      .boxes = all.boxes + first,
                                      .scores = scores.data() + first,
                                      .labels = call.saved[kLabels].data() + first});
      first += x.shape.count(2, 4) * anchors_;
      sizes += 2 * anchors_;
    }
    auto* counts = call.saved[kCounts].data<std::int32_t>();
    const ops::Survivors survivors{.lists = call.saved[kLists].data<std::int32_t>(),
                                   .counts = counts,
                                   .quotas = counts + all.images};
    call.device.run(ops::SuppressBoxes{.all = all,
                                       .background = -1,
                                       .top_k = all.priors,
                                       .min_score = min_score_,
                                       .max_overlap = max_overlap_,
                                       .eta = 1,
                                       .survivors = survivors});
    call.device.run(ops::ListDetections{all, survivors, all.priors, call.tops[0].data()});
  }

  LayoutUse layout_use(Shapes /*bottoms*/) const override { return LayoutUse::kEither; }
  void drop_unused_rows(Array& top) const override { cut_at_negative(top, 0); }

  Names to_onnx(OnnxBuilder& onnx) const override {
    if (max_overlap_ < 0) fail("ONNX's NonMaxSuppression needs an nms_threshold above 0");
    Names boxes;
    Names logits;
    for (std::size_t i = 0; i < onnx.bottoms.size(); ++i) {
      // The axes are [image][row][column][anchor][channel].
      const Name cells = onnx.reshape(
          onnx("Transpose", {onnx.bottoms[i]}, {{"perm", std::vector<Index>{0, 2, 3, 1}}}),
          {0, 0, 0, anchors_, depth()});
      boxes.push_back(onnx.reshape(boxes_to_onnx(onnx, cells, i), {0, -1, 4}));
      logits.push_back(onnx.reshape(onnx.slice(cells, 4, 4, depth()), {0, -1, 1 + classes_}));
    }
    const Name all = onnx.join(logits, 1);
    const Name classes = onnx.slice(all, 2, 1, 1 + classes_);
    const Name best = onnx("ArgMax", {classes}, {{"axis", 2}});
    const Name scores =
        onnx("Mul", {onnx("Sigmoid", {onnx.slice(all, 2, 0, 1)}),
                     onnx("Sigmoid", {onnx("GatherElements", {classes, best}, {{"axis", 2}})})});
    return {labelled_detections_to_onnx(onnx, onnx.join(boxes, 1), scores,
                                        onnx.affine(onnx.to_float(best), 1, 1), min_score_,
                                        max_overlap_)};
  }

 private:
  enum Saved { kBoxes, kScores, kLabels, kLists, kCounts };

  Index depth() const { return ops::DecodeYolo::kClasses + classes_; }

  // Images x the boxes of all scales.
  Shape each_box(Shapes bottoms) const {
    Index cells = 0;
    for (const Shape& x : bottoms) cells += x.count(2, 4);
    return {bottoms[0][0], cells * anchors_};
  }

  // For each bottom and each of its anchors, a width and a height in that bottom's cells.
  std::vector<float> read_anchor_sizes(const Settings& settings, Index bottoms) const {
    const Index groups = settings.at_least("mask_group_num", 1);
    const std::vector<float> biases = settings.numbers("biases");
    const std::vector<Index> mask = settings.integers("mask");
    const std::vector<Index> strides = settings.integers("anchors_scale");
    if (groups != bottoms) {
      settings.location("mask_group_num")
          .fail("mask_group_num is ", groups, ", but the layer has ", counted(bottoms, "bottom"));
    }
    if (std::ssize(strides) < groups || std::ranges::count(strides, 0) > 0)
      settings.location("anchors_scale").fail("each bottom needs an anchors_scale above 0");
    const Index group_size = std::ssize(mask) / groups;
    if (group_size < anchors_) {
      settings.location("mask").fail("mask needs ", anchors_, " anchors (num_box) for each of ",
                                     counted(groups, "bottom"), ", but has ", mask.size(),
                                     " in all");
    }
    std::vector<float> sizes;
    for (Index group = 0; group < groups; ++group) {
      for (const Index anchor : std::span(mask).subspan(group * group_size, anchors_)) {
        if (2 * anchor + 1 >= std::ssize(biases)) {
          settings.location("mask").fail("mask names anchor ", anchor, ", but biases holds only ",
                                         counted(std::ssize(biases) / 2, "pair"), " of sizes");
        }
        for (const Index side : {0, 1})
          sizes.push_back(biases[2 * anchor + side] / static_cast<float>(strides[group]));
      }
    }
    return sizes;
  }

  Name boxes_to_onnx(OnnxBuilder& onnx, const Name& cells, std::size_t bottom) const {
    const auto centres = [&](Index axis, Index channel) {
      const Name count = onnx("Squeeze", {onnx.sizes(cells, axis, axis + 1)});
      std::vector<Index> along_axis(5 - axis, 1);
      along_axis[0] = -1;
      const Name corners =
          onnx.reshape(onnx("Range", {onnx.integer(0), count, onnx.integer(1)}), along_axis);
      return onnx("Add", {onnx.to_float(corners),
                          onnx("Sigmoid", {onnx.slice(cells, 4, channel, channel + 1)})});
    };
    const Name grid = onnx.to_float(onnx.join({onnx.sizes(cells, 2, 3), onnx.sizes(cells, 1, 2)}));
    const Name centre = onnx("Div", {onnx.join({centres(2, 0), centres(1, 1)}, 4), grid});
    const Name halves = onnx.matrix(anchors_, 2, [&](Index anchor, Index side) {
      return sizes_[(bottom * anchors_ + anchor) * 2 + side] / 2;
    });
    const Name reach =
        onnx("Div", {onnx("Mul", {onnx("Exp", {onnx.slice(cells, 4, 2, 4)}), halves}), grid});
    return onnx.join({onnx("Sub", {centre, reach}), onnx("Add", {centre, reach})}, 4);
  }

  Index classes_, anchors_;
  float min_score_, max_overlap_;
  std::vector<float> sizes_;
  OwnedTensor sizes_on_device_;
};

template LayerPointer create_padded<Yolov3DetectionOutputLayer>(const LayerSetup&);

}  // namespace caffe
