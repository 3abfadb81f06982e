// Prints the name of the first GPU, or what is missing.
#include <iostream>

#include "revenant/base/error.h"
#include "revenant/cuda/cuda.h"

int main() {
  try {
    std::cout << revenant::cuda::device_name() << '\n';
    return 0;
  } catch (const revenant::Error& error) {
    std::cout << error.what() << '\n';
    return 1;
  }
}
