#include "layers/implement.hpp"
#include "ops/fill.hpp"

namespace caffe {

/// Random labels that fit the predictions in its bottom, for timing a net without its data.
class SyntheticLabelsLayer final : public Layer {
 public:
  explicit SyntheticLabelsLayer(const LayerSetup& setup)
      : Layer({.differentiable = false}),
        kind_(static_cast<Kind>(setup.block("synthetic_labels_param")
                                    .choice("kind", {"CLASSES", "CLASS_PER_SAMPLE", "VALUES",
                                                     "PAIR_FLAGS", "SEQUENCES", "OBJECTS"}))),
        axis_(setup.block("softmax_param")),
        random_(setup.random) {}

  std::vector<Shape> infer(Shapes bottoms) const override { return {labels_for(bottoms[0]).shape}; }

  void forward(const Call& call) override {
    const Tensor& y = call.tops[0];
    if (kind_ == Kind::kObjects) {
      return call.device.run(ops::FillObjects{.images = call.bottoms[0].shape[0],
                                              .per_image = kObjectsPerImage,
                                              .random = random_,
                                              .rows = reinterpret_cast<ObjectRow*>(y.data())});
    }
    const Index classes = labels_for(call.bottoms[0].shape).classes;
    call.device.run(
        ops::FillLabels{.count = y.count(), .classes = classes, .random = random_, .y = y.data()});
  }

  Role role(std::size_t /*bottom*/) const override { return Role::kShapeOnly; }

 private:
  enum class Kind { kClasses, kClassPerSample, kValues, kPairFlags, kSequences, kObjects };
  static constexpr Index kObjectsPerImage = 8;
  struct Labels {
    Shape shape;
    Index classes;
  };

  Labels labels_for(const Shape& x) const {
    if (kind_ == Kind::kValues) return {x, 2};  // 0 and 1 are valid targets for every such loss
    const Index samples = x[x.axis(0)];
    if (kind_ == Kind::kClassPerSample) return {{samples}, x.count() / samples};
    if (kind_ == Kind::kObjects) return {{1, 1, samples * kObjectsPerImage, ObjectRow::kWidth}};
    if (kind_ == Kind::kPairFlags) return {{samples}, 2};
    // A quarter as many labels as steps leaves enough steps for the blanks between repeated labels.
    if (kind_ == Kind::kSequences && x.rank() > 2) return {{x[1], divide_up(x[0], 4)}, x[2]};
    return {x.with(axis_.in(x), 1), x[axis_.in(x)]};
  }

  Kind kind_;
  AxisSetting axis_;
  Random random_;
};

template LayerPointer create<SyntheticLabelsLayer>(const LayerSetup&);

}  // namespace caffe
