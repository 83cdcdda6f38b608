#include "convert/onnx.hpp"

#include <glog/logging.h>
#include <onnx/checker.h>

#include <map>
#include <set>

#include "convert/dynamic_axes.hpp"
#include "format/files.hpp"
#include "format/onnx_metadata.hpp"
#include "transform/deploy_preprocessing.hpp"

namespace caffe {
namespace {

constexpr int kOperatorSet = 17;
constexpr int kFileVersion = 8;

struct AttributeSetter {
  void operator()(Index value) const {
    attribute.set_type(onnx::AttributeProto::INT);
    attribute.set_i(value);
  }
  void operator()(float value) const {
    attribute.set_type(onnx::AttributeProto::FLOAT);
    attribute.set_f(value);
  }
  void operator()(const std::string& value) const {
    attribute.set_type(onnx::AttributeProto::STRING);
    attribute.set_s(value);
  }
  void operator()(const std::vector<Index>& values) const {
    attribute.set_type(onnx::AttributeProto::INTS);
    attribute.mutable_ints()->Add(values.begin(), values.end());
  }

  onnx::AttributeProto& attribute;
};

class GraphWriter final : public OnnxBuilder {
 public:
  GraphWriter(const Deployment& net, onnx::GraphProto& graph)
      : net_(net),
        graph_(graph),
        blob_names_(net.name_values([](const Node& /*node*/) { return false; })),
        names_(blob_names_),
        taken_(names_.begin(), names_.end()) {
    for (const Node& node : net.graph().nodes) {
      if (!node.is_input()) add(node);
    }
    for (const ValueId output : net.outputs()) {
      if (names_[output] == blob_names_[output]) continue;
      apply("Identity", {names_[output]}, {}, 1);
      graph_.mutable_node()->rbegin()->set_output(0, blob_names_[output]);
    }
  }

  const Name& blob_name(ValueId id) const { return blob_names_[id]; }
  bool images_may_vary() const { return images_may_vary_; }

  Names apply(const std::string& op, const Names& inputs, const Attributes& attributes,
              std::size_t outputs) override {
    onnx::NodeProto& node = *graph_.add_node();
    node.set_op_type(op);
    node.set_name(fresh_name(op));
    for (const Name& input : inputs) node.add_input(input);
    for (const auto& [name, value] : attributes) {
      onnx::AttributeProto& attribute = *node.add_attribute();
      attribute.set_name(name);
      std::visit(AttributeSetter{attribute}, value);
    }
    Names results{node.name()};
    while (results.size() < outputs) results.push_back(fresh_name(op));
    for (const Name& result : results) node.add_output(result);
    return results;
  }
  Name floats(const Array& array) override {
    return constant(onnx::TensorProto::FLOAT, array.shape, array.values);
  }
  Name integers(const Shape& shape, const std::vector<Index>& values) override {
    return constant(onnx::TensorProto::INT64, shape, values);
  }
  Name bytes(const Array& array, bool is_signed) override {
    std::vector<std::uint8_t> values(array.values.size());
    std::ranges::transform(array.values, values.begin(),
                           [](float value) { return static_cast<int>(value); });
    return constant(is_signed ? onnx::TensorProto::INT8 : onnx::TensorProto::UINT8, array.shape,
                    values);
  }
  void fix_sizes() override { images_may_vary_ = false; }

 private:
  void add(const Node& node) {
    layer_ = node.spec.name;
    bottoms.clear();
    producers.clear();
    weights.clear();
    for (const ValueId id : node.bottoms) {
      bottoms.push_back(names_[id]);
      producers.push_back(net_.graph().producer_in_prototxt(id).spec.type);
    }
    shapes = net_.graph().shapes(node.bottoms);
    tops = node.tops.size();
    params = net_.parameters(node);
    const int first_node = graph_.node_size();
    Names results;
    try {
      const auto* exportable = node.layer->as<OnnxExportable>();
      if (exportable == nullptr) fail("ONNX has no operators for it");
      for (std::size_t i = 0; i < node.params.size(); ++i) {
        if (node.parametrizations[i]) node.parametrizations[i]->to_onnx(*this, i);
      }
      results = exportable->to_onnx(*this);
    } catch (const Error& error) {
      node.spec.location().fail("this ", node.spec.type,
                                " layer cannot be exported: ", error.what());
    }
    name_tops(node, results, first_node);
  }

  // Gives the tops' names to the results that the nodes from `first_node` on have made.
  void name_tops(const Node& node, const Names& results, int first_node) {
    std::vector<onnx::NodeProto*> made;
    for (int i = first_node; i < graph_.node_size(); ++i) made.push_back(graph_.mutable_node(i));
    std::set<Name> outputs;
    for (const onnx::NodeProto* added : made)
      outputs.insert(added->output().begin(), added->output().end());
    std::map<Name, Name> renamed;
    for (std::size_t i = 0; i < node.tops.size(); ++i) {
      const ValueId top = node.tops[i];
      const Name& result = results.at(i);
      names_[top] = outputs.contains(result)
                        ? renamed.try_emplace(result, blob_names_[top]).first->second
                        : result;
    }
    for (onnx::NodeProto* added : made) {
      for (auto* names : {added->mutable_input(), added->mutable_output()}) {
        for (Name& name : *names) {
          if (renamed.contains(name)) name = renamed[name];
        }
      }
    }
  }

