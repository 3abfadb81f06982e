// One dilated layer of a WaveNet. Internal.
#pragma once

#include <string>

#include "revenant/export/nam/network.h"

namespace revenant::nam {

// Where a layer is.
struct LayerPlace {
  Field array;  // The config of its array, which holds the layer's settings.
  size_t index = 0;
  std::string name;
};

struct LayerOutputs {
  Signal residual;  // For the next layer.
  Signal skip;      // For the array's head.
};

LayerOutputs wavenet_layer(Network& network, const LayerPlace& place, const Signal& x,
                           const Signal& condition);

}  // namespace revenant::nam
