// The format is described in docs/timing.md. Released versions must stay readable.
#include "profile/timings.hpp"

#include <algorithm>
#include <filesystem>

#include "core/error.hpp"
#include "format/files.hpp"
#include "profile/caffe_log.hpp"
#include "report/json.hpp"

namespace caffe {
namespace {

constexpr const char* kTimingsFormat = "doppio-timings";
constexpr int kTimingsVersion = 1;

// Calls `field(name, member, required)` for everything that a file holds.
template <class Layer, class Field>
void for_layer_fields(Layer& layer, const Field& field) {
  field("name", layer.name, true);
  field("type", layer.type, true);
  field("fused", layer.fused, false);
  field("kernels", layer.kernels, false);
  field("gigaflop", layer.gigaflop, false);
  field("forward_ms", layer.forward_ms, true);
  field("backward_ms", layer.backward_ms, true);
}

template <class Layer, class Field>
void for_written_fields(Layer& layer, const Field& field) {
  field("name", layer.name, true);
  field("type", layer.type, true);
  field("output", layer.output, false);
  field("settings", layer.settings, false);
}

template <class Run, class Field>
void for_run_fields(Run& run, const Field& field) {
  field("model", run.model, true);
  field("work", run.work, false);
  field("options", run.options, false);
  field("environment", run.environment, false);
  field("memory_bytes", run.memory_bytes, false);
  field("peak_gflops", run.peak_gflops, false);
  field("loader_cores", run.loader_cores, false);
  field("untimed_step_ms", run.untimed_step_ms, false);
  field("step_ms", run.step_ms, true);
  field("yardstick_gflops", run.reference_loop_gflops, false);
}

struct FieldWriter {
  template <class T>
  void operator()(const char* name, const T& value, bool /*required*/) const {
    object[name] = value;
  }
  void operator()(const char* name, const std::optional<double>& value, bool /*required*/) const {
    if (value) object[name] = *value;
  }
  Json& object;
};

struct FieldReader {
  template <class T>
  void operator()(const char* name, T& value, bool required) const {
    if (!object.contains(name)) {
      if (required) fail("the field ", quote(name), " is missing");
      return;
    }
    try {
      object[name].get_to(value);
    } catch (const Json::exception& error) {
      fail("the field ", quote(name), " is malformed: ", error.what());
    }
  }
  void operator()(const char* name, std::optional<double>& value, bool required) const {
    if (object.contains(name)) (*this)(name, value.emplace(), required);
  }
  const Json& object;
};

// The parser can check this in a callback, but then takes quadratic time over a list of objects.
void check_nesting(const std::string& json) {
  int depth = 0;
  bool in_string = false;
  for (std::size_t i = 0; i < json.size(); ++i) {
    const char c = json[i];
    if (c == '\\') ++i;
    if (c == '"') in_string = !in_string;
    if (in_string) continue;
    if (c == ']' || c == '}') --depth;
    if (c == '[' || c == '{') ++depth;
    if (depth > 32) fail("its JSON is nested more than 32 deep, which is the limit");
  }
}

Timings parse_timings(const std::string& text) {
  check_nesting(text);
  Json file;
  try {
    file = Json::parse(text);
  } catch (const Json::exception& error) {
    fail("not valid JSON: ", error.what());
  }
  if (!file.contains("format") || file["format"] != kTimingsFormat)
    fail("this JSON was not written by caffe time -json");
  double version = 0;  // any number fits
  FieldReader{file}("version", version, true);
  if (version != kTimingsVersion)
    fail("its format is version ", version, ", and this release reads version ", kTimingsVersion);
  Timings run;
  for_run_fields(run, FieldReader{file});
  if (!file["layers"].is_array()) fail("the list \"layers\" is missing");
  for (const Json& layer : file["layers"])
    for_layer_fields(run.layers.emplace_back(), FieldReader{layer});
  for (const Json& layer : file["net"])
    for_written_fields(run.net.emplace_back(), FieldReader{layer});
  return run;
}

void check_timings(const Timings& run) {
  const auto check = [](const Samples& samples, double min, const std::string& what) {
    if (std::ranges::any_of(samples, [&](double v) { return !(v >= min && v < 1e12); }))
      fail(what, " has an impossible value");
  };
  if (run.step_ms.empty() || run.layers.empty()) fail("it holds no times");
  check(run.step_ms, 1e-9, "step_ms");
  check(run.reference_loop_gflops, 1e-9, "yardstick_gflops");
  for (const TimedLayer& layer : run.layers) {
    if (layer.forward_ms.empty() || layer.forward_ms.size() != layer.backward_ms.size()) {
      fail("layer ", quote(layer.name), " has ", layer.forward_ms.size(), " forward times and ",
           layer.backward_ms.size(), " backward times");
    }
    check(layer.forward_ms, 0, "layer " + quote(layer.name));
    check(layer.backward_ms, 0, "layer " + quote(layer.name));
  }
}

std::vector<Timings> read_timings_file(const std::string& path) {
  const std::string text = read_text_file(path);
  return SourceLocation{path}.with_context([&] {
    const bool is_json = trim(text).starts_with('{');
    std::vector<Timings> runs = is_json ? std::vector{parse_timings(text)} : parse_caffe_log(text);
    std::ranges::for_each(runs, check_timings);
    return runs;
  });
}

}  // namespace

Samples TimedLayer::total_ms() const {
  Samples totals(forward_ms.size());
  std::ranges::transform(forward_ms, backward_ms, totals.begin(), std::plus());
  return totals;
}

const TimedLayer* Timings::data_wait() const {
  const auto found = std::ranges::find_if(layers, &TimedLayer::is_wait);
  return found != layers.end() ? &*found : nullptr;
}

void write_timings(const std::string& path, const Timings& timings) {
  Json file{{"format", kTimingsFormat}, {"version", kTimingsVersion}};
  for_run_fields(timings, FieldWriter{file});
  for (const TimedLayer& layer : timings.layers)
    for_layer_fields(layer, FieldWriter{file["layers"].emplace_back()});
  for (const WrittenLayer& layer : timings.net)
    for_written_fields(layer, FieldWriter{file["net"].emplace_back()});
  write_file(path, to_text(file, 1) + "\n");
}

std::vector<Timings> read_runs(const std::string& path) {
  std::error_code not_a_folder;
  const std::filesystem::directory_iterator folder(path, not_a_folder);
  if (not_a_folder) return read_timings_file(path);
  std::vector<std::filesystem::path> files(begin(folder), end(folder));
  std::erase_if(files, [](const auto& file) { return file.filename().string().starts_with('.'); });
  std::ranges::sort(files);
  std::vector<Timings> runs;
  for (const std::filesystem::path& file : files)
    std::ranges::move(read_timings_file(file), std::back_inserter(runs));
  if (runs.empty()) fail("the folder ", path, " holds no timings");
  return runs;
}

}  // namespace caffe
