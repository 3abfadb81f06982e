// The kinds of model that a .nam file can hold. Internal.
#pragma once

#include <string_view>

#include "revenant/export/nam/network.h"

namespace revenant::nam {

struct Architecture {
  std::string_view name;
  // Adds the model's layers, in the order of its weights. Null for a container of other models.
  Built (*build)(Network& network, const Signal& input);
};

Built build_wavenet(Network& network, const Signal& input);
Built build_lstm(Network& network, const Signal& input);
Built build_convnet(Network& network, const Signal& input);
Built build_linear(Network& network, const Signal& input);

}  // namespace revenant::nam
