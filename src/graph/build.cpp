#include "graph/build.hpp"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "graph/alignment.hpp"
#include "graph/parameters.hpp"
#include "graph/shapes.hpp"

namespace caffe {
namespace {

void check_arity(const LayerSpec& spec, std::string_view what, std::size_t count, Arity arity) {
  if (count >= arity.min && count <= arity.max) return;
  std::string allowed = concat(arity.min);
  if (arity.max > arity.min) {
    allowed += arity.max == Arity::kAny ? " or more" : concat(" to ", arity.max);
  }
  spec.location().fail(spec.type, " takes ", allowed, " ", what, arity.max == 1 ? "" : "s",
                       ", but has ", count);
}

// What the layers after a layer do with its tops.
struct Readers {
  bool top_is_labels = false, need_exact_rows = false;
};

std::vector<Readers> find_readers(const std::vector<LayerSpec>& layers) {
  std::vector<Readers> found(layers.size());
  std::unordered_set<std::string> labels;
  std::unordered_set<std::string> exact;
  for (std::size_t i = layers.size(); i-- > 0;) {
    const LayerSpec& layer = layers[i];
    const TypeProperties& properties = properties_of(layer);
    found[i].top_is_labels = !layer.tops.empty() && labels.erase(layer.tops[0]) > 0;
    const auto needs_exact = [&](const std::string& top) { return exact.contains(top); };
    const bool takes_padding = category_of(layer) == Category::kSplit
                                   ? std::ranges::none_of(layer.tops, needs_exact)
                                   : properties.skips_unused_rows;
    for (int top = 0; top < std::ssize(layer.tops); ++top)
      found[i].need_exact_rows |= exact.erase(layer.tops[top]) > 0 && top == properties.padded_top;
    const std::optional<std::size_t> position = label_bottom(layer);
    if (position && properties.labels.kind == LabelBottom::kClasses)
      labels.insert(layer.bottoms[*position]);
    if (!takes_padding) exact.insert(layer.bottoms.begin(), layer.bottoms.end());
  }
  return found;
}

constexpr int kMostHints = 10;

class Builder {
 public:
  Builder(const NetDescription& description, const NetContext& context, Random random,
          const Graph* weights_from)
      : context_(context),
        random_(random),
        data_left_out_(description.data_left_out),
        parameters_(weights_from),
        graph_{description.name, description.location} {}

  // After a layer fails, the layers that need its tops are not added; only their
  // settings are checked.
  void add_if_possible(const LayerSpec& spec, Readers readers) {
    const std::size_t values = graph_.values.size();
    const bool fed = std::ranges::none_of(
        spec.bottoms, [&](const std::string& name) { return lost_.contains(name); });
    const bool built = tolerate(context_.problems, [&] {
      spec.location().with_context(
          [&] { fed ? add(spec, readers) : void(make_layer(spec, random_, readers)); });
    });
    if (fed && built) return;
    graph_.values.resize(values);
    for (const std::string& top : spec.tops) {
      latest_.erase(top);
      lost_.insert(top);
    }
  }

  Graph finish() && { return std::move(graph_); }

 private:
  LayerPointer make_layer(const LayerSpec& spec, Random random, Readers readers) const {
    return context_.layers.make({.spec = spec,
                                 .device = context_.device,
                                 .random = random,
                                 .threads = context_.threads,
                                 .cache_bytes = context_.cache_bytes,
                                 .spans = context_.spans,
                                 .problems = context_.problems,
                                 .shard = shard_of(context_.ranks),
                                 .pass_stride = context_.pass_stride,
                                 .sync_batch_norm = context_.sync_batch_norm,
                                 .top_is_labels = readers.top_is_labels,
                                 .needs_exact_rows = readers.need_exact_rows});
  }

  void add(const LayerSpec& spec, Readers readers) {
    // The sequence is derived from the name, so adding a layer does not change the
    // others' random numbers.
    const Random random = random_.derive(spec.name).derive(name_counts_[spec.name]++);
    Node node{static_cast<int>(graph_.nodes.size()), spec};
    node.layer = make_layer(spec, random, readers);
    connect_bottoms(node);
    create_tops(node);
    infer_tops(graph_, node);
    parameters_.attach(node, graph_.shapes(node.bottoms), random.derive("parameters"));
    node.propagates.resize(node.bottoms.size());
    node.learns.resize(node.params.size());
    node.parametrizations.resize(node.params.size());
    spec.settings.skip("propagate_down");  // read only if gradients are wanted
    spec.settings.warn_unread();
    graph_.nodes.push_back(std::move(node));
  }

