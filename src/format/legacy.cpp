#include "format/legacy.hpp"

#include <google/protobuf/text_format.h>

#include <algorithm>

#include "caffe.pb.h"
#include "format/net_description.hpp"

namespace caffe {
namespace {

namespace pb = google::protobuf;

std::vector<const pb::FieldDescriptor*> fields_set_in(const pb::Message& message) {
  std::vector<const pb::FieldDescriptor*> fields;
  message.GetReflection()->ListFields(message, &fields);
  return fields;
}

// Moves a field to the one called `name` in another type of message. Says whether there is one.
bool move_field(pb::Message& from, const pb::FieldDescriptor* field, pb::Message& to,
                const std::string& name) {
  if (to.GetDescriptor()->FindFieldByName(name) == nullptr) return false;
  const bool is_block = field->message_type() != nullptr;
  for (int i = 0; i < (field->is_repeated() ? from.GetReflection()->FieldSize(from, field) : 1);
       ++i) {
    std::string value;
    pb::TextFormat::PrintFieldValueToString(from, field, field->is_repeated() ? i : -1, &value);
    if (!pb::TextFormat::MergeFromString(
            is_block ? concat(name, "{", value, "}") : concat(name, ":", value), &to))
      return false;
  }
  from.GetReflection()->ClearField(&from, field);
  return true;
}

pb::Message& block_of(pb::Message& message, const std::string& name) {
  return *message.GetReflection()->MutableMessage(&message,
                                                  message.GetDescriptor()->FindFieldByName(name));
}

// ---- V0 to V1: one flat message becomes a typed block.

using OldNames = std::map<std::string, std::string>;

std::string renamed(const OldNames& names, const std::string& name) {
  const auto found = names.find(name);
  return found != names.end() ? found->second : name;
}

void upgrade_v0(V1LayerParameter& layer) {
  V0LayerParameter old;
  old.Swap(layer.mutable_layer());
  layer.clear_layer();
  layer.mutable_blobs()->Swap(old.mutable_blobs());
  const std::string kind = renamed({{"conv", "convolution"},
                                    {"images", "image_data"},
                                    {"innerproduct", "inner_product"},
                                    {"pool", "pooling"}},
                                   old.type());
  V1LayerParameter::LayerType type{};
  if (!V1LayerParameter::LayerType_Parse(upper_case(kind), &type))
    fail("unknown V0 layer type ", quote(old.type()));
  layer.set_type(type);
  old.clear_type();

  const OldNames names{{"biasterm", "bias_term"}, {"kernelsize", "kernel_size"},
                       {"meanfile", "mean_file"}, {"batchsize", "batch_size"},
                       {"cropsize", "crop_size"}, {"shuffle_images", "shuffle"}};
  const bool has_block =
      V1LayerParameter::descriptor()->FindFieldByName(kind + "_param") != nullptr;
  for (const pb::FieldDescriptor* field : fields_set_in(old)) {
    std::string name = renamed(names, std::string(field->name()));
    if (name.starts_with("det_")) name.erase(0, 4);
    if (move_field(old, field, layer, name) ||
        (has_block && move_field(old, field, block_of(layer, kind + "_param"), name)))
      continue;
    fail("a V0 layer of type ", kind, " has no ", field->name());
  }
}

// A `padding` layer becomes the pad of the layers that read it.
class V0Padding {
 public:
  /// Returns true for a padding layer, which is then dropped. Any other layer gets
  /// its bottoms' pad.
  bool absorb(V1LayerParameter& layer) {
    if (layer.layer().type() == "padding") {
      if (layer.bottom_size() != 1 || layer.top_size() != 1)
        fail("a padding layer takes one bottom and one top");
      padded_[layer.top(0)] = {layer.bottom(0), layer.layer().pad()};
      return true;
    }
    for (std::string& bottom : *layer.mutable_bottom()) {
      const auto found = padded_.find(bottom);
      if (found == padded_.end()) continue;
      if (layer.layer().type() != "conv" && layer.layer().type() != "pool")
        fail("only conv and pool layers can follow a padding layer");
      bottom = found->second.first;
      layer.mutable_layer()->set_pad(found->second.second);
    }
    for (const std::string& top : layer.top()) padded_.erase(top);
    return false;
  }

