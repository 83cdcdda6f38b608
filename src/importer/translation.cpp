#include "importer/translation.hpp"

#include <algorithm>

#include "importer/merging.hpp"
#include "importer/node_order.hpp"
#include "importer/operators/operators.hpp"

namespace caffe::importer {
namespace {

bool is_fixed(const Declaration& declared) {
  return declared.sizes && std::ranges::count(*declared.sizes, Declaration::kFree) == 0;
}

bool agrees(const Indices& declared, const Shape& shape) {
  return std::ranges::equal(declared, shape.sizes(), [](Index wanted, Index size) {
    return wanted == size || wanted == Declaration::kFree;
  });
}

}  // namespace

Translation::Translation(const Request& request, std::vector<Shape> shapes,
                         const Translation* other)
    : request_(request),
      shapes_(std::move(shapes)),
      other_(other != nullptr ? &other->tensors_ : nullptr),
      draft_(request.context, request.model.stored_values) {
  const OnnxGraph& graph = request.model.graph;
  // Where inputs are free, other declared sizes are often left over from the example's.
  if (std::ranges::all_of(graph.inputs, is_fixed)) {
    for (const auto* declarations : {&graph.intermediates, &graph.outputs}) {
      for (const Declaration& tensor : *declarations) {
        if (tensor.sizes && !tensor.sizes->empty()) declared_[tensor.name] = &tensor;
      }
    }
  }
  add_inputs(other);
  translate(graph, request.outputs);
  if (!refusals_.empty())
    refuse(request.model.path, ": ", counted(refusals_.size(), "node"), " cannot be imported:\n  ",
           join(refusals_, "\n  "), "\n-blobs can name tensors before them, to end the net there.");
  finish();
}

Shape Translation::with_more_samples(std::size_t input) const {
  const Shape& shape = shapes_[input];
  const bool has_samples = shape.rank() > 0 && shapes_[0].rank() > 1 && shape[0] == shapes_[0][0];
  return has_samples ? shape.with(0, 3 * shape[0]) : shape;
}

void Translation::add_inputs(const Translation* other) {
  const std::vector<Declaration>& inputs = request_.model.graph.inputs;
  std::vector<Blob> blobs;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (shapes_[i].count() == 0)
      fail("the input ", quote(inputs[i].name), " is empty: ", shapes_[i]);
    const auto in_net = [&](const Shape& shape) {
      return i == 0 && request_.pixels ? request_.pixels->net_shape(shape) : shape;
    };
    const Shape there = other != nullptr ? other->shapes_[i] : with_more_samples(i);
    blobs.push_back(draft_.add_input(inputs[i].name, in_net(shapes_[i]), in_net(there)));
    bind(inputs[i].name, {blobs[i], inputs[i].is_integer});
  }
  if (!request_.pixels) return;
  const OnnxNode node{inputs[0].name + "/channels"};
  Operation op(node, request_.model, tensors_, other_, draft_);
  bind(inputs[0].name, request_.pixels->prepare(op, blobs[0]));
}

void Translation::translate(const OnnxGraph& graph, const std::vector<std::string>& outputs) {
  for (const auto& [name, values] : graph.initializers) bind(name, values);
  for (const OnnxNode* node : needed_nodes(graph, outputs)) translate(*node);
  for (const std::string& name : outputs) {
    if (!tensors_.contains(name) && !unknown_.contains(name) && !spare_.contains(name))
      fail("nothing makes the output ", quote(name));
  }
}

void Translation::translate(const OnnxNode& node) {
  if (node.type != "If" && find_operator(node.type) == nullptr)
    return give_up(node, "this operator is not supported");
  const auto is_unknown = [&](const std::string& name) { return unknown_.contains(name); };
  if (std::ranges::any_of(node.inputs, is_unknown)) return give_up(node, "");
  Operation op(node, request_.model, tensors_, other_, draft_);
  op.location().with_context([&] {
    try {
      const Operands results = results_of(op);
      op.refuse_unread_attributes();
      for (std::size_t i = 0; i < node.outputs.size(); ++i) {
        if (i < results.size() && op.gives(i)) bind(node.outputs[i], results[i]);
        if (i >= results.size() && op.gives(i)) spare_[node.outputs[i]] = &node;
      }
    } catch (const Unsupported& reason) {
      give_up(node, reason.what());
    }
  });
}

Operands Translation::results_of(Operation& op) {
  for (const std::string& input : op.node().inputs) {
    if (spare_.contains(input))
      refuse("it reads an optional output of ", spare_[input]->describe(),
             ", which no layer gives");
  }
  op.ignore({"consumed_inputs"});
  if (const std::optional<Operand> indices = follow_pooling_indices(op)) return {*indices};
  if (op.node().type != "If") return (*find_operator(op.node().type))(op);

  const Constant& condition = op.constant(0, "condition");
  if (condition.count() != 1) fail("its condition must be one value");
  op.ignore({"then_branch", "else_branch"});
  const OnnxGraph& branch = op.graph(condition[0] != 0 ? "then_branch" : "else_branch");
  std::vector<std::string> outputs;
  outputs.reserve(branch.outputs.size());
  for (const Declaration& output : branch.outputs) outputs.push_back(output.name);
  translate(branch, outputs);
  Operands results;
  for (const std::string& name : outputs) {
    if (!tensors_.contains(name)) refuse("its branch cannot be imported");
    results.push_back(tensors_.at(name));
  }
  return results;
}

// Where the file declares a result's shape, an input stands in for it, so that the nodes after it
// can be judged too.
void Translation::give_up(const OnnxNode& node, const std::string& reason) {
  if (!reason.empty()) refusals_.push_back(concat(node.describe(), ": ", reason));
  for (const std::string& name : node.outputs) {
    const auto found = declared_.find(name);
    if (found != declared_.end() && is_fixed(*found->second) && !found->second->is_integer) {
      const Shape shape(*found->second->sizes);
      bind(name, draft_.add_input(name, shape, shape));
    } else if (!name.empty()) {
      unknown_.insert(name);
    }
  }
}

void Translation::bind(const std::string& name, Operand operand) {
  const auto declared = declared_.find(name);
  if (declared != declared_.end() && operand.shape().count() > 0 &&
      !agrees(*declared->second->sizes, operand.shape()))
    fail("the model declares ", quote(name), " to be ", describe_sizes(*declared->second->sizes),
         ", but it comes out as ", operand.shape());
  if (!operand.constant) names_.push_back({name, operand.blob});
  tensors_.insert_or_assign(name, std::move(operand));
}

void Translation::finish() {
  std::vector<NamedBlob> outputs;
  std::vector<Blob> blobs;
  for (const std::string& name : request_.outputs) {
    const OnnxNode reader{name, "Identity", {name}};
    Operation op(reader, request_.model, tensors_, other_, draft_);
    try {
      if (spare_.contains(name)) refuse("no layer gives that output of ", spare_[name]->describe());
      blobs.push_back(op.blob(op.input(0)));
    } catch (const Unsupported& reason) {
      refuse(request_.model.path, ": the output ", quote(name),
             " cannot be imported: ", reason.what());
    }
    const Blob y = outputs.emplace_back(NamedBlob{name, blobs.back()}).blob;
    const bool has_samples = !op.input(0).constant && y.shape().rank() > 0;
    takes_other_size_ &= y.other_shape() && (!has_samples || y.other_shape() != y.shape());
  }
  merge_layers(draft_, blobs);
  text_.emplace(draft_, outputs, names_);
}

}  // namespace caffe::importer
