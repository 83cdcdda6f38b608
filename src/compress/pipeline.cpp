#include "compress/pipeline.hpp"

#include <glog/logging.h>

#include <filesystem>
#include <numeric>

#include "compress/merged_net.hpp"
#include "format/files.hpp"
#include "format/text_lines.hpp"
#include "layers/registry.hpp"
#include "report/document.hpp"

namespace caffe {
namespace {

using Words = PipelineOptions::Words;

class StageFailed : public Error {
 public:
  using Error::Error;
};

// What follows the last " = " of the last line whose message starts so.
std::string last_value(const Words& log, const std::string& start) {
  std::string value;
  for (const std::string& line : log) {
    const std::string_view message = trim(std::string_view(line).substr(line.find("] ") + 1));
    if (message.starts_with(start)) value = trim(message.substr(message.rfind(" = ") + 3));
  }
  return value;
}

std::optional<double> last_figure(const Words& log, const std::string& start) {
  const std::string value = last_value(log, start);
  return finite_number(value.substr(0, value.find(' ')));
}

void repeat_shortfall(const Words& log) {
  auto line = std::ranges::find_if(log, [](const std::string& text) {
    return text.find("but this run ends at") != std::string::npos;
  });
  for (; line != log.end() && line->starts_with('W'); ++line)
    LOG(WARNING) << line->substr(line->find("] ") + 2);
}

// All stages for one seed.
class Pipeline {
 public:
  Pipeline(const StageSolvers& solvers, const PipelineOptions& options, int seed)
      : solvers_(solvers),
        base_(solvers.base()),
        options_(options),
        seed_(seed),
        folder_(std::filesystem::path(options.folder) / concat("seed_", seed)),
        net_(folder_ / "net.prototxt") {
    prepare_folder(folder_);
    settle(net_, merged_net(base_), "initial", "NetParameter");
  }

  std::vector<StageResult> run() {
    const Index first = base_.integer("max_iter");
    const auto length = [&](int stage) {
      return max<Index>(1, std::llrint(options_.lengths[stage] * static_cast<double>(first)));
    };
    std::vector<StageResult> results;
    Index steps = first;
    std::string weights = options_.weights;
    if (weights.empty()) {
      weights = train("initial", 0, solvers_.plain(first));
    } else {
      settle(folder_ / "initial_weights", concat(checksum(read_file(weights, kAnySize))),
             "initial_test");
    }
    results.push_back(score("initial", steps, net_, weights));
    weights = train("l1reg", 1, solvers_.with_l1(length(0)), weights);
    results.push_back(score("l1reg", steps += length(0), net_, weights));
    weights = train("sparse", 2, solvers_.sparse(length(1)), weights);
    results.push_back(score("sparse", steps += length(1), net_, weights));

    const std::string quantized = folder_ / "quantized.caffemodel";
    const std::string net = folder_ / "quantized.prototxt";
    settle(folder_ / "quantize_flags", join(options_.quantize_flags, " "), "quantized");
    run_once("quantized", {{"quantize", "-output_model=" + quantized},
                           model_flags(net_, weights),
                           options_.quantize_flags});
    results.push_back(score("quantized", steps, net, quantized));
    const Words own_nets{"net_param", "train_net", "train_net_param", "test_net", "test_net_param"};
    weights =
        train("tuned", 3, solvers_.tuning(length(2)).with("net: " + prototxt_string(net), own_nets),
              quantized);
    results.push_back(score("tuned", steps += length(2), net, weights));
    run_once("final", {{"test", concat("-output_model=", (folder_ / "final.caffemodel").string())},
                       model_flags(net, weights),
                       {"-iterations=1"}});
    if (options_.with_dense_baseline)
      results.push_back(score("dense", steps, net_, train("dense", 4, solvers_.plain(steps))));
    return results;
  }

 private:
  // Writes a stage's settings, which cannot change once it has a result.
  void settle(const std::string& path, const std::string& text, const std::string& stage,
              std::string_view message = "") const {
    const auto is_result = [&](const std::filesystem::path& file) {
      return file.filename() == stage + ".log" ||
             file.filename().string().starts_with(stage + "_iter_");
    };
    const auto meaning = [&](const std::string& written) {
      return message.empty() ? written : Settings::parse(written, message, {path}).print();
    };
    if (std::filesystem::exists(path) &&
        std::ranges::any_of(std::filesystem::directory_iterator(folder_), is_result) &&
        meaning(read_file(path)) != meaning(text))
      fail(path, " is from a run with other settings; name another folder");
    write_file(path, text);
  }

  // Runs a command unless it has ended well before, and returns the lines of its log.
  Words run_once(const std::string& name, std::vector<Words> parts) const {
    const std::string log = folder_ / (name + ".log");
    if (std::filesystem::exists(log)) return split(read_file(log), '\n');
    const std::string running = folder_ / (name + ".running.log");
    LOG(INFO) << "seed " << seed_ << ": " << name << "; see " << running;
    parts.insert(parts.end(), {options_.flags, {"-minloglevel=0"}});
    Words command;
    for (const Words& part : parts) command.insert(command.end(), part.begin(), part.end());
    const bool succeeded = options_.run(command, running);
    const Words lines = split(read_file(running), '\n');
    const std::string last = lines.empty() ? "" : lines.back();
    if (!succeeded || last.ends_with("stopped early."))
      throw StageFailed(concat(name, " did not finish: ", last));
    std::filesystem::rename(running, log);
    return lines;
  }

