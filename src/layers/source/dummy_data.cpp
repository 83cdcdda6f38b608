#include "layers/source/per_top.hpp"
#include "ops/transfer.hpp"

namespace caffe {

/// Blobs made by fillers, with new draws for each pass.
class DummyDataLayer final : public Layer, public HoldsTops, public OnnxExportable {
 public:
  explicit DummyDataLayer(const LayerSetup& setup)
      : Layer({.bottoms = {0, 0}, .tops = {1, Arity::kAny}}),
        random_(setup.random),
        shard_(setup.shard) {
    const Settings settings = setup.block("dummy_data_param");
    shapes_ = settings.has("num")
                  ? legacy_shapes(setup, settings)
                  : per_top(read_shapes(settings, "shape"), setup, settings, "shape");
    for (const Settings& filler : settings.blocks("data_filler")) fillers_.emplace_back(filler);
    if (fillers_.empty()) fillers_.emplace_back();
    fillers_ = per_top(fillers_, setup, settings, "data_filler");
    given_.resize(shapes_.size());
  }

  std::vector<Shape> infer(Shapes /*bottoms*/) const override { return shapes_; }

  void forward(const Call& call) override {
    for (Index top = 0; top < std::ssize(call.tops); ++top) {
      if (!given_[top].empty()) {
        ops::copy_from_host(call.device, given_[top].data(), call.tops[top]);
        continue;
      }
      fillers_[top].fill(call.device, call.tops[top],
                         random_.derive(shard_.global_index(call.pass)).derive(top));
    }
  }

  std::optional<Array> top(std::size_t index) const override {
    const std::optional<float> value = fillers_[index].constant();
    if (!value) return std::nullopt;
    const Shape& shape = shapes_[index];
    return Array{shape, given_[index].empty() ? std::vector(shape.count(), *value) : given_[index]};
  }

  void set_top(std::size_t index, const View<const float>& values) override {
    shapes_[index] = values.shape;
    if (fillers_[index].constant()) given_[index].assign(values.begin(), values.end());
  }

  Names to_onnx(OnnxBuilder& onnx) const override {
    Names tops;
    for (std::size_t i = 0; i < shapes_.size(); ++i) {
      const std::optional<float> value = fillers_[i].constant();
      if (!value) fail("it draws random numbers, which ONNX cannot reproduce");
      tops.push_back(onnx("Expand", {onnx.number(*value), onnx.list(shapes_[i].sizes())}));
    }
    return tops;
  }

 private:
  static std::vector<Shape> legacy_shapes(const LayerSetup& setup, const Settings& settings) {
    if (settings.has("shape")) {
      settings.location("shape").fail(
          "give shape or num, channels, height and width, but not both");
    }
    std::vector<Shape> shapes(setup.spec.tops.size(), Shape{1, 1, 1, 1});
    int axis = 0;
    for (const char* field : {"num", "channels", "height", "width"}) {
      const std::vector<Index> sizes = per_top(settings.integers(field), setup, settings, field);
      for (std::size_t top = 0; top < shapes.size(); ++top) {
        shapes[top] = shapes[top].with(axis, sizes[top]);
      }
      ++axis;
    }
    return shapes;
  }

  std::vector<Shape> shapes_;
  std::vector<Filler> fillers_;
  std::vector<std::vector<float>> given_;  // by a script, in place of a constant
  Random random_;
  Shard shard_;
};

template LayerPointer create<DummyDataLayer>(const LayerSetup&);

}  // namespace caffe
