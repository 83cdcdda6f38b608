#include "project/project.hpp"

#include <glog/logging.h>

#include <boost/algorithm/string/replace.hpp>
#include <filesystem>

#include "data/image_file.hpp"
#include "data/in_order.hpp"
#include "exec/executor.hpp"
#include "format/files.hpp"
#include "judge/whole_images.hpp"

namespace caffe {
namespace {

namespace fs = std::filesystem;
using Task = Dataset::Task;

constexpr const char* kPathsFromHere =
    "paths_from_here: true  # paths start from this file's folder\n";
constexpr std::array kSplits{Split::kTrain, Split::kVal, Split::kTest};

// As a spreadsheet quotes it.
std::string listed(const std::string& path) {
  if (path.find_first_of(" \t,;\"'") == std::string::npos) return path;
  return concat('"', boost::replace_all_copy(path, "\"", "\"\""), '"');
}

class ProjectWriter {
 public:
  ProjectWriter(const Dataset& data, const Survey& survey, const ProjectOptions& options)
      : data_(data), survey_(survey), options_(options) {}

  std::string path(const std::string& file) const { return fs::path(options_.folder) / file; }

  void write_lists() const {
    prepare_folder(path("lists"));
    for (const Split split : kSplits) {
      std::string lines;
      std::string masks;
      for (const Dataset::Item& item : data_.part(split).items) {
        lines += listed(item.image);
        if (data_.task == Task::kClassify) lines += concat(' ', item.label);
        if (data_.task == Task::kDetect) lines += ' ' + listed(item.labels);
        lines += '\n';
        masks += listed(converts_masks() ? converted_name(item) : item.labels) + '\n';
      }
      if (lines.empty()) continue;
      write_file(path(ProjectFiles::list(split, survey_.masks ? "_images" : "")), lines);
      if (survey_.masks) write_file(path(ProjectFiles::list(split, "_labels")), masks);
    }
    if (survey_.label_map) return survey_.label_map->write(path(ProjectFiles::kLabelMap));
    write_file(path(ProjectFiles::kClassNames), join(survey_.names, "\n") + '\n');
  }

  void write_masks() const {
    if (!converts_masks()) return;
    const auto convert = [&](Index i) {
      return encode_label_map(survey_.masks->read(data_.path(data_.items[i].labels)));
    };
    in_order(std::ssize(data_.items), options_.threads, OnError::kStop, convert,
             [&](Index i, const std::string& png) {
               const std::string file =
                   path(concat(ProjectFiles::kMasks, '/', converted_name(data_.items[i])));
               prepare_folder(folder_of(file));
               write_file(file, png);
             });
  }

  Recipe write_net(const Backbone& backbone) const {
    const std::string root = fs::canonical(data_.root);
    const Ingredients from{survey_,
                           backbone,
                           root,
                           converts_masks() ? ProjectFiles::kMasks : root,
                           !data_.part(Split::kTest).items.empty(),
                           options_.size};
    const std::array recipes{classifier_recipe, segmenter_recipe, detector_recipe};
    Recipe recipe = recipes[static_cast<int>(data_.task)](from);
    write_file(path("train_val.prototxt"),
               concat("# Written by caffe init, and yours to edit. It trains on ", recipe.input,
                      ".\nname: ", prototxt_string(fs::canonical(options_.folder).filename()), "\n",
                      kPathsFromHere, "class_names_file: \"",
                      survey_.label_map ? ProjectFiles::kLabelMap : ProjectFiles::kClassNames,
                      "\"\n", recipe.layers));
    if (backbone.weights) write_caffemodel(path("backbone.caffemodel"), *backbone.weights);
    return recipe;
  }

  /// Returns the number of epochs.
  double write_solver(const Recipe& recipe, bool is_pretrained) const {
    const auto epoch = static_cast<double>(
        divide_up(std::ssize(data_.part(Split::kTrain).items), recipe.batch_size));
    const double exact = static_cast<double>(recipe.iterations) / epoch;
    const double suitable = std::clamp(exact < 10 ? std::round(exact) : 10 * std::round(exact / 10),
                                       is_pretrained ? 3.0 : 10.0, 300.0);
    const double epochs = options_.epochs > 0 ? options_.epochs : suitable;
    const double between_tests = max(std::round(epochs / 10), 1.0);
    write_file(
        path("solver.prototxt"),
        concat(
            "# Written by caffe init, and yours to edit.\n", kPathsFromHere,
            "net: \"train_val.prototxt\"\n",
            is_pretrained ? "weights: \"backbone.caffemodel\"\n" : "",
            "random_seed: 1\n\nmax_epochs: ", epochs, "\ntype: \"AdamW\"\nbase_lr: ", recipe.rate,
            "\nweight_decay: 0.05\nlr_policy: \"cosine\"\nmin_lr: ", recipe.rate / 100,
            "\nrampup_epochs: ", epochs / 40,
            "\nema_decay: 0.995  # tests and snapshots have a moving average of the weights\n\n"
            "display: 50\naverage_loss: 50\ntest_whole_set: true\ntest_initialization: "
            "false\ntest_interval_epochs: ",
            between_tests, '\n', recipe.pads_test_images ? "test_whole_images: true\n" : "",
            recipe.solver_fields, "\nsnapshot_prefix: \"snapshots/net\"\nsnapshot_epochs: ",
            between_tests, "\nsnapshot_keep: 2\nsnapshot_best: \"", recipe.score,
            "\"  # kept as snapshots/net_best.caffemodel\n"
            "# early_stopping_patience: 3  # stops after so many tests without a better score\n"));
    return epochs;
  }

