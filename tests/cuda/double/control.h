// What tests see and steer of the host-memory double of NVIDIA's libraries. It is not a GPU.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace revenant::cuda::testing {

struct Settings {
  int driver_version = 13000;
  int devices = 2;
  int capability = 9;
  size_t capacity = size_t{1} << 31;
  // The next call of this name fails.
  std::string failing_call = {};
  // cudnnRNNForward declines the persistent algorithm, and convolutions their first choice.
  bool declines_fast_algorithms = false;
  // Each gate's matrix lies beside its bias, so that no parameter can be one view.
  bool interleaves_gates = false;
  bool has_pools = true;
  int multiprocessors = 132;
  int shared_bytes = 227 << 10;
  bool cooperates = true;
  // To show that a race is found.
  bool skips_block_barriers = false;
};

struct Control {
  Settings settings;
  // By function. Also "copy to device", "copy to host", "copy on device", "persistent" and "tf32".
  std::map<std::string, int64_t> calls;
  int calls_under_way = 0;
  // The preconditions that were broken.
  std::vector<std::string> violations;
  size_t live_bytes = 0;
  // Events, handles, descriptors, streams, graphs and pinned buffers.
  int64_t live_objects = 0;
  const void* last_stream = nullptr;
  const void* last_weight_space = nullptr;
};

}  // namespace revenant::cuda::testing

extern "C" revenant::cuda::testing::Control* revenant_double_control();
