// The collective for ranks that mpirun has started. It is a plugin, so that other runs need no MPI
// installed.
#include <mpi.h>

#include <climits>
#include <numeric>

#include "caffe/export.hpp"
#include "core/collective.hpp"
#include "core/error.hpp"

namespace caffe {
namespace {

Shard shard_in(MPI_Comm communicator) {
  Shard shard;
  MPI_Comm_rank(communicator, &shard.rank);
  MPI_Comm_size(communicator, &shard.ranks);
  return shard;
}

Shard shard_on_machine() {
  MPI_Comm neighbours = MPI_COMM_NULL;
  MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &neighbours);
  const Shard shard = shard_in(neighbours);
  MPI_Comm_free(&neighbours);
  return shard;
}

int as_count(Index count) {
  if (count > INT_MAX) fail("MPI cannot send ", count, " values at once");
  return static_cast<int>(count);
}

MPI_Datatype type_of(const Tensor& tensor) {
  return tensor.element == Element::kFloat64 ? MPI_DOUBLE : MPI_FLOAT;
}

// No call is checked: by default, MPI ends the job on any error.
class MpiCollective final : public Collective {
 public:
  MpiCollective() : Collective(shard_in(MPI_COMM_WORLD), shard_on_machine()) {}
  ~MpiCollective() override { MPI_Finalize(); }

  std::string name() const override { return "MPI"; }

  std::vector<std::string> all_gather(const std::string& bytes) override {
    const int size = as_count(std::ssize(bytes));
    std::vector<int> sizes(shard.ranks);
    MPI_Allgather(&size, 1, MPI_INT, sizes.data(), 1, MPI_INT, MPI_COMM_WORLD);
    std::string all(as_count(std::accumulate(sizes.begin(), sizes.end(), Index{0})), '\0');
    std::vector<int> starts(shard.ranks);
    std::exclusive_scan(sizes.begin(), sizes.end(), starts.begin(), 0);
    if (!all.empty())
      MPI_Allgatherv(bytes.data(), size, MPI_BYTE, all.data(), sizes.data(), starts.data(),
                     MPI_BYTE, MPI_COMM_WORLD);
    std::vector<std::string> parts(shard.ranks);
    for (int rank = 0; rank < shard.ranks; ++rank)
      parts[rank] = all.substr(starts[rank], sizes[rank]);
    return parts;
  }

  void start_all_reduce(const Tensor& tensor) override {
    MPI_Iallreduce(MPI_IN_PLACE, tensor.address, as_count(tensor.count()), type_of(tensor), MPI_SUM,
                   MPI_COMM_WORLD, &in_flight_.emplace_back());
  }
  // Most MPI libraries have no progress thread, so an all-reduce advances only during MPI calls.
  void make_progress() override {
    int done = 0;
    MPI_Testall(static_cast<int>(in_flight_.size()), in_flight_.data(), &done, MPI_STATUSES_IGNORE);
  }
  void finish_all_reduces() override {
    MPI_Waitall(static_cast<int>(in_flight_.size()), in_flight_.data(), MPI_STATUSES_IGNORE);
    in_flight_.clear();
  }
  void all_reduce(const Tensor& tensor) override {
    MPI_Allreduce(MPI_IN_PLACE, tensor.address, as_count(tensor.count()), type_of(tensor), MPI_SUM,
                  MPI_COMM_WORLD);
  }

  void abort() override { MPI_Abort(MPI_COMM_WORLD, 1); }

 private:
  std::vector<MPI_Request> in_flight_;
};

}  // namespace
}  // namespace caffe

extern "C" CAFFE_EXPORT caffe::Collective* caffe_join_mpi() {
  int provided = 0;
  MPI_Init_thread(nullptr, nullptr, MPI_THREAD_FUNNELED, &provided);
  return new caffe::MpiCollective();
}