 private:
  bool converts_masks() const { return survey_.masks && !survey_.masks->are_label_maps(); }
  static std::string converted_name(const Dataset::Item& item) {
    return extension_of(item.labels) == ".png" ? item.labels : item.labels + ".png";
  }

  const Dataset& data_;
  const Survey& survey_;
  const ProjectOptions& options_;
};

Table class_table(const Dataset& data, const Survey& survey) {
  constexpr std::size_t kMostRows = 40;
  const std::array units{">images", ">pixels", ">objects"};
  Table table{{">label", "class", units[static_cast<int>(data.task)]}};
  for (std::size_t label = survey.label_map ? 1 : 0; label < min(survey.names.size(), kMostRows);
       ++label)
    table.rows.push_back({{concat(label), survey.names[label], concat(survey.counts[label])}});
  if (survey.names.size() > kMostRows)
    table.rows.push_back({{"", concat("and ", survey.names.size() - kMostRows, " more"), ""}});
  return table;
}

void warn_of_untrained_classes(const Dataset& data) {
  std::set<std::string> untrained(data.class_folders.begin(), data.class_folders.end());
  for (const Dataset::Item& item :
       untrained.empty() ? Dataset().items : data.part(Split::kTrain).items)
    untrained.erase(data.class_folders[item.label]);
  LOG_IF(WARNING, !untrained.empty()) << "These classes have no training image: "
                                      << quote_some({untrained.begin(), untrained.end()}, 5);
}

int deepest_stride(Task task, const Survey& survey, int size) {
  if (task == Task::kDetect) return 32;
  const int side = size > 0 ? size : max(survey.usual_size.width, survey.usual_size.height);
  if (task == Task::kSegment) return side > 320 ? 32 : 16;
  return side > 48 ? 16 : 8;
}

void try_nets(const Settings& net, const Recipe& recipe, const std::optional<Backbone>& pretrained,
              NetContext context) try {
  const Executor train(describe_net(net, {NetPhase::kTrain}), context, {.shapes_only = true});
  if (recipe.pads_test_images) score_whole_images(context);
  const Executor test(describe_net(net, {NetPhase::kTest}), context, {.shapes_only = true});
} catch (const Error& error) {
  if (!pretrained || pretrained->takes_any_size) throw;
  fail("the backbone takes only sizes such as ", size_text(pretrained->trained_size),
       ", which do not suit this data: ", error.what());
}

}  // namespace

void require_free_folder(const std::string& folder) {
  if (std::error_code absent;
      fs::exists(folder, absent) && !(fs::is_directory(folder) && fs::is_empty(folder)))
    fail(folder, " is in use; name a new or empty folder for the project");
}

Document write_project(const Dataset& data, const Survey& survey,
                       const std::optional<Backbone>& pretrained, const ProjectOptions& options,
                       const NetContext& context) {
  const auto count = [&](Split split) { return data.part(split).items.size(); };
  if (count(Split::kVal) == 0) fail(data.root, " has too few images to keep any for validation");
  warn_of_untrained_classes(data);
  require_free_folder(options.folder);
  prepare_folder(options.folder);
  try {
    const ProjectWriter writer(data, survey, options);
    writer.write_lists();
    writer.write_masks();
    const Recipe recipe = writer.write_net(
        pretrained ? *pretrained
                   : Backbone::from_scratch(deepest_stride(data.task, survey, options.size)));
    const double epochs = writer.write_solver(recipe, pretrained.has_value());
    try_nets(read_net(writer.path("train_val.prototxt")), recipe, pretrained, context);
    return {concat("Wrote a project that learns to ", kTaskNames[static_cast<int>(data.task)],
                   " to ", options.folder),
            {Paragraph{concat("It has ", counted(count(Split::kTrain), "image"), " for training, ",
                              count(Split::kVal), " for validation",
                              count(Split::kTest) > 0
                                  ? concat(", and ", count(Split::kTest), " for a final test")
                                  : "",
                              '.', survey.masks ? ' ' + survey.masks->explanation() : "")},
             class_table(data, survey),
             Paragraph{concat("It trains for ", epochs, epochs == 1 ? " epoch" : " epochs", ", on ",
                              recipe.input, '.')}}};
  } catch (...) {
    std::error_code ignored;
    for (const char* own : {"lists", ProjectFiles::kMasks, "train_val.prototxt", "solver.prototxt",
                            "backbone.caffemodel"})
      fs::remove_all(fs::path(options.folder) / own, ignored);
    throw;
  }
}

}  // namespace caffe