  // A hint reads every name, so only the first few unknown bottoms get one.
  std::string hint_for(const std::string& bottom) {
    if (latest_.empty()) return data_left_out_;
    if (++hints_ > kMostHints) return "";
    std::vector<std::string> known;
    known.reserve(latest_.size());
    for (const auto& [name, id] : latest_) known.push_back(name);
    return did_you_mean(bottom, known);
  }

  void connect_bottoms(Node& node) {
    const LayerSpec& spec = node.spec;
    check_arity(spec, "bottom", spec.bottoms.size(), node.layer->traits().bottoms);
    for (const std::string& name : spec.bottoms) {
      const auto found = latest_.find(name);
      if (found == latest_.end()) {
        spec.settings.location("bottom", static_cast<int>(node.bottoms.size()))
            .fail("unknown bottom ", quote(name), ": no earlier layer in this phase has that top",
                  hint_for(name));
      }
      graph_.values[found->second].is_output = false;
      node.bottoms.push_back(found->second);
    }
  }

  void create_tops(Node& node) {
    const LayerSpec& spec = node.spec;
    const Traits& traits = node.layer->traits();
    // A user's own type is a loss only by its `loss_weight`, whatever its name.
    const LayerType& type = layer_type(spec.type);
    const bool is_loss = type.category == Category::kLoss && type.create != nullptr;
    const bool automatic = is_loss && spec.tops.empty();
    const std::size_t count = automatic ? 1 : spec.tops.size();
    check_arity(spec, "top", count, traits.tops);
    std::vector<float> weights = spec.settings.numbers("loss_weight");
    if (!weights.empty() && weights.size() != count) {
      spec.settings.location("loss_weight")
          .fail("there are ", weights.size(), " loss_weight values for ", count, " tops");
    }
    if (weights.empty() && is_loss) weights.push_back(1);
    weights.resize(count);

    for (std::size_t i = 0; i < count; ++i) {
      const auto id = static_cast<ValueId>(graph_.values.size());
      if (!automatic) claim_name(spec, i, id);
      graph_.values.push_back({.name = automatic ? "(automatic)" : spec.tops[i],
                               .producer = node.index,
                               .element = traits.element,
                               .loss_weight = weights[i],
                               .is_input = node.is_input(),
                               .is_output = !automatic,
                               .kept = node.is_input(),
                               .has_dynamic_shape = node.layer->as<DynamicShape>() != nullptr});
      node.tops.push_back(id);
    }
  }

  void claim_name(const LayerSpec& spec, std::size_t top, ValueId id) {
    const std::string& name = spec.tops[top];
    const auto [entry, fresh] = latest_.try_emplace(name, id);
    const bool in_place = std::ranges::find(spec.bottoms, name) != spec.bottoms.end();
    const auto producer =
        static_cast<std::size_t>(fresh ? 0 : graph_.values[entry->second].producer);
    if (!fresh && (!in_place || producer == graph_.nodes.size())) {
      const LayerSpec& other = producer < graph_.nodes.size() ? graph_.nodes[producer].spec : spec;
      spec.settings.location("top", static_cast<int>(top))
          .fail("the top ", quote(name), " is already made by layer ", quote(other.name),
                " on line ", other.location().line);
    }
    entry->second = id;
  }

  const NetContext& context_;
  Random random_;
  std::string data_left_out_;
  ParameterTable parameters_;
  Graph graph_;
  std::unordered_map<std::string, ValueId> latest_;
  std::unordered_map<std::string, Index> name_counts_;
  std::unordered_set<std::string> lost_;
  int hints_ = 0;
};

}  // namespace

Graph build_graph(const NetDescription& description, const NetContext& context, Random random,
                  const Graph* weights_from) {
  Builder builder(description, context, random, weights_from);
  const std::vector<Readers> readers = find_readers(description.layers);
  for (std::size_t i = 0; i < readers.size(); ++i)
    builder.add_if_possible(description.layers[i], readers[i]);
  Graph graph = std::move(builder).finish();
  if (graph.nodes.size() < description.layers.size()) return graph;
  warn_of_misaligned_crops(graph);
  for (const Rewrite& rewrite : context.rewrites)
    rewrite(graph, description, context.device, random.derive("rewrite"));
  return graph;
}

}  // namespace caffe
