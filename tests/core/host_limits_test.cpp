#include "core/host_limits.hpp"

#include <sched.h>

#include <cstdlib>
#include <future>

#include "format/files.hpp"
#include "support/support.hpp"

namespace caffe::testing {
namespace {

using HostLimits = InFolder;

TEST_F(HostLimits, AQuotaIsReadFromEitherVersionOfControlGroups) {
  EXPECT_EQ(cores_in_quota("."), std::nullopt);
  write_file("cpu.cfs_period_us", "100000\n");
  write_file("cpu.cfs_quota_us", "-1\n");
  EXPECT_EQ(cores_in_quota("."), std::nullopt);
  write_file("cpu.cfs_quota_us", "50000\n");
  EXPECT_EQ(cores_in_quota("."), 1);
  fs::remove("cpu.cfs_quota_us");
  write_file("cpu.max", "max 100000\n");
  EXPECT_EQ(cores_in_quota("."), std::nullopt);
  write_file("cpu.max", "250000 100000\n");
  EXPECT_EQ(cores_in_quota("."), 3);
}

TEST_F(HostLimits, TheCoresFollowTheAffinityUnlessTheEnvironmentNamesANumber) {
  const auto on_one_core = [] {
    cpu_set_t one{};
    CPU_SET(affinity().back(), &one);
    sched_setaffinity(0, sizeof(one), &one);
    return available_cores();
  };
  setenv("OMP_NUM_THREADS", "5,2", 1);
  EXPECT_EQ(std::async(std::launch::async, on_one_core).get(), 5);
  unsetenv("OMP_NUM_THREADS");
  EXPECT_EQ(std::async(std::launch::async, on_one_core).get(), 1);
  EXPECT_EQ(available_cores(5000), 1);
}

}  // namespace
}  // namespace caffe::testing
