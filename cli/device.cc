#include "revenant/cli/device.h"

namespace revenant::cli {

Device open_device(const std::string& name) { return parse_device(name); }

}  // namespace revenant::cli
