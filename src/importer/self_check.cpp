#include "importer/self_check.hpp"

#include <glog/logging.h>

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <filesystem>
#include <iomanip>

#include "exec/executor.hpp"
#include "format/files.hpp"
#include "graph/weights.hpp"
#include "importer/stored_tensor.hpp"

namespace caffe {
namespace {

using Arrays = std::map<std::string, Array>;

// Rounding can tip a near tie between classes, so for whole numbers it is the mean difference.
double relative_difference(const std::vector<float>& got, const std::vector<float>& wanted) {
  double largest = FLT_MIN;
  double worst = 0;
  double sum = 0;
  for (std::size_t i = 0; i < got.size(); ++i) {
    if (!std::isfinite(wanted[i])) continue;
    const double difference = std::isnan(got[i]) ? INFINITY : std::abs(got[i] - wanted[i]);
    largest = max<double>(largest, std::abs(wanted[i]));
    worst = max(worst, difference);
    sum += difference;
  }
  const bool is_whole = std::ranges::all_of(wanted, [](float x) { return x == std::round(x); });
  return (is_whole && sum > 0 ? sum / static_cast<double>(got.size()) : worst) / largest;
}

// Logs the largest difference from the expected outputs, relative to their largest value.
void compare_outputs(Executor& net, const Arrays& inputs, const Arrays& expected,
                     const std::string& what) {
  constexpr double kRounding = 1e-3;
  for (const auto& [name, values] : inputs) net.set_input(net.find(name), values);
  net.forward(0);
  double worst = 0;
  for (const auto& [name, wanted] : expected) {
    const Array got = net.read_blob(net.find(name));
    if (got.shape != wanted.shape) fail(quote(name), " is ", got.shape, ", not ", wanted.shape);
    worst = max(worst, relative_difference(got.values, wanted.values));
  }
  const std::string figure = concat(std::setprecision(2), worst, " of their largest value");
  LOG_IF(INFO, worst <= kRounding) << "Checked " << what << ": the outputs agree to " << figure;
  LOG_IF(WARNING, worst > kRounding) << "Checked " << what << ": the outputs differ by " << figure;
}

void check(const std::string& what, const std::function<void()>& work) {
  try {
    work();
  } catch (const Error& error) {
    LOG(WARNING) << "Could not check " << what << ": " << error.what();
  }
}

Arrays read_test_arrays(const std::string& stem, const std::vector<std::string>& names) {
  Arrays arrays;
  for (std::size_t i = 0; i < names.size(); ++i) {
    const std::string path = concat(stem, i, ".pb");
    onnx::TensorProto tensor;
    if (!tensor.ParseFromString(read_file(path))) fail(path, " does not hold a tensor");
    arrays[names[i]] = importer::read_tensor(tensor, folder_of(path)).array();
  }
  return arrays;
}

struct Run {
  Arrays inputs, outputs;
};

Run run_at_random(Executor& net, Random seed) {
  Run run;
  const std::vector<Value>& values = net.graph().values;
  for (ValueId id = 0; id < std::ssize(values); ++id) {
    if (!values[id].is_input) continue;
    Array& array = run.inputs[values[id].name] = {values[id].shape};
    const Random random = seed.derive(id);
    for (Index i = 0; i < array.shape.count(); ++i) array.values.push_back(random.uniform(i));
    net.set_input(id, array);
  }
  net.forward(0);
  for (const ValueId id : net.outputs()) run.outputs[values[id].name] = net.read_blob(id);
  return run;
}

// The arrays that have `samples` samples, with those of `more` behind them.
Arrays stacked(Arrays arrays, const Arrays& more, Index samples) {
  std::erase_if(arrays, [&](const auto& entry) {
    return entry.second.shape.rank() == 0 || entry.second.shape[0] != samples;
  });
  for (auto& [name, array] : arrays) {
    array.shape = array.shape.with(0, 2 * samples);
    std::ranges::copy(more.at(name).values, std::back_inserter(array.values));
  }
  return arrays;
}

}  // namespace

void check_samples_stay_apart(NetDescription net, const NetContext& context) {
  const std::string what = "a larger batch than the model's against its parts, on random inputs";
  net.quantization.reset();  // it would turn rounding errors into whole steps
  check(what, [&] {
    Executor imported(net, context, {});
    const Index samples = imported.graph().values[0].shape[0];
    const Run first = run_at_random(imported, Random().derive("first"));
    const Run second = run_at_random(imported, Random().derive("second"));
    const Arrays inputs = stacked(first.inputs, second.inputs, samples);
    const Arrays outputs = stacked(first.outputs, second.outputs, samples);
    if (inputs.size() == first.inputs.size() && !outputs.empty())
      compare_outputs(imported, inputs, outputs, what);
  });
}

void check_against_test_data(const NetDescription& net, const std::string& model_path,
                             const std::vector<std::string>& inputs,
                             const std::vector<std::string>& outputs, const NetContext& context) {
  const std::string folder = folder_of(model_path) + "/test_data_set_0";
  if (std::error_code absent; !std::filesystem::is_directory(folder, absent)) return;
  const std::string what = "the net against " + folder;
  check(what, [&] {
    Executor imported(net, context, {});
    compare_outputs(imported, read_test_arrays(folder + "/input_", inputs),
                    read_test_arrays(folder + "/output_", outputs), what);
  });
}

void check_against_rewrite(const NetDescription& net, const std::string& stem,
                           const NetContext& context) {
  const std::string what = "the written net against the imported one, on a random input";
  check(what, [&] {
    Executor imported(net, context, {});
    const auto [inputs, outputs] = run_at_random(imported, Random());
    NetDescription written = describe_net(read_net(stem + ".prototxt"), {NetPhase::kTest});
    written.quantization.reset();
    ExecutorOptions options;
    for (const auto& [name, array] : outputs) options.keep.push_back(name);
    Executor rewritten(written, context, options);
    load_weights(rewritten.graph(), context.device, {stem + ".caffemodel"}, MissingWeights::kFail);
    compare_outputs(rewritten, inputs, outputs, what);
  });
}

}  // namespace caffe