  // Each stage has a seed of its own, or they would all see the same batches.
  std::string train(const std::string& name, int number, const Settings& solver,
                    const std::string& start = "") const {
    const Index steps = solver.integer("max_iter");
    const std::string prefix = folder_ / name;
    const Index interval =
        solver.integer("snapshot") > 0 ? solver.integer("snapshot") : max<Index>(1, steps / 10);
    const std::string path = prefix + "_solver.prototxt";
    settle(path,
           solver
               .with(concat("random_seed: ", Index{100} * seed_ + number,
                            " snapshot_prefix: ", prototxt_string(prefix),
                            " snapshot_after_train: true snapshot_keep: 2 snapshot: ", interval))
               .print_lines(),
           name, "SolverParameter");
    repeat_shortfall(
        run_once(name, {{"train", "-solver=" + path, "-snapshot=latest", "-weights=" + start},
                        options_.train_flags}));
    return concat(prefix, "_iter_", steps,
                  solver.text("snapshot_format") == "HDF5" ? ".caffemodel.h5" : ".caffemodel");
  }

  Words model_flags(const std::string& net, const std::string& weights) const {
    Words flags{
        "-model=" + net, "-weights=" + weights,
        "-iterations=" + (base_.has("test_iter") ? concat(base_.integers("test_iter")[0]) : "all")};
    if (!base_.has("test_state")) return flags;
    const Settings state = base_.blocks("test_state")[0];
    flags.push_back("-stage=" + join(state.texts("stage"), ","));
    if (state.has("level")) flags.push_back(concat("-level=", state.integer("level")));
    return flags;
  }

  StageResult score(const std::string& stage, Index steps, const std::string& net,
                    const std::string& weights) const {
    Words flags = model_flags(net, weights);
    flags.emplace_back("-display_sparsity");
    if (base_.flag("test_whole_images")) flags.emplace_back("-whole_images");
    const bool detects = base_.text("eval_type") == "detection" || base_.has("ap_version");
    Words log;
    try {
      log = run_once(stage + "_test",
                     {detects ? Words{"test_detection", "-ap_version=" + base_.text("ap_version")}
                              : Words{"test_segmentation"},
                      flags});
    } catch (const StageFailed&) {  // its outputs may not suit that command
      log = run_once(stage + "_test", {{"test"}, flags});
    }
    const std::string total = last_value(log, "Total Sparsity");  // (ZEROS/WEIGHTS) FRACTION
    const Words counts = split(total.substr(0, total.find(')')), '/');
    const std::optional<double> accuracy = last_figure(log, "Pixel accuracy: ");
    const bool classifies = !last_value(log, "Labels for each sample").empty();
    return {stage,
            steps,
            accuracy ? accuracy : last_figure(log, "accuracy = "),
            classifies ? std::nullopt : last_figure(log, "Mean IoU: "),
            last_figure(log, "Test net output mAP #0: "),
            std::stod(counts.at(0).substr(1)) / max(std::stod(counts.at(1)), 1.0),
            last_figure(log, "Non-zero multiply-adds for each sample").value_or(0)};
  }

  const StageSolvers& solvers_;
  const Settings& base_;
  const PipelineOptions& options_;
  int seed_;
  std::filesystem::path folder_;
  std::string net_;
};

}  // namespace

std::vector<StageResult> run_pipeline(const StageSolvers& solvers, const PipelineOptions& options,
                                      int seed) {
  return Pipeline(solvers, options, seed).run();
}

std::string stage_table(const std::vector<std::vector<StageResult>>& runs) {
  using Score = std::pair<std::string, std::optional<double> StageResult::*>;
  std::vector<Score> scores{{"accuracy, %", &StageResult::accuracy}};
  if (runs[0][0].mean_iou) {
    scores = {{"pixel accuracy, %", &StageResult::accuracy},
              {"mean IoU, %", &StageResult::mean_iou}};
  }
  if (runs[0][0].mean_ap) scores = {{"mAP, %", &StageResult::mean_ap}};
  Table table{{"stage", "steps"}};
  for (const auto& [heading, member] : scores) table.columns.push_back(heading);
  table.columns.insert(table.columns.end(), {"zeros, %", "non-zero multiply-adds"});
  for (std::size_t i = 0; i < runs[0].size(); ++i) {
    const auto values_of = [&](auto member) {
      std::vector<double> values;
      for (const std::vector<StageResult>& run : runs) {
        if (const std::optional<double> value = run[i].*member) values.push_back(*value);
      }
      return values;
    };
    const auto mean = [](const std::vector<double>& values) {
      return std::reduce(values.begin(), values.end()) / static_cast<double>(values.size());
    };
    Words cells{runs[0][i].stage, concat(runs[0][i].steps)};
    for (const auto& [heading, member] : scores) {
      const std::vector<double> values = values_of(member);
      cells.push_back(values.empty() ? "" : fixed(100 * mean(values), 2));
      if (values.empty() || std::ranges::min(values) == std::ranges::max(values)) continue;
      cells.back() += concat(" (", fixed(100 * std::ranges::min(values), 2), '-',
                             fixed(100 * std::ranges::max(values), 2), ')');
    }
    cells.insert(cells.end(), {fixed(100 * mean(values_of(&StageResult::sparsity)), 1),
                               with_commas(mean(values_of(&StageResult::multiply_adds)))});
    table.rows.push_back({cells});
  }
  std::string text;
  for (const std::string& line : split(render_text({"", {table}}), '\n'))
    text += concat(trim(line), '\n');
  return text;
}

}  // namespace caffe
