#pragma once

#include <type_traits>

#include "doppio/engine.hpp"
#include "layer.hpp"
#include "layers/memory_data_layer.hpp"
#include "util/math_functions.hpp"

namespace caffe {

/// A net for inference. Bad input throws a std::runtime_error.
///
/// Layers are fused and memory is reused, except around the inner blobs that the program has read.
template <typename Dtype>
class Net {
  static_assert(std::is_same<Dtype, float>::value, "nets compute in float");

 public:
  using BlobPointer = shared_ptr<Blob<Dtype>>;
  using LayerPointer = shared_ptr<Layer<Dtype>>;
  using Blobs = vector<Blob<Dtype>*>;

  explicit Net(const string& path, Phase phase, int level = 0,
               const vector<string>* stages = nullptr)
      : phase_(phase) {
    open(path, false, level, stages != nullptr ? *stages : vector<string>());
  }
  explicit Net(const NetParameter& net) : phase_(net.state().phase()) {
    string text;
    CHECK(google::protobuf::TextFormat::PrintToString(net, &text));
    open(text, true, net.state().level(), {});
  }
  Net(const Net&) = delete;
  Net& operator=(const Net&) = delete;
  virtual ~Net() = default;

  // ---- Weights

  void CopyTrainedLayersFrom(const string& path) {
    send_weights();
    engine_->load_weights(path);
    receive_weights();
  }
  void CopyTrainedLayersFromBinaryProto(const string& path) { CopyTrainedLayersFrom(path); }
  void CopyTrainedLayersFromHDF5(const string& path) { CopyTrainedLayersFrom(path); }
  /// From the blobs of a caffemodel that the program has read itself.
  void CopyTrainedLayersFrom(const NetParameter& model) {
    for (const auto& layer : model.layer()) copy_weights(layer);
    for (const auto& layer : model.layers()) copy_weights(layer);
  }
  /// Gives the layers' settings and weights, as a caffemodel has them.
  void ToProto(NetParameter* model, bool write_diff = false) const {
    model->Clear();
    model->set_name(name());
    for (const LayerPointer& layer : layers_) {
      LayerParameter& stored = *model->add_layer() = layer->layer_param();
      stored.clear_blobs();
      for (const BlobPointer& blob : layer->blobs()) blob->ToProto(stored.add_blobs(), write_diff);
    }
  }
  /// Layers use the weights of those of the same name in `owner`, so each thread can have a net.
  void ShareTrainedLayersWith(const Net* owner) {
    owner->send_weights();
    send_weights();
    engine_->share_weights_of(*owner->engine_);
    for (std::size_t i = 0; i < weights_.size(); ++i) {
      const std::size_t layer = position(layer_names_[weights_[i].layer], owner->layer_names_);
      for (const Weights& theirs : owner->weights_) {
        if (theirs.layer != static_cast<int>(layer) || theirs.index != weights_[i].index) continue;
        weights_[i].sent = theirs.sent;
        params_[i] = layers_[weights_[i].layer]->blobs()[theirs.index] = theirs.sent->blob;
      }
    }
  }

  // ---- Passes

  /// Carries the inputs' shapes through the net, as `Forward` does.
  void Reshape() {
    for (const int i : outline().inputs) engine_->set_input(i, blobs_[i]->shape(), nullptr);
    engine_->reshape();
    receive_shapes();
  }

  const Blobs& Forward(Dtype* loss = nullptr) {
    if (is_on_cpu_ && Caffe::mode() == Caffe::GPU) {
      LOG_FIRST_N(WARNING, 1)
          << "this net was opened before Caffe::set_mode(GPU), and is on the CPU";
    }
    send_weights();
    for (const int i : outline().inputs)
      engine_->set_input(i, blobs_[i]->shape(), blobs_[i]->cpu_data());
    const Dtype total = engine_->forward();
    if (loss != nullptr) *loss = total;
    receive_shapes();
    // A program may hold a pointer from an earlier pass.
    for (const int i : results_) {
      if (!blobs_[i]->is_pending_) engine_->read_blob(i, blobs_[i]->memory());
    }
    return outputs_;
  }
  /// Layers are fused, so these must cover every layer that computes something.
  Dtype ForwardFromTo(int first, int last) {
    const auto computes = [&](const Blobs& tops) {
      return tops.empty() || !contains(inputs_, tops[0]);
    };
    CHECK(0 <= first && first <= last && last + 1 == static_cast<int>(layers_.size()) &&
          std::none_of(tops_.begin(), tops_.begin() + first, computes))
        << "only a whole pass can be run, and not layers " << first << " to " << last;
    Dtype loss = 0;
    Forward(&loss);
    return loss;
  }
  Dtype ForwardFrom(int first) {
    return ForwardFromTo(first, static_cast<int>(layers_.size()) - 1);
  }
  Dtype ForwardTo(int last) { return ForwardFromTo(0, last); }
  const Blobs& ForwardPrefilled(Dtype* loss = nullptr) { return Forward(loss); }
  const Blobs& Forward(const Blobs& inputs, Dtype* loss = nullptr) {
    CHECK_LE(inputs.size(), inputs_.size()) << "the net has fewer inputs";
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      if (inputs[i] != inputs_[i]) inputs_[i]->CopyFrom(*inputs[i]);
    }
    return Forward(loss);
  }

