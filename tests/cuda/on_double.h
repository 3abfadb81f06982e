// For tests that look into the double of NVIDIA's libraries. No GPU is involved.
#pragma once

#include <thread>

#include "revenant/tests/cuda/double/control.h"
#include "revenant/tests/cuda/on_device.h"

namespace revenant::cuda {

testing::Control& control();

// The double tells streams apart by their addresses. There are two.
Stream stream(size_t index);

class OnDouble : public OnDevice {
 protected:
  void TearDown() override { control().settings = {}; }

  // How often `action` makes each call.
  static std::map<std::string, int64_t> calls_of(const std::function<void()>& action) {
    control().calls.clear();
    action();
    return control().calls;
  }
  // A new thread has no handles or cached descriptors, and frees its own when it ends.
  static void on_new_thread(const std::function<void()>& action) { std::thread(action).join(); }
};

}  // namespace revenant::cuda
