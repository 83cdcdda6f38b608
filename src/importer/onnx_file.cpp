#include "importer/onnx_file.hpp"

#include <glog/logging.h>
#include <google/protobuf/unknown_field_set.h>

#include <filesystem>

#include "core/error.hpp"
#include "format/files.hpp"
#include "importer/stored_tensor.hpp"

namespace caffe::importer {
namespace {

bool is_standard(const std::string& domain) { return domain.empty() || domain == "ai.onnx"; }

std::string full_type(const std::string& domain, const std::string& type) {
  return is_standard(domain) ? type : concat(domain, '.', type);
}

// The values of a field that the system's ONNX may be too old to know.
std::vector<std::string> newer_field(const google::protobuf::MessageLite& message, int number) {
  google::protobuf::UnknownFieldSet fields;
  CHECK(fields.ParseFromString(message.SerializeAsString()));
  std::vector<std::string> values;
  for (int i = 0; i < fields.field_count(); ++i) {
    const auto& field = fields.field(i);
    if (field.number() == number &&
        field.type() == google::protobuf::UnknownField::TYPE_LENGTH_DELIMITED)
      values.emplace_back(field.length_delimited());
  }
  return values;
}
constexpr int kOverloadOfNode = 8, kDefaultsOfFunction = 11, kOverloadOfFunction = 13;

// One call of a local function, or else the main graph.
struct Scope {
  std::string name(const std::string& local) const {
    const auto found = arguments.find(local);
    return found != arguments.end() ? found->second : local.empty() ? "" : prefix + local;
  }

  std::string prefix;
  std::map<std::string, std::string> arguments;
  std::map<std::string, OnnxNode::Attribute> attributes;
};

class ModelReader {
 public:
  ModelReader(const onnx::ModelProto& proto, OnnxModel& model) : model_(model) {
    for (const onnx::FunctionProto& function : proto.functions()) {
      Function& entry = functions_[full_type(function.domain(), function.name())][join(
          newer_field(function, kOverloadOfFunction), "")] = {&function};
      for (const std::string& bytes : newer_field(function, kDefaultsOfFunction)) {
        if (!entry.defaults.emplace_back().ParseFromString(bytes))
          fail("a default of its function ", quote(function.name()), " is damaged");
      }
    }
  }

  OnnxGraph read_graph(const onnx::GraphProto& proto, const Scope& scope, int depth) {
    if (proto.sparse_initializer_size() > 0) fail("it has sparse tensors, which are not supported");
    OnnxGraph graph;
    for (const onnx::TensorProto& tensor : proto.initializer())
      graph.initializers.insert_or_assign(scope.name(tensor.name()), read(tensor));
    for (const onnx::ValueInfoProto& input : proto.input()) {
      if (!graph.initializers.contains(input.name())) graph.inputs.push_back(read(input, scope));
    }
    for (const onnx::ValueInfoProto& info : proto.output())
      graph.outputs.push_back(read(info, scope));
    for (const onnx::ValueInfoProto& info : proto.value_info())
      graph.intermediates.push_back(read(info, scope));
    for (const onnx::NodeProto& node : proto.node()) add_node(node, scope, depth, graph);
    return graph;
  }

 private:
  struct Function {
    const onnx::FunctionProto* proto;
    std::vector<onnx::AttributeProto> defaults;
  };

  Constant read(const onnx::TensorProto& tensor) {
    const auto [entry, fresh] = tensors_.try_emplace(&tensor, Constant::real(0));
    if (fresh) {
      entry->second = read_tensor(tensor, folder_of(model_.path));
      model_.stored_values += entry->second.count();
    }
    return entry->second;
  }

  static Declaration read(const onnx::ValueInfoProto& info, const Scope& scope) {
    const onnx::TypeProto::Tensor& type = info.type().tensor_type();
    Declaration declared{scope.name(info.name()), std::nullopt, is_integer_type(type.elem_type())};
    if (!type.has_shape()) return declared;
    declared.sizes.emplace();
    for (const auto& axis : type.shape().dim())
      declared.sizes->push_back(axis.dim_value() > 0 ? axis.dim_value() : Declaration::kFree);
    return declared;
  }

  // Early files do not say which type an attribute has, so this goes by the field that is set.
  OnnxNode::Attribute read(const onnx::AttributeProto& a, const Scope& scope, int depth) {
    if (a.has_t()) return read(a.t());
    if (a.has_g()) return std::make_shared<OnnxGraph>(read_graph(a.g(), scope, depth + 1));
    if (a.has_s() || a.type() == onnx::AttributeProto::STRING) return a.s();
    if (a.has_f() || a.type() == onnx::AttributeProto::FLOAT) return Constant::real(a.f());
    if (a.has_i() || a.type() == onnx::AttributeProto::INT) return Constant({}, Indices{a.i()});
    if (a.floats_size() > 0)
      return Constant({a.floats_size()}, std::vector(a.floats().begin(), a.floats().end()));
    if (a.ints_size() > 0 || a.type() == onnx::AttributeProto::INTS)
      return Constant::list({a.ints().begin(), a.ints().end()});
    return {};
  }

