// Prints the table of operators in docs/onnx.md.
#include <iostream>

#include "revenant/export/onnx/import/operators.h"

int main() {
  std::cout << revenant::onnx::operator_table();
  return 0;
}
