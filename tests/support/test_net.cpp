#include "support/test_net.hpp"

#include <cmath>
#include <limits>

#include "graph/parameters.hpp"
#include "runtime/runtime.hpp"

namespace caffe::testing {
namespace {

constexpr float kNudge = 0.004F;
constexpr float kEpsilon = std::numeric_limits<float>::epsilon();
constexpr double kGradientTolerance = 3e-3;
// A few samples of a rounding error understate its worst case.
constexpr double kNoiseMargin = 16;
constexpr std::uint64_t kMaxPerturbations = 16;

double max_difference(const Array& a, const Array& b) {
  double largest = 0;
  for (std::size_t i = 0; i < a.values.size(); ++i)
    largest = std::max(largest, std::abs(double{a.values[i]} - b.values.at(i)));
  return largest;
}

// Each value changed by a rounding error or two. Seed 0 changes nothing.
Array with_noise(Array array, std::uint64_t seed) {
  if (seed == 0) return array;
  const Array steps = random_array(array.shape, Random(seed).bits(0));
  for (std::size_t i = 0; i < steps.values.size(); ++i) {
    float& value = array.values[i];
    const bool may_be_label = value == std::trunc(value);
    if (!may_be_label) value += value * steps.values[i] * 2 * kEpsilon;
  }
  return array;
}

// So far apart that a nudge crosses no kink of ReLU or of a maximum.
Array spaced_array(const Shape& shape, ValueId id) {
  Array array{shape};
  const float gap = std::max(8 * kNudge, 3 / static_cast<float>(shape.count()));
  for (const Index rank : Random(id).permutation(shape.count())) {
    const Index centered = rank - shape.count() / 2;
    array.values.push_back(gap *
                           (static_cast<float>(centered) + 0.25F * static_cast<float>(1 + id % 3)));
  }
  return array;
}

void check_tensor(TestNet& net, Array values, const Array& analytic,
                  const std::function<void(const Array&)>& store) {
  Array numeric{values.shape};
  for (float& value : values.values) {
    const float original = value;
    const auto objective_at = [&](float offset) {
      value = original + offset;
      store(values);
      return net.objective();
    };
    numeric.values.push_back(
        static_cast<float>((objective_at(kNudge) - objective_at(-kNudge)) / (2 * kNudge)));
    value = original;
  }
  store(values);
  // Finite differences cannot resolve less than the objective's rounding error over the step.
  const double noise = 4 * kEpsilon * net.objective_norm() / (2 * kNudge);
  EXPECT_TRUE(
      close(analytic, numeric, kGradientTolerance, std::min(noise / kGradientTolerance, 1.0)));
}

}  // namespace

const NetContext& test_context(Passes passes) {
  static const Runtime optimized(test_options(2));
  static const Runtime plain(test_options(1, false));
  return (passes == Passes::kOn ? optimized : plain).context();
}

TestNet::TestNet(const std::string& prototxt, Passes passes, NetPhase phase)
    : Executor(describe_text(prototxt, phase), test_context(passes), {.backward = true}) {}

TestNet::TestNet(const std::string& prototxt, const NetContext& context)
    : Executor(describe_text(prototxt), context, {.backward = true}) {}

Parameter& TestNet::parameter(const std::string& layer_name, std::size_t index) const {
  const auto named = [&](const Node& node) { return node.spec.name == layer_name; };
  return *std::ranges::find_if(graph().nodes, named)->params.at(index);
}

void TestNet::randomize() {
  for (ValueId id = 0; id < std::ssize(graph().values); ++id) {
    const Value& value = graph().values[id];
    if (!value.is_input) continue;
    Array array = spaced_array(value.shape, id);
    for (Index i = 0; value.name == "label" && i < value.shape.count(); ++i) {
      array.values[i] = static_cast<float>(Random(7).below(i, 3));
    }
    set_input(id, array);
  }
  std::uint64_t seed = 100;
  for (const ParameterPointer& param : distinct_parameters(graph())) {
    Array array = random_array(param->mutable_values().shape, ++seed);
    if (param->kind == ParameterSpec::Kind::kStatistic) {
      for (float& value : array.values) value += 2;
    }
    write(device(), array.values, param->mutable_values());
  }
}

double TestNet::objective() {
  forward(0);
  double total = collect_loss();
  double squares = total * total;
  for (const ValueId id : outputs()) {
    if (!graph().values[id].gradient_is_given) continue;
    const Array output = read_blob(id);
    const Array weights = random_array(output.shape, id);
    for (std::size_t i = 0; i < output.values.size(); ++i) {
      const double term = double{output.values[i]} * weights.values[i];
      total += term;
      squares += term * term;
    }
  }
  objective_norm_ = std::sqrt(squares);
  return total;
}

std::vector<Array> TestNet::everything(std::uint64_t perturbation) {
  perturb_last_bits(*this, perturbation);
  forward(0);
  std::vector<Array> results{{Shape(), {static_cast<float>(collect_loss())}}};
  for (const ValueId id : outputs()) {
    results.push_back(read_blob(id));
    if (graph().values[id].gradient_is_given)
      set_output_gradient(id, with_noise(random_array(results.back().shape, id), perturbation));
  }
  backward();
  for (ValueId id = 0; id < std::ssize(graph().values); ++id) {
    const Value& value = graph().values[id];
    if (value.is_input && value.has_gradient) results.push_back(read_gradient(id));
  }
  for (const ParameterPointer& param : distinct_parameters(graph())) {
    if (param->gradient) results.push_back(read(device(), param->gradient));
  }
  return results;
}

Array compute(const std::string& layers, const std::vector<Array>& inputs, NetPhase phase) {
  std::string header;
  for (std::size_t i = 0; i < inputs.size(); ++i)
    header += input(std::string(1, "abcd"[i]), inputs[i].shape);
  TestNet net(header + layers, Passes::kOn, phase);
  for (std::size_t i = 0; i < inputs.size(); ++i) net.set_input(static_cast<ValueId>(i), inputs[i]);
  net.forward(0);
  net.collect_loss();
  return net.get("y");
}

void check_gradients(TestNet& net) {
  net.randomize();
  const std::vector<Array> results = net.everything();
  auto analytic = results.begin() + 1 + std::ssize(net.outputs());
  ASSERT_NE(analytic, results.end()) << "the net has no gradient to check";
  for (ValueId id = 0; id < std::ssize(net.graph().values); ++id) {
    const Value& value = net.graph().values[id];
    if (!value.is_input || !value.has_gradient) continue;
    SCOPED_TRACE(value.name);
    check_tensor(net, net.read_blob(id), *analytic++,
                 [&](const Array& a) { net.set_input(id, a); });
  }
  for (const ParameterPointer& param : distinct_parameters(net.graph())) {
    if (!param->gradient) continue;
    check_tensor(net, read(net.device(), param->mutable_values()), *analytic++,
                 [&](const Array& a) { write(net.device(), a.values, param->mutable_values()); });
  }
}

void check_gradients(const std::string& prototxt, NetPhase phase) {
  SCOPED_TRACE(prototxt);
  for (const Passes passes : {Passes::kOn, Passes::kOff}) {
    TestNet net("force_backward: true\n" + prototxt, passes, phase);
    check_gradients(net);
  }
}

void expect_same_results(const std::vector<Array>& got, const std::vector<Array>& expected,
                         const std::function<std::vector<Array>(std::uint64_t)>& perturbed,
                         double tolerance) {
  ASSERT_EQ(got.size(), expected.size());
  double largest = 1;
  for (const Array& array : expected) largest = std::max(largest, max_abs(array));
  std::vector<double> noise(got.size());
  const auto agrees = [&](std::size_t i) {
    // The cap keeps a perturbation that crosses a kink from excusing a real error.
    return close(got[i], expected[i], tolerance,
                 std::min(kNoiseMargin * noise[i] / tolerance, largest));
  };
  std::uint64_t seed = 0;
  for (std::size_t i = 0; i < got.size(); ++i) {
    while (!agrees(i) && seed < kMaxPerturbations) {
      const std::vector<Array> again = perturbed(++seed);
      for (std::size_t j = 0; j < noise.size(); ++j)
        noise[j] = std::max(noise[j], max_difference(again[j], expected[j]));
    }
    EXPECT_TRUE(agrees(i)) << "result " << i;
  }
}

void perturb_last_bits(Executor& net, std::uint64_t seed) {
  if (seed == 0) return;
  std::uint64_t next = 1000 * seed;
  for (ValueId id = 0; id < std::ssize(net.graph().values); ++id) {
    if (net.graph().values[id].is_input) net.set_input(id, with_noise(net.read_blob(id), ++next));
  }
  for (const ParameterPointer& param : distinct_parameters(net.graph()))
    write(net.device(), with_noise(read(net.device(), param->mutable_values()), ++next).values,
          param->mutable_values());
}

}  // namespace caffe::testing