  void add_node(const onnx::NodeProto& proto, const Scope& scope, int depth, OnnxGraph& graph) {
    if (depth > kMostNesting)
      fail("its branches and functions are nested more than ", kMostNesting, " deep");
    if (++nodes_ > kMostNodes) fail("it has more than ", kMostNodes, " nodes");
    OnnxNode node{scope.name(proto.name()), full_type(proto.domain(), proto.op_type())};
    for (const std::string& name : proto.input()) node.inputs.push_back(scope.name(name));
    for (const std::string& name : proto.output()) node.outputs.push_back(scope.name(name));
    for (const onnx::AttributeProto& attribute : proto.attribute()) {
      if (attribute.ref_attr_name().empty()) {
        node.attributes.emplace(attribute.name(), read(attribute, scope, depth));
      } else if (scope.attributes.contains(attribute.ref_attr_name())) {
        node.attributes.emplace(attribute.name(), scope.attributes.at(attribute.ref_attr_name()));
      }
    }
    const auto overloads = functions_.find(node.type);
    if (overloads == functions_.end()) return graph.nodes.push_back(std::move(node));
    const auto called = overloads->second.find(join(newer_field(proto, kOverloadOfNode), ""));
    if (called == overloads->second.end())
      fail(node.describe(), " calls an overload that is missing");
    const Function& function = called->second;
    for (const onnx::AttributeProto& usual : function.defaults)
      node.attributes.emplace(usual.name(), read(usual, scope, depth));
    const Scope inner = scope_of_call(*function.proto, std::move(node));
    for (const onnx::NodeProto& step : function.proto->node())
      add_node(step, inner, depth + 1, graph);
  }

  Scope scope_of_call(const onnx::FunctionProto& function, OnnxNode call) const {
    Scope scope{concat(function.name(), '_', nodes_, '/'), {}, std::move(call.attributes)};
    call.inputs.resize(function.input_size());
    call.outputs.resize(function.output_size());
    for (int i = 0; i < function.input_size(); ++i)
      scope.arguments[function.input(i)] = call.inputs[i];
    for (int i = 0; i < function.output_size(); ++i) {
      if (!call.outputs[i].empty()) scope.arguments[function.output(i)] = call.outputs[i];
    }
    return scope;
  }

  OnnxModel& model_;
  std::map<std::string, std::map<std::string, Function>> functions_;  // by type and overload
  std::map<const onnx::TensorProto*, Constant> tensors_;  // a function may be called many times
  Index nodes_ = 0;
};

onnx::ModelProto parse_model(const std::string& bytes) {
  if (bytes.empty()) fail("the file is empty");
  if (bytes.starts_with("version https://git-lfs"))
    fail("it is only a Git LFS pointer; fetch the model with git lfs pull");
  onnx::ModelProto proto;
  if (!proto.ParseFromString(bytes)) fail("it is not an ONNX model, or it is cut short or damaged");
  // The graph and then the operator sets come last, so a file can end between whole fields.
  if (!proto.has_graph()) fail("it has no graph, so it is not an ONNX model, or it is cut short");
  return proto;
}

}  // namespace

std::string OnnxNode::describe() const {
  const bool by_output = name.empty() && !outputs.empty();
  const std::string quoted = quote(type);
  return concat(by_output ? "the node that makes " : "node ", quote(by_output ? outputs[0] : name),
                " (", quoted.substr(1, quoted.size() - 2), ")");
}

std::string describe_sizes(const Indices& declared) {
  std::vector<std::string> words;
  for (const Index size : declared)
    words.push_back(size == Declaration::kFree ? "?" : concat(size));
  return join(words, "x");
}

OnnxModel read_onnx(const std::string& path) {
  std::string bytes = read_file(path);
  return SourceLocation{path}.with_context([&] {
    const onnx::ModelProto proto = parse_model(std::exchange(bytes, {}));
    OnnxModel model{path, std::filesystem::path(path).stem()};
    for (const onnx::OperatorSetIdProto& set : proto.opset_import()) {
      if (is_standard(set.domain())) model.operator_set = set.version();
    }
    if (model.operator_set < 1)
      fail("it does not say which of ONNX's operator sets it uses; it may be cut short");
    for (const auto& entry : proto.metadata_props()) model.metadata[entry.key()] = entry.value();
    model.graph = ModelReader(proto, model).read_graph(proto.graph(), {}, 0);
    if (model.graph.inputs.empty()) fail("its graph has no input");
    if (model.graph.outputs.empty()) fail("its graph has no output");
    return model;
  });
}

}  // namespace caffe::importer
