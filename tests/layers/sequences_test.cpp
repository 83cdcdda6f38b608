#include <cmath>

#include "format/npy.hpp"
#include "support/test_net.hpp"

namespace caffe::testing {
namespace {

const std::string kUnits = "recurrent_param { num_output: 3 weight_filler { type: 'uniform' } }";

// One row of scores for each step, which is sure of that class. There are four classes.
Array spelling(const std::vector<std::vector<int>>& lines) {
  Array scores{{std::ssize(lines[0]), std::ssize(lines), 4}};
  for (std::size_t t = 0; t < lines[0].size(); ++t) {
    for (const std::vector<int>& line : lines) {
      for (int c = 0; c < 4; ++c) scores.values.push_back(c == line[t] ? 5 : 0);
    }
  }
  return scores;
}

TEST(Sequences, RecurrentGradients) {
  // "label" takes values from 0 to 2, which as factors on the state are as good as any.
  const std::string inputs = input("x", {3, 2, 2, 2}) + input("label", {3, 2});
  const std::string more = input("z", {2, 3}) + input("h", {1, 2, 3});
  const std::string exposed = "recurrent_param { num_output: 3 expose_hidden: true } top: 'last'";
  for (const char* type : {"LSTM", "RNN"}) {
    check_gradients(input("x", {3, 2, 4}) + layer(type, "x", "y", kUnits));
    check_gradients(inputs + input("z", {2, 3}) + layer(type, "x label z", "y", kUnits));
  }
  check_gradients(inputs + more + layer("RNN", "x label z h", "y", exposed));
  check_gradients(inputs + more + input("c", {1, 2, 3}) +
                  layer("LSTM", "x label z h c", "y", exposed + " top: 'cell'"));
  check_gradients(inputs + layer("Lstm", "x label", "y", "lstm_param { num_output: 3 }"));
}

TEST(Sequences, TheStateCarriesOverToTheNextPassAndNotToARepeat) {
  for (const char* type : {"LSTM", "RNN"}) {
    const Array x = random_array({4, 1, 2}, 1);
    const auto half = [](const Array& whole, Index which) {
      const Index count = whole.shape.count() / 2;
      return Array{
          whole.shape.with(0, 2),
          {whole.values.begin() + which * count, whole.values.begin() + (which + 1) * count}};
    };
    const std::string recurrent = layer(type, "a b", "y", kUnits);
    const Array whole = compute(recurrent, {x, {{4, 1}, {1, 1, 1, 1}}});
    TestNet net(input("a", {2, 1, 2}) + input("b", {2, 1}) + recurrent);
    net.set("b", {{2, 1}, {1, 1}});
    for (const Index pass : {0, 0, 1, 1}) {
      net.set("a", half(x, pass));
      net.forward(pass);
      EXPECT_TRUE(close(net.get("y"), half(whole, pass))) << type << ", pass " << pass;
    }
  }
}

TEST(Sequences, TheOcrForksLstmHasItsBiasLast) {
  const TestNet net(input("x", {2, 1, 5}) +
                    layer("Lstm", "x", "y", "lstm_param { num_output: 3 }"));
  EXPECT_THAT(net.graph().nodes[1].param_shapes,
              ElementsAre(Shape{12, 5}, Shape{12, 3}, Shape{12}));
}

TEST(Sequences, ReverseTransposeAndContinuation) {
  const Array x{{3, 2, 1}, {1, 2, 3, 4, 5, 6}};
  EXPECT_THAT(compute(layer("Reverse", "a", "y"), {x}).values, ElementsAre(5, 6, 3, 4, 1, 2));
  EXPECT_THAT(compute(layer("Reverse", "a", "y", "reverse_param { axis: 1 }"), {x}).values,
              ElementsAre(2, 1, 4, 3, 6, 5));
  EXPECT_THAT(compute(layer("Reverse", "a b", "y"), {x, {{2}, {2.0F / 3, 1}}}).values,
              ElementsAre(3, 6, 1, 4, 5, 2));
  EXPECT_THAT(
      compute(layer("Transpose", "a", "y", "transpose_param { dim: [1, 0, 2] }"), {x}).values,
      ElementsAre(1, 3, 5, 2, 4, 6));
  for (const std::string& flags :
       {layer("ContinuationIndicator", "a", "y"),
        layer("ContinuationIndicator", "", "y",
              "continuation_indicator_param { time_step: 3 batch_size: 2 }")})
    EXPECT_THAT(compute(flags, {x}).values, ElementsAre(0, 0, 1, 1, 1, 1));
  check_gradients(input("x", {3, 2, 2}) + layer("Reverse", "x", "y"));
}

TEST(Sequences, DelayAndLeakOverTimeInTheBatchAxis) {
  const Array u{{3, 2}, {4, 8, 1, 0, 0, 2}};
  EXPECT_THAT(compute(layer("TimeDelay", "a", "y", "time_delay_param { steps: 3 }"), {u}).values,
              ElementsAre(0, 0, 4, 8, 1, 0));
  EXPECT_THAT(
      compute(layer("LeakyIntegrator", "a", "y", "leaky_integrator_param { steps: 3 }"), {u})
          .values,
      ElementsAre(4, 8, 3, 4, 1.5, 4));
  EXPECT_THAT(compute(layer("LeakyIntegrator", "a b", "y",
                            "leaky_integrator_param { steps: 2 constant_input: true }"),
                      {{{1, 1}, {4}}, {{1, 1}, {8}}})
                  .values,
              ElementsAre(8, 8));
  EXPECT_THAT(error_of([&] {
                compute(layer("TimeDelay", "a", "y", "time_delay_param { steps: 2 }"), {u});
              }),
              HasSubstr("does not divide"));
}

TEST(Sequences, DelayAndLeakGradients) {
  const auto images = [](const std::string& name, Index count) {
    return input(name + "0", {count, 2, 2, 2}) +
           layer("Pooling", name + "0", name, "pooling_param { pool: AVE kernel_size: 1 }");
  };
  check_gradients(images("x", 6) + layer("TimeDelay", "x", "y", "time_delay_param { steps: 3 }"));
  for (const auto& [settings, count] :
       {std::pair("steps: 3", 6), {"steps: 3 constant_input: true", 2}, {"steps: 1", 2}}) {
    const std::string block = concat("leaky_integrator_param { ", settings, " }");
    check_gradients(images("x", count) + layer("LeakyIntegrator", "x", "y", block));
    check_gradients(images("x", count) + images("s", 2) +
                    layer("LeakyIntegrator", "x s", "y", block));
  }
}

TEST(Ctc, ABlstmOnUnequalLinesHasPyTorchsLossAndGradients) {
  const auto recorded = [](const std::string& name) {
    return read_npy(source_path("tests/layers/recorded/blstm_ctc/" + name + ".npy"));
  };
  std::string text = "force_backward: true\n";
  for (const char* name : {"x", "labels", "fill"}) text += input(name, recorded(name).shape);
  const std::string units = "recurrent_param { num_output: 19 }";
  TestNet net(
      text + layer("LSTM", "x", "rightward", units) + layer("Reverse", "x fill", "r") +
      layer("LSTM", "r", "leftward", units) + layer("Reverse", "leftward fill", "l") +
      layer("Concat", "rightward l", "both", "concat_param { axis: 2 }") +
      layer("InnerProduct", "both", "scores", "inner_product_param { num_output: 6 axis: 2 }") +
      layer("CtcLoss", "scores labels fill", "loss"));
  const auto for_parameters = [&](const auto& visit) {
    for (const Node& node : net.graph().nodes) {
      for (std::size_t i = 0; i < node.params.size(); ++i)
        visit(concat(node.spec.name, '_', i), *node.params[i]);
    }
  };
  for (const char* name : {"x", "labels", "fill"}) net.set(name, recorded(name));
  for_parameters([&](const std::string& name, Parameter& p) {
    write(net.device(), recorded(name).values, p.mutable_values());
  });
  net.forward(0);
  EXPECT_TRUE(close(net.get("loss"), recorded("loss")));
  net.backward();
  EXPECT_TRUE(close(net.read_gradient(0), recorded("dx")));
  for_parameters([&](const std::string& name, const Parameter& p) {
    EXPECT_TRUE(close(read(net.device(), p.gradient), recorded("d" + name))) << name;
  });
}

TEST(Ctc, OneItemsGradientIsThatOfFiniteDifferences) {
  check_gradients(input("x", {7, 1, 3}) + input("label", {1, 3}) +
                  layer("CtcLoss", "x label", "loss", "loss_weight: 0.5"));
}

TEST(Ctc, AllFormsOfLabelsAgree) {
  const auto results = [](const std::string& type, const std::vector<Array>& truth,
                          const std::string& settings = "") {
    std::string text = "force_backward: true\n" + input("x", {4, 2, 4});
    std::string bottoms = "x";
    for (std::size_t i = 0; i < truth.size(); ++i) {
      text += input(concat("t", i), truth[i].shape);
      bottoms += concat(" t", i);
    }
    TestNet net(text + layer(type, bottoms, "loss", settings));
    net.set("x", random_array({4, 2, 4}, 1));
    for (std::size_t i = 0; i < truth.size(); ++i) net.set(concat("t", i), truth[i]);
    const std::vector<Array> all = net.everything();
    Array joined{{33}, all[2].values};
    joined.values.push_back(all[1].values[0]);
    return joined;
  };
  const Array expected = results("CtcLoss", {{{2, 3}, {1, 0, 1, 3, 0, 0}}, {{2}, {1, 0.5}}});
  const std::vector<Array> continued{{{4, 2}, {0, 0, 1, 1, 1, 0, 1, 0}},
                                     {{4, 2}, {0, 2, 0, -1, -1, -1, -1, -1}}};
  EXPECT_TRUE(close(results("WarpCTCLoss", continued), expected));
  EXPECT_TRUE(close(results("WarpCTCLoss", continued, "loss_weight: 3"), expected));
  EXPECT_TRUE(close(results("WarpCTCLoss", {{{2}, {4, 2}}, {{2}, {2, 1}}, {{2, 2}, {1, 3, 1, 99}}}),
                    expected));
}

TEST(Ctc, StaysFiniteWhereProbabilitiesUnderflow) {
  Array scores{{400, 1, 2}};
  for (int t = 0; t < 400; ++t) scores.values.insert(scores.values.end(), {-500, 500});
  EXPECT_TRUE(close(compute(layer("CtcLoss", "a b", "y"), {scores, {{1, 2}, {1, 1}}}),
                    {Shape(), {static_cast<float>(1000 - std::log(398))}}));
}

TEST(Ctc, LabelsThatCannotBeAreRefused) {
  const auto error = [](const std::string& layers, std::vector<Array> truth) {
    truth.insert(truth.begin(), spelling({{0, 0, 0}, {0, 0, 0}}));
    return error_of([&] { compute(layers, truth); });
  };
  const std::string padded = layer("CtcLoss", "a b", "y");
  const std::string counted = layer("WarpCTCLoss", "a b c d", "y");
  EXPECT_TRUE(mentions(error(padded, {{{2, 3}, {1, 2, 1, 1, 1, 2}}}),
                       {"item 1", "need 4 steps", "only 3"}));
  EXPECT_THAT(error(padded, {{{2, 1}, {1, 4}}}),
              HasSubstr("label 4 is outside the valid range 0 to 3, in item 1"));
  EXPECT_THAT(error(padded, {{{3, 1}, {1, 1, 1}}}), HasSubstr("must be N x L labels"));
  EXPECT_THAT(error(counted, {{{2}, {3, 4}}, {{2}, {1, 1}}, {{1, 2}, {1, 1}}}),
              HasSubstr("length 4 is outside"));
  EXPECT_THAT(error(counted, {{{2}, {3, 3}}, {{2}, {1, 1}}, {{1, 2}, {1, 0}}}),
              HasSubstr("label 0 is the blank"));
}

TEST(Ctc, DecodingMergesRepeatsAndThenDropsBlanks) {
  const Array scores = spelling({{1, 1, 0, 1, 3}});
  const auto decode = [&](const std::string& settings) {
    return compute(layer("CTCGreedyDecoder", "a", "y", "ctc_decoder_param { " + settings + " }"),
                   {scores})
        .values;
  };
  EXPECT_THAT(decode(""), ElementsAre(1, 1, 3, -1, -1));
  EXPECT_THAT(decode("ctc_merge_repeated: false"), ElementsAre(1, 1, 1, 3, -1));
  EXPECT_THAT(decode("blank_index: -1"), ElementsAre(1, 0, 1, -1, -1));
}

TEST(Ctc, TheErrorRateCoversTheWholeTestPass) {
  TestNet net(input("x", {4, 2, 4}) + input("label", {2, 4}) +
                  layer("CTCGreedyDecoder", "x label", "right", "top: 'rate'"),
              Passes::kOn, NetPhase::kTest);
  net.set("x", spelling({{1, 2, 3, 0}, {2, 0, 2, 1}}));
  net.set("label", {{2, 4}, {1, 2, 3, 0, 3, 2, 2, 3}});  // one left out, and one misread
  net.forward(0);
  EXPECT_TRUE(close(net.get("right"), {{1, 2, 1, 1}, {5.0F / 7, 0.5}}));
  net.set("label", {{2, 4}, {0, 0, 0, 0, 2, 2, 1, 0}});  // three too many
  net.forward(1);
  EXPECT_TRUE(close(net.get("rate"), {{1}, {0.5}}));
  net.reset_metrics();
  net.forward(2);
  EXPECT_TRUE(close(net.get("rate"), {{1}, {1}}));
}

}  // namespace
}  // namespace caffe::testing
