// run(arguments, item) for every kernel.
#pragma once

#include "revenant/cuda/kernels/cast.h"
#include "revenant/cuda/kernels/elementwise.h"
#include "revenant/cuda/kernels/indexing.h"
#include "revenant/cuda/kernels/recurrent.h"
#include "revenant/cuda/kernels/reductions.h"