 private:
  std::map<std::string, std::pair<std::string, unsigned>> padded_;
};

// ---- V1 to today

std::string type_name(V1LayerParameter::LayerType type) {
  const std::string constant = V1LayerParameter::LayerType_Name(type);
  std::string camel_case;
  for (const std::string& word : split(constant, '_'))
    camel_case += word[0] + lower_case(word.substr(1));
  return renamed({{"None", ""},
                  {"SoftmaxLoss", "SoftmaxWithLoss"},
                  {"Relu", "ReLU"},
                  {"Tanh", "TanH"},
                  {"Absval", "AbsVal"},
                  {"Argmax", "ArgMax"},
                  {"Hdf5Data", "HDF5Data"},
                  {"Hdf5Output", "HDF5Output"},
                  {"Lrn", "LRN"},
                  {"Mvn", "MVN"},
                  {"Bn", "BN"},
                  {"Bnll", "BNLL"}},
                 camel_case);
}

void gather_transform(V1LayerParameter& layer) {
  for (const pb::FieldDescriptor* block : fields_set_in(layer)) {
    if (block->name() != "data_param" && block->name() != "image_data_param" &&
        block->name() != "window_data_param")
      continue;
    pb::Message& source = *V1LayerParameter::GetReflection()->MutableMessage(&layer, block);
    for (const pb::FieldDescriptor* field : fields_set_in(source)) {
      const std::string name(field->name());
      if (name == "scale" || name == "mean_file" || name == "crop_size" || name == "mirror")
        move_field(source, field, *layer.mutable_transform_param(), name);
    }
  }
}

void upgrade_v1(V1LayerParameter& old, LayerParameter& layer) {
  gather_transform(old);
  if (old.has_type()) layer.set_type(type_name(old.type()));
  layer.mutable_blobs()->Swap(old.mutable_blobs());
  const int blocks = std::max(
      {old.param_size(), old.blob_share_mode_size(), old.blobs_lr_size(), old.weight_decay_size()});
  for (int i = 0; i < blocks; ++i) {
    ParamSpec& param = *layer.add_param();
    if (i < old.param_size()) param.set_name(old.param(i));
    if (i < old.blob_share_mode_size())
      param.set_share_mode(static_cast<ParamSpec::DimCheckMode>(old.blob_share_mode(i)));
    if (i < old.blobs_lr_size()) param.set_lr_mult(old.blobs_lr(i));
    if (i < old.weight_decay_size()) param.set_decay_mult(old.weight_decay(i));
  }
  old.clear_type();
  old.clear_param();
  for (const pb::FieldDescriptor* field : fields_set_in(old))
    move_field(old, field, layer, std::string(field->name()));
}

void upgrade_inputs(NetParameter& net, LayerParameter& layer) {
  layer.set_name("input");
  layer.set_type("Input");
  auto& shapes = *layer.mutable_input_param()->mutable_shape();
  shapes.Swap(net.mutable_input_shape());
  if (shapes.empty() && net.input_dim_size() == 4 * net.input_size()) {
    for (auto size = net.input_dim().begin(); size != net.input_dim().end(); size += 4)
      shapes.Add()->mutable_dim()->Add(size, size + 4);
    net.clear_input_dim();
  }
  if (shapes.size() != net.input_size() && shapes.size() + net.input_dim_size() > 0)
    fail("each input needs one input_shape or four input_dim values");
  layer.mutable_top()->Swap(net.mutable_input());
}

void upgrade_hole(LayerParameter& layer) {
  if (layer.convolution_param().hole_size() == 0) return;
  ConvolutionParameter& convolution = *layer.mutable_convolution_param();
  if (convolution.dilation_size() > 0) fail("give dilation or hole, but not both");
  convolution.mutable_dilation()->Swap(convolution.mutable_hole());
}

using Locate = std::function<SourceLocation(const WrittenAs&)>;

void upgrade_net(NetParameter& net, const Locate& locate, LayerOrigins& origins) {
  if (net.layers_size() > 0 && net.layer_size() > 0) {
    locate({"layers", 0}).fail("a net cannot mix `layers`, the old syntax, with `layer`");
  }
  pb::RepeatedPtrField<LayerParameter> current;
  current.Swap(net.mutable_layer());
  const auto add = [&](const WrittenAs& origin) -> LayerParameter& {
    origins[net.add_layer()] = origin;
    return *net.mutable_layer()->rbegin();
  };
  if (net.input_size() > 0)
    locate({"input", 0}).with_context([&] { upgrade_inputs(net, add({"input", 0})); });
  V0Padding padding;
  for (int i = 0; i < net.layers_size(); ++i) {
    V1LayerParameter& old = *net.mutable_layers(i);
    locate({"layers", i}).with_context([&] {
      if (old.has_layer() && padding.absorb(old)) return;
      if (old.has_layer()) upgrade_v0(old);
      upgrade_v1(old, add({"layers", i}));
    });
  }
  net.clear_layers();
  for (int i = 0; i < current.size(); ++i) add({"layer", i}).Swap(&current[i]);
  for (LayerParameter& layer : *net.mutable_layer())
    locate(origins[&layer]).with_context([&] { upgrade_hole(layer); });
}

// The versions of one layer for different phases get the same name.
void name_after_tops(NetParameter& net) {
  if (std::ranges::count(net.layer(), "", &LayerParameter::name) < 2) return;
  std::map<std::string, int> counts;
  for (LayerParameter& layer : *net.mutable_layer()) {
    if (!layer.name().empty()) continue;
    const std::vector<std::string> tops(layer.top().begin(), layer.top().end());
    std::string rules;
    for (const NetStateRule& rule : layer.include()) rules += '+' + rule.SerializeAsString();
    for (const NetStateRule& rule : layer.exclude()) rules += '-' + rule.SerializeAsString();
    layer.set_name(
        default_name(layer.type(), tops, ++counts[default_name(layer.type(), tops) + rules]));
  }
}

std::vector<NetParameter*> nets_in(pb::Message& file) {
  std::vector<NetParameter*> nets;
  if (auto* net = dynamic_cast<NetParameter*>(&file)) nets.push_back(net);
  if (auto* solver = dynamic_cast<SolverParameter*>(&file)) {
    if (solver->has_net_param()) nets.push_back(solver->mutable_net_param());
    if (solver->has_train_net_param()) nets.push_back(solver->mutable_train_net_param());
    for (NetParameter& net : *solver->mutable_test_net_param()) nets.push_back(&net);
  }
  return nets;
}

}  // namespace

LayerOrigins upgrade_nets(pb::Message& file, const Locate& locate) {
  LayerOrigins origins;
  const Locate whole_file = [&](const WrittenAs& /*origin*/) { return locate({}); };
  for (NetParameter* net : nets_in(file))
    upgrade_net(*net, net == &file ? locate : whole_file, origins);
  return origins;
}

void name_layers(pb::Message& file) {
  for (NetParameter* net : nets_in(file)) name_after_tops(*net);
}

}  // namespace caffe
