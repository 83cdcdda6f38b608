#include "compress/merged_net.hpp"

#include <algorithm>

#include "layers/registry.hpp"

namespace caffe {
namespace {

Settings net_in(const Settings& solver, const std::string& field) {
  return solver.has(field) ? read_net(solver.text(field)) : solver.block(field + "_param");
}

// The layer, with rules that keep it to one phase; nothing if its own rules want another.
std::string only_in(const std::string& phase, const Settings& layer) {
  if (layer.has("exclude"))
    return concat("layer { ", layer.print(),
                  " exclude { phase: ", phase == "TRAIN" ? "TEST" : "TRAIN", " } }");
  std::string rules = layer.has("include") ? "" : concat("include { phase: ", phase, " }");
  for (const Settings& rule : layer.blocks("include")) {
    if (rule.has("phase") && rule.text("phase") != phase) return "";
    rules += concat("include { ", rule.with("phase: " + phase).print(), " }");
  }
  return concat("layer { ", layer.with(rules, {"include"}).print(), " }");
}

// Layers that the two lists have alike, in their longest common subsequence, are written once.
std::string merged_layers(const std::vector<Settings>& train, const std::vector<Settings>& test) {
  const auto texts_of = [](const std::vector<Settings>& layers) {
    std::vector<std::string> texts(layers.size());
    std::ranges::transform(layers, texts.begin(),
                           [](const Settings& layer) { return layer.print(); });
    return texts;
  };
  const std::vector<std::string> a = texts_of(train);
  const std::vector<std::string> b = texts_of(test);
  std::vector common(a.size() + 1, std::vector<int>(b.size() + 1));  // from these positions on
  for (std::size_t i = a.size(); i-- > 0;) {
    for (std::size_t j = b.size(); j-- > 0;)
      common[i][j] =
          a[i] == b[j] ? common[i + 1][j + 1] + 1 : std::max(common[i + 1][j], common[i][j + 1]);
  }
  std::string merged;
  for (std::size_t i = 0, j = 0; i < a.size() || j < b.size();) {
    if (i < a.size() && j < b.size() && a[i] == b[j]) {
      merged += concat("layer { ", a[i++], " }");
      ++j;
    } else if (j == b.size() || (i < a.size() && common[i + 1][j] >= common[i][j + 1])) {
      merged += only_in("TRAIN", train[i++]);
    } else {
      merged += only_in("TEST", test[j++]);
    }
  }
  return merged;
}

}  // namespace

std::string merged_net(const Settings& solver) {
  if (solver.has("net") || solver.has("net_param")) return net_in(solver, "net").print_lines();
  const Settings train = net_in(solver, "train_net");
  const Settings test = solver.has("test_net_param") ? solver.blocks("test_net_param")[0]
                                                     : read_net(solver.texts("test_net").at(0));
  return train.with(merged_layers(train.blocks("layer"), test.blocks("layer")), {"layer"})
      .print_lines();
}

}  // namespace caffe
