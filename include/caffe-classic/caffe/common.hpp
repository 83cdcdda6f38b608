// The mode, and the names that Caffe's headers give to every program.
#pragma once

#include <gflags/gflags.h>
#include <glog/logging.h>

#include <algorithm>
#include <boost/shared_ptr.hpp>
#include <cfloat>
#include <climits>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <fstream>
#include <iomanip>
#include <iostream>
#include <map>
#include <random>
#include <set>
#include <sstream>
#include <string>
#include <utility>
#include <vector>

#include "doppio/engine.hpp"

// NOLINTBEGIN(bugprone-macro-parentheses): the argument is a type
#define DISABLE_COPY_AND_ASSIGN(Class) \
 private:                              \
  Class(const Class&) = delete;        \
  Class& operator=(const Class&) = delete
// NOLINTEND(bugprone-macro-parentheses)
#define NOT_IMPLEMENTED LOG(FATAL) << "this is not implemented"
#define NO_GPU LOG(FATAL) << "this program was built without GPU code"

namespace cv {
class Mat;
}  // namespace cv

namespace caffe {

using boost::shared_ptr;
using std::fstream;
using std::ios;
using std::isinf;
using std::isnan;
using std::make_pair;
using std::map;
using std::ostringstream;
using std::pair;
using std::set;
using std::string;
using std::stringstream;
using std::vector;

/// Parses the flags and starts the log.
inline void GlobalInit(int* argc, char*** argv) {
  gflags::ParseCommandLineFlags(argc, argv, true);
  google::InitGoogleLogging((*argv)[0]);
}

/// Settings for the nets that the calling thread opens afterwards.
class Caffe {
 public:
  enum Brew { CPU, GPU };

  static Brew mode() { return Get().mode_; }
  static void set_mode(Brew mode) { Get().mode_ = mode; }
  static void SetDevice(int id) {
    CHECK_GE(id, 0) << "GPUs are numbered from 0";
    Get().device_ = id;
  }
  static bool CheckDevice(int id) { return doppio::Engine::query_gpu(id); }
  static void DeviceQuery() { CheckDevice(Get().device_); }
  static void set_random_seed(unsigned seed) { Get().seed_ = seed; }

  static Caffe& Get() {
    static thread_local Caffe settings;
    return settings;
  }

 private:
  template <typename Dtype>
  friend class Net;

  Brew mode_ = CPU;
  int device_ = 0;
  std::uint64_t seed_ = std::random_device()();
};

}  // namespace caffe
