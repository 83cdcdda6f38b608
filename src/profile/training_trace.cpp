#include "format/files.hpp"
#include "profile/step_timer.hpp"
#include "profile/training_observers.hpp"

namespace caffe {
namespace {

class TrainingTrace final : public TrainingObserver {
 public:
  TrainingTrace(std::string path, Timeline& timeline)
      : path_(std::move(path)), timeline_(timeline) {
    prepare_file(path_);
  }

  void started(const Run& run) override { timer_.emplace(run.net, &timeline_); }
  Tracer* tracer() override { return &*timer_; }
  void stepped() override { timer_->finish_step(); }
  void ended(const std::string& /*outcome*/) override { timeline_.write(path_); }

 private:
  std::string path_;
  Timeline& timeline_;
  std::optional<StepTimer> timer_;
};

}  // namespace

std::unique_ptr<TrainingObserver> make_training_trace(const std::string& path, Timeline& timeline) {
  return std::make_unique<TrainingTrace>(path, timeline);
}

}  // namespace caffe
