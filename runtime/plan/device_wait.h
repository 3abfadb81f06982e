#pragma once

#include "revenant/tensor/device.h"

namespace revenant::plan {

// Waits for the work that this thread has queued on `device`. Throws if any of it failed.
void wait_for(Device device);

}  // namespace revenant::plan
