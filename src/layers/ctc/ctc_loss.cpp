#include "layers/ctc/ctc_layer.hpp"
#include "ops/ctc.hpp"

namespace caffe {

/// CtcLoss and WarpCTCLoss. So that their forks' learning rates carry over, both report the mean
/// over the batch and yet give the gradient of the sum, and the second ignores its loss weight.
class CtcLossLayer final : public CtcLayer {
 public:
  explicit CtcLossLayer(const LayerSetup& setup)
      : CtcLayer({.bottoms = {2, setup.spec.type == "CtcLoss" ? 3U : 4U}}, setup.spec),
        settings_(setup.block("ctc_loss_param")),
        classes_(settings_.integer("alphabet_size")),
        steps_(settings_.integer("time_step")),
        weighted_(setup.spec.type == "CtcLoss") {
    const std::vector<float> weights = setup.spec.settings.numbers("loss_weight");
    if (!weighted_ && !weights.empty() && weights[0] != 1 && weights[0] != 0)
      setup.spec.settings.location("loss_weight")
          .warn("WarpCTCLoss leaves loss_weight out of its gradient");
  }

  std::vector<Shape> infer(Shapes bottoms) const override {
    longest(bottoms);
    for (const auto& [field, given, axis] :
         {std::tuple("time_step", steps_, 0), {"alphabet_size", classes_, 2}}) {
      if (given != 0 && given != bottoms[0][axis])
        settings_.location(field).fail(field, " is ", given, ", but the scores are ", bottoms[0],
                                       " (T x N x C)");
    }
    return {Shape()};
  }

  std::vector<TensorType> saved(Shapes bottoms) const override {
    const Shape& scores = bottoms[0];
    return {table(bottoms),
            {.shape = scores.slice(0, 2), .element = Element::kFloat64},
            {.shape = {2 * scores[1], scores[0], 2 * longest(bottoms) + 1},
             .element = Element::kFloat64}};
  }

  void forward(const Call& call) override {
    const ops::Transcripts truth = read_transcripts(call);
    call.device.run(ops::LogSumExp{.rows = truth.steps * truth.items,
                                   .width = truth.classes,
                                   .x = call.bottoms[0].data(),
                                   .y = call.saved[1].data<double>()});
    call.device.run(ops::CtcPaths{{}, lattice(call)});
    call.device.run(ops::CtcTotal{{}, lattice(call), call.tops[0].data()});
  }

  void backward(const Call& call) override {
    call.device.run(ops::CtcGradient{.lattice = lattice(call),
                                     .factor = weighted_ ? call.top_gradients[0].data() : nullptr,
                                     .dx = call.bottom_gradients[0].data(),
                                     .ranks = static_cast<float>(shard_of(call.ranks).ranks)});
  }

  BackwardReads backward_reads(const std::vector<bool>& /*learned*/) const override {
    return {.bottoms = true};
  }

 private:
  ops::Lattice lattice(const Call& call) const {
    return {transcripts(call), call.bottoms[0].data(), call.saved[1].data<double>(),
            call.saved[2].data<double>()};
  }

  Settings settings_;
  Index classes_, steps_;
  bool weighted_;
};

template LayerPointer create<CtcLossLayer>(const LayerSetup&);

}  // namespace caffe
