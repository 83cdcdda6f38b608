#include "predict/features.hpp"

#include <glog/logging.h>

#include <iomanip>

#include "data/database_writer.hpp"
#include "exec/executor.hpp"
#include "graph/weights.hpp"

namespace caffe {
namespace {

std::vector<Record> as_records(const Array& batch) {
  std::vector<Index> sizes = batch.shape.sizes();
  sizes.resize(max<std::size_t>(sizes.size(), 4), 1);
  const Shape shape(sizes);
  const Index length = shape.count(1, shape.rank());
  std::vector<Record> records(shape[0], {static_cast<int>(shape[1]), static_cast<int>(shape[2]),
                                         static_cast<int>(shape.count(3, shape.rank()))});
  for (Index i = 0; i < shape[0]; ++i)
    records[i].floats.assign(batch.values.begin() + i * length,
                             batch.values.begin() + (i + 1) * length);
  return records;
}

}  // namespace

void extract_features(const NetDescription& net, const NetContext& context, const FeatureJob& job) {
  if (job.blobs.empty() || job.blobs.size() != job.databases.size()) {
    fail("each blob needs a database, but there are ", job.blobs.size(), " blobs and ",
         job.databases.size(), " databases");
  }
  Executor executor(net, context, {.keep = job.blobs});
  for (const Value& value : executor.graph().values) {
    if (value.is_input)
      net.location.fail("nothing fills the input ", quote(value.name),
                        "; use a net with a data layer, or caffe predict -blobs");
  }
  load_weights(executor.graph(), context.device, job.weights, MissingWeights::kFail);
  DatabaseWriter writer(job.databases);
  std::vector<Index> samples(job.blobs.size());
  for (Index batch = 0; batch < job.batches; ++batch) {
    executor.forward(batch);
    executor.collect_loss(Executor::NonFinite::kAllow);
    for (std::size_t i = 0; i < job.blobs.size(); ++i) {
      for (Record& record : as_records(executor.read_blob(executor.find(job.blobs[i])))) {
        writer.append(i, concat(std::setw(10), std::setfill('0'), samples[i]++),
                      serialize_record(std::move(record)));
      }
    }
    if (job.progress) job.progress(batch + 1, job.batches);
  }
  writer.publish();
  for (std::size_t i = 0; i < job.blobs.size(); ++i)
    LOG(INFO) << "Extracted features of " << samples[i] << " query images for feature blob "
              << job.blobs[i];
}

}  // namespace caffe
