#pragma once

#include "revenant/graph/program.h"

namespace revenant::cli {

// For a program that is run step by step: notes the recurrent layers and scans that no state
// reaches, which therefore forget everything between steps.
void note_restarts(const Program& program);

}  // namespace revenant::cli
