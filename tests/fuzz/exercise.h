#pragma once

#include "revenant/graph/program.h"

namespace revenant::fuzz {

// Prints, saves, interprets and plans a program, on made-up inputs and a small budget.
// Throws Error if it cannot run, and std::logic_error if two ways of running it disagree.
void exercise(const Program& program, uint64_t seed);

}  // namespace revenant::fuzz