  // ---- Blobs

  int num_inputs() const { return static_cast<int>(inputs_.size()); }
  int num_outputs() const { return static_cast<int>(outputs_.size()); }
  const Blobs& input_blobs() const { return inputs_; }
  const Blobs& output_blobs() const { return outputs_; }
  const vector<int>& input_blob_indices() const { return outline().inputs; }
  const vector<int>& output_blob_indices() const { return outline().outputs; }

  const vector<string>& blob_names() const { return outline().blobs; }
  const vector<BlobPointer>& blobs() const { return blobs_; }
  bool has_blob(const string& name) const { return position(name, blob_names()) < blobs_.size(); }
  /// Null, with a warning, if there is none.
  BlobPointer blob_by_name(const string& name) const {
    if (has_blob(name)) return blobs_[position(name, blob_names())];
    LOG(WARNING) << "the net has no blob \"" << name << '"';
    return {};
  }

  // ---- Layers

  const string& name() const { return outline().name; }
  Phase phase() const { return phase_; }
  const vector<string>& layer_names() const { return layer_names_; }
  const vector<LayerPointer>& layers() const { return layers_; }
  bool has_layer(const string& name) const { return position(name, layer_names_) < layers_.size(); }
  /// Null, with a warning, if there is none.
  LayerPointer layer_by_name(const string& name) const {
    if (has_layer(name)) return layers_[position(name, layer_names_)];
    LOG(WARNING) << "the net has no layer \"" << name << '"';
    return {};
  }
  const vector<int>& bottom_ids(int layer) const { return outline().layers.at(layer).bottoms; }
  const vector<int>& top_ids(int layer) const { return outline().layers.at(layer).tops; }
  const vector<Blobs>& bottom_vecs() const { return bottoms_; }
  const vector<Blobs>& top_vecs() const { return tops_; }
  /// The weights of all layers, in order.
  const vector<BlobPointer>& params() const { return params_; }

 private:
  using Engine = doppio::Engine;

  // What the engine's weights last equalled. Nets that share them share this too.
  struct Sent {
    BlobPointer blob;
    unsigned version;
  };
  struct Weights {
    int layer, index, count;
    std::shared_ptr<Sent> sent;
  };

  template <typename Item>
  static bool contains(const vector<Item>& items, const Item& item) {
    return std::find(items.begin(), items.end(), item) != items.end();
  }

  const doppio::Outline& outline() const { return engine_->outline(); }

  static std::size_t position(const string& name, const vector<string>& names) {
    return std::find(names.begin(), names.end(), name) - names.begin();
  }

  Blobs blobs_at(const vector<int>& ids) const {
    Blobs found;
    for (const int i : ids) found.push_back(blobs_[i].get());
    return found;
  }

  void open(const string& prototxt, bool is_text, int level, const vector<string>& stages) {
    Caffe& settings = Caffe::Get();
    const int gpu = settings.mode_ == Caffe::GPU ? settings.device_ : -1;
    is_on_cpu_ = gpu < 0;
    engine_ = std::make_shared<Engine>(
        prototxt, is_text,
        doppio::EngineOptions{phase_ == TRAIN, level, stages, gpu, settings.seed_++});
    while (blobs_.size() < blob_names().size()) add_blob(static_cast<int>(blobs_.size()));
    while (layers_.size() < outline().layers.size()) add_layer(static_cast<int>(layers_.size()));
    inputs_ = blobs_at(outline().inputs);
    outputs_ = blobs_at(outline().outputs);
    receive_shapes();
  }

