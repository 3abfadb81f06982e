// The two halves of `revenant inspect`.
#pragma once

#include "revenant/base/json.h"
#include "revenant/cli/commands.h"
#include "revenant/tensor/dim.h"

namespace revenant::cli {

void inspect_model(const InspectCommand& command);
void inspect_tensors(const InspectCommand& command);

// Numbers, and text for symbolic sizes.
Json shape_json(const Shape& sizes);

void print_metadata(const std::map<std::string, std::string>& metadata);

}  // namespace revenant::cli
