#include <glog/logging.h>

#include "format/event_file.hpp"
#include "format/files.hpp"
#include "profile/training_observers.hpp"
#include "report/document.hpp"

namespace caffe {
namespace {

class TensorBoardWriter final : public TrainingObserver {
 public:
  explicit TensorBoardWriter(std::string folder) : folder_(std::move(folder)) {
    prepare_folder(folder_);
  }

  void started(const Run& run) override {
    interval_ = loss_interval(run);
    names_ = run.class_names;
    events_.emplace(folder_, run.iteration);
  }

  bool wants_loss(Index iteration) const override { return iteration % interval_ == 0; }

  void measured(Index iteration, double loss, double rate) override {
    events_->add_scalar("train/loss", iteration, loss);
    events_->add_scalar("train/learning_rate", iteration, rate);
    flush();
  }

  void tested(Index iteration, std::size_t net, const Scores& scores) override {
    const std::string group = net == 0 ? "test" : concat("test_", net);
    for (const Scores::Figure& figure : scores.figures()) {
      const bool is_one = figure.is_one();
      for (std::size_t i = 0; i < figure.values.size(); ++i) {
        // TensorBoard gives a section to each first part of a tag.
        const std::string tag =
            is_one ? concat(group, '/', figure.name)
                   : concat(group, ' ', figure.name, '/', curve_name(figure, i, names_));
        events_->add_scalar(printable(tag), iteration, figure.values[i]);
      }
    }
    flush();
  }

 private:
  // Events that cannot be written are no reason to stop training.
  void flush() {
    try {
      events_->flush();
    } catch (const Error& error) {
      LOG_FIRST_N(WARNING, 1) << error.what();
    }
  }

  std::string folder_;
  Index interval_ = 1;
  ClassNames names_;
  std::optional<EventFile> events_;
};

}  // namespace

std::unique_ptr<TrainingObserver> make_tensorboard_writer(const std::string& folder) {
  return std::make_unique<TensorBoardWriter>(folder);
}

}  // namespace caffe
