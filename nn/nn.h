// Every module.
#pragma once

#include "revenant/nn/attention.h"   // IWYU pragma: export
#include "revenant/nn/containers.h"  // IWYU pragma: export
#include "revenant/nn/layers.h"      // IWYU pragma: export
#include "revenant/nn/module.h"      // IWYU pragma: export
#include "revenant/nn/recorder.h"    // IWYU pragma: export
#include "revenant/nn/recurrent.h"   // IWYU pragma: export
#include "revenant/nn/stateless.h"   // IWYU pragma: export
