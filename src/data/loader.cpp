#include "data/loader.hpp"

#include <unistd.h>

#include <algorithm>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>
#include <utility>

#include "data/assembler.hpp"
#include "data/augment.hpp"
#include "data/sample_cache.hpp"

namespace caffe {
namespace {

constexpr Index kBatchesAhead = 2;
constexpr Index kLargestBatch = 1 << 20;

// Which sample stands at each position of the endless sequence.
class Order {
 public:
  Order(Index size, const TransformConfig& config, Random random)
      : size_(size),
        shuffle_(config.shuffle),
        random_(random),
        start_(config.skip_bound > 0 ? random.derive("skip").below(0, config.skip_bound) : 0) {}

  Index at(Index position) {
    const Index epoch = (start_ + position) / size_;
    const Index within = (start_ + position) % size_;
    if (!shuffle_) return within;
    if (epoch != epoch_) permutation_ = random_.derive(epoch).permutation(size_);
    epoch_ = epoch;
    return permutation_[within];
  }

 private:
  Index size_;
  bool shuffle_;
  Random random_;
  Index start_;
  Index epoch_ = -1;
  std::vector<Index> permutation_;
};

// A batch being loaded. Threads claim its items one at a time; the one that finishes last packs it.
struct Job {
  Batch batch;
  std::vector<Sample> samples;
  std::vector<std::exception_ptr> errors;
  std::size_t claimed = 0, finished = 0;
  bool done = false;
};

}  // namespace

class Loader::Pool {
 public:
  Pool(SourcePointer from, const TransformConfig& config, Random random,
       const LoaderResources& resources)
      : source(std::move(from)),
        augment_(config),
        assembler_(*source, config),
        resources_(resources),
        cache_(resources.cache_bytes),
        batch_size_(config.batch_size),
        order_(source->size(), config, random.derive("order")),
        random_(random.derive("augment")),
        thread_count_(min<Index>(resources.threads, batch_size_ * kBatchesAhead)) {
    if (batch_size_ > kLargestBatch) {
      fail("batch_size is ", batch_size_, "; the limit is ", kLargestBatch);
    }
    assembler_.set_shapes(make_sample(order_.at(0), 0), batch_size_, current->batch);
  }

  void advance_to(Index number) {
    if (current->batch.number == number) return;
    while (std::ssize(threads_) < thread_count_) {
      threads_.emplace_back(
          [this, track = concat("loader ", resources_.name, " ", threads_.size())](
              const std::stop_token& stop) { work(stop, track); });
    }
    std::unique_lock lock(mutex_);
    if (!queue_.empty() && queue_.front()->batch.number != number) queue_.clear();
    while (std::ssize(queue_) <= kBatchesAhead)
      queue_.push_back(plan(number + std::ssize(queue_) * resources_.stride));
    work_waiting_.notify_all();
    batch_done_.wait(lock, [&] { return queue_.front()->done; });
    const std::shared_ptr<Job> job = std::move(queue_.front());
    queue_.pop_front();
    for (const std::exception_ptr& error : job->errors) {
      if (error) std::rethrow_exception(error);
    }
    current = job;
  }

  void read_in_epochs() {
    const std::scoped_lock lock(mutex_);
    if (std::exchange(in_epochs_, true)) return;
    queue_.clear();
    current->batch.number = -1;
  }

  std::string describe(Index number, Index item) {
    const std::vector<Index> samples = samples_of(number);
    return item < std::ssize(samples) ? source->describe(samples[item]) : "";
  }

  const SourcePointer source;
  const pid_t process = getpid();
  std::shared_ptr<Job> current = std::make_shared<Job>();

 private:
  std::vector<Index> samples_of(Index number) {
    if (in_epochs_) number %= divide_up(source->size(), batch_size_);
    std::vector<Index> samples;
    for (Index i = number * batch_size_; i < (number + 1) * batch_size_; ++i) {
      if (!in_epochs_ || i < source->size()) samples.push_back(in_epochs_ ? i : order_.at(i));
    }
    return samples;
  }

  std::shared_ptr<Job> plan(Index number) {
    auto job = std::make_shared<Job>(Job{{.number = number, .samples = samples_of(number)}});
    job->samples.resize(job->batch.samples.size());
    job->errors.resize(job->batch.samples.size());
    return job;
  }

  Sample make_sample(Index index, Index position) {
    const std::optional<StoredSample> cached = cache_.find(index);
    const StoredSample stored = cached ? *cached : source->open(index);
    try {
      return augment_.vary(cached ? stored : cache_.offer(index, augment_.prepare(stored)),
                           random_.derive(position));
    } catch (const std::exception& error) {  // this includes OpenCV's exceptions
      fail(source->describe(index), ": ", error.what());
    }
  }

  void work(const std::stop_token& stop, const std::string& track) {
    const auto has_items = [](const auto& job) { return job->claimed < job->errors.size(); };
    std::unique_lock lock(mutex_);
    while (work_waiting_.wait(lock, stop, [&] { return std::ranges::any_of(queue_, has_items); }) &&
           !stop.stop_requested()) {
      const std::shared_ptr<Job> job = *std::ranges::find_if(queue_, has_items);
      const std::size_t item = job->claimed++;
      const auto unlocked = [&](const char* what, const auto& step) {
        lock.unlock();
        try {
          const Span span(resources_.spans, track, what);
          step();
        } catch (...) {
          job->errors[item] = std::current_exception();
        }
        lock.lock();
      };
      unlocked("read and augment", [&] {
        const Index position = job->batch.number * batch_size_ + static_cast<Index>(item);
        job->samples[item] = make_sample(job->batch.samples[item], position);
      });
      if (++job->finished < job->errors.size()) continue;
      if (std::ranges::all_of(job->errors, std::logical_not()))
        unlocked("pack the batch",
                 [&] { assembler_.assemble(std::move(job->samples), job->batch); });
      job->done = true;
      batch_done_.notify_one();
    }
  }

  const Augmenter augment_;
  const Assembler assembler_;
  const LoaderResources resources_;
  SampleCache cache_;
  const Index batch_size_;
  Order order_;
  bool in_epochs_ = false;
  const Random random_;
  const Index thread_count_;

  std::mutex mutex_;
  std::condition_variable_any work_waiting_, batch_done_;
  std::deque<std::shared_ptr<Job>> queue_;
  std::vector<std::jthread> threads_;  // last, so that they stop before the rest is destroyed
};

Loader::Loader(SourcePointer source, const TransformConfig& config, Random random,
               const LoaderResources& resources)
    : pool_(std::make_unique<Pool>(std::move(source), config, random, resources)) {}

// A forked child has none of the threads, and would wait for them for ever.
Loader::~Loader() {
  if (pool_->process != getpid()) std::ignore = pool_.release();
}

void Loader::read_in_epochs() { pool_->read_in_epochs(); }
void Loader::advance_to(Index number) { pool_->advance_to(number); }
const Batch& Loader::batch() const { return pool_->current->batch; }
std::string Loader::describe(Index number, Index item) const {
  return pool_->describe(number, item);
}

}  // namespace caffe
