// What a .nam file says about a model, whatever its architecture. Internal.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "revenant/export/nam/field.h"

namespace revenant::nam {

struct Architecture;

struct Description {
  const Architecture* architecture = nullptr;
  Field config;
  Field weights;
  int64_t depth = 1;  // 1 for the file's own model, and one more for each model around it.
  std::optional<double> sample_rate = std::nullopt;
  std::map<std::string, std::string> metadata = {};  // Includes the sample rate.
};

// Reads the object that has `version`, `architecture`, `config` and `weights`. A container gives
// its largest model. `outer` is the model whose config holds this one, if there is one.
Description describe_model(const Field& model, const Description* outer = nullptr);

}  // namespace revenant::nam
