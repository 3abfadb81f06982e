// Converters that sample an image at computed points. Internal.
#pragma once

#include "revenant/export/onnx/import/node_reader.h"

namespace revenant::onnx {

ValueIds affine_grid(NodeReader& node);
ValueIds grid_sample(NodeReader& node);
ValueIds deformable_conv(NodeReader& node);

}  // namespace revenant::onnx
