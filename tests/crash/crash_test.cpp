// Whenever a program dies, all that has a final name is whole, and the same command finishes the
// job.
#include <chrono>
#include <iomanip>

#include "cli/project.hpp"
#include "core/random.hpp"

namespace caffe::testing {
namespace {

using Files = std::map<std::string, std::string>;

constexpr const char* kTraining = "caffe train -solver solver.prototxt -snapshot latest -threads 1";
constexpr const char* kConversion =
    "convert_image_labels -shuffle images.txt labels.txt out/a out/b";

Files output_files() {
  Files files;
  if (!fs::exists("out")) return files;
  for (const fs::path& path : fs::recursive_directory_iterator("out")) {
    if (!fs::is_directory(path)) files[path] = read_file(path);
  }
  return files;
}

class Crashes : public Project {
 protected:
  /// Notes what an undisturbed run leaves, and returns its seconds.
  double dry_run(const std::string& command) {
    command_ = command;
    succeed("rm -rf out");
    const auto start = std::chrono::steady_clock::now();
    succeed(command);
    const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
    result_ = output_files();
    return taken.count();
  }

  void expect_recovery() {
    bool finished = true;
    const Files left = output_files();
    for (const auto& [path, bytes] : result_) finished &= left.contains(path);
    for (const auto& [path, bytes] : left) {
      if (path.find(".partial") != std::string::npos) continue;
      if (result_.contains(path)) {
        EXPECT_TRUE(bytes == result_[path]) << path;
      } else {  // a snapshot that is later removed, which is as long as the others
        EXPECT_NEAR(bytes.size(),
                    result_["out/run_iter_6" + fs::path(path).extension().string()].size(), 30)
            << path;
      }
    }
    if (!finished || command_ == kTraining) succeed(command_);
    Files after = output_files();
    if (finished)
      std::erase_if(after, [](const auto& file) { return file.first.ends_with("receipt"); });
    EXPECT_TRUE(after == result_) << succeed("find out");
  }

  void kill_at_random(const std::string& command) {
    const char* wanted = std::getenv("CAFFE_TEST_KILLS");
    const double seconds = dry_run(command);
    const Random moments(1);
    for (Index kills = 0, draw = 0; kills < (wanted != nullptr ? std::stoi(wanted) : 12) / 2;
         ++draw) {
      const std::string delay =
          concat(std::fixed, std::setprecision(4), 0.001 + seconds * moments.uniform(draw));
      SCOPED_TRACE("killed after " + delay);
      kills +=
          shell(concat("rm -rf out; timeout -s KILL ", delay, " ", command)).status != 0 ? 1 : 0;
      expect_recovery();
    }
  }

  /// Returns the number of stages.
  int strike_each_stage(const std::string& command, bool kill) {
    dry_run(command);
    for (int stage = 1;; ++stage) {
      SCOPED_TRACE(stage);
      const Outcome outcome =
          shell(concat("rm -rf out; ASAN_OPTIONS=verify_asan_link_order=0 "
                       "LD_PRELOAD=libfailing_disk.so LD_LIBRARY_PATH=\"$TOOLS/../tests\" FAIL_AT=",
                       stage, kill ? " FAIL_BY_KILL=1 " : " ", command));
      if (outcome.output.find("struck") == std::string::npos) return stage - 1;
      if (!kill && outcome.status != 0) {
        EXPECT_EQ(outcome.status, 1);
        EXPECT_TRUE(
            mentions(split(outcome.output, '\n').back(), {"error: ", "out/", "No space left"}));
      }
      expect_recovery();
    }
  }

 private:
  std::string command_;
  Files result_;
};

TEST_F(Crashes, OfTrainingAtRandomMoments) {
  edit("solver.prototxt", "max_iter: 6", "max_iter: 120");
  kill_at_random(kTraining);
}

TEST_F(Crashes, OfConversionAtRandomMoments) {
  write_pairs(100, 160, 120, 3);
  kill_at_random(kConversion);
}

TEST_F(Crashes, AtEachStageOfASnapshot) {
  edit("solver.prototxt", "snapshot: 2", "snapshot: 3 snapshot_keep: 1");
  EXPECT_GE(strike_each_stage(kTraining, true), 18);
  EXPECT_GE(strike_each_stage(kTraining, false), 18);
}

TEST_F(Crashes, AtEachStageOfAConversion) {
  EXPECT_GE(strike_each_stage(kConversion, true), 14);
  EXPECT_GE(strike_each_stage(kConversion, false), 14);
}

}  // namespace
}  // namespace caffe::testing
