#include "layers/recurrent/recurrent_layer.hpp"

namespace caffe {

/// With gates i, f, o, g:  c = cont sigmoid(f) c + sigmoid(i) tanh(g),  h = sigmoid(o) tanh(c).
class LstmLayer final : public RecurrentLayer, public OnnxExportable {
 public:
  explicit LstmLayer(const LayerSetup& setup) : RecurrentLayer(setup, true) {}

  void forward(const Call& call) override { recur(call, call.tops[0]); }
  void backward(const Call& call) override { recur_backward(call, call.top_gradients[0].data()); }

  Names to_onnx(OnnxBuilder& onnx) const override {
    return {recurrence_to_onnx(onnx, "LSTM", {0, 2, 1, 3})};
  }
};

template LayerPointer create<LstmLayer>(const LayerSetup&);

}  // namespace caffe
