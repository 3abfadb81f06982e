#pragma once

#include "revenant/base/thread_pool.h"  // IWYU pragma: export
