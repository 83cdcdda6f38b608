// Trading time for memory: some results of the forward pass are let go, and made again when the
// backward pass needs them. No step runs more than twice, so that costs at most one more forward
// pass. Steps that change lasting state are not among them, and random numbers depend only on the
// pass, so the results are the same bit for bit.
#pragma once

#include "exec/plan.hpp"

namespace caffe {

/// The plan with the least repeated work whose arena is within the limit, with its storage
/// assigned. Fails, with the least limit that would do, if there is none.
Plan fit_within(const Plan& plan, std::size_t limit, bool reuse);

}  // namespace caffe
