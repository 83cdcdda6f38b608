#pragma once

#include "profile/timings.hpp"
#include "report/document.hpp"

namespace caffe {

/// Where a step's time and memory go.
Document describe(const Timings& run);

/// The run's release, hardware and so on.
Table environment_table(const Timings& run);

}  // namespace caffe
