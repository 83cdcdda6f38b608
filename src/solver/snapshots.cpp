#include "solver/snapshots.hpp"

#include <glog/logging.h>
#include <unistd.h>

#include <charconv>
#include <filesystem>

#include "format/atomic_file.hpp"
#include "format/files.hpp"
#include "format/hdf5.hpp"
#include "format/name_lock.hpp"
#include "graph/weights.hpp"

namespace caffe {

namespace fs = std::filesystem;

Snapshots::Snapshots(const Settings& solver)
    : location_(solver.location("snapshot_prefix")),
      prefix_(solver.text("snapshot_prefix")),
      interval_(Lengths(solver).at_least("snapshot", 0)),
      keep_(solver.at_least("snapshot_keep", 0)),
      at_end_(solver.flag("snapshot_after_train")),
      keeps_best_(solver.has("snapshot_best")),
      hdf5_(solver.text("snapshot_format") == "HDF5") {
  if (hdf5_) solver.location("snapshot_format").with_context(require_hdf5);
  const fs::path solver_file(solver.location().file);
  std::error_code ignored;
  if (prefix_.empty()) {
    prefix_ = fs::path(solver_file).replace_extension();
  } else if (prefix_.ends_with('/') || fs::is_directory(prefix_, ignored)) {
    prefix_ = fs::path(prefix_) / solver_file.stem();
  }
}

void Snapshots::check_folder() const {
  std::error_code ignored;
  std::string nearest = folder_of(prefix_);
  while (!fs::exists(nearest, ignored) && nearest != folder_of(nearest))
    nearest = folder_of(nearest);
  if (!are_wanted()) return;
  location_.with_context([&] {
    if (access((nearest + "/.").c_str(), W_OK) != 0)
      fail_system("write to the folder", nearest, errno);
  });
}

void Snapshots::prepare() const {
  if (are_wanted()) location_.with_context([&] { prepare_folder(folder_of(prefix_)); });
  for (const char* kind : {"_iter_", "_best"}) AtomicFile::sweep(prefix_ + kind);
}

void Snapshots::lock() {
  if (lock_ || access(folder_of(prefix_).c_str(), W_OK) != 0) return;
  lock_ = lock_name(prefix_);
  if (!lock_)
    location_.fail("another run is writing snapshots to ", prefix_,
                   "_iter_*; give each run its own snapshot_prefix");
}

void Snapshots::check_size(const Graph& graph, int history_sets) const {
  std::size_t weights = 0;  // a caffemodel repeats shared blobs
  std::size_t history = 0;
  for (const Node& node : graph.nodes) {
    for (const ParameterPointer& parameter : node.params) weights += parameter->values().bytes();
  }
  for (const ParameterPointer& parameter : distinct_parameters(graph))
    history += history_sets * parameter->values().bytes();
  const std::size_t overhead = 1024 * graph.nodes.size();  // a generous one, for names and settings
  if (hdf5_ || max(weights, history) + overhead <= kLargestMessage) return;
  const std::string message =
      concat("a snapshot's ", weights > history ? "weights" : "solver state", " would take ",
             format_bytes(max(weights, history)),
             ", and binary protobuf holds at most 2 GB; set snapshot_format: HDF5");
  are_wanted() ? location_.fail(message) : location_.warn(message);
}

void Snapshots::back_up_overwritten(const std::vector<std::string>& weights, Index max_iter) const {
  for (const std::string& path : weights) {
    Index iteration = 0;
    std::from_chars(path.data() + (path.rfind('_') + 1), path.data() + path.size(), iteration);
    const bool written = (at_end_ && iteration == max_iter) ||
                         (iteration > 0 && iteration <= max_iter && due(iteration));
    std::error_code ignored;
    if (!(written && fs::equivalent(path, weights_path(iteration), ignored)) &&
        !(keeps_best_ && fs::equivalent(path, best_path(), ignored)))
      continue;
    write_file(path + ".original", read_file(path, kAnySize));
    location_.warn("a snapshot will replace ", path, ", which this run starts from; a copy is in ",
                   path, ".original");
  }
}

void Snapshots::write(const Executor& net, Checkpoint state) {
  prepare_folder(folder_of(prefix_));
  lock();
  const char* kind = hdf5_ ? "HDF5 file " : "binary proto file ";
  const Index iteration = state.iteration;
  state.weights_path = weights_path(iteration);
  LOG(INFO) << "Snapshotting to " << kind << state.weights_path;
  state.weights_checksum = save_weights(net.graph(), net.device(), state.weights_path);
  std::erase_if(own_, [&](const Checkpoint::Sibling& own) { return own.iteration == iteration; });
  state.earlier = own_;
  LOG(INFO) << "Snapshotting solver state to " << kind << state_path(iteration);
  const Checkpoint written{
      .iteration = iteration, .weights_checksum = state.weights_checksum, .earlier = own_};
  write_solverstate(state_path(iteration), std::move(state));
  adopt(written);
}

void Snapshots::write_best(const Executor& net) {
  prepare_folder(folder_of(prefix_));
  lock();
  save_weights(net.graph(), net.device(), best_path());
}

void Snapshots::adopt(const Checkpoint& state) {
  has_any_ = true;
  if (keep_ == 0 || !state.weights_checksum) return;
  own_ = state.earlier;
  own_.push_back({state.iteration, *state.weights_checksum});
  remove_surplus();
}

// Identifies a snapshot by its checksum, because another run may have overwritten the file.
void Snapshots::remove_surplus() {
  for (; std::ssize(own_) > keep_; own_.erase(own_.begin())) {
    const std::string weights = weights_path(own_[0].iteration);
    std::error_code error;
    if (access(weights.c_str(), R_OK) != 0 ||
        checksum(read_file(weights, kAnySize)) != own_[0].weights_checksum)
      continue;
    fs::remove(state_path(own_[0].iteration), error);
    if (!error) fs::remove(weights, error);
    LOG_IF(WARNING, error) << "cannot remove the old snapshot " << weights << ": "
                           << error.message();
  }
}

std::string Snapshots::latest() const {
  const std::string start = fs::path(prefix_).filename().string() + "_iter_";
  std::multimap<Index, std::string, std::greater<>> states;
  std::error_code error;
  for (const fs::path& path : fs::directory_iterator(folder_of(prefix_), error)) {
    const std::string name = path.filename();
    if (!name.starts_with(start)) continue;
    Index iteration = 0;
    const auto [rest, status] =
        std::from_chars(&name[start.size()], name.data() + name.size(), iteration);
    if (status == std::errc() &&
        (rest == std::string(".solverstate") || rest == std::string(".solverstate.h5")))
      states.emplace(iteration, stem(iteration) + rest);
  }
  if (error && error.value() != ENOENT)
    fail_system("read the folder", folder_of(prefix_), error.value());
  for (const auto& [iteration, path] : states) {
    if (!fs::exists(path, error) && !error) continue;  // a link to nothing
    if (path.ends_with(".h5")) SourceLocation{path}.with_context(require_hdf5);
    try {
      const Checkpoint state = open_snapshot(path);
      if (!weights_match(state))
        fail(state.weights_path, " is cut short, or is not what was saved with it");
      if (!state.weights_checksum) read_caffemodel(state.weights_path);
      return path;
    } catch (const SystemError&) {
      throw;  // what cannot be read may be intact, so it must not be skipped and then overwritten
    } catch (const Error& damage) {
      LOG(WARNING) << "Passing over " << path << ": " << damage.what();
    }
  }
  return {};
}

std::string Snapshots::trained_weights() const {
  if (std::error_code absent; keeps_best_ && fs::exists(best_path(), absent)) return best_path();
  const std::string state = latest();
  if (state.empty())
    location_.fail("there is no snapshot ", prefix_, "_iter_* yet; train first, or give -weights");
  return open_snapshot(state).weights_path;
}

Checkpoint open_snapshot(const std::string& path) {
  Checkpoint state = read_solverstate(path);
  if (state.weights_path.empty()) fail(path, " is incomplete: it names no weights file");
  // The file beside it comes first: the recorded path may by now hold another run's weights.
  const fs::path beside = fs::path(path).parent_path() / fs::path(state.weights_path).filename();
  const std::string twin = fs::path(path.ends_with(".h5") ? path.substr(0, path.size() - 3) : path)
                               .replace_extension(".caffemodel");
  for (const fs::path& candidate : {fs::path(path.ends_with(".h5") ? twin + ".h5" : twin), beside,
                                    fs::path(state.weights_path)}) {
    std::error_code error;
    if (!fs::exists(candidate, error) && !error) continue;
    state.weights_path = candidate;
    return state;
  }
  fail(path, " needs its weights, ", state.weights_path, ", which are neither there nor beside it");
}

bool weights_match(const Checkpoint& state) {
  return !state.weights_checksum ||
         checksum(read_file(state.weights_path, kAnySize)) == *state.weights_checksum;
}

}  // namespace caffe
