#pragma once

#include "core/device.hpp"
#include "ops/update.hpp"

namespace caffe {

/// Parameters, cut into chunks and listed in device memory.
struct Chunks {
  Chunks() = default;
  /// Each of `wholes` is a parameter of any length. One that `leads` gets a LARC rate.
  Chunks(Device& device, const std::vector<ops::ParameterChunk>& wholes) {
    constexpr Index kLongest = ops::ParameterChunk::kLongest;
    std::vector<ops::ParameterChunk> chunks;
    for (const ops::ParameterChunk& whole : wholes) {
      for (Index first = 0; first < whole.count; first += kLongest) {
        ops::ParameterChunk& chunk = chunks.emplace_back(whole);
        chunk.count = min(kLongest, whole.count - first);
        chunk.leads = first == 0 && whole.leads > 0 ? divide_up(whole.count, kLongest) : 0;
        for (float** array :
             {&chunk.weights, &chunk.gradient, &chunk.history, &chunk.second_history})
          *array = *array != nullptr ? *array + first : nullptr;
      }
    }
    if (chunks.empty()) return;
    const std::size_t bytes = std::span(chunks).size_bytes();
    memory = device.allocate(bytes);
    device.upload(chunks.data(), memory.get(), bytes);
    table = {static_cast<ops::ParameterChunk*>(memory.get()), std::ssize(chunks)};
  }

  Buffer memory;
  ops::ChunkTable table{};
};

}  // namespace caffe
