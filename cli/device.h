#pragma once

#include <string>

#include "revenant/tensor/device.h"

namespace revenant::cli {

// The device that --device names, with its backend registered.
Device open_device(const std::string& name);

}  // namespace revenant::cli
