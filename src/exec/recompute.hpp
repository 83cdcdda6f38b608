// Recomputation, or gradient checkpointing: some results of the forward pass are freed, and
// recomputed when the backward pass needs them. No step runs more than twice, so that costs at most
// one more forward pass. Steps that change persistent state are never recomputed, and random
// numbers depend only on the pass number, so the results are the same bit for bit.
#pragma once

#include "exec/plan.hpp"

namespace caffe {

/// The plan with the least recomputation whose arena is within the limit, with its storage
/// assigned. If there is none, it fails and names the minimum limit.
Plan recompute_to_fit(const Plan& plan, std::size_t limit, bool reuse);

}  // namespace caffe
