// Streams a model that is inside this program. Prints 1, 3 and 6.
#include <array>
#include <iostream>

#include "revenant/runtime/session.h"
#include "running_sum.h"

int main() {
  revenant::Session session{revenant::Model(models::running_sum())};
  session.prepare();
  for (const float value : {1.0F, 2.0F, 3.0F}) {
    std::array<float, 1> frame = {value};
    if (session.step({frame}, {frame}) != revenant::Status::kOk) return 1;
    std::cout << frame[0] << '\n';
  }
}