  void fetch_on_use(Blob<Dtype>& blob, std::function<void()> fetch) const {
    blob.fetch_ = std::move(fetch);
    blob.mutex_ = mutex_;
    blob.is_pending_ = true;
  }

  void add_blob(int id) {
    auto* blob = new Blob<Dtype>;
    blobs_.push_back(BlobPointer(blob));
    const bool is_output = contains(outline().outputs, id);
    if (contains(outline().inputs, id) && !is_output) return;
    results_.push_back(id);
    const std::shared_ptr<Engine> engine = engine_;
    if (!is_output)
      fetch_on_use(*blob, [engine, id, blob] {
        receive_shape(*engine, id, *blob);
        engine->read_blob(id, blob->memory());
      });
  }

  void add_layer(int id) {
    const doppio::Outline::Layer& layer = outline().layers[id];
    LayerParameter settings;
    CHECK(settings.ParseFromString(layer.settings));
    settings.set_name(layer.name);
    settings.set_type(layer.type);
    layers_.push_back(LayerPointer(layer.takes_samples
                                       ? new MemoryDataLayer<Dtype>(settings, engine_, id)
                                       : new Layer<Dtype>(settings)));
    layer_names_.push_back(layer.name);
    bottoms_.push_back(blobs_at(layer.bottoms));
    tops_.push_back(blobs_at(layer.tops));
    for (const vector<int>& shape : layer.parameter_shapes) {
      auto* blob = new Blob<Dtype>(shape);
      params_.push_back(BlobPointer(blob));
      const Weights place{id, static_cast<int>(layers_.back()->blobs().size()), blob->count(),
                          nullptr};
      layers_.back()->blobs().push_back(params_.back());
      weights_.push_back(place);
      weights_.back().sent = std::make_shared<Sent>(Sent{params_.back(), 0});
      const std::shared_ptr<Engine> engine = engine_;
      fetch_on_use(*blob, [engine, place, blob] { receive(*engine, place, *blob); });
    }
  }

  static void receive_shape(const Engine& engine, int id, Blob<Dtype>& blob) {
    static thread_local vector<int> shape;
    engine.read_shape(id, shape);
    if (shape != blob.shape_ || shape.empty()) blob.Reshape(shape);
  }

  void receive_shapes() {
    for (std::size_t i = 0; i < blobs_.size(); ++i)
      receive_shape(*engine_, static_cast<int>(i), *blobs_[i]);
  }

  static void receive(const Engine& engine, const Weights& place, Blob<Dtype>& blob) {
    CHECK_EQ(blob.count(), place.count) << "a layer's weights cannot change their size";
    engine.read_parameter(place.layer, place.index, blob.memory());
  }

  void receive_weights() {
    for (std::size_t i = 0; i < params_.size(); ++i) {
      if (!params_[i]->is_pending_) receive(*engine_, weights_[i], *params_[i]);
    }
  }

  // A program may have written to a layer's blob, or put another in its place.
  void send_weights() const {
    for (const Weights& place : weights_) {
      const BlobPointer& blob = layers_[place.layer]->blobs().at(place.index);
      if (blob == place.sent->blob && blob->version_ == place.sent->version) continue;
      CHECK_EQ(blob->count(), place.count) << "a layer's weights cannot change their size";
      engine_->write_parameter(place.layer, place.index, blob->cpu_data());
      *place.sent = {blob, blob->version_};
    }
  }

  template <typename StoredLayer>
  void copy_weights(const StoredLayer& stored) {
    if (!has_layer(stored.name()) || stored.blobs_size() == 0) return;
    const vector<BlobPointer>& blobs = layer_by_name(stored.name())->blobs();
    CHECK_EQ(stored.blobs_size(), static_cast<int>(blobs.size())) << "in layer " << stored.name();
    for (int i = 0; i < stored.blobs_size(); ++i) blobs[i]->FromProto(stored.blobs(i), false);
  }

  Phase phase_;
  bool is_on_cpu_ = true;
  std::shared_ptr<Engine> engine_;
  std::shared_ptr<std::mutex> mutex_ = std::make_shared<std::mutex>();
  vector<BlobPointer> blobs_, params_;
  vector<Weights> weights_;  // where each of `params_` lies in the engine
  vector<int> results_;      // the blobs that a pass writes
  Blobs inputs_, outputs_;
  vector<LayerPointer> layers_;
  vector<string> layer_names_;
  vector<Blobs> bottoms_, tops_;
};

}  // namespace caffe