  Name fresh_name(const std::string& kind) {
    const Name stem = concat(layer_, '/', kind);
    Name name = stem;
    while (!taken_.insert(name).second) name = concat(stem, '_', 1 + ++copies_[stem]);
    return name;
  }

  template <class T>
  Name constant(onnx::TensorProto::DataType type, const Shape& shape,
                const std::vector<T>& values) {
    onnx::TensorProto& tensor = *graph_.add_initializer();
    tensor.set_name(fresh_name("constant"));
    tensor.set_data_type(type);
    for (const Index size : shape.sizes()) tensor.add_dims(size);
    tensor.mutable_raw_data()->assign(reinterpret_cast<const char*>(values.data()),
                                      values.size() * sizeof(T));
    return tensor.name();
  }

  const Deployment& net_;
  onnx::GraphProto& graph_;
  Names blob_names_;
  Names names_;  // as blob_names_, except where a layer only forwards an earlier tensor
  std::set<Name> taken_;
  std::map<Name, int> copies_;
  std::string layer_;
  bool images_may_vary_ = true;
};

// Runtimes warn of each constant that nothing reads.
void drop_unused_constants(onnx::GraphProto& graph) {
  std::set<Name> used;
  for (const onnx::NodeProto& node : graph.node())
    used.insert(node.input().begin(), node.input().end());
  auto& constants = *graph.mutable_initializer();
  constants.erase(std::remove_if(constants.begin(), constants.end(),
                                 [&](const auto& tensor) { return !used.contains(tensor.name()); }),
                  constants.end());
}

// Returns it as text: "data (batch x 3 x height x width)".
std::string declare(const Name& name, const Shape& shape,
                    const std::function<std::optional<std::string>(int)>& symbol,
                    onnx::ValueInfoProto& info) {
  info.set_name(name);
  onnx::TypeProto::Tensor& tensor = *info.mutable_type()->mutable_tensor_type();
  tensor.set_elem_type(onnx::TensorProto::FLOAT);
  onnx::TensorShapeProto& axes = *tensor.mutable_shape();
  std::vector<std::string> words;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    onnx::TensorShapeProto::Dimension& size = *axes.add_dim();
    const std::string word = symbol(axis).value_or(concat(shape[axis]));
    if (!symbol(axis)) {
      size.set_dim_value(shape[axis]);
    } else if (!word.empty()) {
      size.set_dim_param(word);
    }
    words.push_back(word.empty() ? "?" : word);
  }
  return concat(name, " (", join(words, " x "), ")");
}

void record_inputs(const Deployment& net, onnx::ModelProto& model) {
  const auto record = [&](const std::string& key, const std::string& value) {
    onnx::StringStringEntryProto& entry = *model.add_metadata_props();
    entry.set_key(key);
    entry.set_value(value);
  };
  for (int i = 0; i < model.graph().input_size(); ++i)
    record(kShapeKey + model.graph().input(i).name(),
           join(net.graph().values[net.inputs()[i]].shape.sizes(), " "));
  if (std::optional<ImageInput> images = net.images()) {
    images->config.normalization.mean_image.reset();  // its channel averages remain
    record(kPreprocessingKey, join(preprocessing_fields(*images), " "));
  }
}

}  // namespace

void write_onnx(const Deployment& net, const std::string& path, OnnxShapes shapes) {
  onnx::ModelProto model;
  model.set_ir_version(kFileVersion);
  model.add_opset_import()->set_version(kOperatorSet);
  model.set_producer_name("Doppio");
  onnx::GraphProto& graph = *model.mutable_graph();
  graph.set_name(net.graph().name.empty() ? "net" : net.graph().name);

  const GraphWriter writer(net, graph);
  drop_unused_constants(graph);
  std::optional<DynamicAxes> sizes;
  if (shapes == OnnxShapes::kDynamic) sizes.emplace(net, writer.images_may_vary());
  const auto declare_value = [&](ValueId id, onnx::ValueInfoProto& info) {
    return declare(
        writer.blob_name(id), net.graph().values[id].shape,
        [&](int axis) { return sizes ? sizes->symbol(id, axis) : std::nullopt; }, info);
  };
  for (const ValueId id : net.inputs())
    LOG(INFO) << "Input " << declare_value(id, *graph.add_input());
  for (const ValueId id : net.outputs())
    LOG(INFO) << "Output " << declare_value(id, *graph.add_output());
  const std::string rule = sizes ? sizes->size_rule() : "";
  LOG_IF(INFO, !rule.empty()) << rule;
  model.set_doc_string(std::string(trim(concat(net.describe_input(), ' ', rule))));
  record_inputs(net, model);

  if (model.ByteSizeLong() > std::numeric_limits<int>::max())
    fail("cannot write ", path, ": the format holds at most 2 GB");
  onnx::checker::check_model(model);
  write_file(path, model.SerializeAsString());
}

}  // namespace caffe
