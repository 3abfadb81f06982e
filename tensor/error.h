#pragma once

#include "revenant/base/error.h"  // IWYU pragma: export
