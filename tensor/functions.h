// Tensors and every function on them.
#pragma once

#include "revenant/tensor/functions/creation.h"    // IWYU pragma: export
#include "revenant/tensor/functions/layers.h"      // IWYU pragma: export
#include "revenant/tensor/functions/math.h"        // IWYU pragma: export
#include "revenant/tensor/functions/quantized.h"   // IWYU pragma: export
#include "revenant/tensor/functions/random.h"      // IWYU pragma: export
#include "revenant/tensor/functions/reductions.h"  // IWYU pragma: export
#include "revenant/tensor/functions/shaping.h"     // IWYU pragma: export
#include "revenant/tensor/functions/signals.h"     // IWYU pragma: export
#include "revenant/tensor/tensor.h"                // IWYU pragma: export
