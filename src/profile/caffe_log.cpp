#include "profile/caffe_log.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <utility>

#include "core/error.hpp"
#include "layers/inserted_layers.hpp"
#include "profile/layer_settings.hpp"

namespace caffe {
namespace {

using Text = std::string_view;

// What stands between the first `before` and the next `after`, or the end if that is empty.
std::optional<Text> between(Text line, Text before, Text after = {}) {
  const std::size_t start = line.find(before);
  if (start == Text::npos) return std::nullopt;
  line.remove_prefix(start + before.size());
  const std::size_t end = after.empty() ? line.size() : line.find(after);
  return end == Text::npos ? std::nullopt : std::optional(line.substr(0, end));
}

double milliseconds_in(Text text) {
  text = trim(text);
  double value = 0;
  const auto [stop, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || !trim({stop, text.data() + text.size()}).starts_with("ms"))
    fail(quote(text), " is not a time");
  return value;
}

class LogReader {
 public:
  void read(Text line) {
    const Text message = between(line, "] ").value_or(line);
    if (message.find("*** Benchmark begins") != Text::npos) {
      run_ = setup_;
      names_ = {};
      in_table_ = false;
    } else if (!run_) {
      read_printed_net(trim(line));
      read_shapes(message);
      read_setup(message);
    } else if (message.starts_with("Average Forward-Backward")) {
      finish(milliseconds_in(between(message, ":").value_or("")));
    } else if (in_table_) {
      read_layer(message);
    } else if (const auto time = between(message, "forward-backward time:")) {
      run_->step_ms.push_back(milliseconds_in(*time));
    } else {
      in_table_ = message.starts_with("Average time per layer");
    }
  }

  std::vector<Timings> runs() && {
    if (run_) fail("the log ends before its benchmark does");
    if (runs_.empty()) fail("neither a log of caffe time nor a file from caffe time -json");
    return std::move(runs_);
  }

 private:
  // Each Caffe prints its net before it builds it.
  void read_printed_net(Text line) {
    if (line.find("Initializing net from parameters") != Text::npos) {
      setup_.net.clear();
      names_ = {};
      built_ = 0;
      building_ = nullptr;
    }
    if (depth_ == 0) {
      if (line == "layer {") depth_ = 1;
      if (line.starts_with("name: \"")) setup_.model = between(line, "\"", "\"").value_or("");
      if (line.starts_with("phase: ")) setup_.options["phase"] = *between(line, " ");
      return;
    }
    if (line.ends_with('{')) ++depth_;
    if (line == "}") --depth_;
    block_.append(line).append(" ");
    if (depth_ > 0) return;
    const std::string name(between(block_, "name: \"", "\"").value_or(""));
    types_[name] = between(block_, "type: \"", "\"").value_or("");
    setup_.net.push_back(
        {.name = names_.next(name), .type = types_[name], .settings = layer_settings(block_)});
    building_ = nullptr;
    block_.clear();
  }

  // "Setting up NAME" is followed by "Top shape: 2 16 (32)" for each top. The printed net lacks the
  // Split layers among them.
  void read_shapes(Text message) {
    if (const auto name = between(trim(message), "Setting up ")) {
      const auto is_it = [&](Text own) {
        return own == *name || own.starts_with(concat(*name, '#'));
      };
      const bool is_next = built_ < setup_.net.size() && is_it(setup_.net[built_].name);
      building_ = is_next ? &setup_.net[built_++] : nullptr;
    }
    const auto sizes = between(message, "Top shape: ", "(");
    if (!sizes || building_ == nullptr) return;
    const std::string shape =
        sizes->empty() ? "scalar" : join(split(std::string(*sizes), ' '), "x");
    if (built_ == 1 && building_->output.empty()) setup_.work["input"] = shape;
    building_->output += (building_->output.empty() ? "" : ", ") + shape;
  }

  void read_setup(Text message) {
    if (const auto name = between(message, "Creating layer '", "' of type"))
      types_[std::string(*name)] = between(message, "of type '", "'").value_or("");
    if (const auto input = between(message, " parameters, input ", ",")) {
      setup_.work["input"] = *input;
      setup_.environment["device"] = between(message, " of activations, on ", " ").value_or("");
      if (const auto threads = between(between(message, "on CPU (").value_or(""), ", ", " thread"))
        setup_.environment["threads"] = *threads;
    }
    if (const auto device = between(message, "Use ")) {
      if (device->starts_with("CPU") || device->starts_with("GPU"))
        setup_.environment["device"] = device->substr(0, 3);
    }
    for (const auto& [label, fact] : {std::pair("This is NVCaffe ", "release"),
                                      {"CuDNN version: ", "cuDNN"},
                                      {"CuBLAS version: ", "cuBLAS"},
                                      {"CUDA version: ", "CUDA"}}) {
      if (const auto value = between(message, label))
        setup_.environment[fact] = trim(value->substr(0, value->find(" started")));
    }
  }

  // Terminals and mail turn the tab into spaces.
  void read_layer(Text message) {
    for (const Text direction : {"forward:", "backward:"}) {
      const std::size_t at = message.rfind(direction);
      if (at == Text::npos || at == 0 || !trim(message.substr(at - 1, 1)).empty()) continue;
      const std::string name(trim(message.substr(0, at)));
      const double time = milliseconds_in(message.substr(at + direction.size()));
      if (direction == "forward:") {
        run_->layers.push_back(
            {.name = names_.next(name), .type = type_of(name), .forward_ms = {time}});
      } else if (!run_->layers.empty()) {
        run_->layers.back().backward_ms.push_back(time);
      }
    }
  }

  std::string type_of(const std::string& name) const {
    if (const auto found = types_.find(name); found != types_.end()) return found->second;
    return name.ends_with("_split") ? kSplitType : "";
  }

  // On a CPU, BVLC Caffe cuts each step's time to whole milliseconds, which is too coarse for short
  // ones.
  void finish(double mean) {
    if (run_->step_ms.empty() || std::ranges::all_of(run_->step_ms, [](double ms) {
          return ms < 50 && ms == std::floor(ms);
        }))
      run_->step_ms = {mean};
    const auto idle = [](const TimedLayer& layer) { return layer.backward_ms == Samples{0}; };
    if (std::ranges::all_of(run_->layers, idle)) run_->work["step"] = "forward";
    runs_.push_back(*std::exchange(run_, std::nullopt));
  }

  Timings setup_{.from_log = true};  // what is known before the benchmark
  std::string block_;                // the layer that is being printed
  int depth_ = 0;                    // within it
  std::size_t built_ = 0;            // the layers of the net that have been set up
  WrittenLayer* building_ = nullptr;
  std::map<std::string, std::string> types_;
  UniqueNames names_;
  bool in_table_ = false;
  std::optional<Timings> run_;
  std::vector<Timings> runs_;
};

}  // namespace

std::vector<Timings> parse_caffe_log(const std::string& log) {
  LogReader reader;
  for (const std::string& line : split(log, '\n')) reader.read(line);
  return std::move(reader).runs();
}

}  // namespace caffe
