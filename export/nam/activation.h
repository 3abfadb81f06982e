// The activations that a .nam file can name. Internal.
#pragma once

#include "revenant/export/nam/network.h"

namespace revenant::nam {

// `activation` is a name, or an object that has the name as its `type`, and options.
Signal activate(Network& network, const Field& activation, const Signal& x);

}  // namespace revenant::nam
