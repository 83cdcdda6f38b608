#include "data/detection_files.hpp"
#include "layers/detection/detection_images.hpp"
#include "layers/detection/exact_rows.hpp"

namespace caffe {

/// Judges detections against the labels. The top is 1 x 1 x (C - 1 + D) x 5, in VerdictRows.
class DetectionEvaluateLayer : public Layer,
                               public PaddedOutput,
                               public ReadsClassLabels,
                               public JudgesDetections,
                               public ListsImages {
 public:
  explicit DetectionEvaluateLayer(const LayerSetup& setup)
      : DetectionEvaluateLayer(setup.block("detection_evaluate_param"), setup.device) {}

  std::vector<Shape> infer(Shapes bottoms) const override {
    const Index detections = count_rows<DetectionRow>(bottoms[0], "first bottom, the detections");
    count_rows<ObjectRow>(bottoms[1], "second bottom, the labels");
    return {{1, 1, scored_classes() + detections, VerdictRow::kWidth}};
  }

  std::vector<TensorType> saved(Shapes bottoms) const override {
    return {2, {.shape = {bottoms[0].count() / DetectionRow::kWidth}, .element = Element::kInt32}};
  }

  void forward(const Call& call) override {
    for (std::size_t i = 0; i < copies_.size(); ++i) {
      if (copies_[i].shape != call.bottoms[i].shape)
        copies_[i] = OwnedTensor(call.device, call.bottoms[i].shape);
      copy_values(call.device, call.bottoms[i], copies_[i]);
    }
    const ops::Evaluation e{.detection_rows = call.saved[0].count(),
                            .object_rows = call.bottoms[1].count() / ObjectRow::kWidth,
                            .detections = static_cast<DetectionRow*>(call.bottoms[0].address),
                            .objects = static_cast<ObjectRow*>(call.bottoms[1].address),
                            .order = call.saved[0].data<std::int32_t>(),
                            .matches = call.saved[1].data<std::int32_t>(),
                            .position = static_cast<ops::BatchPosition*>(position_.get())};
    call.device.run(ops::OrderDetections{.e = e, .pass = call.pass, .batch_size = call.batch_size});
    call.device.run(
        ops::MatchDetections{.e = e,
                             .min_overlap = min_overlap_,
                             .listed = images_.size(),
                             .originals = static_cast<ops::OriginalImage*>(originals_.get())});
    call.device.run(ops::JudgeDetections{.e = e,
                                         .classes = scored_classes(),
                                         .background = background_,
                                         .counts_difficult = counts_difficult_,
                                         .rows = static_cast<VerdictRow*>(call.tops[0].address)});
  }

  Role role(std::size_t bottom) const override { return bottom == 1 ? Role::kLabels : Role::kData; }
  std::optional<ops::Labels> valid_labels(Shapes /*bottoms*/) const override {
    return ops::Labels{.classes = classes_};
  }
  void drop_unused_rows(Array& top) const override { cut_at_negative(top, 1); }
  Index listed_images() const override { return images_.size(); }
  bool counts_difficult() const override { return counts_difficult_; }

  Boxes last_boxes(Device& device) const override {
    Boxes boxes{clipped_rows<DetectionRow>(device, copies_[0]),
                clipped_rows<ObjectRow>(device, copies_[1])};
    if (images_.size() > 0) {
      for (DetectionRow& row : boxes.detections) row.box = SavedBox(row.box).corners();
    }
    return boxes;
  }

 private:
  DetectionEvaluateLayer(const Settings& settings, Device& device)
      : Layer({.bottoms = {2, 2}, .differentiable = false, .takes_empty_bottoms = true}),
        background_(settings.integer("background_label_id")),
        classes_(settings.at_least("num_classes", background_ == 0 ? 2 : 1)),
        min_overlap_(settings.within("overlap_threshold", 0, 1)),
        counts_difficult_(settings.flag("evaluate_difficult_gt")),
        position_(device.allocate(sizeof(ops::BatchPosition))) {
    device.zero(position_.get(), sizeof(ops::BatchPosition));
    if (settings.text("name_size_file").empty()) return;
    images_ = ListedImages(settings);
    const std::size_t bytes = std::span(images_.originals).size_bytes();
    originals_ = device.allocate(bytes);
    device.upload(images_.originals.data(), originals_.get(), bytes);
  }

  Index scored_classes() const { return background_ < classes_ ? classes_ - 1 : classes_; }

  template <class Row>
  static Index count_rows(const Shape& shape, std::string_view bottom) {
    const Index rows = shape.count() / Row::kWidth;
    if (shape.rank() == 0 || shape[shape.rank() - 1] != Row::kWidth || rows > INT32_MAX)
      fail("its ", bottom, ", must have rows of ", Row::kWidth, " values, but is ", shape);
    return rows;
  }

  template <class Row>
  std::vector<Row> clipped_rows(Device& device, const Tensor& copy) const {
    ops::BatchPosition position{};
    device.download(position_.get(), &position, sizeof position);
    std::vector<Row> rows(copy.count() / Row::kWidth);
    device.download(copy.address, rows.data(), copy.bytes());
    std::erase_if(rows, [](const Row& row) { return !ops::is_used(row); });
    for (Row& row : rows) {
      const Index image = position.first + static_cast<Index>(row.image);
      row.box = images_.size() > 0 ? images_.originals[image % images_.size()].pixels(row.box)
                                   : row.box.clipped();
    }
    return rows;
  }

  Index background_, classes_;
  float min_overlap_;
  bool counts_difficult_;
  ListedImages images_;
  Buffer position_, originals_;
  std::array<OwnedTensor, 2> copies_;  // of the bottoms, whose memory the plan reuses
};

template LayerPointer create_padded<DetectionEvaluateLayer>(const LayerSetup&);

}  // namespace caffe
